"""Whether another library may hold a view of a weight. A write through one leaves the copy-on-write bit set."""

import gc
import weakref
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
    if _torch.count_tensors_on(storage) == 1:
        return _may_be_exported(weight)
    if not storage.resizable():  # as `.numpy()` leaves it
        return True
    return any(map(_may_be_exported, _tensors_on(storage)))


def _may_be_exported(tensor: torch.Tensor) -> bool:
    """DLPack holds a tensor from C++, and refuses one that requires gradients."""
    return not tensor.requires_grad and _torch.is_held_in_cpp(tensor)


def _tensors_on(storage: torch.UntypedStorage) -> list[torch.Tensor]:
    """The tensors on the storage that Python knows."""
    known = _holders.get(storage)
    is_current = known and known.total == _torch.count_tensors_on(storage) and all(_is_alive(known))
    if not is_current:
        _find_all_holders()
    known = _holders.setdefault(storage, _Holders(_torch.count_tensors_on(storage), []))
    return [tensor for reference in known.in_python if (tensor := reference()) is not None]


def _is_alive(holders: _Holders) -> list[bool]:
    return [reference() is not None for reference in holders.in_python]


def _find_all_holders() -> None:
    """Record the tensors of every storage. The search is slow, so one serves all of a model's weights."""
    found: dict[torch.UntypedStorage, list[weakref.ref[torch.Tensor]]] = {}
    with _torch.unobserved():
        for tensor in gc.get_objects():
            if type(tensor) in PLAIN_TENSORS and _torch.has_storage(tensor):
                found.setdefault(tensor.untyped_storage(), []).append(weakref.ref(tensor))
    for storage, references in found.items():
        _holders[storage] = _Holders(_torch.count_tensors_on(storage), references)
