"""One `compile` call's settings, applied to plain functions. It works even where Dynamo cannot be imported."""

import functools
import importlib
import inspect
import os
import types
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from .. import _pickles, _torch
from .._catalog.request import Request
from .._errors import PLUGIN_FAULTS, summarize
from .._records.evaluation import DYNAMO, Evaluation
from .._records.log import DecisionLog
from .._records.report import Decision

if TYPE_CHECKING:
    from .._dynamo.program import Program

is_dynamo_compiling = torch.compiler.is_dynamo_compiling

_NO_GRAPH = (
    "it captured no graph, so nothing is compiled. Either the code has no tensor operations, or a graph break, as at "
    "an LSTM or inside a loop, made it skip them; compile the parts on their own"
)


class Mark(NamedTuple):
    """What our wrappers carry. `functools.wraps` copies it onto other people's, hence `owner`."""

    owner: int
    plain: Callable[..., Any]
    compilation: "Compilation"


@functools.cache
def dynamo_fault() -> BaseException | None:
    """Why Dynamo cannot be imported. It is tried once: a second try would trip over the remains of the first."""
    try:
        importlib.import_module("compilehub._torch.wrappers")
    except PLUGIN_FAULTS as error:
        return error
    return None


def off_switch() -> str | None:
    """The one of torch's switches that keeps anything from being compiled right now, or None."""
    if os.environ.get("TORCHDYNAMO_DISABLE") == "1":
        return "TORCHDYNAMO_DISABLE=1"
    if dynamo_fault() is None:
        return _torch.off_switch()
    return "TORCH_COMPILE_DISABLE=1" if os.environ.get("TORCH_COMPILE_DISABLE") == "1" else None


class Compilation:
    """One `compile` call: its request, and the program that it comes to share with its twins."""

    def __init__(self, request: Request, subject: Callable[[], Hashable], module: Any = None) -> None:
        self.request = request
        self.module = module  # the one that it compiles, if any
        self._subject = subject  # asked for late: a module that is being unpickled is still empty
        self._program: Program | None = None
        self._called = False
        self._own_log = DecisionLog(request.strict)
        self.why_no_graph = "It was never called. A framework, or a second compile, may be using the plain model."

    def __reduce__(self) -> tuple[Any, ...]:  # cloudpickle takes a compiled function apart
        return _pickles.reduce("Compilation", self.request, object)

    @property
    def log(self) -> DecisionLog:
        """The record of the graphs that serve it. Before its first call there are none, whatever its twins did."""
        return self._program.router.log if self._program and self._called else self._own_log

    @property
    def program(self) -> "Program":
        """The program that it shares. Preferences that change before the first call still count."""
        from .._dynamo.program import program_for

        if self._program is None or not (self._called or self._program.is_current()):
            self._program = program_for(self._subject(), self.request)
        return self._program

    def start(self) -> DecisionLog:
        """Fix the program, as the first call does."""
        if dynamo_fault() is None:
            self.program.router.watch(self.module)
        self._called = True
        return self.log

    def wrap(self, plain: Callable[..., Any], *, now: bool = False) -> Callable[..., Any]:
        """A function that calls `plain` compiled. With `now`, bad keywords raise here, not at the first call."""
        entry = _Entry(self, plain)
        if now and dynamo_fault() is None:
            entry.make()

        @functools.wraps(plain)
        def compiled(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling():  # inside a compiled parent, whose graph this joins
                _torch.comptime(_note_absorbed)
                return plain(*args, **kwargs)
            return (entry.settled or entry.call)(*args, **kwargs)

        compiled._compilehub = Mark(id(compiled), plain, self)  # type: ignore[attr-defined]
        never_start_at(_Entry.call)
        never_start_at(untraced.__wrapped__)
        return never_start_at(compiled)

    def give_up(self, target: Any, reason: str, cause: BaseException) -> None:
        """Record that `target` runs as plain Python, since Dynamo cannot take it."""
        frame = getattr(target, "__qualname__", type(target).__name__)
        self.log.record_plain_python(frame, Evaluation(DYNAMO, "trace_failed", reason, cause=cause))

    def note_absorbed(self) -> None:
        """Record that an outer compile has traced through it."""
        self.why_no_graph = "It ran inside another compiled function, whose graphs took it in; see that one's report."


class _Entry:
    """The way from one of our wrappers into Dynamo. `call` watches the calls until one has shown what is compiled."""

    def __init__(self, compilation: Compilation, plain: Callable[..., Any]) -> None:
        self.compilation, self._plain = compilation, plain
        self.settled: Callable[..., Any] | None = None  # what all later calls go to
        self._made: tuple[Program, Callable[..., Any]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickles.reduce("_Entry", self.compilation, self._plain)

    def make(self) -> Callable[..., Any]:
        """The plain function under `torch.compile`."""
        if self._made is None or self._made[0] is not self.compilation.program:
            self._made = (program := self.compilation.program), program.entry(self._plain)
        return self._made[1]

    def call(self, *args: Any, **kwargs: Any) -> Any:
        result = untraced(_Entry._choose)(self)(*args, **kwargs)
        untraced(_Entry._review)(self)
        return result

    def _choose(self) -> Callable[..., Any]:
        if switch := off_switch():
            self.compilation.why_no_graph = f"Compilation was switched off by {switch}."
            return self._plain
        self.compilation.start()
        if fault := dynamo_fault():
            remedy = "check that TORCHINDUCTOR_CACHE_DIR is writable"
            self.compilation.give_up(self._plain, f"importing it raised {summarize(fault)}; {remedy}", fault)
            self.settled = self._plain
            return self._plain
        self.compilation.why_no_graph = "Its calls raised, or a stance or an export ran them without the hub."
        return self.make()

    def _review(self) -> None:
        if self._made and not off_switch():
            log, supervisor = self.compilation.log, self._made[0].router.supervisor
            if supervisor.has_traced and not log.decisions:  # under `strict` too this only warns, as release 0.1 ran
                self.compilation.why_no_graph = f"Dynamo traced it, and {_NO_GRAPH}."
                idle = Decision(getattr(self._plain, "__qualname__", "the call"), "any")
                log.warn(idle, [Evaluation(DYNAMO, "not_traced", _NO_GRAPH)], "'eager', as plain Python")
            if supervisor.has_traced:
                self.settled = self._made[1]


def _note_absorbed(context: Any) -> None:
    _torch.traced_local(context, "entry").compilation.note_absorbed()


def uncompiled(target: Any) -> Any:
    """What we or `torch.compile` wrapped, or else `target`."""
    if inspect.ismethod(target):
        function = uncompiled(target.__func__)
        return target if function is target.__func__ else types.MethodType(function, target.__self__)
    mark = getattr(target, "__dict__", {}).get("_compilehub")
    if mark and mark.owner == id(target):
        return mark.plain
    return target if dynamo_fault() else _torch.uncompiled(target)


def never_start_at(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark `function` so that an outer compile, which is watching for frames, makes no graph of it."""
    if dynamo_fault() is None:
        _torch.never_start_at(function)
    return function


@functools.cache
def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with Dynamo off for it and for all that it calls."""
    return function if dynamo_fault() else torch.compiler.disable(function)
