"""Recording a model's calls as examples, and growing one so that its export serves every size."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from .._errors import CompilehubError
from . import trees
from .convention import Convention, Named, resized
from .trees import NotCovered, Tree

_MOST_KEPT = 128  # of more, every second is dropped
_GROWN_SIZES = (2, 3)


class Example(NamedTuple):
    """One call's arguments, taken apart. Its tensors are its own."""

    key: Tree
    template: Tree
    tensors: tuple[torch.Tensor, ...]

    @classmethod
    def of(cls, named: Named) -> "Example":
        key, tensors, _ = trees.take_apart(named)
        slots = {id(tensor): slot for slot, tensor in enumerate(tensors)}
        with torch.inference_mode(False):
            copies = tuple(tensor.detach().clone(memory_format=torch.contiguous_format) for tensor in tensors)
        return cls(key, trees.template_of(named, lambda tensor: slots[id(tensor)]), copies)

    @property
    def shapes(self) -> list[torch.Size]:
        return [tensor.shape for tensor in self.tensors]

    def arguments(self) -> Named:
        """The arguments afresh, for a call that may change them."""
        named: Named = trees.rebuild(self.template, [tensor.clone() for tensor in self.tensors])
        return named

    def with_shapes(self, shapes: Sequence[Sequence[int]]) -> "Example":
        return self._replace(tensors=tuple(map(resized, self.tensors, shapes)))


def record(
    model: nn.Module, convention: Convention, use: Callable[[nn.Module], object]
) -> tuple[list[Example], list[str]]:
    """The calls of `model` that `use` makes, and the reasons that some cannot be exported."""
    kept: list[Example] = []
    reasons: dict[str, None] = {}
    forward, own_forward, count, stride = model.forward, vars(model).get("forward"), 0, 1
    signature = inspect.signature(forward, follow_wrapped=False)

    @functools.wraps(forward)
    def recording(*args: Any, **kwargs: Any) -> Any:
        nonlocal count, stride
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            form = "An example is a tuple of arguments or a dict of keywords, so one dict argument is [(batch,)]"
            raise CompilehubError(f"an example does not fit the model's forward: {error}. {form}") from None
        try:
            example, count = Example.of(convention.name(args, kwargs)), count + 1
            if count % stride == 0 or all(example.key != known.key for known in kept):
                kept.append(example)
            if len(kept) > _MOST_KEPT:
                firsts = {each.key: id(each) for each in reversed(kept)}.values()
                kept[:], stride = [each for i, each in enumerate(kept) if i % 2 or id(each) in firsts], 2 * stride
        except (NotCovered, RecursionError) as reason:
            reasons[str(reason)] = None
        return forward(*args, **kwargs)

    vars(model)["forward"] = recording  # on the model itself, since `use` may reach it by another way
    try:
        use(model)
    finally:
        vars(model).update(forward=own_forward) if own_forward else vars(model).pop("forward")
    try:
        return list(map(Example.of, convention.complete([each.arguments() for each in kept]))), list(reasons)
    except NotCovered as reason:
        return [], [*reasons, str(reason)]


def grown(example: Example, run: Callable[[Example], object]) -> Example:
    """The example with those of its sizes of 1 made larger that the model allows, since a trace would fix them."""

    def ones() -> set[tuple[int, int]]:
        return {(i, dim) for i, shape in enumerate(example.shapes) for dim, size in enumerate(shape) if size == 1}

    # First the batch, then the rest at once, and then by dimension and one by one.
    choices: list[Callable[[int, int], bool]] = [lambda i, dim: dim == 0, lambda i, dim: dim > 0]
    choices += [lambda i, dim, d=d: dim == d for d in range(1, 5)]
    choices += [lambda i, dim, place=place: (i, dim) == place for place in sorted(ones())[:16]]
    tried = [set[tuple[int, int]]()]
    for choice in choices:
        if (places := {place for place in ones() if choice(*place)}) not in tried:
            tried.append(places)
            shapes = [
                [_GROWN_SIZES[dim > 0] if (i, dim) in places else size for dim, size in enumerate(shape)]
                for i, shape in enumerate(example.shapes)
            ]
            with contextlib.suppress(Exception):  # that size is fixed, as a count of channels is
                run(larger := example.with_shapes(shapes))
                example = larger
    return example
