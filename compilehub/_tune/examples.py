"""Recording a model's calls as examples, and growing one so that its export serves every size."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from .._errors import CompilehubError
from . import trees
from .signature import CallSignature, Named, resized
from .trees import NotCovered, Tree

Place = tuple[int, int]  # a tensor's position in an example, and one of its dimensions

_MOST_KEPT = 128  # of more, every second is dropped
_GROWN_BATCH = 2
_GROWN_SIZE = 3
_MOST_GROWN_ALONE = 16


class Example(NamedTuple):
    """One call's arguments, taken apart. Its tensors are its own."""

    key: Tree
    template: Tree
    tensors: tuple[torch.Tensor, ...]

    @classmethod
    def of(cls, named: Named) -> "Example":
        _, tensors, _ = trees.take_apart(named)
        slots = {id(tensor): slot for slot, tensor in enumerate(tensors)}
        template = trees.template_of(named, lambda tensor: slots[id(tensor)])
        key, _, _ = trees.take_apart(named)  # again, now that its classes and functions have their names
        with torch.inference_mode(False):
            copies = tuple(tensor.detach().clone(memory_format=torch.contiguous_format) for tensor in tensors)
        return cls(key, template, copies)

    @property
    def shapes(self) -> list[torch.Size]:
        return [tensor.shape for tensor in self.tensors]

    def arguments(self) -> Named:
        """The arguments afresh, for a call that may change them."""
        named: Named = trees.rebuild(self.template, [tensor.clone() for tensor in self.tensors])
        return named

    def with_shapes(self, shapes: Sequence[Sequence[int]]) -> "Example":
        return self._replace(tensors=tuple(map(resized, self.tensors, shapes)))


class _Sample:
    """An even sample of a stream of examples, with the first of each kind."""

    def __init__(self) -> None:
        self.kept: list[Example] = []
        self._count = 0
        self._stride = 1

    def add(self, example: Example) -> None:
        self._count += 1
        if self._count % self._stride == 0 or all(example.key != known.key for known in self.kept):
            self.kept.append(example)
        if len(self.kept) > _MOST_KEPT:
            firsts = {each.key: id(each) for each in reversed(self.kept)}.values()
            self.kept = [each for index, each in enumerate(self.kept) if index % 2 or id(each) in firsts]
            self._stride *= 2


def record(
    model: nn.Module, signature: CallSignature, use: Callable[[nn.Module], object]
) -> tuple[list[Example], list[str]]:
    """The calls of `model` that `use` makes, and the reasons that some cannot be exported."""
    sample = _Sample()
    reasons: dict[str, None] = {}
    forward = model.forward
    parameters = inspect.signature(forward, follow_wrapped=False)

    @functools.wraps(forward)
    def recording(*args: Any, **kwargs: Any) -> Any:
        try:
            parameters.bind(*args, **kwargs)
        except TypeError as error:
            form = "An example is a tuple of arguments or a dict of keywords, so one dict argument is [(batch,)]"
            raise CompilehubError(f"an example does not fit the model's forward: {error}. {form}") from None
        try:
            sample.add(Example.of(signature.bind(args, kwargs)))
        except (NotCovered, RecursionError) as reason:
            reasons[str(reason)] = None
        return forward(*args, **kwargs)

    with _with_forward(model, recording):  # on the model itself, since `use` may reach it by another way
        use(model)
    try:
        completed = signature.complete([example.arguments() for example in sample.kept])
        return list(map(Example.of, completed)), list(reasons)
    except NotCovered as reason:
        return [], [*reasons, str(reason)]


@contextlib.contextmanager
def _with_forward(model: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    own = vars(model).get("forward")
    vars(model)["forward"] = forward
    try:
        yield
    finally:
        del vars(model)["forward"]
        if own:
            vars(model)["forward"] = own


def grown(example: Example, run: Callable[[Example], object]) -> Example:
    """The example with those of its sizes of 1 made larger that the model allows, since a trace would fix them."""
    ones = _places_of_ones(example)
    # First the batch, then the rest at once, and then by dimension and one by one.
    groups = [{place for place in ones if place[1] == 0}, {place for place in ones if place[1] > 0}]
    groups += [{place for place in ones if place[1] == dim} for dim in range(1, 5)]
    groups += [{place} for place in sorted(ones)[:_MOST_GROWN_ALONE]]
    tried: list[set[Place]] = [set()]
    for group in groups:
        places = group & _places_of_ones(example)
        if places not in tried:
            tried.append(places)
            larger = example.with_shapes(_grown_shapes(example, places))
            with contextlib.suppress(Exception):  # that size is fixed, as a count of channels is
                run(larger)
                example = larger
    return example


def _places_of_ones(example: Example) -> set[Place]:
    return {(index, dim) for index, shape in enumerate(example.shapes) for dim, size in enumerate(shape) if size == 1}


def _grown_shapes(example: Example, places: set[Place]) -> list[list[int]]:
    shapes = list(map(list, example.shapes))
    for index, dim in places:
        shapes[index][dim] = _GROWN_SIZE if dim else _GROWN_BATCH
    return shapes
