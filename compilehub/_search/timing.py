"""Timing several callables in turns, so that a noisy machine treats them alike."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _torch

_TURN_SECONDS = 0.02
_NOISE, _FAR = 0.03, 0.15


def time_turn(call: Callable[[], Any], device_type: str) -> float:
    """Seconds per call, over one short turn."""
    _wait_for_idle_threads()
    synchronize(call(), device_type)  # to wake its threads and fill the caches
    times: list[float] = []
    while sum(times) < _TURN_SECONDS and len(times) < 1000:
        start = time.perf_counter()
        synchronize(call(), device_type)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def ratios(times: Sequence[float], others: Sequence[float]) -> list[float]:
    """Round by round, in ascending order."""
    return sorted(mine / theirs for mine, theirs in zip(times, others, strict=False))


def clearly_faster(times: Sequence[float], others: Sequence[float]) -> bool:
    """By more than the noise, and in three rounds of four."""
    paired = ratios(times, others)
    return statistics.median(paired) < 1 - _NOISE and paired[(3 * len(paired) - 1) // 4] < 1


def far_behind(times: Sequence[float], others: Sequence[float]) -> bool:
    """In four rounds of five, so that one disturbed turn decides nothing."""
    paired = ratios(times, others)
    return paired[len(paired) // 5] > 1 + _FAR


def synchronize(results: Any, device_type: str) -> None:
    if device_type == "cpu":
        return
    if wait := getattr(getattr(torch, device_type, None), "synchronize", None):
        wait()
    else:  # a lazy device does the work only when it is asked for the values
        _torch.to_cpu([value.detach() for value in _torch.leaves(results) if isinstance(value, torch.Tensor)])


def _wait_for_idle_threads() -> None:
    """A runtime's threads spin for a while after its last call, and would slow the next runtime down."""
    for _ in range(25):
        used = time.process_time()
        time.sleep(0.004)  # a scheduler tick, by which other threads' time is counted
        if time.process_time() - used < 0.001:
            return
