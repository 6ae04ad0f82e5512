"""Knowing whether a compile happens during a warm-up, or after one."""

import contextlib
import threading
from collections.abc import Iterator

from .._catalog.registry import Backend


class WarmupScope:
    """One router's warm-ups. During one, compiles count toward no limit, and backends are in their own contexts."""

    def __init__(self) -> None:
        self.finished = False  # at least one has
        self._backends: set[Backend] = set()  # those that have had a turn, and that declare a context
        self._open: dict[int, tuple[contextlib.ExitStack, set[Backend]]] = {}  # by thread: the contexts entered

    @property
    def active(self) -> bool:
        return threading.get_ident() in self._open

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """A warm-up in this thread."""
        with contextlib.ExitStack() as stack:
            if not self.active:
                self._open[threading.get_ident()] = stack, set()
                stack.callback(self._open.pop, threading.get_ident())
            for backend in list(self._backends):
                self.join(backend)
            yield
            self.finished = True

    def join(self, backend: Backend) -> None:
        """Enter the backend's context if a warm-up is under way. Who takes part shows only as graphs arrive."""
        context = backend._manifest.warmup
        if context is None:
            return
        self._backends.add(backend)
        stack, joined = self._open.get(threading.get_ident(), (None, set()))
        if stack and backend not in joined:
            stack.enter_context(backend._resolve(context)())
            joined.add(backend)
