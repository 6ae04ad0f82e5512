"""Choosing the sizes at which an export is tried, beyond its examples: 0 and 1, and the edges of its conditions."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from .._graphs.sizes import Sizes
from .examples import Example

_MOST_GROUPS = 4
_MOST_SMALL = 32  # patterns of 0 and 1
_MOST_SCANNED = 256  # of those, many of which the conditions may rule out
_MOST_EDGES = 4  # of each group
_SCANNED = range(2, 66)
_LARGEST_EDGE = 1024
_MOST_ELEMENTS = 1 << 20  # in the inputs of a probe that is larger than the example


class Probes:
    """Calls that are made by resizing the traced example. Of many free sizes, the equal ones change together."""

    def __init__(self, sizes: Sizes, example: Example) -> None:
        self._sizes = sizes
        self._example = example
        traced = sizes.sizes_in(example.shapes)
        self._groups: list[Any] = list(range(len(traced)))
        if len(traced) > _MOST_GROUPS:
            self._groups = [(size, dim == 0) for size, (_, dim) in zip(traced, sizes.free, strict=True)]
        self._traced = dict(zip(self._groups, traced, strict=True))

    def small(self, examples: Sequence[Example]) -> Iterator[Example]:
        """Calls with some sizes at 1, or at 0 where an example has that. The rest are as traced, then 2, then 3."""
        met = [dict(zip(self._groups, self._sizes.sizes_in(each.shapes), strict=True)) for each in examples]
        choices = [[None, 1, 0] if any(sizes[group] == 0 for sizes in met) else [None, 1] for group in self._traced]
        patterns = 0
        for values in itertools.islice(itertools.product(*reversed(choices)), 1, _MOST_SCANNED):
            small = {
                group: value for group, value in zip(reversed(self._traced), values, strict=True) if value is not None
            }
            others = [self._traced, dict.fromkeys(self._traced, 2), dict.fromkeys(self._traced, 3)]
            found = list(self._at([other | small for other in others]))
            if found and patterns < _MOST_SMALL:
                patterns += 1
                yield from found

    def edges(self) -> Iterator[Example]:
        """Calls with one size just inside a condition, or one more than was traced, and one with every size at 2."""
        chosen = [dict.fromkeys(self._traced, 2)]
        near_bounds = [number + step for number in self._sizes.numbers() for step in (-1, 0, 1)]
        values = sorted({*_SCANNED, *(value for value in near_bounds if 2 <= value <= _LARGEST_EDGE)})
        for group, traced in self._traced.items():
            fits = {value: self._fits(self._traced | {group: value}) for value in values}
            interior = {v for v in values if v > 2 and fits.get(v - 1, True) and fits.get(v + 1, True)}
            edges = [value for value in values if fits[value] and value not in interior]
            if len(edges) > _MOST_EDGES:
                edges = [*edges[: _MOST_EDGES - 1], edges[-1]]
            chosen += [self._traced | {group: value} for value in (*edges, traced + 1)]
        return self._at([sizes for sizes in chosen if sizes != self._traced])

    def _shapes_at(self, by_group: dict[Any, int]) -> list[tuple[int, ...]]:
        return self._sizes.shapes_at([by_group[group] for group in self._groups])

    def _fits(self, by_group: dict[Any, int]) -> bool:
        with contextlib.suppress(ArithmeticError):
            return self._sizes.fit(self._shapes_at(by_group))
        return False

    def _at(self, chosen: Sequence[dict[Any, int]]) -> Iterator[Example]:
        most = max(_MOST_ELEMENTS, 2 * sum(tensor.numel() for tensor in self._example.tensors))
        for shapes in dict.fromkeys(tuple(self._shapes_at(each)) for each in chosen if self._fits(each)):
            if sum(map(math.prod, shapes)) <= most:
                with contextlib.suppress(RuntimeError):
                    yield self._example.with_shapes(shapes)
