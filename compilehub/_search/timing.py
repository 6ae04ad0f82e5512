"""Timing several callables in turns, so that a noisy machine treats them alike."""

import functools
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch

from .. import _torch
from .._util.device import Device
from . import contention

_Key = TypeVar("_Key")
_TURN_SECONDS = 0.02
_MOST_CALLS = 1000  # in one turn
_NOISE = 0.03  # the share by which a winner must be faster
_FAR = 0.15  # the share by which a candidate must be slower to drop out early


def time_in_turns(
    turns: Mapping[_Key, Callable[[], float | None]], rounds: range, deadline: float, *, drop_slow: bool = False
) -> dict[_Key, list[float]]:
    """Each one's times, over `rounds.start` to `rounds.stop` rounds of alternating order.

    A turn that gives None drops out. With `drop_slow`, so does one that is far behind in four rounds of five.
    """
    times: dict[_Key, list[float]] = {key: [] for key in turns}
    running = list(turns)
    for done in range(rounds.stop):
        if running and done >= rounds.start:
            best = times[fastest({key: times[key] for key in running})]
            if drop_slow:
                running = [key for key in running if ratios(times[key], best)[done // 5] <= 1 + _FAR]
            if len(running) < 2 or time.monotonic() > deadline:
                break
        for key in list(running if done % 2 else reversed(running)):
            seconds = turns[key]()
            if seconds is None:
                running.remove(key)
                del times[key]
            else:
                times[key].append(seconds)
    return times


def time_turn(call: Callable[[], Any], device: Device) -> float:
    """Seconds per call, over one short turn."""
    wait_for_idle_threads()
    synchronize(call(), device)  # to wake its threads and fill the caches
    if device != "cpu":
        return _time_burst(call, device)
    times: list[float] = []
    before = contention.clocks() if contention.is_shared else None
    while sum(times) < _TURN_SECONDS and len(times) < _MOST_CALLS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    if before:
        return contention.own_seconds_since(before) / len(times)
    return statistics.median(times)


def _time_burst(call: Callable[[], Any], device: Device) -> float:
    """Seconds per call on an accelerator. A real loop launches the next call while the last one runs."""
    start = time.perf_counter()
    synchronize(call(), device)
    alone = time.perf_counter() - start
    count = min(int(_TURN_SECONDS / alone), _MOST_CALLS)
    if count < 2 or not hasattr(getattr(torch, device.type, None), "synchronize"):  # a lazy device would drop work
        return alone
    start = time.perf_counter()
    for _ in range(count):
        call()
    synchronize(None, device)
    return (time.perf_counter() - start) / count


def ratios(times: Sequence[float], others: Sequence[float]) -> list[float]:
    """`times` over `others`, sorted. They are paired by round, so a machine that slows down harms neither."""
    return sorted(mine / theirs for mine, theirs in zip(times, others, strict=False))


def slowdown(times: Sequence[float], others: Sequence[float]) -> float:
    """How many times as long as `others` these take."""
    return statistics.median(ratios(times, others))


def fastest(times: Mapping[_Key, Sequence[float]]) -> _Key:
    """The key whose worst pairing is best."""
    return min(times, key=lambda key: max(map(functools.partial(slowdown, times[key]), times.values())))


def clearly_faster(times: Sequence[float], others: Sequence[float]) -> bool:
    """Whether `times` beat `others` by more than the noise, and in three rounds of four."""
    paired = ratios(times, others)
    return statistics.median(paired) < 1 - _NOISE and paired[(3 * len(paired) - 1) // 4] < 1


def synchronize(results: Any, device: Device) -> None:
    """Wait until the device has computed `results`."""
    if device == "cpu":
        return
    wait = getattr(getattr(torch, device.type, None), "synchronize", None)
    if wait:
        with device.as_current():
            wait()
    else:  # a lazy device does the work only when it is asked for the values
        _torch.to_cpu([value.detach() for value in _torch.leaves(results) if isinstance(value, torch.Tensor)])


def wait_for_idle_threads() -> None:
    """Wait out a runtime's threads, which spin for a while after its last call and would slow the next one down."""
    for _ in range(25):
        used = time.process_time()
        time.sleep(0.004)  # a scheduler tick, by which other threads' time is counted
        if time.process_time() - used < 0.001:
            return
