"""Taking over the calls of some submodules, for one call of a tuned model. The plain model's own calls pass through.

A route is on its module only while such a call runs, so each object that the model's code meets is the plain one.
"""

import contextlib
import contextvars
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import nn

from .. import _torch

Handler = Callable[[nn.Module, Any, Any], Any]  # it is given a module, and the arguments and keywords of its call

_handler = contextvars.ContextVar[Handler | None]("handler", default=None)
handler = _handler.get
_lock = threading.Lock()


class _Route:
    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.users = 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():  # inside a compiled child
            return _torch.call_without_override(self.module, args, kwargs)
        module = _torch.module_calling_override()
        if module is not None and module is not self.module:  # a view shares the `__dict__`, or a clone has copied it
            return _torch.call_without_override(module, args, kwargs)
        return (_handler.get() or _torch.call_without_override)(self.module, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a copy of the module, which another thread may be making, has no route


def _route_of(module: nn.Module) -> _Route | None:
    """The module's route, which may be new. None if the module is compiled."""
    found = vars(module).get(_torch.CALL_OVERRIDE)
    if isinstance(found, _Route):
        return found if vars(found.module) is vars(module) else _Route(module)
    return None if found else _Route(module)


@contextlib.contextmanager
def routed(modules: Iterable[nn.Module], to: Handler) -> Iterator[None]:
    """A context in which this thread's calls of the modules go to a handler. A compiled one stays as it is."""
    with _lock:
        taken = [route for route in map(_route_of, modules) if route]
        for route in taken:
            route.users += 1
            vars(route.module)[_torch.CALL_OVERRIDE] = route
    token = _handler.set(to)
    try:
        yield
    finally:
        _handler.reset(token)
        with _lock:
            for route in taken:
                route.users -= 1
                if not route.users and vars(route.module).get(_torch.CALL_OVERRIDE) is route:
                    del vars(route.module)[_torch.CALL_OVERRIDE]


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """A context in which this thread's calls pass through."""
    token = _handler.set(None)
    try:
        yield
    finally:
        _handler.reset(token)


with contextlib.suppress(AttributeError):  # Windows has no fork
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
