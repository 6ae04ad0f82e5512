"""Handing functions to `torch.compile`, so that only equal code and settings share graphs and a budget."""

import threading
import types
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import torch

from .. import _torch
from .._catalog import selection
from .._catalog.request import Request
from .identity import code_identity
from .router import Router
from .supervisor import TracedMeanwhile


class Program:
    """A router and the entry points into it, shared by the wrappers of one subject with equal settings."""

    def __init__(self, request: Request) -> None:
        self.router = Router(request)
        self._state = _state()
        self._codes: dict[Hashable, types.CodeType] = {}
        weakref.finalize(self, self.router.release).atexit = False

    def is_current(self) -> bool:
        """Whether the settings and preferences are still those that it was made under."""
        return self._state == _state()

    def entry(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, compiled. Dynamo keeps graphs and their budget by code object, so it gets one of our own."""
        function = _torch.uncompiled(function)
        if not isinstance(function, types.FunctionType) or _torch.is_never_traced(function):
            function = _calling(function)
        identity = code_identity(function)
        with _lock:
            if identity not in self._codes:
                code = self._codes[identity] = _named_code(function)
                self.router.supervisor.entries[id(code)] = code
        clone = types.FunctionType(
            self._codes[identity], function.__globals__, function.__name__, function.__defaults__, function.__closure__
        )
        clone.__kwdefaults__ = function.__kwdefaults__
        return self.supervised(self.torch_compile(clone))

    def torch_compile(self, target: Any) -> Any:
        """`torch.compile` of `target`, with the router as its backend and its frames under supervision."""
        keywords: Any = {k: dict(v) if k == "options" else v for k, v in self.router.request.torch_kwargs.items()}
        compiled = torch.compile(target, backend=self.router, **keywords)
        _torch.supervise_frames(compiled, self.router.supervisor)
        return compiled

    def supervised(self, compiled: Callable[..., Any]) -> Callable[..., Any]:
        """`compiled`, telling the supervisor how each call ends."""
        supervisor = self.router.supervisor
        untraced_frames = supervisor.untraced_frames

        def call(*args: Any, **kwargs: Any) -> Any:
            while True:
                try:
                    result = compiled(*args, **kwargs)
                except TracedMeanwhile:
                    continue
                except BaseException:
                    _end_call(supervisor, call_raised=True)
                    raise
                if untraced_frames:
                    _end_call(supervisor, call_raised=False)
                return result

        _torch.never_start_at(call)
        return call


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _end_call(supervisor: Any, *, call_raised: bool) -> None:
    supervisor.end_call(call_raised=call_raised)


_lock = threading.RLock()
_programs: dict[Hashable, weakref.WeakSet[Program]] = {}
# Kept a while after their last wrapper, for code that wraps, calls and drops in a loop.
_recent: deque[Program] = deque(maxlen=32)


def program_for(subject: Hashable, request: Request) -> Program:
    """The program that wrappers of `subject` with this request share."""
    if request.frozen or _torch.freezing_is_on():  # baked weights belong to one model
        return Program(replace(request, frozen=True))
    with _lock:
        for key in [key for key, programs in _programs.items() if not programs]:
            del _programs[key]
        programs = _programs.setdefault(subject, weakref.WeakSet())
        program = next((p for p in programs if p.router.request == request and p.is_current()), None)
        if program is None:
            programs.add(program := Program(request))
            _recent.append(program)
        return program


def _state() -> tuple[Any, ...]:
    return selection.state(), _torch.freezing_is_on()


def _named_code(function: types.FunctionType) -> types.CodeType:
    """A copy of the code. Dynamo remembers which sizes vary by name, so a wrapper's takes that of what it wraps."""
    keys = ("co_name", "co_qualname") if hasattr(function, "__wrapped__") else ()
    names: dict[str, Any] = {key: function.__qualname__ for key in keys if hasattr(function.__code__, key)}
    return function.__code__.replace(**names)


def _calling(target: Callable[..., Any]) -> types.FunctionType:
    """A function that Dynamo does trace, named after the `target` that it calls."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return target(*args, **kwargs)

    call.__qualname__ = getattr(target, "__qualname__", type(target).__qualname__)
    call.__wrapped__ = target  # type: ignore[attr-defined]
    return call  # type: ignore[return-value]
