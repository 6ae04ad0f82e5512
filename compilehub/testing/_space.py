"""All the calls that some `Input`s and the ranges of their named dimensions allow."""

import bisect
import copy
import functools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch

from .._errors import BadInput, near_matches
from .._fuzz.values import eval_source, laid_out, layout_source
from .._graphs.tensors import name_of_dtype
from .._verify.observation import Edit
from ._inputs import ABSENT, Input

Dims = Mapping[str, int | tuple[int, int] | range | list[int]]

# Where compilers specialize, and where a vectorized loop gains or loses its tail.
_EDGES = (0, 1, 2, 3, *(2**power + step for power in range(3, 13) for step in (-1, 0, 1)))
_MOST_SCANNED = 512  # sizes of one dimension, while shrinking

_Option = TypeVar("_Option")


@dataclass(frozen=True)
class CallSpec:
    """One call's choices: the size of each name, each `Input`'s dtype and layout, and the seed of the values."""

    sizes: Mapping[str, int]
    dtypes: tuple[torch.dtype, ...]
    layouts: tuple[str, ...]
    seed: int


class InputSpace:
    """Some `Input`s, and the sizes that their names may take.

    Attributes:
        ranges: Each name's sizes, in ascending order.
    """

    def __init__(self, inputs: Sequence[Input], dims: Dims | None, max_elements: int) -> None:
        self.inputs = inputs
        self._max_elements = max_elements
        names = list(dict.fromkeys(name for each in inputs for name in each._names))
        self.ranges = _read_dims(dims or {}, names)
        least = self._count_elements({})
        if least > max_elements:
            raise BadInput(f"the smallest inputs have {least} elements, over max_elements={max_elements}; raise it")

    def allowed_sizes(self, name: str, chosen: Mapping[str, int]) -> Sequence[int]:
        """The sizes that keep the inputs within `max_elements`, given those chosen so far."""
        sizes = self.ranges[name]
        count = bisect.bisect(sizes, self._max_elements, key=lambda size: self._count_elements({**chosen, name: size}))
        return sizes[: max(1, count)]

    def _count_elements(self, chosen: Mapping[str, int]) -> int:
        # A size of 0 must not let the others grow without bound: a sum over it is as large as they are.
        sizes = {name: max(1, chosen.get(name, values[0])) for name, values in self.ranges.items()}
        return sum(abs(math.prod(each._shape_at(sizes))) for each in self.inputs)

    def covering_calls(self, count: int, seed: int) -> list[CallSpec]:
        """Calls that visit the corners, then each dimension's edges, then sizes at random."""
        rng = random.Random(seed)
        unvisited = {}
        for name, sizes in self.ranges.items():
            edges = edge_sizes(sizes)
            unvisited[name] = rng.sample(edges, len(edges))
        calls = []
        for number in range(count):
            chosen = self._choose_sizes(number, unvisited, rng)
            dtypes = tuple(_in_turn(each._dtypes, number, rng) for each in self.inputs)
            layouts = tuple(_in_turn(each._layouts, number, rng) for each in self.inputs)
            calls.append(CallSpec(chosen, dtypes, layouts, seed + number))
        return calls

    def _choose_sizes(self, number: int, unvisited: dict[str, list[int]], rng: random.Random) -> dict[str, int]:
        """The sizes of the call of this number. They are struck from the `unvisited` edges."""
        chosen: dict[str, int] = {}
        # The dimension with the most edges to go chooses first, before the others use up the elements.
        for name in sorted(self.ranges, key=lambda name: (-len(unvisited[name]), rng.random())):
            allowed = self.allowed_sizes(name, chosen)
            at_random = rng.choice(allowed if rng.random() < 0.7 else edge_sizes(allowed))
            if number == 0:
                chosen[name] = allowed[0]
            elif number == 1:
                chosen[name] = allowed[-1]
            else:
                chosen[name] = next((size for size in unvisited[name] if size in allowed), at_random)
            unvisited[name] = [size for size in unvisited[name] if size != chosen[name]]
        return {name: chosen[name] for name in self.ranges}

    def ordinary_calls(self, count: int, seed: int) -> list[CallSpec]:
        """Calls that differ in nothing but sizes of 2 or more, for which a few graphs should do."""
        space = copy.copy(self)
        space.ranges = {name: sizes[bisect.bisect(sizes, 1) :] or sizes[-1:] for name, sizes in self.ranges.items()}
        calls = space.covering_calls(count, seed)
        return [replace(call, dtypes=calls[0].dtypes, layouts=calls[0].layouts) for call in calls]

    def simplifiers(self) -> Iterator[Callable[[CallSpec], Iterator[CallSpec]]]:
        """For each thing that varies, a function that gives a call's simpler forms, the simplest first."""
        for index in range(len(self.inputs)):
            yield functools.partial(self._with_earlier_layouts, index)
            yield functools.partial(self._with_earlier_dtypes, index)
        for name in self.ranges:
            yield functools.partial(self._with_smaller_sizes, name)

    def _with_earlier_layouts(self, index: int, call: CallSpec) -> Iterator[CallSpec]:
        for layouts in _with_earlier_option(call.layouts, index, self.inputs[index]._layouts):
            yield replace(call, layouts=layouts)

    def _with_earlier_dtypes(self, index: int, call: CallSpec) -> Iterator[CallSpec]:
        for dtypes in _with_earlier_option(call.dtypes, index, self.inputs[index]._dtypes):
            yield replace(call, dtypes=dtypes)

    def _with_smaller_sizes(self, name: str, call: CallSpec) -> Iterator[CallSpec]:
        sizes = self.ranges[name]
        smaller = sizes[: sizes.index(call.sizes[name])]
        if len(smaller) > _MOST_SCANNED:
            smaller = sorted({*edge_sizes(smaller), *smaller[:: len(smaller) // 16]})
        for size in smaller:
            yield replace(call, sizes={**call.sizes, name: size})

    def make_tensors(self, call: CallSpec, device: torch.device | str, edit: Edit = lambda values: values) -> list[Any]:
        """The call's tensors. `edit` changes each one's values, before its layout and its transform."""
        tensors: list[Any] = []
        for index, layout in enumerate(call.layouts):
            with torch.device("cpu"):
                values = eval_source(self._values_source(call, index, device))
            if layout == ABSENT:
                tensors.append(None)
                continue
            tensor = laid_out(edit(values), layout)
            transform = self.inputs[index]._transform
            tensors.append(transform(tensor) if transform else tensor)
        return tensors

    def tensor_source(self, call: CallSpec, index: int, device: torch.device | str) -> str:
        """Source text for one of the call's tensors that is not absent, before its transform."""
        shape = self.inputs[index]._shape_at(call.sizes)
        return layout_source(self._values_source(call, index, device), shape, call.layouts[index])

    def _values_source(self, call: CallSpec, index: int, device: torch.device | str) -> str:
        return self.inputs[index]._source(call.sizes, call.dtypes[index], call.seed * 64 + index, device)

    def describe(self, call: CallSpec) -> str:
        """The call in a few words, such as "batch=2: float32 (2, 64) sliced"."""
        tensors = []
        for each, dtype, layout in zip(self.inputs, call.dtypes, call.layouts, strict=True):
            tensor = f"{name_of_dtype(dtype)} {tuple(each._shape_at(call.sizes))}"
            tensors.append(tensor if layout == "contiguous" else f"{tensor} {layout}")
        sizes = ", ".join(f"{name}={size}" for name, size in call.sizes.items())
        return f"{sizes}: {', '.join(tensors)}" if sizes else ", ".join(tensors)


def edge_sizes(sizes: Sequence[int]) -> list[int]:
    """Those of `sizes` at which compilers tend to go wrong."""
    return sorted({sizes[0], sizes[-1], *(size for size in _EDGES if size in sizes)})


def _in_turn(options: Sequence[_Option], number: int, rng: random.Random) -> _Option:
    """The option for the call of this number: each in turn, and then any."""
    # The first call is all corner, where a layout means little, so each option has its turn after that too.
    if number <= len(options):
        return options[number % len(options)]
    return rng.choice(options)


def _with_earlier_option(
    chosen: tuple[_Option, ...], index: int, options: Sequence[_Option]
) -> Iterator[tuple[_Option, ...]]:
    """`chosen`, with each option at `index` that comes before the one that it has there."""
    for option in options[: options.index(chosen[index])]:
        yield (*chosen[:index], option, *chosen[index + 1 :])


def _read_dims(dims: Dims, names: Sequence[str]) -> dict[str, Sequence[int]]:
    """The sizes of each of `names`."""
    if not isinstance(dims, Mapping):
        raise BadInput(f"dims must be a dict such as {{'batch': (1, 8)}}, not {dims!r}")
    for name in names:
        if name not in dims:
            near = near_matches(name, set(map(str, dims)) - set(names))
            remedy = f"is {near[0]!r} a typo?" if near else f"add it, as in dims={{{name!r}: (1, 8)}}"
            raise BadInput(f"the dimension {name!r} is unbound: it has no range in dims; {remedy}")
    ranges = {name: _read_sizes(name, given) for name, given in dims.items()}
    return {name: ranges[name] for name in names}


def _read_sizes(name: str, given: object) -> Sequence[int]:
    sizes: Sequence[int]
    if isinstance(given, int):
        sizes = [given]
    elif isinstance(given, range):
        sizes = given if given.step > 0 else given[::-1]
    elif isinstance(given, tuple) and len(given) == 2 and all(isinstance(size, int) for size in given):
        sizes = range(given[0], given[1] + 1)
    elif isinstance(given, list | set) and all(isinstance(size, int) for size in given):
        sizes = sorted(set(given))
    else:
        remedy = "give (least, most), a range such as range(64, 513, 64), a list or a size"
        raise BadInput(f"dims[{name!r}] is {given!r}; {remedy}")
    if not sizes:
        raise BadInput(f"dims[{name!r}] = {given!r} is an empty range; in (least, most), least may not exceed most")
    if sizes[0] < 0 or sizes[-1] >= 2**62:
        raise BadInput(f"dims[{name!r}] = {given!r} holds a size that is negative or beyond 2**62")
    return sizes
