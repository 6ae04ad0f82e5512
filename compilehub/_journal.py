"""A router's record: its decisions, and telling the user of a fallback once."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import torch

from ._errors import CompilehubError, FallbackWarning
from ._report import Attempt, Decision, process_decisions

_VERBS = {"skipped": "was skipped", "failed": "failed", "wrong": "is wrong"}
_LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in (__file__, torch.__file__))


class Journal:
    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.decisions: list[Decision] = []
        self.warming = 0  # the number of warm-ups under way
        self.warmed = False
        self._told: set[object] = set()

    def clear(self) -> None:
        self.decisions, self._told, self.warmed = [], set(), False

    def record(self, decision: Decision) -> None:
        if not any(decision is known for known in self.decisions):
            decision.rank = _rank()
            decision.after_warmup = self.warmed and not self.warming
            self.decisions.append(decision)
            process_decisions.append(decision)

    def refuse(self, decision: Decision, trouble: Attempt, cause: BaseException | None) -> NoReturn:
        """What `strict` does in place of a fallback."""
        self.record(decision)
        message = f"{_prefix()}{_sentence(trouble)} This was in {decision.frame}, and strict forbids a fallback."
        raise CompilehubError(message) from cause

    def warn(self, troubles: Sequence[Attempt], serving: str) -> None:
        """Once for each set of causes, however many graphs meet it."""
        topic = (frozenset((trouble.backend, trouble.outcome) for trouble in troubles), serving)
        if topic not in self._told:
            self._told.add(topic)
            warn(" ".join([*map(_sentence, troubles), f"Now served by {serving}."]))


def warn(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    remedy = "compilehub.report() has the details, `compilehub doctor` tests the backends, and backend= picks another."
    warnings.warn(f"{_prefix()}{message} {remedy}", FallbackWarning, stacklevel=level)


def _sentence(trouble: Attempt) -> str:
    end = "" if trouble.reason.endswith((".", "?")) else "."
    return f"{trouble.backend!r} {_VERBS[trouble.outcome]}: {trouble.reason}{end}"


def _rank() -> int | None:
    distributed = torch.distributed
    return distributed.get_rank() if distributed.is_available() and distributed.is_initialized() else None


def _prefix() -> str:
    return "" if (rank := _rank()) is None else f"[rank {rank}] "
