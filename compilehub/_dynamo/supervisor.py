"""Supervising Dynamo frame by frame: errors while tracing, the recompile limit, and threads that race."""

import threading
import time
import weakref
from collections import Counter
from dataclasses import replace
from types import CodeType, SimpleNamespace
from typing import Any, ClassVar

from .. import _pickles, _torch
from .._builds.builder import resettable
from .._errors import PLUGIN_FAULTS, is_out_of_memory, summarize
from .._graphs.capture import frame_name
from .._records.evaluation import DYNAMO, Evaluation
from .._records.log import DecisionLog

_UNLIMITED = 1 << 30
_MOST_SECONDS_TO_ADD = 5


class TracedMeanwhile(Exception):
    """Another thread may have compiled the entry frame for this very call. Nothing has run, so call again."""


class _Seen(threading.local):
    """How often each frame had been traced when this thread last came with it, by the id of its code."""

    def __init__(self) -> None:
        self.times_traced: Counter[int] = Counter()


class Reset:
    """What `torch.compiler.reset()` calls. torch forgets it each time, so each frame and graph registers it again."""

    listeners: ClassVar[weakref.WeakSet[Any]] = weakref.WeakSet()

    @classmethod
    def reset(cls) -> None:
        for listener in [*cls.listeners, *resettable.values()]:
            listener.reset()


class Supervisor:
    """The callback through which Dynamo traces each frame of one router. A frame that fails runs as plain Python."""

    def __init__(self, log: DecisionLog, fullgraph: bool) -> None:
        self._log = log if isinstance(log, DecisionLog) else DecisionLog(log.strict)  # a pickle has only `strict`
        self._fullgraph = fullgraph
        self.has_traced = False  # Dynamo has brought it a frame
        self.entries: dict[int, CodeType] = {}  # the code objects that only our calls enter
        # By thread: the frames that failed to trace in the call under way. Whose fault that was shows when it ends.
        self.untraced_frames: dict[int, list[tuple[CodeType, Evaluation]]] = {}
        self._seen = _Seen()
        # These four are by the id of a frame's code, since two code objects may be equal.
        self._budget_used: Counter[int] = Counter()  # our graphs, outside warm-ups
        self._times_traced: Counter[int] = Counter()
        self._graphs_due: Counter[int] = Counter()  # how many Dynamo has, once it has added the latest
        self._abandoned: dict[int, tuple[CodeType, Evaluation]] = {}

    def __reduce__(self) -> tuple[Any, ...]:  # torch's wrapper of a module pickles its callback, and so this
        return _pickles.reduce("Supervisor", SimpleNamespace(strict=self._log.strict), self._fullgraph)

    def reset(self) -> None:
        """Forget every frame, as `torch.compiler.reset()` does."""
        for code in (*self.entries.values(), *(code for code, _ in self._abandoned.values())):
            _torch.drop_graphs(code)  # torch revives only the frames that reached it, and a skipped one may not have
        self.has_traced = False
        self._budget_used.clear()
        self._graphs_due.clear()
        self._abandoned.clear()

    def __call__(self, frame: _torch.Frame) -> Any:
        _torch.call_on_reset(Reset)
        self.has_traced = True
        key, name, warming = id(frame.code), frame.code.co_name, self._log.warmup.active
        if key in self._abandoned:
            if self._log.strict and (why := self._abandoned[key][1]).outcome == "failed":
                self._log.raise_strict(frame_name(frame.code), why)
            return frame.run_as_python(from_now_on=True)

        with _torch.compile_lock:
            if key in self.entries:
                self._require_current_lookup(frame)
            # Dynamo's limit counts every graph of a code object, so add those that are not ours to it.
            graphs_before = frame.graph_count()
            not_ours = max(0, graphs_before - self._budget_used[key])
            try:
                answer = frame.trace(_UNLIMITED if warming else not_ours)
            except PLUGIN_FAULTS as error:
                if is_out_of_memory(cause := _torch.backends_own(error)):
                    raise cause from None
                if self._fullgraph or isinstance(error, _torch.REQUESTED_ERRORS):
                    raise
                reason = f"tracing {name} raised {summarize(error)}"
                return self._leave_untraced(frame, Evaluation(DYNAMO, "trace_failed", reason, cause=error))
            if frame.compiled:
                self._times_traced[key] += 1
                self._seen.times_traced[key] = self._times_traced[key]
                self._graphs_due[key] = graphs_before + 1
                if not warming:
                    self._budget_used[key] += 1

        if frame.failing_guard:
            reason = f"{name} reached the recompile limit; the guard that kept failing: {frame.failing_guard}. "
            reason += "Keep that value steady, pass dynamic=True, or raise Dynamo's recompile_limit"
            self._abandon(frame.code, Evaluation(DYNAMO, "recompile_limit", reason))
        elif frame.skip_reason and not name.endswith(("comp>", "expr>")):  # those are parts of a frame
            return self._leave_untraced(frame, Evaluation(DYNAMO, "not_traced", frame.skip_reason))
        return answer

    def _require_current_lookup(self, frame: _torch.Frame) -> None:
        """Raise `TracedMeanwhile` unless this thread's search for a graph came after the frame's last one was added.

        Dynamo searches before it calls us, and adds a graph after we have returned, both without its lock.
        """
        key = id(frame.code)
        if self._seen.times_traced[key] == self._times_traced[key]:
            return
        deadline = time.monotonic() + _MOST_SECONDS_TO_ADD
        while frame.graph_count() < self._graphs_due[key] and time.monotonic() < deadline:
            time.sleep(0.001)
        self._seen.times_traced[key] = self._times_traced[key]
        raise TracedMeanwhile

    def end_call(self, *, call_raised: bool) -> None:
        """Abandon the frames that this call left untraced. If plain Python raised too, the error was the user's."""
        untraced = self.untraced_frames.pop(threading.get_ident(), [])
        for code, why in () if call_raised else untraced:
            self._abandon(code, why)

    def _leave_untraced(self, frame: _torch.Frame, why: Evaluation) -> Any:
        untraced = self.untraced_frames.setdefault(threading.get_ident(), [])
        if any(code is frame.code for code, _ in untraced):  # in a loop, each turn would be traced again
            return frame.run_as_python(from_now_on=not self._log.strict)
        untraced.append((frame.code, why))
        return frame.run_as_python(from_now_on=False)

    def _abandon(self, code: CodeType, why: Evaluation) -> None:
        if id(code) not in self._abandoned:
            # A graph break that Dynamo cannot resume from is routine, as long as something else was compiled.
            if why.code == "not_traced" and not self._log.decisions:
                why = Evaluation(DYNAMO, "trace_failed", f"it gave up on {code.co_name}: {why.reason}")
            self._abandoned[id(code)] = code, why if self._log.strict else replace(why, cause=None)
            self._log.record_plain_python(frame_name(code), why)
