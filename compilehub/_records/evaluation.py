"""The record of how one candidate fared."""

import traceback
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from .._catalog.plan import Candidate
from .report import Attempt, Check, Outcome

DYNAMO = Candidate("dynamo", role="named")  # stands for the backend where no graph was captured
TUNING = Candidate("tune", role="named")  # and where no export covers a call

OUTCOMES: dict[str, Outcome] = {
    "served": "served",
    **dict.fromkeys(("not_installed", "unusable", "disabled", "incapable"), "skipped"),
    **dict.fromkeys(
        ("untried", "unverified", "not_traced", "no_operators", "not_covered", "over_tolerance"), "skipped"
    ),
    **dict.fromkeys(("trace_failed", "recompile_limit", "build_failed", "run_failed", "out_of_memory"), "failed"),
    "unexplained": "failed",
    "wrong": "wrong",
    "slower": "slower",
}


@dataclass(frozen=True)
class Evaluation:
    """How one candidate fared on one graph. Logic reads the `code`, a key of `OUTCOMES`, and never the `reason`."""

    candidate: Candidate
    code: str
    reason: str
    check: Check = "none"  # how much of it was compared with eager
    seconds: float | None = None  # per call, where it was timed
    metric_value: float | None = None  # of a less precise candidate, under the user's metric
    lasting: bool = True  # another process would find the same, so it may be stored
    cause: BaseException | None = field(default=None, compare=False)
    build: Any = field(default=None, compare=False)
    # What fallbacks with one cause have in common, though figures such as sizes differ from graph to graph.
    topic: Hashable = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.topic is None:
            object.__setattr__(self, "topic", self._find_topic())

    def _find_topic(self) -> Hashable:
        if self.cause is None:
            return self.reason if self.outcome == "skipped" else self.code
        places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(self.cause.__traceback__)]
        return type(self.cause).__name__, *places[-1:]

    @property
    def outcome(self) -> Outcome:
        return OUTCOMES[self.code]

    @property
    def verified(self) -> bool:
        return self.check == "full"

    def as_attempt(self) -> Attempt:
        """Its public form."""
        variant = f"variant {self.candidate.variant!r}: " if self.candidate.variant else ""
        return Attempt(
            self.candidate.backend,
            self.outcome,
            variant + self.reason,
            self.seconds,
            self.code,
            self.candidate.precision,
            self.metric_value,
        )

    def __str__(self) -> str:
        verb = {"skipped": "was skipped", "wrong": "is wrong"}.get(self.outcome, self.outcome)
        end = "" if self.reason.endswith((".", "?")) else "."
        return f"{self.candidate.backend!r} {verb}: {self.as_attempt().reason}{end}"
