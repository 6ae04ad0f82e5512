"""A router's decisions, and telling the user of each fallback once."""

import contextlib
import logging
import re
import sys
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NoReturn

import torch

from .._catalog.manifest import EAGER
from .._errors import CompilehubError, FallbackWarning, printable
from .._util.threads import in_own_thread
from .evaluation import DYNAMO, TUNING, Evaluation
from .report import Attempt, Decision, GraphBreak, process_breaks, process_decisions
from .warmup import WarmupScope

_BACKEND_REMEDY = "`compilehub doctor` tests the backends, and backend= picks another"
_REMEDIES = {
    DYNAMO: "and TORCH_LOGS=graph_breaks,recompiles shows what Dynamo met",
    TUNING: "and the manual's page on tune says what is covered",
}
_LIBRARIES = (Path(__file__).parents[1], Path(torch.__file__).parent)
_LOGGER = logging.getLogger("compilehub")
_LOGGER.addHandler(logging.NullHandler())

listeners: list[Callable[[], None]] = []  # they are called after each decision


class DecisionLog:
    """The decisions of one router's graphs, and their fallbacks."""

    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.warmup = WarmupScope()
        self.held_warnings: deque[str] = deque()
        self.reset()

    def reset(self) -> None:
        """Forget everything, as `torch.compiler.reset()` does."""
        self.decisions: list[Decision] = []
        self.fallbacks: list[Evaluation] = []  # every one, though a cause is warned of only once
        self.weights_in_graphs: set[str] = set()  # by their names in the compiled module
        self.graph_breaks: list[GraphBreak] = []
        self.tracing_seconds = 0.0  # Dynamo's own time, which no decision counts
        self._warned_of: set[object] = set()
        self.warmup.finished = False

    @property
    def compile_seconds(self) -> float:
        return max(self.tracing_seconds, 0) + sum(decision.compile_seconds for decision in self.decisions)

    def record_break(self, graph_break: GraphBreak) -> None:
        if graph_break not in self.graph_breaks:
            self.graph_breaks.append(graph_break)
            process_breaks.append(graph_break)

    def record(self, decision: Decision, *, compiled_anew: bool = False) -> None:
        """Add `decision`, unless it is here already, and log who serves it now."""
        is_new = not any(decision is known for known in self.decisions)
        if (is_new or compiled_anew) and self.warmup.finished and not self.warmup.active:
            decision.after_warmup = True
        if is_new:
            decision.rank = _rank()
            self.decisions.append(decision)
            process_decisions.append(decision)
        _log(logging.INFO, decision, f"is served by {decision.backend!r}")
        for listener in listeners:
            listener()

    def raise_strict(self, frame: str, fallback: Evaluation, code: str | None = None) -> NoReturn:
        """Raise the error that `strict` puts in place of a fallback."""
        error = CompilehubError(f"{_prefix()}{fallback} This was in {frame}, and strict forbids a fallback.")
        error._fallback = replace(fallback, cause=None)
        error.code = code
        raise error from fallback.cause

    def warn(self, decision: Decision, fallbacks: Sequence[Evaluation], serving: str) -> None:
        """Log each of `fallbacks`. Give one warning for those whose causes are new, however many graphs meet them."""
        for fallback in fallbacks:
            _log(logging.WARNING, decision, f"fell back to {serving}: {fallback}")
        self.fallbacks += [replace(fallback, cause=None) for fallback in fallbacks]
        by_cause = {_cause_of(each): each for each in fallbacks}
        new = [fallback for cause, fallback in by_cause.items() if cause not in self._warned_of]
        self._warned_of.update(by_cause)
        if new:
            remedy = _REMEDIES.get(fallbacks[0].candidate, _BACKEND_REMEDY)
            causes = _prefix() + " ".join(map(str, new))
            message = f"{causes} Now served by {serving}. compilehub.report() has the details, {remedy}."
            self.held_warnings.append(printable(message))
            if not in_own_thread():
                self.give_warnings()

    def give_warnings(self) -> None:
        """Warn of what has been held. A thread of ours leaves that to the user's next call."""
        with contextlib.suppress(IndexError):
            while True:
                warnings.warn(self.held_warnings.popleft(), FallbackWarning, stacklevel=_level_of_user_code())

    def replace(self, earlier: Sequence[Decision], successor: Decision) -> None:
        """Take decisions out of the report. The calls that they did not cover count toward `successor`."""
        for decision in earlier:
            for code, count in decision.uncovered.items():
                successor._count_uncovered(code, decision._why_uncovered.get(code), count)
            decision._is_replaced = True
        self.decisions = [decision for decision in self.decisions if not decision._is_replaced]

    def record_plain_python(self, frame: str, why: Evaluation) -> Decision:
        """Record that no graph serves `frame`. Where `why` is a failure, that is a fallback."""
        decision = Decision(frame, "any", attempts=[why.as_attempt()])
        if why.outcome == "failed" and self.strict:
            self.record(decision)
            self.raise_strict(frame, why)
        decision.attempts.append(Attempt(EAGER, "served", "the frame runs as plain Python", code="served"))
        self.record(decision)
        if why.outcome == "failed":
            self.warn(decision, [why], "'eager', as plain Python")
        return decision


def _cause_of(fallback: Evaluation) -> tuple[object, ...]:
    """A value that is equal for fallbacks with one cause. A backend's errors that differ only in numbers have one."""
    error = re.sub(r"\d+", "", fallback.reason) if fallback.code in ("build_failed", "run_failed") else None
    return fallback.candidate.backend, fallback.code, fallback.topic, error


def _log(level: int, decision: Decision, message: str) -> None:
    if _LOGGER.isEnabledFor(level):
        text = printable(f"{_prefix()}{decision.frame} {message}")
        _LOGGER.log(level, "%s", text, extra={"compilehub": asdict(decision._snapshot())})


def _level_of_user_code() -> int:
    """The `stacklevel`, for the caller's warning, of the nearest frame that is neither ours nor torch's."""
    frame = sys._getframe(1)
    level = 1
    while frame.f_back and any(map(Path(frame.f_code.co_filename).is_relative_to, _LIBRARIES)):
        frame = frame.f_back
        level += 1
    return level


def _rank() -> int | None:
    distributed = torch.distributed
    return distributed.get_rank() if distributed.is_available() and distributed.is_initialized() else None


def _prefix() -> str:
    rank = _rank()
    return "" if rank is None else f"[rank {rank}] "
