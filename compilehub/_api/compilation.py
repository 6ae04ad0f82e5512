"""One `compile` call's settings, applied to plain functions. It works even where Dynamo cannot be imported."""

import functools
import importlib
import inspect
import types
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from .. import _pickles, _torch
from .._catalog.request import Request
from .._dynamo.identity import identity
from .._errors import PLUGIN_FAULTS, summarize
from .._records.evaluation import DYNAMO, Evaluation
from .._records.log import DecisionLog

if TYPE_CHECKING:
    from .._dynamo.program import Program

is_dynamo_compiling = torch.compiler.is_dynamo_compiling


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


class Compilation:
    """One `compile` call: its request, and the program that it comes to share with its twins."""

    def __init__(self, request: Request, subject: Callable[[], Hashable]) -> None:
        self.request = request
        self._subject = subject  # asked for late: a module that is being unpickled is still empty
        self._program: Program | None = None
        self._called = False
        self._own_log = DecisionLog(request.strict)

    @property
    def log(self) -> DecisionLog:
        """The record of the graphs that serve it. Before its first call there are none, whatever its twins did."""
        return self._program.router.log if self._program and self._called else self._own_log

    @property
    def program(self) -> "Program":
        from .._dynamo.program import program_for

        # Preferences that change before the first call still count.
        if self._program is None or not (self._called or self._program.is_current()):
            self._program = program_for(self._subject(), self.request)
        return self._program

    def start(self) -> DecisionLog:
        """Fix the program, as the first call does."""
        if dynamo_fault() is None:
            self._program = self.program
        self._called = True
        return self.log

    def wrap(self, plain: Callable[..., Any], *, now: bool = False) -> Callable[..., Any]:
        """A function that calls `plain` compiled. With `now`, bad keywords raise here, not at the first call."""
        entry: Callable[..., Any] | None = None
        early = (self.program, self.program.entry(plain)) if now and dynamo_fault() is None else None

        def make_entry() -> Callable[..., Any]:
            self.start()
            if fault := dynamo_fault():
                remedy = "check that TORCHINDUCTOR_CACHE_DIR is writable"
                self.give_up(plain, f"importing it raised {summarize(fault)}; {remedy}", fault)
                return plain
            return early[1] if early and early[0] is self.program else self.program.entry(plain)

        @functools.wraps(plain)
        def compiled(*args: Any, **kwargs: Any) -> Any:
            nonlocal entry
            if is_dynamo_compiling():  # inside a compiled parent, whose graph this joins
                return plain(*args, **kwargs)
            if entry is None:
                entry = untraced(make_entry)()
            return entry(*args, **kwargs)

        compiled._compilehub = Mark(id(compiled), plain, self)  # type: ignore[attr-defined]
        return never_start_at(compiled)

    def give_up(self, target: Any, reason: str, cause: BaseException) -> None:
        """Record that `target` runs as plain Python, since Dynamo cannot take it."""
        frame = getattr(target, "__qualname__", type(target).__name__)
        self.log.record_plain_python(frame, Evaluation(DYNAMO, "trace_failed", reason, cause=cause))


class CompiledCallable(functools.partial[Any]):
    """A compiled function or bound method. Unlike a plain function, it can be pickled and deep-copied."""

    _plain: Callable[..., Any]
    _compilation: Compilation

    @classmethod
    def of(cls, plain: Callable[..., Any], request: Request, now: bool = False) -> "CompiledCallable":
        """`plain`, compiled. With `now`, bad keywords raise here, not at the first call."""
        plain = uncompiled(plain)
        function, bound = (plain.__func__, (plain.__self__,)) if inspect.ismethod(plain) else (plain, ())
        compilation = Compilation(request, functools.partial(identity, function, *bound))
        result = cls(compilation.wrap(function, now=now), *bound)
        functools.update_wrapper(result, plain, updated=("__dict__",) if inspect.isroutine(plain) else ())
        result._plain, result._compilation = plain, compilation
        return result

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and inspect.isfunction(self._plain)
        return types.MethodType(self.func, instance) if binds else self

    def __set_name__(self, owner: type, name: str) -> None:
        # In a class body a real function is faster, and is what Dynamo and frameworks expect to find.
        if inspect.isfunction(self._plain):
            setattr(owner, name, self.func)

    def __reduce__(self) -> Any:
        holder: Any = inspect.getmodule(self._plain)
        for part in (name := getattr(self._plain, "__qualname__", "")).split("."):
            holder = getattr(holder, part, None)
        # Used as a decorator, it has taken the name that the plain function would be pickled by.
        return name if holder is self else _pickles.reduce("compile_callable", self._plain, self._compilation.request)

    def __repr__(self) -> str:
        return f"<compiled {self._plain!r}>"


compile_callable = CompiledCallable.of


def uncompiled(target: Any) -> Any:
    """What we or `torch.compile` wrapped, or else `target`."""
    if isinstance(target, CompiledCallable):
        return target._plain
    if inspect.ismethod(target):
        function = uncompiled(target.__func__)
        return target if function is target.__func__ else types.MethodType(function, target.__self__)
    mark = getattr(target, "_compilehub", None) if inspect.isfunction(target) else None
    if mark and mark.owner == id(target):
        return mark.plain
    if dynamo_fault():
        return target
    return _torch.uncompiled(target)


def never_start_at(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark `function` so that an outer compile, which is watching for frames, makes no graph of it."""
    if dynamo_fault() is None:
        _torch.never_start_at(function)
    return function


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with Dynamo off for it and for all that it calls."""
    return function if dynamo_fault() else torch.compiler.disable(function)
