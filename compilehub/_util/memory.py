"""How much more memory this process may take, and giving memory back."""

import contextlib
import ctypes
import gc
import mmap
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

_MADV_PAGEOUT = 21
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# For cgroup versions 2 and 1, by controller: the file with the limit, and the statistic that cannot be reclaimed.
_CGROUP_FIELDS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def free_memory() -> int:
    """The bytes that are available on the host, and under the limits of a container, which psutil does not see."""
    free_on_host: int = psutil.virtual_memory().available
    return min([free_on_host, *_free_in_cgroups()])


def _free_in_cgroups() -> Iterator[int]:
    """Yield the bytes left under each memory limit of this process's cgroups and of their ancestors."""
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FIELDS:
            continue
        limit_file, used_statistic = _CGROUP_FIELDS[controller]
        own_group = Path(path.lstrip("/"))
        for group in (own_group, *own_group.parents):
            folder = _CGROUPS / controller / group
            try:
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                limit = int((folder / limit_file).read_text())
                used = int(statistics[used_statistic])
            except (OSError, ValueError, KeyError):  # no such group here, or no limit
                continue
            yield limit - used


def release_memory() -> None:
    """Collect garbage, and hand the freed memory back to the system."""
    gc.collect()
    with contextlib.suppress(OSError, AttributeError, TypeError):  # glibc keeps freed memory until it is asked
        ctypes.CDLL(None).malloc_trim(0)


def page_out(address: int, size: int) -> None:
    """Tell the system that some mapped memory will hardly be read again. Its contents stay."""
    if sys.platform == "linux":
        start = address - address % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(address + size - start), _MADV_PAGEOUT)
