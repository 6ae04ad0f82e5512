"""Noticing the writes to a weight on a GPU that leave its copy-on-write bit set.

torch's foreach and fused kernels write without asking for the memory, so they are made to ask. A replayed CUDA graph
writes to addresses that it was given earlier, so after a replay each weight's sums are compared.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from .. import _torch

_GPUS = ("cuda", "xpu")
_BYTES_SAMPLED = 256  # of each weight

_last_replay = object()  # it is replaced at each replay that may write to a weight


class GpuSnapshot:
    """The version, the sums and a few bytes of each weight that is on a GPU. They hold while the weights stay in place.

    The bytes are compared on each call. They are a net for another library's kernel that has kept an address.
    """

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self._memories: dict[torch.device, list[torch.Tensor]] = {}
        self._last_replay = _last_replay
        on_gpu = [weight for weight in weights if weight.device.type in _GPUS]
        if not on_gpu:
            return
        _watch_writers()
        self._versions = list(map(_torch.version, weights))
        with _torch.unobserved(), torch.inference_mode(False):
            for weight in on_gpu:
                memory = weight.new_empty(0, dtype=torch.uint8).set_(_torch.borrow_storage(weight))
                self._memories.setdefault(weight.device, []).append(memory)
            self._sampled = [list(map(_sampled_bytes, memories)) for memories in self._memories.values()]
            self._samples = list(map(torch.cat, self._sampled))
            self._sums = self._read_sums()

    def matches(self, weights: Sequence[torch.Tensor]) -> bool:
        """Whether the same weights show no write since."""
        if not self._memories or _torch.is_capturing():
            return True
        if list(map(_torch.version, weights)) != self._versions:
            return False
        last_replay = _last_replay
        with _torch.unobserved():
            if last_replay is not self._last_replay and not all(map(torch.equal, self._read_sums(), self._sums)):
                return False
            self._last_replay = last_replay
            return all(map(torch.equal, map(torch.cat, self._sampled), self._samples))

    def _read_sums(self) -> list[torch.Tensor]:
        return [torch.cat(list(map(_sums, memories))) for memories in self._memories.values()]


def _sampled_bytes(memory: torch.Tensor) -> torch.Tensor:
    step = len(memory) // _BYTES_SAMPLED | 1  # an odd one meets each byte of a number
    return memory[::step]


def _sums(memory: torch.Tensor) -> torch.Tensor:
    """A checksum that needs no copy: the bytes as a square of integers, summed by row and by column, and the rest."""
    side = math.isqrt(len(memory) // 4)
    if side % 2 == 0:  # an even number of changed signs would cancel out
        side = max(side - 1, 0)
    length = 4 * side * side
    rest = memory[length:].to(torch.int32)
    if not side:
        return rest
    square = memory[:length].view(torch.int32).view(side, side)
    return torch.cat([square.sum(0, dtype=torch.int32), square.sum(1, dtype=torch.int32), rest])


@functools.cache
def _watch_writers() -> None:
    _torch.make_list_kernels_ask_for_memory()
    _torch.call_after_replays(_note_replay)


def _note_replay(graph: Any) -> None:
    global _last_replay
    if not getattr(graph, "compilehub_keeps_weights", False):
        _last_replay = object()
