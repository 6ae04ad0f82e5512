"""Moving tensors to the CPU, with their strides. A weight that can be watched moves again only once it has changed."""

import weakref
from typing import Any

import torch

from .weights import WeightWatcher, can_watch

# By the device's storage, so that a copy dies with its weight: {(offset, shape, strides, dtype): (watcher, copy)}.
_weight_copies = weakref.WeakKeyDictionary[Any, dict[Any, tuple[WeightWatcher, torch.Tensor]]]()


def to_cpu(value: Any, is_weight: bool = False) -> Any:
    """`value` on the CPU, if it is a tensor."""
    if not isinstance(value, torch.Tensor) or value.is_cpu:
        return value
    if not (is_weight and can_watch(value)) or (value.requires_grad and torch.is_grad_enabled()):
        return _move(value)
    copies = _weight_copies.setdefault(value.untyped_storage(), {})
    key = (value.storage_offset(), value.shape, value.stride(), value.dtype)
    if key not in copies or not copies[key][0].unchanged([value]):
        with torch.inference_mode(False):
            copies[key] = (WeightWatcher([value]), _move(value.detach()))
    return copies[key][1]


def _move(tensor: torch.Tensor) -> torch.Tensor:
    copy = tensor.to("cpu")
    if copy.stride() == tensor.stride():
        return copy
    if 0 in tensor.stride():
        return copy.contiguous()
    # The graph was traced for these strides, gaps included.
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu").copy_(copy)
