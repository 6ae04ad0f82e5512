"""The worker processes, and the lock that keeps our work on the user's model clear of `fork` and of the exit."""

import atexit
import contextlib
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._util.child import Child
from .._util.scratch import remove_leftovers

_NICENESS = 10
_IDLE_SECONDS = 20  # after which a worker ends, and its memory is free. Another task may come sooner.
_REUSE_SECONDS = 15
# Variables that may differ from a worker's own: ours are sent with each task, and pytest sets one for each test.
_SENT_OR_HARMLESS = ("COMPILEHUB_", "PYTEST_CURRENT_TEST")


class _Idle(NamedTuple):
    worker: Child
    environment: Any
    since: float


class _State:
    def __init__(self) -> None:
        self.in_process = threading.RLock()
        self.idle: list[_Idle] = []
        self.busy: list[Child] = []


_state = _State()
_inherited: list[_State] = []  # freeing a parent's pipes could wait for a thread that this process lacks


def in_process() -> contextlib.AbstractContextManager[Any]:
    """The context for reading or calling the user's model, and for loading a build."""
    return _state.in_process


@contextlib.contextmanager
def worker() -> Iterator[Child]:
    """A worker with this process's environment. It serves the next task too, unless an error comes out."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_SENT_OR_HARMLESS)}
    environment = variables, list(sys.path)
    with in_process():
        child = _reusable(environment) or Child(_NICENESS, _IDLE_SECONDS)
        _state.busy.append(child)
    try:
        yield child
    except BaseException:
        _end(child)
        raise
    else:
        _state.idle.append(_Idle(child, environment, time.monotonic()))
    finally:
        _state.busy.remove(child)


def end_idle_workers() -> None:
    with in_process():
        while _state.idle:
            _end(_state.idle.pop().worker)


def _reusable(environment: Any) -> Child | None:
    while _state.idle:
        idle = _state.idle.pop()
        if idle.environment == environment and time.monotonic() < idle.since + _REUSE_SECONDS and idle.worker.alive:
            return idle.worker
        _end(idle.worker)
    return None


def _end(child: Child) -> None:
    child.close()
    remove_leftovers(tempfile.gettempdir())


@atexit.register
def _at_exit() -> None:
    _state.in_process.acquire()  # for good: a thread that is in native code as Python ends would abort the process
    end_idle_workers()
    for child in list(_state.busy):
        _end(child)


def _in_forked_child() -> None:
    global _state
    _inherited.append(_state)
    _state = _State()


with contextlib.suppress(AttributeError):  # Windows has no fork
    os.register_at_fork(
        before=lambda: _state.in_process.acquire(),
        after_in_parent=lambda: _state.in_process.release(),
        after_in_child=_in_forked_child,
    )
