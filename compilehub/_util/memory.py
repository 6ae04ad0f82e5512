"""How much more memory this process may take, and giving memory back."""

import contextlib
import ctypes
import gc
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# For cgroup versions 2 and 1, by controller: the file with the limit, and the statistic that cannot be reclaimed.
_ACCOUNTS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def free_memory() -> int:
    """The bytes that are available on the host, and under the limits of a container, which psutil does not see."""
    free: int = psutil.virtual_memory().available
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        for group in (own := Path(path.lstrip("/")), *own.parents) if controller in _ACCOUNTS else ():
            (limit, used), folder = _ACCOUNTS[controller], _CGROUPS / controller / group
            with contextlib.suppress(OSError, ValueError, KeyError):  # no such group here, or no limit
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                free = min(free, int((folder / limit).read_text()) - int(statistics[used]))
    return free


def release_memory() -> None:
    """Free what only cycles hold, and hand it back to the system."""
    gc.collect()
    with contextlib.suppress(OSError, AttributeError, TypeError):  # glibc keeps freed memory until it is asked
        ctypes.CDLL(None).malloc_trim(0)
