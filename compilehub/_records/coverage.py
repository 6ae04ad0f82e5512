"""The record of which operators of a split graph ran where."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

_MOST_NAMED = 8


@dataclass
class Coverage:
    """Counts of a split graph's operators, by name. They grow as the backward is compiled and the device tried."""

    pieces: int = 0
    served: Counter[str] = field(default_factory=Counter)
    left: Counter[str] = field(default_factory=Counter)  # to eager, on the device or on the CPU
    left_in_forward: set[str] = field(default_factory=set)
    why_left: dict[str, str] = field(default_factory=dict)  # where the backend declares the operator
    moved: Counter[str] = field(default_factory=Counter)  # those of `left` that the device lacks
    computes_on_device: bool = False  # one of `left` does, views apart

    def __str__(self) -> str:
        served, total = self.served.total(), self.served.total() + self.left.total()
        share = f"it runs {served} of {total} operators ({100 * served // max(total, 1)}%) in {self.pieces} piece(s)"
        parts = [share] if self.pieces else []
        parts += [f"left to eager: {self.describe(self.left)}"] if self.pieces and self.left else []
        parts += [f"moved to the CPU: {self.describe(self.moved)}"] if self.moved else []
        return "; ".join(parts)

    def describe(self, counts: Counter[str]) -> str:
        """The commonest of these operators, each with its count."""
        names = [f"{name} x{count}{_aside(self._remarks(name))}" for name, count in counts.most_common(_MOST_NAMED)]
        return ", ".join(names) + (f" and {len(counts) - len(names)} more" if len(counts) > len(names) else "")

    def _remarks(self, name: str) -> list[str | None]:
        return [None if name in self.left_in_forward else "backward only", self.why_left.get(name)]


def _aside(remarks: Iterable[str | None]) -> str:
    return f" ({text})" if (text := "; ".join(filter(None, remarks))) else ""
