"""An example of a model's call, and growing one so that its export serves every size."""

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from . import trees
from .signature import Named, resized
from .trees import Tree

Place = tuple[int, int]  # a tensor's position in an example, and one of its dimensions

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
        try:
            trees.rebuild(template, tensors)
        except TypeError as error:
            problem = f"an argument, such as a defaultdict, cannot be made again from its items ({error})"
            raise trees.NotCovered("arguments", f"{problem}; pass a dict, a list or a dataclass") from error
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
