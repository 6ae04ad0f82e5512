"""Noticing, on every call and cheaply, that baked weights are no longer the model's."""

from collections.abc import Sequence
from typing import Any

import torch

from .. import _torch
from .._graphs.tensors import byte_span

_SAMPLE_BYTES = 32


def can_bake(value: Any) -> bool:
    """Tensors made in inference mode count no changes, so they stay inputs."""
    return type(value) in (torch.Tensor, torch.nn.Parameter) and _torch.version(value) is not None


class BakedWeights:
    def __init__(self, positions: Sequence[int], args: Sequence[Any]) -> None:
        self._positions = positions
        # Held, so that no other tensor can come to have one of these addresses.
        self._weights = [args[index].detach() for index in positions]
        self._addresses = list(map(torch.Tensor.data_ptr, self._weights))
        self._versions = _torch.versions(self._weights)
        # Fused optimizers and BatchNorm's statistics write without counting, so watch some of the bytes too.
        self._windows = [_window(weight) for weight in self._weights if weight.is_cpu and weight.numel()]
        self._sample = b"".join(self._windows)

    def match(self, args: Sequence[Any]) -> bool:
        weights = [args[index] for index in self._positions]
        return (
            list(map(torch.Tensor.data_ptr, weights)) == self._addresses
            and _torch.versions(weights) == self._versions
            and b"".join(self._windows) == self._sample
        )

    def edited(self) -> bool:
        return not self.match(dict(zip(self._positions, self._weights, strict=True)))  # type: ignore[arg-type]


def _window(weight: torch.Tensor) -> memoryview:
    start, end = byte_span([weight])
    middle = start + max(0, end - start - _SAMPLE_BYTES) // 2
    memory = torch.empty(0, dtype=torch.uint8, device="cpu").set_(weight.untyped_storage())
    return memory[middle : min(end, middle + _SAMPLE_BYTES)].numpy().data
