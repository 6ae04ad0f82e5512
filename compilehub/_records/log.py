"""A router's decisions, and telling the user of each fallback once."""

import logging
import re
import sys
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NoReturn

import torch

from .._catalog.manifest import EAGER
from .._errors import CompilehubError, FallbackWarning, printable, summarize
from .evaluation import DYNAMO, TUNING, Evaluation
from .report import Attempt, Decision, process_decisions
from .warmup import WarmupScope

_BACKEND_REMEDY = "`compilehub doctor` tests the backends, and backend= picks another"
_REMEDIES = {
    DYNAMO: "and TORCH_LOGS=graph_breaks,recompiles shows what Dynamo met",
    TUNING: "and the manual's page on tune says what is covered",
}
_LIBRARIES = (Path(__file__).parents[1], Path(torch.__file__).parent)
_LOGGER = logging.getLogger("compilehub")
_LOGGER.addHandler(logging.NullHandler())


class DecisionLog:
    """The decisions of one router's graphs, and their fallbacks."""

    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.warmup = WarmupScope()
        self.reset()

    def reset(self) -> None:
        """Forget everything, as `torch.compiler.reset()` does."""
        self.decisions: list[Decision] = []
        self.fallbacks: list[Evaluation] = []  # every one, though a cause is warned of only once
        self.weights_in_graphs: set[str] = set()  # by their names in the compiled module
        self._told: set[object] = set()
        self.warmup.finished = False

    def record(self, decision: Decision, *, compiled_anew: bool = False) -> None:
        """Add `decision`, unless it is here already, and log who serves it now."""
        is_new = not any(decision is known for known in self.decisions)
        decision.after_warmup |= (is_new or compiled_anew) and self.warmup.finished and not self.warmup.active
        if is_new:
            decision.rank = _rank()
            self.decisions.append(decision)
            process_decisions.append(decision)
        _log(logging.INFO, decision, f"is served by {decision.backend!r}")

    def raise_strict(self, frame: str, fallback: Evaluation) -> NoReturn:
        """Raise the error that `strict` puts in place of a fallback."""
        error = CompilehubError(f"{_prefix()}{fallback} This was in {frame}, and strict forbids a fallback.")
        error._fallback = replace(fallback, cause=None)
        raise error from fallback.cause

    def warn(self, decision: Decision, fallbacks: Sequence[Evaluation], serving: str) -> None:
        """Log each of `fallbacks`. Give one warning for those whose causes are new, however many graphs meet them."""
        for fallback in fallbacks:
            _log(logging.WARNING, decision, f"fell back to {serving}: {fallback}")
        self.fallbacks += [replace(fallback, cause=None) for fallback in fallbacks]
        if untold := {cause: fallback for fallback in fallbacks if (cause := _cause(fallback)) not in self._told}:
            self._told.update(untold)
            remedy = _REMEDIES.get(fallbacks[0].candidate, _BACKEND_REMEDY)
            frame, level = sys._getframe(), 1
            while frame.f_back and any(map(Path(frame.f_code.co_filename).is_relative_to, _LIBRARIES)):
                frame, level = frame.f_back, level + 1
            causes = _prefix() + " ".join(map(str, untold.values()))
            message = f"{causes} Now served by {serving}. compilehub.report() has the details, {remedy}."
            warnings.warn(printable(message), FallbackWarning, stacklevel=level)

    def record_plain_python(self, frame: str, why: Evaluation) -> None:
        """Record that no graph serves `frame`. Where `why` is a failure, that is a fallback."""
        decision = Decision(frame, "any", attempts=[why.as_attempt()])
        if why.outcome == "failed" and self.strict:
            self.record(decision)
            self.raise_strict(frame, why)
        decision.attempts.append(Attempt(EAGER, "served", "the frame runs as plain Python", code="served"))
        self.record(decision)
        if why.outcome == "failed":
            self.warn(decision, [why], "'eager', as plain Python")


def _log(level: int, decision: Decision, news: str) -> None:
    if _LOGGER.isEnabledFor(level):
        text = printable(f"{_prefix()}{decision.frame} {news}")
        _LOGGER.log(level, "%s", text, extra={"compilehub": asdict(decision._snapshot())})


def _cause(fallback: Evaluation) -> object:
    """What two fallbacks with one cause have in common. Figures, such as sizes, differ from graph to graph."""
    text = "" if fallback.code in ("wrong", "unexplained") else fallback.reason
    if fallback.candidate == DYNAMO and fallback.cause:  # one fault stops each frame on the way to it
        text = summarize(fallback.cause)
    return fallback.candidate.backend, fallback.code, re.sub(r"\d+", "", text)


def _rank() -> int | None:
    distributed = torch.distributed
    return distributed.get_rank() if distributed.is_available() and distributed.is_initialized() else None


def _prefix() -> str:
    return "" if (rank := _rank()) is None else f"[rank {rank}] "
