"""Supervising Dynamo frame by frame: errors while tracing, the recompile limit, and threads that race."""

import threading
from collections import Counter
from types import CodeType
from typing import Any

from .. import _torch
from .._catalog.manifest import EAGER
from .._errors import PLUGIN_FAULTS, summarize
from .._graphs.graph import frame_name
from .._records.journal import Journal
from .._records.report import DYNAMO, Attempt, Decision

_UNLIMITED = 1 << 30


class TracedMeanwhile(Exception):
    """Another thread compiled the entry frame while this one waited. Nothing has run, so call again."""


class Supervisor:
    def __init__(self, journal: Journal, fullgraph: bool) -> None:
        self._journal = journal
        self._fullgraph = fullgraph
        self.entries: dict[int, CodeType] = {}  # the code objects that only our calls enter
        # By thread: frames that failed to trace in the call under way. Whose fault that was shows when it ends.
        self.doubts: dict[int, list[tuple[CodeType, Attempt, BaseException | None]]] = {}
        self._graphs: Counter[int] = Counter()  # by code: ours, outside warm-ups
        self._traced: Counter[int] = Counter()
        self._abandoned: dict[int, tuple[Decision, BaseException | None]] = {}

    def __reduce__(self) -> tuple[Any, ...]:  # torch's wrapper of a module pickles its callback, and so this
        return Supervisor, (Journal(self._journal.strict), self._fullgraph)

    def clear(self) -> None:
        self._graphs.clear()
        self._abandoned.clear()

    def __call__(self, frame: _torch.Frame) -> Any:
        key, journal = id(frame.code), self._journal
        if key in self._abandoned:
            decision, cause = self._abandoned[key]
            if journal.strict and decision.attempts[0].outcome == "failed":
                journal.refuse(decision, decision.attempts[0], cause)
            return frame.run_as_python(from_now_on=True)

        traced_before = self._traced[key]
        with _torch.compile_lock:
            if key in self.entries and self._traced[key] != traced_before:
                raise TracedMeanwhile
            # Dynamo's limit counts every graph of a code object, whoever it is for.
            extra_budget = _UNLIMITED if journal.warming else max(0, frame.graph_count() - self._graphs[key])
            try:
                answer = frame.trace(extra_budget)
            except PLUGIN_FAULTS as error:
                if self._fullgraph or isinstance(error, _torch.REQUESTED_ERRORS):
                    raise
                reason = f"tracing {frame.code.co_name} raised {summarize(error)}"
                return self._doubt(frame, Attempt(DYNAMO, "failed", reason), error)
            if frame.compiled:
                self._traced[key] += 1
                self._graphs[key] += not journal.warming

        if frame.failing_guard:
            reason = (
                f"{frame.code.co_name} reached the recompile limit; "
                f"the guard that kept failing: {frame.failing_guard}. "
                "Keep that value steady, pass dynamic=True, or raise Dynamo's recompile_limit"
            )
            self._abandon(frame.code, Attempt(DYNAMO, "failed", reason), None)
        elif frame.skip_reason and not frame.code.co_name.endswith(("comp>", "expr>")):  # those are parts of a frame
            return self._doubt(frame, Attempt(DYNAMO, "skipped", frame.skip_reason), None)
        return answer

    def conclude(self, *, call_raised: bool) -> None:
        """If plain Python raised too, the error was the user's, and the frames stay compilable."""
        doubts = self.doubts.pop(threading.get_ident(), [])
        for doubt in () if call_raised else doubts:
            self._abandon(*doubt)

    def _doubt(self, frame: _torch.Frame, attempt: Attempt, cause: BaseException | None) -> Any:
        doubts = self.doubts.setdefault(threading.get_ident(), [])
        if any(code is frame.code for code, _, _ in doubts):  # in a loop, each turn would be traced again
            return frame.run_as_python(from_now_on=not self._journal.strict)
        doubts.append((frame.code, attempt, cause))
        return frame.run_as_python(from_now_on=False)

    def _abandon(self, code: CodeType, attempt: Attempt, cause: BaseException | None) -> None:
        if id(code) in self._abandoned:
            return
        journal = self._journal
        decision = Decision(frame_name(code), "any", attempts=[attempt])
        # A graph break that Dynamo cannot resume from is routine, as long as something else was compiled.
        matters = attempt.outcome == "failed" or not journal.decisions
        if matters and attempt.outcome == "skipped":
            attempt = decision.attempts[0] = Attempt(
                DYNAMO, "failed", f"it gave up on {code.co_name}: {attempt.reason}"
            )
        self._abandoned[id(code)] = (decision, cause if journal.strict else None)
        if matters and journal.strict:
            journal.refuse(decision, attempt, cause)
        decision.attempts.append(Attempt(EAGER, "served", "the frame runs as plain Python"))
        journal.record(decision)
        if matters:
            journal.warn([attempt], "'eager', as plain Python")
