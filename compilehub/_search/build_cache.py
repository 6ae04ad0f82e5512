"""The cache of tuned builds: a folder for each entry, which only its owner can read. This imports no torch."""

import contextlib
import os
import shutil
import sys
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path

from .._catalog.settings import cache_dir, current_settings
from .._util.files import drafting
from .._util.scratch import Scratch

_KEY_DIGITS = 24
_GROUP_AND_OTHERS = 0o077
_warned: set[Path] = set()


def folder() -> Path:
    return cache_dir() / "builds"


def entries(key: str = "") -> list[Path]:
    """The entries of one key, or all of them, the most recently used first."""
    used = {}
    for path in folder().glob(f"{key or '[0-9a-f]' * _KEY_DIGITS}-*"):
        with contextlib.suppress(OSError):  # another process has removed it
            used[path] = path.stat().st_mtime
    return sorted(used, key=used.__getitem__, reverse=True)


def size_of(entry: Path) -> int:
    with contextlib.suppress(OSError):
        return sum(file.stat().st_size for file in entry.rglob("*") if file.is_file())
    return 0


def is_usable() -> bool:
    """Make the folder, and say whether it is ours alone. A build may be a library, so nobody else may write one."""
    if not current_settings().cache_gigabytes:
        return False
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        if sys.platform != "win32":
            if folder().stat().st_uid != os.getuid():
                raise PermissionError(0, "it belongs to another user")
            if folder().stat().st_mode & _GROUP_AND_OTHERS:
                folder().chmod(0o700)
    except OSError as error:
        _warn_once(error)
        return False
    return True


@contextlib.contextmanager
def locked(key: str) -> Iterator[None]:
    """A context that one process at a time is in, for each key. Neither a forked child nor a dead process holds it."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):  # then several may build the same
                file = stack.enter_context((folder() / "lock").open("a"))
                fcntl.lockf(file, fcntl.LOCK_EX, 1, int(key[:7], 16))
        yield


def note_use(entry: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(entry)


def store(key: str, source: Path) -> None:
    """Copy a folder into the cache, and remove the entries that were least recently used to make room."""
    room = current_settings().cache_gigabytes * 1e9 - size_of(source)
    if room < 0:
        return
    try:
        for entry in entries():
            room -= size_of(entry)
            if room < 0:
                remove(entry)
        with drafting(folder() / f"{key}-{uuid.uuid4().hex[:8]}") as draft:
            shutil.copytree(source, draft)
            for path in (draft, *draft.rglob("*")):
                path.chmod(path.stat().st_mode & ~_GROUP_AND_OTHERS)
            os.utime(draft)
    except OSError as error:
        _warn_once(error)


def remove(entry: Path) -> None:
    """Take an entry out in one step, so that nobody finds a part of it."""
    with contextlib.closing(Scratch(folder())) as scratch, contextlib.suppress(FileNotFoundError):
        entry.rename(scratch.path / entry.name)


def _warn_once(error: OSError) -> None:
    if folder() not in _warned:
        _warned.add(folder())
        remedy = "so the next process builds again; set COMPILEHUB_CACHE_DIR to a writable folder of your own"
        with contextlib.suppress(UserWarning):  # as an error, it would cost the build
            warnings.warn(f"compilehub: cannot keep builds in {folder()} ({error.strerror}), {remedy}", stacklevel=2)
