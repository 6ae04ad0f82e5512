"""Noticing, on every call and cheaply, that weights are no longer those that were baked in or copied."""

import ctypes
import functools
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from .. import _torch
from .tensors import PLAIN_TENSORS, storage_key

_WINDOW_BYTES = 32


def can_watch(weight: Any) -> bool:
    """Whether a change of `weight` would be noticed. If not, it must be read afresh on each call."""
    if type(weight) not in PLAIN_TENSORS or _torch.version(weight) is None:
        return False
    # Normalization layers update their vectors of statistics without counting it, so only the bytes tell.
    return weight.is_cpu or weight.dim() > 1 or isinstance(weight, torch.nn.Parameter)


class WeightWatcher:
    """A fingerprint of some weights: their addresses, their counts of changes, and on the CPU a few of their bytes."""

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self._addresses = list(map(torch.Tensor.data_ptr, weights))
        has_counts = not any(weight.is_inference() for weight in weights)
        self._read_versions: Any = _torch.versions if has_counts else lambda each: list(map(_torch.version, each))
        self._versions = self._read_versions(weights)
        self._windows = [_window(weight) for weight in weights if weight.is_cpu and weight.numel()]
        self._bytes = b"".join(self._windows)
        self._storages = set(map(storage_key, weights))
        self._stepped = False
        _watchers().add(self)

    def unchanged(self, weights: Sequence[torch.Tensor]) -> bool:
        """Whether `weights` are the watched ones, as they were."""
        return (
            not self._stepped
            and list(map(torch.Tensor.data_ptr, weights)) == self._addresses  # so the windows' memory is still there
            and self._read_versions(weights) == self._versions
            and b"".join(self._windows) == self._bytes
        )


@functools.cache
def _watchers() -> weakref.WeakSet[WeightWatcher]:
    """The live watchers. A hook tells them of each optimizer's step, since a fused one does not count its changes."""
    watchers = weakref.WeakSet[WeightWatcher]()

    def note_step(optimizer: torch.optim.Optimizer, *arguments: Any) -> None:
        if waiting := [watcher for watcher in watchers if not watcher._stepped]:
            stepped = {storage_key(p) for part in optimizer.param_groups for p in part["params"] if p.grad is not None}
            for watcher in waiting:
                watcher._stepped = not stepped.isdisjoint(watcher._storages)

    # Before it too, as a hook of the user's may drop the gradients; and after, as a closure may only then make them.
    register_optimizer_step_pre_hook(torch.compiler.disable(note_step))
    register_optimizer_step_post_hook(torch.compiler.disable(note_step))
    return watchers


def _window(weight: torch.Tensor) -> memoryview:
    """The bytes in the middle of a weight. `.numpy()` would forbid resizing it: pytorch/pytorch#4054."""
    reach = sum((size - 1) * stride for size, stride in zip(weight.shape, weight.stride(), strict=True)) + 1
    length = min(span := reach * weight.element_size(), _WINDOW_BYTES)
    return memoryview((ctypes.c_char * length).from_address(weight.data_ptr() + (span - length) // 2))
