"""The record of what a comparison with eager found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._records.report import Check


@dataclass(frozen=True)
class Verdict:
    """What a comparison with eager found, and how much it covered."""

    reason: str
    check: Check = "none"
    wrong: bool = False
    unexplained: bool = False  # it differs from eager, and the runs that could tell why cannot be made
    unfit: str | None = None  # the code under which a backend that is not wrong is passed over all the same
    metric_value: float | None = None  # of a less precise build, under the user's metric
    declined: bool = False  # the backend left the call, or a part of it, to eager
    lasting: bool = True  # False where the call or the machine's state kept it from being verified
    output_orders: Mapping[int, Sequence[int]] = field(default_factory=dict)  # eager's, where the layouts differ

    @property
    def verified(self) -> bool:
        """Whether every value was compared with eager's, and agreed."""
        return self.check == "full"

    @property
    def rejects(self) -> bool:
        """Whether the backend may not serve."""
        return self.code != "served"

    @property
    def code(self) -> str:
        """The code of the candidate's evaluation."""
        if self.wrong or self.unexplained:
            return "wrong" if self.wrong else "unexplained"
        return self.unfit or "served"


DECLINED = Verdict(
    "it declined the call, so it is checked at the first one that it answers", declined=True, lasting=False
)
