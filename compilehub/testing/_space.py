"""All the examples that some inputs and the ranges of their named dimensions allow."""

import bisect
import copy
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from .._errors import BadInput, near_matches
from .._fuzz.values import evaluate, laid_out, layout_source
from ._inputs import ABSENT, Input

Dims = Mapping[str, int | tuple[int, int] | range | list[int]]

# Where compilers specialize, and where a vectorized loop gains or loses its tail.
_EDGES = (0, 1, 2, 3, *(2**power + step for power in range(3, 13) for step in (-1, 0, 1)))
_MOST_SCANNED = 512


@dataclass(frozen=True)
class Example:
    """One choice of sizes, dtypes, layouts and values."""

    sizes: Mapping[str, int]
    dtypes: tuple[torch.dtype, ...]
    layouts: tuple[str, ...]
    seed: int


class Space:
    """Some `Input`s, and the sizes that their names may take."""

    def __init__(self, specs: Sequence[Input], dims: Dims | None, max_elements: int) -> None:
        self.specs, dims = specs, dims or {}
        self._max_elements = max_elements
        names = list(dict.fromkeys(name for spec in specs for name in spec._names))
        if not isinstance(dims, Mapping):
            raise BadInput(f"dims must be a dict such as {{'batch': (1, 8)}}, not {dims!r}")
        for name in names:
            if name not in dims:
                near = near_matches(name, set(map(str, dims)) - set(names))
                remedy = f"is {near[0]!r} a typo?" if near else f"add it, as in dims={{{name!r}: (1, 8)}}"
                raise BadInput(f"the dimension {name!r} is unbound: it has no range in dims; {remedy}")
        ranges = {name: _values(name, allowed) for name, allowed in dims.items()}
        self.ranges = {name: ranges[name] for name in names}
        if (least := self._elements({})) > max_elements:
            raise BadInput(f"the smallest inputs have {least} elements, over max_elements={max_elements}; raise it")

    def allowed(self, name: str, chosen: Mapping[str, int]) -> Sequence[int]:
        """The sizes that keep the inputs within `max_elements`, given those chosen so far."""
        values = self.ranges[name]
        fitting = bisect.bisect(values, self._max_elements, key=lambda size: self._elements({**chosen, name: size}))
        return values[: max(1, fitting)]

    def cover(self, count: int, seed: int) -> list[Example]:
        """Examples that visit the corners, then each dimension's edges, then sizes at random."""
        rng, examples = random.Random(seed), []
        queues = {name: rng.sample(found := edges(values), len(found)) for name, values in self.ranges.items()}
        for number in range(count):
            sizes: dict[str, int] = {}
            # The dimension with the most edges to go chooses first, before the others use up the elements.
            for name in sorted(self.ranges, key=lambda name: (-len(queues[name]), rng.random())):
                values = self.allowed(name, sizes)
                waiting = [size for size in queues[name] if size in values]
                anywhere = rng.choice(values if rng.random() < 0.7 else edges(values))
                sizes[name] = values[-number] if number < 2 else waiting[0] if waiting else anywhere
                queues[name] = [size for size in queues[name] if size != sizes[name]]
            dtypes = tuple(_in_turn(spec._dtypes, number, rng) for spec in self.specs)
            layouts = tuple(_in_turn(spec._layouts, number, rng) for spec in self.specs)
            examples.append(Example({name: sizes[name] for name in self.ranges}, dtypes, layouts, seed + number))
        return examples

    def simplifications(self) -> Iterator[Callable[[Example], Iterator[Example]]]:
        """For each thing that varies, a function that gives an example's simpler forms, the simplest first."""
        for index, spec in enumerate(self.specs):
            yield lambda e, i=index, s=spec: _with_earlier(e, "layouts", i, s._layouts)  # type: ignore[misc]
            yield lambda e, i=index, s=spec: _with_earlier(e, "dtypes", i, s._dtypes)  # type: ignore[misc]
        for name in self.ranges:
            yield lambda e, name=name: self._smaller(e, name)  # type: ignore[misc]

    def shape(self, index: int, sizes: Mapping[str, int]) -> list[int]:
        return [size.value(sizes) for size in self.specs[index]._shape]

    def make(self, example: Example, device: Any, edit: Callable[[Any], Any] = lambda values: values) -> list[Any]:
        """The example's tensors. `edit` changes each one's values, before its layout and its transform."""
        made = []
        for index, (spec, layout) in enumerate(zip(self.specs, example.layouts, strict=True)):
            with torch.device("cpu"):
                values = evaluate(self._values(example, index, device))
            transform = spec._transform or (lambda tensor: tensor)
            made.append(None if layout == ABSENT else transform(laid_out(edit(values), layout)))
        return made

    def source(self, example: Example, index: int, device: Any) -> str:
        """Source text for one of the example's tensors, before its transform."""
        if (layout := example.layouts[index]) == ABSENT:
            return "None"
        return layout_source(self._values(example, index, device), self.shape(index, example.sizes), layout)

    def ordinary(self, count: int, seed: int) -> list[Example]:
        """Examples that differ in nothing but sizes of 2 or more, for which a few graphs should do."""
        space = copy.copy(self)
        space.ranges = {name: sizes[bisect.bisect(sizes, 1) :] or sizes[-1:] for name, sizes in self.ranges.items()}
        first, *_ = examples = space.cover(count, seed)
        return [replace(example, dtypes=first.dtypes, layouts=first.layouts) for example in examples]

    def _values(self, example: Example, index: int, device: Any) -> str:
        return self.specs[index]._source(example.sizes, example.dtypes[index], example.seed * 64 + index, device)

    def _smaller(self, example: Example, name: str) -> Iterator[Example]:
        below = self.ranges[name][: self.ranges[name].index(example.sizes[name])]
        if len(below) > _MOST_SCANNED:
            below = sorted({*edges(below), *below[:: len(below) // 16]})
        return (replace(example, sizes={**example.sizes, name: size}) for size in below)

    def _elements(self, chosen: Mapping[str, int]) -> int:
        # A size of 0 must not let the others grow without bound: a sum over it is as large as they are.
        sizes = {name: max(1, chosen.get(name, values[0])) for name, values in self.ranges.items()}
        return sum(math.prod(map(abs, self.shape(index, sizes))) for index in range(len(self.specs)))


def edges(values: Sequence[int]) -> list[int]:
    """The sizes among `values` at which compilers tend to go wrong."""
    return sorted({values[0], values[-1], *(size for size in _EDGES if size in values)})


def _in_turn(choices: Sequence[Any], number: int, rng: random.Random) -> Any:
    # The first example is all corner, where a layout means little, so each choice has its turn after that too.
    return choices[number % len(choices)] if number <= len(choices) else rng.choice(choices)


def _with_earlier(example: Example, field: str, index: int, choices: Sequence[Any]) -> Iterator[Example]:
    current = getattr(example, field)
    for choice in choices[: choices.index(current[index])]:
        changes: dict[str, Any] = {field: (*current[:index], choice, *current[index + 1 :])}
        yield replace(example, **changes)


def _values(name: str, allowed: Any) -> Sequence[int]:
    given = [allowed] if isinstance(allowed, int) else allowed
    values: Sequence[int]
    if isinstance(given, range):
        values = given if given.step > 0 else given[::-1]
    elif isinstance(given, tuple) and len(given) == 2 and all(isinstance(size, int) for size in given):
        values = range(given[0], given[1] + 1)
    elif isinstance(given, list | set) and all(isinstance(size, int) for size in given):
        values = sorted(set(given))
    else:
        raise BadInput(
            f"dims[{name!r}] is {allowed!r}; give (least, most), a range such as range(64, 513, 64), a list or a size"
        )
    if not values:
        raise BadInput(f"dims[{name!r}] = {allowed!r} is an empty range; in (least, most), least may not exceed most")
    if values[0] < 0 or values[-1] >= 2**62:
        raise BadInput(f"dims[{name!r}] = {allowed!r} holds a size that is negative or beyond 2**62")
    return values
