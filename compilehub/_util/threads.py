"""The threads that compilehub starts, and telling them from the user's."""

import threading
from collections.abc import Callable
from typing import Any


class OwnThread(threading.Thread):
    """A thread of ours. It draws no random number and changes no tensor of the user's."""

    def __init__(self, target: Callable[..., object], *args: Any) -> None:
        super().__init__(target=target, args=args, name="compilehub", daemon=True)


def in_own_thread() -> bool:
    return isinstance(threading.current_thread(), OwnThread)


def has_other_threads() -> bool:
    """Whether the user has any thread but this one."""
    current = threading.current_thread()
    return any(thread is not current and not isinstance(thread, OwnThread) for thread in threading.enumerate())
