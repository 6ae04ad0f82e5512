"""Whether another library may hold a view of a weight. A write through one leaves the copy-on-write bit set."""

import gc
import weakref
from collections import Counter
from typing import NamedTuple

import torch

from .. import _torch
from .tensors import PLAIN_TENSORS


class _Holders(NamedTuple):
    """The tensors on one storage."""

    total: int  # those that only C++ knows too
    in_python: list[weakref.ref[torch.Tensor]]


_holders = weakref.WeakKeyDictionary[torch.UntypedStorage, _Holders]()


def may_have_outside_view(weight: torch.Tensor) -> bool:
    """Whether a view from `.numpy()` or from DLPack may be alive."""
    storage = weight.untyped_storage()
    total = _torch.count_tensors_on(storage)
    if total == 1:
        return _may_be_exported(weight, views=0)
    if not storage.resizable():  # as `.numpy()` leaves it
        return True
    base = _torch.base_of(weight)
    tensors = _tensors_on(storage, total)
    view_counts = Counter(id(_torch.base_of(each)) for each in tensors if _torch.base_of(each) is not each)
    view_counts[id(base)] += total - len(tensors)  # those that only C++ knows, as autograd saves them
    return any(_may_be_exported(each, view_counts[id(each)]) for each in tensors)


def _may_be_exported(tensor: torch.Tensor, views: int) -> bool:
    """DLPack holds a tensor from C++, as each view of it does, and refuses one that requires gradients."""
    return not tensor.requires_grad and _torch.count_references_in_cpp(tensor) > views


def _tensors_on(storage: torch.UntypedStorage, total: int) -> list[torch.Tensor]:
    """The tensors on the storage that Python knows."""
    known = _holders.get(storage)
    if known is None or known.total != total or any(reference() is None for reference in known.in_python):
        _find_all_holders()
    known = _holders.setdefault(storage, _Holders(total, []))
    return [tensor for reference in known.in_python if (tensor := reference()) is not None]


def _find_all_holders() -> None:
    """Record the tensors of every storage. The search is slow, so one serves all of a model's weights."""
    found: dict[torch.UntypedStorage, list[weakref.ref[torch.Tensor]]] = {}
    with _torch.unobserved():
        for tensor in gc.get_objects():
            if type(tensor) in PLAIN_TENSORS and _torch.has_storage(tensor):
                found.setdefault(tensor.untyped_storage(), []).append(weakref.ref(tensor))
    for storage, references in found.items():
        _holders[storage] = _Holders(_torch.count_tensors_on(storage), references)
