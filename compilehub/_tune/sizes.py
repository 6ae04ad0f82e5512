"""The sizes that an export holds for. Its formulas are nested tuples, which are walked and never passed to `eval`."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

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
    # A trace takes every size to be 2 or more. These are the other cases that were tried, and agreed with eager.
    small: tuple[tuple[int, ...], ...] = ()

    def admit(self, shapes: Shapes) -> bool:
        """Whether the export holds for these shapes."""
        if not self.fit(shapes):
            return False
        return min(pattern := self.pattern(shapes), default=2) == 2 or pattern in self.small

    def fit(self, shapes: Shapes) -> bool:
        """Whether the shapes meet the conditions, where a size of 0 or 1 may pass for 2."""
        if list(map(len, shapes)) != list(map(len, self.shapes)):
            return False
        sizes = self.sizes_in(shapes)
        raised = [max(size, 2) for size in sizes]
        try:
            return self.shapes_at(sizes) == list(map(tuple, shapes)) and all(
                evaluate(each, sizes) or (each[0] != "Equality" and evaluate(each, raised)) for each in self.conditions
            )
        except ArithmeticError:
            return False

    def sizes_in(self, shapes: Shapes) -> list[int]:
        return [shapes[index][dim] for index, dim in self.free]

    def pattern(self, shapes: Shapes) -> tuple[int, ...]:
        """Each free size as 0, 1 or 2, which stands for any larger one too."""
        return tuple(min(size, 2) for size in self.sizes_in(shapes))

    def shapes_at(self, sizes: Sequence[int]) -> list[tuple[int, ...]]:
        return [tuple([evaluate(size, sizes) for size in shape]) for shape in self.shapes]


def evaluate(formula: Formula, sizes: Sequence[int]) -> Any:
    if type(formula) is not tuple:
        return formula
    if formula[0] == "size":
        return sizes[formula[1]]
    return FUNCTIONS[formula[0]](*[evaluate(part, sizes) for part in formula[1:]])


def formula_of(expression: Any, symbols: Sequence[Any]) -> Formula:
    """The formula of a sympy expression in these symbols. It raises ValueError for one that cannot be written."""
    if isinstance(expression, int) or expression.is_number:
        return int(expression) if expression == int(expression) else float(expression)
    if expression.is_Symbol:
        return "size", symbols.index(expression)
    if (name := type(expression).__name__) not in FUNCTIONS:
        raise ValueError(name)
    return name, *(formula_of(part, symbols) for part in expression.args)
