"""The operators that a backend declares, as patterns, and how it treats values."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from .._errors import near_matches


@dataclass(frozen=True)
class Limits:
    """One of a manifest's `[[operators.limits]]` tables: the calls of some operators that the backend takes."""

    operators: tuple[str, ...] = ("*",)
    dtypes: tuple[str, ...] | None = None  # the types that they may compute in
    tensor_dtypes: tuple[str, ...] | None = None  # the types that any operand or result may have
    empty: bool = True
    zero_dim: bool = True
    promotion: bool = True  # operands of another type than they compute in
    strided: bool = True  # operands that are not contiguous
    dynamic_shapes: bool = True
    largest_rank: int | None = None
    default_arguments: tuple[str, ...] = ()
    given_arguments: tuple[str, ...] = ()  # those that may not be None or an empty list
    non_negative: tuple[str, ...] = ()
    first_result_only: bool = False


@dataclass(frozen=True)
class Operators:
    """A manifest's `[operators]` table. With `supported=None`, every operator but the `unsupported` is declared."""

    supported: tuple[str, ...] | None = None
    unsupported: tuple[str, ...] = ()
    check: Any = None
    min_piece: int = 1
    whole_first: bool = False
    limits: tuple[Limits, ...] = ()
    rewrites: Any = None

    def declares(self, name: str) -> bool:
        if self.supported is None:
            return not matches(name, self.unsupported)
        return matches(name, self.supported)

    def limits_of(self, name: str) -> list[Limits]:
        return [limits for limits in self.limits if matches(name, limits.operators)]

    def unknown(self, known: Collection[str]) -> list[str]:
        """A note, with near matches, for each pattern that fits none of the `known` overloads."""
        operators = {name.rpartition(".")[0] for name in known}
        limited = [pattern for limits in self.limits for pattern in limits.operators]
        notes = []
        for pattern in dict.fromkeys([*(self.supported or ()), *self.unsupported, *limited]):
            if pattern in operators or any(fnmatchcase(name, pattern) for name in known):
                continue
            is_overload = pattern.rpartition(".")[0] in operators
            near = near_matches(pattern if "." in pattern else f"aten.{pattern}", known if is_overload else operators)
            hint = f"; did you mean {' or '.join(near)}?" if near else ""
            notes.append(f"unknown operator {pattern!r}{hint}")
        return notes


@dataclass(frozen=True)
class Values:
    """A manifest's `[values]` table: where an `[export]` backend's runtime may differ from eager."""

    non_finite: Sequence[str] = ("*",)  # the operators that treat NaN, infinity and overflow as eager does
    tiny_numbers: bool = True  # it keeps denormals
    largest_integer: int | None = None
    largest_size: int | None = None  # the bound that each size that varies is given
    checks_indices: bool = False  # it raises for a bad index, and for an integer divisor of zero
    keeps_asserts: bool = False


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether an overload, such as "aten.add.Tensor", is one of `patterns`: overloads, operators or wildcards."""
    operator = name.rpartition(".")[0]
    return any(fnmatchcase(name, pattern) or operator == pattern for pattern in patterns)
