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
    """Print each one's time, and how many times as fast as it the first one is."""
    turns = {name: functools.partial(timing.time_turn, call, Device("cpu")) for name, call in calls.items()}
    times = timing.time_in_turns(turns, range(3, rounds), time.monotonic() + seconds)
    first = times[next(iter(calls))]
    cells = [f"{k} {statistics.median(v) * 1e3:.4g} ms ({timing.slowdown(v, first):.2f})" for k, v in times.items()]
    print(f"{title}: {', '.join(cells)}", flush=True)
