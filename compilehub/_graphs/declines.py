"""Declining a call: the checks that raise FloatingPointError for it, having eager answer it, and counting that."""

import threading
from collections.abc import Callable
from typing import Any

import torch

_LONGEST_LIST = 256  # of more integers, a reduction is quicker than a list
CARRIER_OFFSET = 2  # a trace would take a size of 0 or 1 for a constant


class _Declines(threading.local):
    count = 0


# How often a backend has declined in this thread. A call was wholly the backend's if that did not rise during it.
declines = _Declines()


def may_decline(run: Callable[..., Any], eager: Callable[..., Any]) -> Callable[..., Any]:
    """`run`, with `eager` answering any call that it declines by raising FloatingPointError."""

    def run_or_eager(*args: Any) -> Any:
        try:
            return run(*args)
        except FloatingPointError:
            declines.count += 1
        return eager(*args)

    return run_or_eager


# These run in eager, around a runtime's pieces. Saved folders name them, so names and arguments must stay.


def require_between(integers: torch.Tensor, least: int, most: int) -> None:
    """Decline unless each of the integers is from `least` to `most`."""
    if integers.numel():
        is_short = integers.is_cpu and integers.numel() < _LONGEST_LIST
        values = integers.flatten().tolist() if is_short else [int(end) for end in torch.aminmax(integers)]
        if min(values) < least or max(values) > most:
            raise FloatingPointError("an index is out of range, or an integer is too large for this runtime")


def require_small_size(size: int, most: int) -> None:
    """Decline for a size that the graph computes with, and that is too large for the runtime's integers."""
    if abs(size) > most:
        raise FloatingPointError("a size is too large for this runtime's integers")


def require_no_denormal(values: torch.Tensor) -> None:
    if ((values != 0) & (values.abs() < torch.finfo(values.dtype).tiny)).any():
        raise FloatingPointError("a value is so tiny that this runtime would take it for 0")


def require_no_alarm(alarm: torch.Tensor) -> None:
    """Decline unless the sum of a piece's guards is below 1."""
    if not alarm.item() < 1:
        raise FloatingPointError(
            "a value is NaN, infinite or huge, or an index is out of range, which this runtime would get wrong"
        )


def carrier(number: int) -> torch.Tensor:
    """A tensor whose length tells `number` to a program that takes only tensors. Its elements are never read."""
    if number < 0:
        raise FloatingPointError("a number that is computed from sizes has another sign than when it was exported")
    return torch.empty(number + CARRIER_OFFSET, dtype=torch.bool, device="cpu")
