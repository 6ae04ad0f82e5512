"""Private temporary folders that outlive no process that uses them, even one that is killed."""

import contextlib
import functools
import os
import shutil
import sys
import tempfile
import weakref
from pathlib import Path

SCRATCH_PREFIX = "compilehub-scratch-"


class Scratch:
    """A folder in `home`, or in the temp folder, that goes with this object. A forked child's copy keeps it too."""

    def __init__(self, home: Path | None = None) -> None:
        if home:
            remove_leftovers(home)
        else:
            _remove_leftovers_once(tempfile.gettempdir())
        self.path = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=home))
        lock = _lock(self.path, exclusive=False)
        while not self.path.exists():  # another process took it for a leftover before it was locked
            self.path = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=home))
            lock = _lock(self.path, exclusive=False)
        self.close = weakref.finalize(self, _release, self.path, lock)


def remove_leftovers(home: Path | str) -> None:
    """Remove the scratch folders that killed processes have left in `home`."""
    for folder in Path(home).glob(f"{SCRATCH_PREFIX}*"):
        _remove_if_unused(folder)


_remove_leftovers_once = functools.cache(remove_leftovers)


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
