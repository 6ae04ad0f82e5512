"""Timing in a worker whose cores are busy with other processes, as with the server that it tunes for.

Threads that wait for each other then spin on a core that the other lacks, so wall time says little. Candidates race on
one thread instead, less its time in the run queue. That is their total work, which is what a busy server pays.
"""

import contextlib
import time
from pathlib import Path
from typing import NamedTuple

import torch

_THREADS = Path("/proc/self/task")
_PROBE_SECONDS = 0.3
_MOST_WAITING = 0.15  # of the probe's time

is_shared = False  # whether other processes compete for the cores; turns are then timed by `own_seconds_since`


class Clocks(NamedTuple):
    wall: float
    cpu: float
    waiting: float  # for a core, of all threads together; 0 where the system does not tell


def clocks() -> Clocks:
    nanoseconds = 0
    for file in _THREADS.glob("*/schedstat"):
        with contextlib.suppress(OSError, IndexError):  # the thread has ended
            nanoseconds += int(file.read_bytes().split()[1])
    return Clocks(time.perf_counter(), time.process_time(), nanoseconds / 1e9)


def own_seconds_since(before: Clocks) -> float:
    """The time that this process would have taken with a core to itself."""
    wall, cpu = time.perf_counter(), time.process_time()
    return max(cpu - before.cpu, wall - before.wall - (clocks().waiting - before.waiting))


def find_whether_shared() -> bool:
    """Compute for a moment on all of torch's threads, and set `is_shared` if they had to wait."""
    global is_shared
    square = torch.ones(256, 256, device="cpu")
    before = clocks()
    while time.perf_counter() < before.wall + _PROBE_SECONDS:
        square @ square
    after = clocks()
    is_shared = after.waiting - before.waiting > _MOST_WAITING * (after.wall - before.wall)
    return is_shared
