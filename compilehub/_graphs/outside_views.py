"""Whether another library may hold a view of a weight. A write through one leaves the copy-on-write bit set."""

import functools
import gc
import mmap
import sys
import weakref
from collections import Counter

import numpy
import torch

from .. import _torch
from .tensors import PLAIN_TENSORS, storage_key

# The storages that a search found exported, each with its count of tensors then. It spares a search on each call.
_exported = weakref.WeakKeyDictionary[torch.UntypedStorage, int]()


class OutsideViews:
    """The views from `.numpy()` and from DLPack at one moment. One search for them serves all of a model's weights."""

    _has_collected = False

    def may_exist_for(self, weight: torch.Tensor) -> bool:
        storage = weight.untyped_storage()
        total = _torch.count_tensors_on(storage)
        _, *bases = with_base(weight)
        if total == 1 + len(bases):
            return _may_be_exported(weight, views=0) or any(_may_be_exported(base, views=1) for base in bases)
        if not storage.resizable() or _exported.get(storage) == total:  # `.numpy()` leaves it locked
            return True
        base = _torch.base_of(weight)
        tensors = self._tensors_by_storage.get(storage_key(weight), [])
        view_counts = Counter(id(_torch.base_of(each)) for each in tensors if _torch.base_of(each) is not each)
        view_counts[id(base)] += max(total - len(tensors), 0)  # those that only C++ knows, as autograd saves them
        is_exported = any(_may_be_exported(each, view_counts[id(each)]) for each in tensors)
        if is_exported:
            _exported[storage] = total
        return is_exported

    def is_in_mmap(self, address: int) -> bool:
        """Whether one of Python's `mmap` objects holds the address, as that of a NumPy `memmap` does."""
        return any(address in addresses for addresses in self._mmap_addresses)

    def is_storage_held(self, weight: torch.Tensor) -> bool:
        """Whether anything but tensors refers to the weight's storage."""
        fresh = torch.empty(0, device="cpu")
        least = sys.getrefcount(fresh.untyped_storage())
        if sys.getrefcount(weight.untyped_storage()) > least and not self._has_collected:
            gc.collect()  # a loader's garbage may refer to it
            self._has_collected = True
        return sys.getrefcount(weight.untyped_storage()) > least

    def is_overlapped(self, weight: torch.Tensor) -> bool:
        """Whether a tensor on another storage shares its memory, as one that was read twice from a checkpoint does."""
        own = self._cpu_addresses.get(storage_key(weight), range(0))
        others = (addresses for addresses in self._cpu_addresses.values() if addresses is not own)
        return any(each.start < own.stop and own.start < each.stop for each in others)

    @functools.cached_property
    def _cpu_addresses(self) -> dict[int, range]:
        found = {}
        for key, (tensor, *_) in self._tensors_by_storage.items():
            storage = tensor.untyped_storage()
            if tensor.is_cpu and not storage.resizable():  # memory that torch can resize is one storage's alone
                start = _torch.storage_address(tensor)
                found[key] = range(start, start + storage.nbytes())
        return found

    @functools.cached_property
    def _mmap_addresses(self) -> list[range]:
        maps = [each for each in gc.get_objects() if issubclass(type(each), mmap.mmap) and not each.closed]
        arrays = [numpy.frombuffer(each, numpy.uint8) for each in maps]
        return [range(array.ctypes.data, array.ctypes.data + array.size) for array in arrays]

    @functools.cached_property
    def _tensors_by_storage(self) -> dict[int, list[torch.Tensor]]:
        """The tensors that Python knows. No reference to one may last, since `swap_tensors` refuses even a weak one."""
        found: dict[int, list[torch.Tensor]] = {}
        with _torch.unobserved():
            for tensor in gc.get_objects():
                if type(tensor) in PLAIN_TENSORS and _torch.has_storage(tensor):
                    found.setdefault(storage_key(tensor), []).append(tensor)
        return found


def with_base(weight: torch.Tensor) -> list[torch.Tensor]:
    """The weight, and then its base if it is a view. `from_pretrained` makes each buffer one."""
    base = _torch.base_of(weight)
    is_view = base is not weight and base.untyped_storage() is weight.untyped_storage()  # `.data =` may part them
    return [weight, base] if is_view else [weight]


def _may_be_exported(tensor: torch.Tensor, views: int) -> bool:
    """DLPack holds a tensor from C++, as each view of it does, and refuses one that requires gradients."""
    return not tensor.requires_grad and _torch.count_references_in_cpp(tensor) > views
