"""Whether another library may hold a view of a weight. A write through one leaves the copy-on-write bit set."""

import functools
import gc
import weakref
from collections import Counter

import torch

from .. import _torch
from .tensors import PLAIN_TENSORS

# The storages that a search found exported, each with its count of tensors then. It spares a search on each call.
_exported = weakref.WeakKeyDictionary[torch.UntypedStorage, int]()


class OutsideViews:
    """The views from `.numpy()` and from DLPack at one moment. One search for them serves all of a model's weights."""

    def may_exist_for(self, weight: torch.Tensor) -> bool:
        storage = weight.untyped_storage()
        total = _torch.count_tensors_on(storage)
        if total == 1:
            return _may_be_exported(weight, views=0)
        if not storage.resizable() or _exported.get(storage) == total:  # `.numpy()` leaves it locked
            return True
        base = _torch.base_of(weight)
        tensors = self._tensors_by_storage.get(storage, [])
        view_counts = Counter(id(_torch.base_of(each)) for each in tensors if _torch.base_of(each) is not each)
        view_counts[id(base)] += max(total - len(tensors), 0)  # those that only C++ knows, as autograd saves them
        is_exported = any(_may_be_exported(each, view_counts[id(each)]) for each in tensors)
        if is_exported:
            _exported[storage] = total
        return is_exported

    @functools.cached_property
    def _tensors_by_storage(self) -> dict[torch.UntypedStorage, list[torch.Tensor]]:
        """The tensors that Python knows. No reference to one may last, since `swap_tensors` refuses even a weak one."""
        found: dict[torch.UntypedStorage, list[torch.Tensor]] = {}
        with _torch.unobserved():
            for tensor in gc.get_objects():
                if type(tensor) in PLAIN_TENSORS and _torch.has_storage(tensor):
                    found.setdefault(tensor.untyped_storage(), []).append(tensor)
        return found


def _may_be_exported(tensor: torch.Tensor, views: int) -> bool:
    """DLPack holds a tensor from C++, as each view of it does, and refuses one that requires gradients."""
    return not tensor.requires_grad and _torch.count_references_in_cpp(tensor) > views
