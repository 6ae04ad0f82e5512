"""Noticing, on every call and cheaply, that weights are no longer those that were baked in or copied.

A weight's copy-on-write bit stays set until something asks for writable memory, by whatever way. Asking is not yet
writing, so a checksum then decides, and the bit is set again. `outside_views` and `gpu_writes` cover the ways of
writing that do not ask.
"""

import contextlib
import ctypes
import hashlib
import itertools
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from .. import _torch
from .._util.memory import mappings, page_out
from .._util.threads import in_own_thread
from .gpu_writes import GpuSnapshot
from .outside_views import OutsideViews, with_base
from .tensors import PLAIN_TENSORS

_DEVICES = ("cpu", "cuda", "xpu")  # whose memory torch's allocators hand out
_SMALL_BYTES = 16384  # reading so little takes less time than another try at setting the bit

# Of each storage whose bit is set. Watchers share these, so one that sets a bit again hides nothing from the others.
_checksums = weakref.WeakKeyDictionary[torch.UntypedStorage, tuple[bytes, GpuSnapshot]]()
_unmarkable = weakref.WeakSet[torch.UntypedStorage]()  # memory that torch does not own, which is read on each call
_counter = itertools.count()
_bits_set = next(_counter)  # it changes whenever any bit is set


def can_watch(weight: Any) -> bool:
    """Whether `weight` is a plain tensor whose memory can be read. If not, it must be passed afresh on each call."""
    is_plain = type(weight) in PLAIN_TENSORS and weight.layout == torch.strided and not weight.is_quantized
    return is_plain and weight.device.type in _DEVICES


class WeightWatcher:
    """The contents of some weights at one moment. It keeps none of them alive.

    Args:
        in_place: Equal values in other memory count as a change, as they must for whoever has borrowed the memory.
    """

    def __init__(self, weights: Sequence[torch.Tensor], *, in_place: bool = False) -> None:
        self.contents = list(contents_of(weights))
        self._is_small = [each.is_cpu and each.untyped_storage().nbytes() <= _SMALL_BYTES for each in weights]
        self._addresses = list(map(_torch.storage_address, weights)) if in_place else None
        self._last_seen: Any = None
        self._snapshot = GpuSnapshot(())

    def unchanged(self, weights: Sequence[torch.Tensor]) -> bool:
        """Whether `weights` have the watched contents."""
        bits = list(map(_torch.is_copy_on_write, weights))
        addresses = list(map(_torch.storage_address, weights))
        seen = _bits_set, bits, addresses, list(map(torch.Tensor.storage_offset, weights))
        if seen == self._last_seen and self._snapshot.matches(weights) and self._unmarked_are_same(weights, bits):
            return True
        self._last_seen = None
        snapshot = GpuSnapshot(weights)
        if self._addresses not in (None, addresses) or not self.has_contents_of(weights):
            return False
        self._snapshot = snapshot
        self._last_seen = seen
        return True

    def _unmarked_are_same(self, weights: Sequence[torch.Tensor], bits: list[bool]) -> bool:
        """Whether the weights whose bit could not be set have the watched bytes."""
        if all(bits):
            return True
        unmarked = [index for index, is_set in enumerate(bits) if not is_set]
        small = [index for index in unmarked if self._is_small[index]]
        large = [index for index in unmarked if not self._is_small[index]]
        views = OutsideViews()
        checksums = _read_checksums([weights[index] for index in small])
        checksums += [_checksum(weights[index], views) for index in large]
        return checksums == [self.contents[index][-1] for index in (*small, *large)]

    def has_contents_of(self, weights: Sequence[torch.Tensor]) -> bool:
        """Whether `weights` have the watched layouts and bytes, in any memory. It is slower than `unchanged`."""
        return self.first_change(weights) is None

    def first_change(self, weights: Sequence[torch.Tensor]) -> int | None:
        """The position of the first of `weights` that has other contents, or None."""
        pairs = enumerate(zip(contents_of(weights), self.contents, strict=True))
        return next((index for index, (now, known) in pairs if now != known), None)


def contents_of(weights: Iterable[torch.Tensor]) -> Iterator[tuple[Any, ...]]:
    """For each weight, a value that is equal for weights with the same layout and the same bytes."""
    views = OutsideViews()
    for weight in weights:
        layout = weight.shape, weight.stride(), weight.storage_offset(), weight.is_conj(), weight.is_neg()
        yield weight.dtype, weight.device, *layout, _checksum(weight, views)


def borrowed(weight: torch.Tensor, *, keep_alive: bool) -> torch.Tensor:
    """A tensor on the weight's memory, for a backend to read. Kernels ask for writable memory even for that."""
    storage = _torch.borrow_storage(weight)
    if keep_alive:
        storage.owner = weight.untyped_storage()
    with _torch.unobserved(), torch.inference_mode(False):
        blank = torch.empty(0, dtype=weight.dtype, device=weight.device)
        return blank.set_(storage, weight.storage_offset(), weight.shape, weight.stride())


def prepare_to_watch(weights: Iterable[torch.Tensor]) -> None:
    """Set the weights' bits, and leave reading them for later. A thread of ours may then watch them."""
    views = OutsideViews()
    for weight in filter(can_watch, weights):
        if not _torch.is_copy_on_write(weight):
            _set_bit(weight, views)


def _checksum(weight: torch.Tensor, views: OutsideViews) -> bytes:
    # Setting a bit is not safe beside a write, and the user's thread does not know that ours is running.
    if not _torch.is_copy_on_write(weight) and (in_own_thread() or not _set_bit(weight, views)):
        return _read_checksums([weight])[0]
    storage = weight.untyped_storage()
    known = _checksums.get(storage)
    if known and known[1].matches([weight]):
        return known[0]
    bits_set = _bits_set
    snapshot = GpuSnapshot([weight])
    (checksum,) = _read_checksums([weight])
    if bits_set == _bits_set and not views.may_exist_for(weight):
        _checksums[storage] = checksum, snapshot
    return checksum


def _set_bit(weight: torch.Tensor, views: OutsideViews) -> bool:
    global _bits_set
    _checksums.pop(weight.untyped_storage(), None)
    if weight.untyped_storage() in _unmarkable or views.may_exist_for(weight):  # a view writes past the bit
        return False
    if not weight.untyped_storage().nbytes():  # it may grow as an operator's `out`, which no hook sees
        return False
    _torch.make_resizes_ask_for_memory()
    _bits_set = next(_counter)
    is_set = _torch.set_copy_on_write(weight) or _move_out_of_file(weight, views)
    if not is_set:
        _unmarkable.add(weight.untyped_storage())
    return is_set


def _read_checksums(weights: Sequence[torch.Tensor]) -> list[bytes]:
    with _torch.unobserved() if _torch.has_modes() else contextlib.nullcontext():  # it takes longer than a small weight
        held = list(map(torch.Tensor.detach, weights))  # another thread may give a weight other memory
        return list(map(_hash_storage, held))


def _hash_storage(weight: torch.Tensor) -> bytes:
    if weight.is_cpu:
        storage = weight.untyped_storage()
        address = _torch.storage_address(weight)
    else:
        storage = _torch.borrow_storage(weight).cpu()
        address = storage.data_ptr()
    return hashlib.sha256((ctypes.c_char * storage.nbytes()).from_address(address)).digest()


def _move_out_of_file(weight: torch.Tensor, views: OutsideViews) -> bool:
    """Give a weight that is mapped from a checkpoint memory of its own, and set its bit.

    No tensor holds its storage but itself and its base, and both are moved.
    """
    address = _torch.storage_address(weight)
    if not (weight.is_cpu and _is_in_private_file(address)) or views.is_in_mmap(address):
        return False
    tensors = with_base(weight)
    if any(each.is_conj() or each.is_neg() for each in tensors):  # `set_` cannot give a tensor those flags
        return False
    if views.is_storage_held(weight) or views.is_overlapped(weight):
        return False
    mapped = weight.untyped_storage()
    with _torch.unobserved(), torch.inference_mode(weight.is_inference()):
        own = mapped.clone()
        for each in tensors:
            each.data = each.new_empty(0).set_(own, each.storage_offset(), each.shape, each.stride())
    if threading.active_count() > 1:  # another thread may be reading it
        own.mapped = mapped
    page_out(mapped.data_ptr(), mapped.nbytes())
    return _torch.set_copy_on_write(weight)


def _is_in_private_file(address: int) -> bool:
    return any(each.start <= address < each.end and each.permissions.endswith("p") for each in mappings())
