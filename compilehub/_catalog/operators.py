"""The operators that a backend declares, as patterns."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from .._errors import near_matches


@dataclass(frozen=True)
class Operators:
    """A manifest's `[operators]` table. With `supported=None`, every operator but the `unsupported` is declared."""

    supported: tuple[str, ...] | None = None
    unsupported: tuple[str, ...] = ()
    check: Any = None
    min_piece: int = 1
    whole_first: bool = False

    def declares(self, name: str) -> bool:
        return not matches(name, self.unsupported) if self.supported is None else matches(name, self.supported)

    def unknown(self, known: Collection[str]) -> list[str]:
        """A note, with near matches, for each pattern that fits none of the `known` overloads."""
        operators, notes = {name.rpartition(".")[0] for name in known}, []
        for pattern in (*(self.supported or ()), *self.unsupported):
            if pattern not in operators and not any(fnmatchcase(name, pattern) for name in known):
                is_overload = pattern.rpartition(".")[0] in operators
                near = near_matches(
                    pattern if "." in pattern else f"aten.{pattern}", known if is_overload else operators
                )
                notes.append(f"unknown operator {pattern!r}" + (f"; did you mean {' or '.join(near)}?" if near else ""))
        return notes


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether an overload, such as "aten.add.Tensor", is one of `patterns`: overloads, operators or wildcards."""
    operator = name.rpartition(".")[0]
    return any(fnmatchcase(name, pattern) or operator == pattern for pattern in patterns)
