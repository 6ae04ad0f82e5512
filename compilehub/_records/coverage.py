"""The record of which operators of a split graph ran where."""

from collections import Counter
from collections.abc import Sequence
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
    refusals: list[str] = field(default_factory=list)  # the error for each piece that the backend refused
    moved: Counter[str] = field(default_factory=Counter)  # those of `left` that the device lacks
    computes_on_device: bool = False  # one of `left` does, views apart

    def count_left(self, names: Sequence[str], is_backward: bool) -> None:
        self.left.update(names)
        if not is_backward:
            self.left_in_forward.update(names)

    def count_refused(self, names: Sequence[str], error: str, is_backward: bool) -> None:
        self.count_left(names, is_backward)
        self.refusals.append(error)

    def __str__(self) -> str:
        parts = []
        served = self.served.total()
        total = served + self.left.total()
        if self.pieces and self.left:
            share = f"{served} of {total} operators ({100 * served // total}%)"
            parts += [f"it runs {share} in {self.pieces} piece(s)", f"left to eager: {self.describe(self.left)}"]
        elif self.pieces:
            parts.append(f"it runs {served} of {total} operators (100%) in {self.pieces} piece(s)")
        if self.refusals:
            parts.append(f"it refused {len(self.refusals)} piece(s), the first with {self.refusals[0]}")
        if self.moved:
            parts.append(f"moved to the CPU: {self.describe(self.moved)}")
        return "; ".join(parts)

    def describe(self, counts: Counter[str]) -> str:
        """The commonest of these operators, each with its count."""
        names = [f"{name} x{count}{self._remarks(name)}" for name, count in counts.most_common(_MOST_NAMED)]
        unnamed = len(counts) - len(names)
        return ", ".join(names) + (f" and {unnamed} more" if unnamed else "")

    def _remarks(self, name: str) -> str:
        remarks = [] if name in self.left_in_forward else ["backward only"]
        if name in self.why_left:
            remarks.append(self.why_left[name])
        return f" ({'; '.join(remarks)})" if remarks else ""
