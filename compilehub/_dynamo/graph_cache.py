"""Handing functions to `torch.compile`, so that only equal code and options share graphs and a recompile limit."""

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
from .router import Router
from .sharing import code_key
from .supervisor import Supervisor, TracedMeanwhile


class GraphCache:
    """The graphs that wrappers with equal code and options share.

    Dynamo keeps graphs, and counts recompiles, by code object and backend. So a cache is a router, which is that
    backend, and its own copy of each function's code.
    """

    def __init__(self, request: Request) -> None:
        self.router = Router(request)
        self._settings = _current_settings()
        self._codes: dict[Hashable, types.CodeType] = {}
        weakref.finalize(self, self.router.release).atexit = False

    def is_current(self) -> bool:
        """Whether the settings and preferences are still those that it was made under."""
        return self._settings == _current_settings()

    def compile_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, compiled so that its graphs go into this cache."""
        function = _torch.uncompiled(function)
        if not isinstance(function, types.FunctionType) or _torch.is_never_traced(function):
            function = _traceable_caller(function)
        code = function.__code__
        clone = types.FunctionType(
            self._own_code(function), function.__globals__, function.__name__, closure=function.__closure__
        )

        def follow_edits() -> None:
            nonlocal code
            clone.__defaults__ = function.__defaults__
            clone.__kwdefaults__ = function.__kwdefaults__
            if function.__code__ is not code:
                clone.__code__ = own_code(function)
                code = function.__code__

        own_code = torch.compiler.disable(self._own_code)
        follow_edits()
        _torch.skip_frame(follow_edits)
        return self.supervised(self.torch_compile(clone), before=follow_edits)

    def _own_code(self, function: types.FunctionType) -> types.CodeType:
        key = code_key(function)
        with _lock:
            if key not in self._codes:
                code = _copy_code(function)
                self._codes[key] = code
                self.router.supervisor.entry_codes[id(code)] = code
            return self._codes[key]

    def torch_compile(self, target: Callable[..., Any]) -> Any:
        """`torch.compile` of `target`, with the router as its backend and its frames under supervision."""
        keywords = dict(self.router.request.torch_kwargs)
        if "options" in keywords:
            keywords["options"] = dict(keywords["options"])  # torch takes entries out of it
        compiled = torch.compile(target, backend=self.router, **keywords)
        _torch.supervise_frames(compiled, self.router.supervisor)
        return compiled

    def supervised(self, compiled: Callable[..., Any], before: Callable[[], None] | None = None) -> Callable[..., Any]:
        """A function that calls `before` and `compiled`, and tells the supervisor how each call ends."""
        supervisor = self.router.supervisor
        untraced_frames = supervisor.untraced_frames
        stance = _torch.stance

        def call(*args: Any, **kwargs: Any) -> Any:
            if stance() is not supervisor.stance:
                if _torch.in_backward():  # checkpointing's recomputation must save what its forward did
                    with _torch.in_stance(supervisor.stance):
                        return call(*args, **kwargs)
                supervisor.stance = stance()
            if before:
                before()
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

        _torch.skip_frame(call)
        return call


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _end_call(supervisor: Supervisor, *, call_raised: bool) -> None:
    supervisor.end_call(call_raised=call_raised)


_lock = threading.RLock()
_caches: dict[Hashable, weakref.WeakSet[GraphCache]] = {}  # by sharing key
# Kept a while after their last wrapper, for code that wraps, calls and drops in a loop.
_recent: deque[GraphCache] = deque(maxlen=32)


def graph_cache_for(key: Hashable, request: Request) -> GraphCache:
    """The cache that wrappers with this sharing key and request share. It is made if there is none."""
    if request.frozen or _torch.freezing_is_on():  # baked weights belong to one model
        return GraphCache(replace(request, frozen=True))
    with _lock:
        _drop_unused_keys()
        caches = _caches.setdefault(key, weakref.WeakSet())
        for cache in caches:
            if cache.router.request == request and cache.is_current():
                return cache
        cache = GraphCache(request)
        caches.add(cache)
        _recent.append(cache)
        return cache


def _drop_unused_keys() -> None:
    unused = [key for key, caches in _caches.items() if not caches]
    for key in unused:
        del _caches[key]


def _current_settings() -> tuple[Any, ...]:
    return selection.state(), _torch.freezing_is_on()


def _copy_code(function: types.FunctionType) -> types.CodeType:
    """A copy of the code. Dynamo remembers which sizes vary by name, so a wrapper's is named after what it wraps."""
    names: dict[str, Any] = {}
    if hasattr(function, "__wrapped__"):
        names["co_name"] = function.__qualname__
        if hasattr(function.__code__, "co_qualname"):  # from Python 3.11
            names["co_qualname"] = function.__qualname__
    return function.__code__.replace(**names)


def _traceable_caller(target: Callable[..., Any]) -> types.FunctionType:
    """A function that Dynamo does trace, named after the `target` that it calls."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return target(*args, **kwargs)

    call.__qualname__ = getattr(target, "__qualname__", type(target).__qualname__)
    call.__wrapped__ = target  # type: ignore[attr-defined]
    return call  # type: ignore[return-value]
