"""Private temporary folders that outlive no process that uses them, even one that is killed."""

import contextlib
import functools
import os
import shutil
import sys
import tempfile
import weakref
from pathlib import Path

_PREFIX = "compilehub-scratch-"


class Scratch:
    """A temporary folder that goes with this object. A forked child's copy of the object keeps it too."""

    def __init__(self) -> None:
        _remove_leftovers(tempfile.gettempdir())
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        lock = _lock(self.path, exclusive=False)
        while not self.path.exists():  # another process took it for a leftover before it was locked
            self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
            lock = _lock(self.path, exclusive=False)
        weakref.finalize(self, _release, self.path, lock)


def _lock(folder: Path, *, exclusive: bool) -> int | None:
    """A descriptor that locks `folder` until each process has closed it. None where it cannot be locked."""
    if sys.platform == "win32":
        return None
    import fcntl

    with contextlib.ExitStack() as undo, contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        undo.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
        undo.pop_all()
        return descriptor
    return None


def _release(folder: Path, lock: int | None) -> None:
    if lock is None:
        shutil.rmtree(folder, ignore_errors=True)
    else:
        os.close(lock)
        _remove_if_unused(folder)


def _remove_if_unused(folder: Path) -> None:
    lock = _lock(folder, exclusive=True)
    if lock is not None:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)


@functools.cache
def _remove_leftovers(home: str) -> None:
    for folder in Path(home).glob(f"{_PREFIX}*"):
        _remove_if_unused(folder)
