"""How much more memory this process may take, and giving memory back."""

import contextlib
import ctypes
import gc
import mmap
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from .scratch import SCRATCH_PREFIX

_MADV_PAGEOUT = 21
_CGROUPS = Path("/sys/fs/cgroup")
_MAPPINGS = Path("/proc/self/maps")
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
    # A runtime maps its weights from a scratch folder, and then makes packed copies. What it reads again comes back.
    in_scratch = [mapping for mapping in mappings() if SCRATCH_PREFIX in mapping.path]
    # A library's read-only pages hold its relocations, which its file does not.
    libraries = {mapping.path for mapping in in_scratch if not mapping.permissions.startswith("r--")}
    for mapping in in_scratch:
        if mapping.path not in libraries:
            _advise(mapping.start, mapping.end, mmap.MADV_DONTNEED)


def page_out(address: int, size: int) -> None:
    """Tell the system that some mapped memory will hardly be read again. Its contents stay."""
    if sys.platform == "linux":
        _advise(address - address % mmap.PAGESIZE, address + size, _MADV_PAGEOUT)


def _advise(start: int, end: int, advice: int) -> None:
    ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), advice)


class Mapping(NamedTuple):
    """A file that is mapped into this process."""

    start: int
    end: int
    permissions: str
    path: str


def mappings() -> Iterator[Mapping]:
    """The files that are mapped into this process. None are listed where the system does not tell."""
    if not _MAPPINGS.exists():
        return
    for line in _MAPPINGS.read_text(errors="replace").splitlines():
        span, permissions, _, _, inode, *path = line.split(maxsplit=5)
        if inode != "0":
            start, end = (int(number, 16) for number in span.split("-"))
            yield Mapping(start, end, permissions, "".join(path))
