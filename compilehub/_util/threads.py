"""The threads that compilehub starts, and telling them from the user's."""

import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

# The modules whose threads draw no random number and change no tensor: the compiler's, a DataLoader's and tqdm's.
_IDLE_MODULES = ("subproc_pool", "compile_worker.timer", "pin_memory", "multiprocessing.queues", "tqdm._monitor")


class OwnThread(threading.Thread):
    """A thread of ours. It draws no random number and changes no tensor of the user's."""

    def __init__(self, target: Callable[..., object], *args: Any) -> None:
        super().__init__(target=target, args=args, name="compilehub", daemon=True)


def in_own_thread() -> bool:
    return isinstance(threading.current_thread(), OwnThread)


def has_other_threads() -> bool:
    """Whether the user has any thread but this one."""
    current = threading.current_thread()
    return any(thread is not current and _is_users(thread) for thread in threading.enumerate())


def _is_users(thread: threading.Thread) -> bool:
    if isinstance(thread, OwnThread):
        return False
    frame = sys._current_frames().get(thread.ident or 0)
    if frame is None:
        return not thread.name.startswith("Dummy-")  # such as autograd's, between two backwards
    modules = [each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame)]
    started_in = next((name for name in reversed(modules) if name != "threading"), "")
    return not started_in.endswith(_IDLE_MODULES)
