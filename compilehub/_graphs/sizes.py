"""The sizes that an export holds for. Its formulas are nested tuples, which are walked and never passed to `eval`."""

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _torch

Shapes = Sequence[Sequence[int]]
Formula = Any  # a number; ("size", n) for the nth free size; or a key of FUNCTIONS and its arguments

# By sympy's and torch's names.
_BY_NAMES: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow PowByNatural FloatPow": math.pow,
    "Mod PythonMod": operator.mod,
    "FloorDiv CleanDiv": operator.floordiv,
    "IntTrueDiv FloatTrueDiv": operator.truediv,
    "floor FloorToInt": math.floor,
    "ceiling CeilToInt": math.ceil,
    "TruncToInt": math.trunc,
    "ToFloat": float,
    "Min": min,
    "Max": max,
    "Abs": abs,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
    "Not": operator.not_,
    "And": lambda *parts: all(parts),
    "Or": lambda *parts: any(parts),
}
FUNCTIONS = {name: function for names, function in _BY_NAMES.items() for name in names.split()}


@dataclass(frozen=True)
class Sizes:
    """The input shapes that an export serves."""

    shapes: tuple[tuple[Formula, ...], ...]  # of each input
    free: tuple[tuple[int, int], ...] = ()  # where each free size is read: an input and its dimension
    conditions: tuple[Formula, ...] = ()  # what the trace assumed
    # A trace takes every size to be 2 or more. These are free sizes with a 0 or a 1 at which the build was right.
    small: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def from_json(cls, data: Any) -> "Sizes":
        return cls(**{key: as_tuples(value) for key, value in data.items()})

    def admit(self, shapes: Shapes) -> bool:
        """Whether the export holds for these shapes.

        At a size of 0 or 1, a condition may be false only if it was false in a case of that pattern that was right.
        """
        broken = self._broken_conditions(shapes)
        if broken is None:
            return False
        pattern = pattern_of(self.sizes_in(shapes))
        if min(pattern, default=2) == 2:
            return True
        return any(not any(_holds(each, tried) for each in broken) for tried in self._small_by_pattern.get(pattern, ()))

    def fit(self, shapes: Shapes) -> bool:
        """Whether the shapes meet the conditions, or would if each size of 0 or 1 were 2, and so are worth trying."""
        return self._broken_conditions(shapes) is not None

    def _broken_conditions(self, shapes: Shapes) -> list[Formula] | None:
        """The conditions that are false only for a size of 0 or 1. None where the shapes do not fit."""
        if list(map(len, shapes)) != list(map(len, self.shapes)):
            return None
        sizes = self.sizes_in(shapes)
        try:
            if self.shapes_at(sizes) != list(map(tuple, shapes)):
                return None
        except ArithmeticError:
            return None
        larger = [max(size, 2) for size in sizes]
        broken = [condition for condition in self.conditions if not _holds(condition, sizes)]
        return broken if all(each[0] != "Equality" and _holds(each, larger) for each in broken) else None

    @functools.cached_property
    def _small_by_pattern(self) -> dict[tuple[int, ...], list[tuple[int, ...]]]:
        grouped = defaultdict(list)
        for tried in self.small:
            grouped[pattern_of(tried)].append(tried)
        return grouped

    def includes(self, other: "Sizes") -> bool:
        """Whether this is known to admit all that the other does."""
        if not other.free:
            return self.admit(other.shapes)
        has_same_sizes = (self.shapes, self.free) == (other.shapes, other.free)
        has_its_small = all(self.admit(other.shapes_at(tried)) for tried in other.small)
        return has_same_sizes and set(self.conditions) <= set(other.conditions) and has_its_small

    def numbers(self) -> set[int]:
        """The magnitudes of the integers in the conditions."""
        return {abs(part) for part in _torch.leaves(self.conditions) if type(part) is int}

    def sizes_in(self, shapes: Shapes) -> list[int]:
        return [shapes[index][dim] for index, dim in self.free]

    def shapes_at(self, sizes: Sequence[int]) -> list[tuple[int, ...]]:
        values = {shape: tuple([_value_of(size, sizes) for size in shape]) for shape in set(self.shapes)}
        return [values[shape] for shape in self.shapes]  # a decoder has dozens of each


def pattern_of(sizes: Sequence[int]) -> tuple[int, ...]:
    """Each size as 0, 1 or 2, which stands for any larger one too."""
    return tuple(min(size, 2) for size in sizes)


def read_sizes(
    fakes: Sequence[Any],
    traced: Sequence[Sequence[Any]],
    since: int | None = None,
    largest: int | None = None,
    branches: Sequence[Any] = (),
) -> Sizes:
    """What has been assumed so far of these fake inputs, whose sizes were the expressions `traced` at first.

    Args:
        since: For only what a converter has added: how many guards there were before it ran.
        largest: A bound on each size that varies.
        branches: The comparisons of sizes that the model's code found to be true.
    """
    places: dict[Any, tuple[int, int]] = {}
    for index, shape in enumerate(traced):
        for dim, size in enumerate(shape):
            if getattr(size, "is_Symbol", False):
                places.setdefault(size, (index, dim))
    symbols = list(places)
    try:
        shapes = tuple(tuple(_formula_of(size, symbols) for size in shape) for shape in traced)
        conditions = [_formula_of(each, symbols) for each in _torch.assumptions(fakes, traced, since, branches)]
    except ValueError:  # what cannot be checked must not vary
        return Sizes(tuple(tuple(map(_torch.hint, fake.shape)) for fake in fakes))
    if largest is not None:
        conditions += [("LessThan", size, largest) for shape in shapes for size in shape if type(size) is tuple]
    return Sizes(shapes, tuple(places.values()), tuple(dict.fromkeys(conditions)))


def as_tuples(value: Any) -> Any:
    """Nested tuples that were read from JSON, as they were before."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def _holds(condition: Formula, sizes: Sequence[int]) -> bool:
    try:
        return bool(_value_of(condition, sizes))
    except ArithmeticError:
        return False


def _value_of(formula: Formula, sizes: Sequence[int]) -> Any:
    if type(formula) is not tuple:
        return formula
    if formula[0] == "size":
        return sizes[formula[1]]
    return FUNCTIONS[formula[0]](*[_value_of(part, sizes) for part in formula[1:]])


def _formula_of(expression: Any, symbols: Sequence[Any]) -> Formula:
    """The formula of a sympy expression in these symbols. It raises ValueError for one that cannot be written."""
    if isinstance(expression, int) or expression.is_number:
        return int(expression) if expression == int(expression) else float(expression)
    if expression.is_Symbol:
        return "size", symbols.index(expression)
    name = type(expression).__name__
    if name not in FUNCTIONS:
        raise ValueError(name)
    return name, *(_formula_of(part, symbols) for part in expression.args)
