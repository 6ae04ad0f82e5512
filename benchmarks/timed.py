"""What the benchmarks share: timing several callables in turns, as the search does."""

import functools
import os
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

from compilehub._search import timing
from compilehub._util.device import Device


def compare(title: str, calls: Mapping[str, Callable[[], Any]], rounds: int = 15, seconds: float = 20) -> None:
    """Time the calls in turns. Print each one's median time, and in brackets its time over the first one's."""
    turns = {name: functools.partial(timing.time_turn, call, Device("cpu")) for name, call in calls.items()}
    times = timing.time_in_turns(turns, range(3, rounds), time.monotonic() + seconds)
    first_times = times[next(iter(calls))]
    cells = []
    for name, own_times in times.items():
        milliseconds = statistics.median(own_times) * 1e3
        cells.append(f"{name} {milliseconds:.4g} ms ({timing.slowdown(own_times, first_times):.2f})")
    print(f"{title}: {', '.join(cells)}", flush=True)
