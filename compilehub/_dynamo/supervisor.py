"""Supervising Dynamo frame by frame: errors while tracing, the recompile limit, and threads that race."""

import threading
import time
import weakref
from collections import Counter
from dataclasses import replace
from types import CodeType, SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import torch

from .. import _pickles, _torch
from .._builds.graph_builder import resettable
from .._errors import PLUGIN_FAULTS, is_out_of_memory, summarize
from .._graphs.capture import frame_name, function_name
from .._records.evaluation import DYNAMO, Evaluation
from .._records.log import DecisionLog
from .._records.report import Decision, GraphBreak

_UNLIMITED = 1 << 30
_MOST_SECONDS_TO_ADD = 5  # how long to wait for Dynamo to add a graph that another thread has compiled
_HOOKED = (
    "its module has a hook from register_backward_hook, which needs eager's last operator. "
    "Use register_full_backward_hook"
)


class TracedMeanwhile(Exception):
    """Another thread may have compiled the entry frame for this very call. Nothing has run, so call again."""


class NeedsPython(Exception):
    """The frame's graph could not do what its Python does. The text says why."""


class _UntracedFrame(NamedTuple):
    """A frame that runs as plain Python, and the reason."""

    code: CodeType
    why: Evaluation
    name: str
    function: str

    @classmethod
    def of(cls, code: CodeType, why: Evaluation) -> "_UntracedFrame":
        """The record of a frame of the call under way. After that call, its names may be unknown."""
        return cls(code, why, frame_name(code), function_name(code))


class _SeenByThread(threading.local):
    """How often each frame had been traced when this thread last brought it, by the id of its code."""

    def __init__(self) -> None:
        self.times_traced: Counter[int] = Counter()


class ResetListeners:
    """Passes `torch.compiler.reset()` on to our routers and backends.

    torch forgets it at each reset, so each frame and each graph registers it again.
    """

    routers: ClassVar[weakref.WeakSet[Any]] = weakref.WeakSet()

    @classmethod
    def reset(cls) -> None:
        for listener in [*cls.routers, *resettable.values()]:
            listener.reset()


class Supervisor:
    """The callback through which Dynamo traces each frame of one router. A frame that fails runs as plain Python.

    Attributes:
        has_traced: Whether Dynamo has brought it a frame.
        entry_codes: The code objects that only our calls enter, by id.
        untraced_frames: By thread, the frames that failed to trace in the call under way. Whose fault that was shows
            only when the call ends.
    """

    def __init__(self, log: DecisionLog | SimpleNamespace, fullgraph: bool) -> None:
        self._log = log if isinstance(log, DecisionLog) else DecisionLog(log.strict)  # a pickle has only `strict`
        self._fullgraph = fullgraph
        self.has_traced = False
        self.stance = _torch.stance()  # that of the latest call outside a backward
        self.is_dynamic = False
        self.entry_codes: dict[int, CodeType] = {}
        self.untraced_frames: dict[int, list[_UntracedFrame]] = {}
        self._seen = _SeenByThread()
        # These are by the id of a frame's code, since two code objects may be equal.
        self._budget_used: Counter[int] = Counter()  # our graphs, outside warm-ups
        self._times_traced: Counter[int] = Counter()
        self._graphs_due: Counter[int] = Counter()  # how many Dynamo has, once it has added the latest
        self._abandoned: dict[int, _UntracedFrame] = {}  # never to be traced again
        self._decisions: dict[int, Decision] = {}  # of those, to count their calls in
        self._hooked: dict[str, Decision] = {}  # by name, of the frames that a backward hook keeps in eager

    def __reduce__(self) -> tuple[Any, ...]:  # torch's wrapper of a module pickles its callback, and so this
        return _pickles.reduce("Supervisor", SimpleNamespace(strict=self._log.strict), self._fullgraph)

    def reset(self) -> None:
        """Forget every frame, as `torch.compiler.reset()` does."""
        abandoned_codes = [frame.code for frame in self._abandoned.values()]
        for code in (*self.entry_codes.values(), *abandoned_codes):
            _torch.drop_graphs(code)  # torch revives only the frames that reached it, and a skipped one may not have
        self.has_traced = False
        self._budget_used.clear()
        self._graphs_due.clear()
        self._abandoned.clear()
        self._decisions.clear()
        self._hooked.clear()

    def __call__(self, frame: _torch.Frame) -> Any:
        """Trace a frame that has no graph for its arguments, or leave it to plain Python. Returns Dynamo's answer."""
        _torch.call_on_reset(ResetListeners)
        self.has_traced = True
        if torch.is_grad_enabled() and _torch.has_hook_on_last_operator(frame.owner):
            return self._leave_hooked(frame)
        abandoned = self._abandoned.get(id(frame.code))
        if abandoned is not None:
            if self._log.strict and abandoned.why.outcome == "failed":
                self._log.raise_strict(abandoned.name, abandoned.why)
            self._decisions[id(frame.code)].calls += 1
            return frame.run_as_python(from_now_on=False)  # or its calls could not be counted

        is_warming_up = self._log.warmup.active
        with _torch.compile_lock:
            if id(frame.code) in self.entry_codes:
                self._require_current_lookup(frame)
            graphs_before = frame.graph_count()
            # Dynamo's limit counts every graph of a code object, so add those that are not ours to it.
            not_ours = max(0, graphs_before - self._budget_used[id(frame.code)])
            try:
                answer = self._trace(frame, _UNLIMITED if is_warming_up else not_ours)
            except PLUGIN_FAULTS as error:
                cause = _torch.unwrap_backend_error(error)
                if is_out_of_memory(cause):
                    raise cause from None
                if isinstance(cause, NeedsPython):
                    return self._leave_untraced(frame, Evaluation(DYNAMO, "not_traced", str(cause)))
                if self._fullgraph or isinstance(error, _torch.REQUESTED_ERRORS):
                    raise
                reason = f"tracing {function_name(frame.code)} raised {summarize(error)}"
                return self._leave_untraced(frame, Evaluation(DYNAMO, "trace_failed", reason, cause=error))
            if frame.compiled:
                self._count_graph(frame.code, graphs_before, is_warming_up)

        if frame.failing_guard:
            self._abandon(_UntracedFrame.of(frame.code, _recompile_limit_reached(frame, self.is_dynamic)))
            return frame.run_as_python(from_now_on=False)
        if frame.skip_reason and not _is_comprehension(frame.code):
            return self._leave_untraced(frame, Evaluation(DYNAMO, "not_traced", frame.skip_reason))
        return answer

    def _leave_hooked(self, frame: _torch.Frame) -> Any:
        """Run a frame in eager for this call, since its module's hook would get a whole graph's gradients."""
        name = frame_name(frame.code)
        if name not in self._hooked:
            self._hooked[name] = self._log.record_plain_python(name, Evaluation(DYNAMO, "trace_failed", _HOOKED))
        self._hooked[name].calls += 1
        return frame.run_in_eager()

    def _trace(self, frame: _torch.Frame, extra_budget: int) -> Any:
        start = time.perf_counter()
        answer = frame.trace(extra_budget)
        self._log.tracing_seconds += time.perf_counter() - start
        for file, line, reason in frame.graph_breaks:
            self._log.record_break(GraphBreak(file, line, reason))
        return answer

    def _count_graph(self, code: CodeType, graphs_before: int, is_warming_up: bool) -> None:
        key = id(code)
        self._times_traced[key] += 1
        self._seen.times_traced[key] = self._times_traced[key]
        self._graphs_due[key] = graphs_before + 1
        if not is_warming_up:
            self._budget_used[key] += 1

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
        """Abandon the frames that this thread's call left untraced."""
        untraced = self.untraced_frames.pop(threading.get_ident(), [])
        if call_raised:  # plain Python raised too, so the error was the user's and not Dynamo's
            return
        for frame in untraced:
            self._abandon(frame)

    def _leave_untraced(self, frame: _torch.Frame, why: Evaluation) -> Any:
        """Run a frame as plain Python for this call. `end_call` decides whether that is for good."""
        untraced = self.untraced_frames.setdefault(threading.get_ident(), [])
        if any(earlier.code is frame.code for earlier in untraced):  # in a loop, each turn would be traced again
            return frame.run_as_python(from_now_on=not self._log.strict)
        untraced.append(_UntracedFrame.of(frame.code, why))
        return frame.run_as_python(from_now_on=False)

    def _abandon(self, frame: _UntracedFrame) -> None:
        """Never trace the frame again, and record why."""
        code, why = frame.code, frame.why
        if id(code) in self._abandoned:
            return
        # A graph break that Dynamo cannot resume from is routine, as long as something else was compiled.
        if why.code == "not_traced" and not self._log.decisions:
            why = Evaluation(DYNAMO, "trace_failed", f"it gave up on {frame.function}: {why.reason}")
        kept = why if self._log.strict else replace(why, cause=None)  # only `strict` raises from the cause again
        self._abandoned[id(code)] = frame._replace(why=kept)
        self._decisions[id(code)] = Decision("", "")  # in case the next line raises
        self._decisions[id(code)] = self._log.record_plain_python(frame.name, why)
        self._decisions[id(code)].calls = 1


def _recompile_limit_reached(frame: _torch.Frame, is_dynamic: bool) -> Evaluation:
    is_about_sizes = "size" in str(frame.failing_guard) and not is_dynamic
    remedy = "Pass dynamic=True" if is_about_sizes else "Keep that value steady or in a tensor"
    name = function_name(frame.code)
    problem = f"{name} reached the recompile limit; the guard that kept failing: {frame.failing_guard}"
    return Evaluation(DYNAMO, "recompile_limit", f"{problem}. {remedy}, or raise Dynamo's recompile_limit")


def _is_comprehension(code: CodeType) -> bool:
    """Whether the code is a comprehension or a generator expression, which is only a part of the user's frame."""
    return code.co_name.endswith(("comp>", "expr>"))
