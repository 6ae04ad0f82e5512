"""A tensor's memory, read without asking to write to it, and the copy-on-write bit that shows such a request."""

import contextlib
from typing import Any

import torch

from .modes import unobserved

is_copy_on_write = torch._C._is_cow_tensor  # type: ignore[attr-defined]
storage_address = torch._C._data_address  # type: ignore[attr-defined]
has_storage = torch._C._has_storage


def set_copy_on_write(tensor: torch.Tensor) -> bool:
    """Set the bit, and say whether that could be done. The clone is dropped, so a write copies nothing."""
    # It raises where torch does not own the memory. After a resize, torch 2.13 raises but has set the bit.
    with contextlib.suppress(RuntimeError), unobserved():
        torch._lazy_clone(tensor.detach())
    return bool(is_copy_on_write(tensor))


def base_of(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor that this one is a view of, or else itself."""
    return tensor if tensor._base is None else tensor._base


def count_tensors_on(storage: torch.UntypedStorage) -> int:
    """How many tensors hold the storage, such as the one inside a NumPy view."""
    return int(torch._C._storage_Use_Count(storage._cdata)) - 1


def count_references_in_cpp(tensor: torch.Tensor) -> int:
    """How many others than its Python object hold the tensor, such as DLPack, its views and autograd."""
    tensor._fix_weakref()  # type: ignore[attr-defined]  # or torch 2.9 does not count an object that C++ keeps alive
    return int(tensor._use_count()) - 1  # type: ignore[attr-defined]


def borrow_storage(tensor: torch.Tensor) -> Any:
    """Another storage on the tensor's memory, whose use leaves the bit alone. It does not keep that memory alive."""
    size = tensor.untyped_storage().nbytes()
    return torch._C._construct_storage_from_data_pointer(storage_address(tensor), tensor.device, size)


def view_without_kernel(base: torch.Tensor, like: torch.Tensor, offset: Any) -> Any:
    """A view of `base` with the sizes and strides of `like`, on a device that has no kernel for views."""
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)  # that kernel only writes the sizes down
    return torch.ops.aten.as_strided.default.redispatch(keys, base, like.shape, like.stride(), offset)
