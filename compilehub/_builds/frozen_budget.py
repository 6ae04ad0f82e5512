"""Limiting how many graphs hold a copy of one model's weights.

A runtime repacks the weights that it bakes, and none lets two graphs share the result. So only a model's first static
graph and its first dynamic ones bake large weights. The others take them as inputs, and share the model's own.
"""

import weakref
from collections.abc import Mapping

import torch

from .._graphs.tensors import size_in_bytes, storage_key
from .._graphs.weights import WeightWatcher

_SMALL_BYTES = 32 << 20
_MOST_STATIC = 1
_MOST_DYNAMIC = 3


class FrozenWeightBudget:
    """Limits how many of one compiled model's builds bake the same weights. A build counts while its watcher lives."""

    def __init__(self) -> None:
        self._baked = weakref.WeakKeyDictionary[WeightWatcher, tuple[bool, list[torch.Tensor]]]()

    def has_room(self, weights: Mapping[int, torch.Tensor], is_dynamic: bool) -> bool:
        """Whether one more build may bake `weights` in."""
        ours = set(map(storage_key, weights.values()))
        copies = 0
        for watcher, (was_dynamic, theirs) in list(self._baked.items()):
            shared = size_in_bytes(weight for weight in theirs if storage_key(weight) in ours)
            if was_dynamic == is_dynamic and shared > _SMALL_BYTES and watcher.unchanged(theirs):
                copies += 1
        return copies < (_MOST_DYNAMIC if is_dynamic else _MOST_STATIC)

    def add(self, watcher: WeightWatcher, weights: Mapping[int, torch.Tensor], is_dynamic: bool) -> None:
        self._baked[watcher] = is_dynamic, list(weights.values())
