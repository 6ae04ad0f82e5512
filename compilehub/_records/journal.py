"""A router's record: its decisions, and telling the user of a fallback once."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import torch

from .._catalog.registry import Backend
from .._errors import CompilehubError, FallbackWarning
from .report import DYNAMO, Attempt, Decision, process_decisions

_VERBS = {"skipped": "was skipped", "failed": "failed", "wrong": "is wrong"}
_BACKEND_REMEDY = (
    "compilehub.report() has the details, `compilehub doctor` tests the backends, and backend= picks another."
)
_FRAME_REMEDY = "compilehub.report() has the details, and TORCH_LOGS=graph_breaks,recompiles shows what Dynamo met."
_LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in (os.path.dirname(__file__), torch.__file__))


class Journal:
    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.decisions: list[Decision] = []
        self.warming = 0  # the number of warm-ups under way
        self.warmed = False
        self.rankings: dict[object, Any] = {}  # of the searches so far, for a frame's later graphs to inherit
        self._told: set[object] = set()
        self._contexts = contextlib.ExitStack()
        self._users: dict[Backend, bool] = {}  # with a warm-up context, and whether it is entered

    def clear(self) -> None:
        self.decisions, self._told, self.warmed = [], set(), False
        self.rankings = {}

    @contextlib.contextmanager
    def warm_up(self) -> Iterator[None]:
        self.warming += 1
        try:
            for backend in list(self._users):
                self.will_use(backend)
            yield
            self.warmed = True
        finally:
            self.warming -= 1
            if not self.warming:
                self._users = dict.fromkeys(self._users, False)
                self._contexts.close()

    def will_use(self, backend: Backend) -> None:
        """During a warm-up, enter the backend's own context. Which backends take part shows only as graphs arrive."""
        if backend._manifest.warmup and not self._users.setdefault(backend, False) and self.warming:
            self._contexts.enter_context(backend._resolve(backend._manifest.warmup)())
            self._users[backend] = True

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
            remedy = _FRAME_REMEDY if troubles[0].backend == DYNAMO else _BACKEND_REMEDY
            _warn(" ".join([*map(_sentence, troubles), f"Now served by {serving}.", remedy]))


def _warn(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(_prefix() + message, FallbackWarning, stacklevel=level)


def _sentence(trouble: Attempt) -> str:
    end = "" if trouble.reason.endswith((".", "?")) else "."
    return f"{trouble.backend!r} {_VERBS[trouble.outcome]}: {trouble.reason}{end}"


def _rank() -> int | None:
    distributed = torch.distributed
    return distributed.get_rank() if distributed.is_available() and distributed.is_initialized() else None


def _prefix() -> str:
    return "" if (rank := _rank()) is None else f"[rank {rank}] "
