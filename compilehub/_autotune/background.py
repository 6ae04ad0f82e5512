"""The one thread that tunes models that were given no `calls`. It ends when idle, and its OpenMP threads with it."""

import contextlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable

import torch

from .._util.threads import OwnThread


class _Queue:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.waiting = deque[weakref.WeakMethod[Callable[[], None]]]()
        self.has_thread = False


_queue = _Queue()


def submit(method: Callable[[], None]) -> None:
    """Have the thread call a method, unless its object is gone by then."""
    with _queue.lock:
        _queue.waiting.append(weakref.WeakMethod(method))
        if not _queue.has_thread:
            OwnThread(_work).start()
            _queue.has_thread = True


def _work() -> None:
    while True:
        with _queue.lock:
            _queue.has_thread = bool(_queue.waiting)
            if not _queue.waiting:
                return
            method = _queue.waiting.popleft()()
        if method:
            with torch.no_grad():
                method()


def _in_forked_child() -> None:
    global _queue
    _queue = _Queue()


with contextlib.suppress(AttributeError):  # Windows has no fork
    os.register_at_fork(after_in_child=_in_forked_child)
