"""A device made in Python. It can allocate and copy, and has only the kernels that a test lends it."""

from collections import Counter

import torch
from torch.utils import _pytree

transfers = Counter()  # to the CPU, by shape
runs = Counter()  # of the lent kernels
_memory = {}
_library = torch.library.Library("aten", "IMPL")


def set_up(name):
    torch.utils.backend_registration._setup_privateuseone_for_python_backend(name)
    _library.impl("empty.memory_format", lambda size, dtype=None, **_: _allocate(size, dtype), "PrivateUse1")
    _library.impl("empty_strided", lambda size, stride, dtype=None, **_: _allocate(size, dtype, stride), "PrivateUse1")
    _library.impl("_copy_from", _copy, "PrivateUse1")


def lend(library, *operators, refuse=None):
    """Kernels that compute on the CPU, except on the dtype `refuse`."""
    for operator in operators:

        def kernel(*args, operator=operator, **kwargs):
            tensors = [leaf for leaf in _pytree.tree_leaves(args) if isinstance(leaf, torch.Tensor)]
            if any(tensor.dtype == refuse for tensor in tensors):
                raise TypeError(f"this device does not do {refuse}")
            runs[operator] += 1
            device = next(tensor.device for tensor in tensors if not tensor.is_cpu)
            return operator(*_pytree.tree_map_only(torch.Tensor, _contents, args), **kwargs).to(device)

        library.impl(operator, kernel, "PrivateUse1")


def view(tensor, size, stride, offset):
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
    return torch.ops.aten.as_strided.default.redispatch(keys, tensor, size, stride, offset)


def _allocate(size, dtype, stride=None):
    template = torch.empty(size, dtype=dtype) if stride is None else torch.empty_strided(size, stride, dtype=dtype)
    tensor = torch._C._acc.create_empty_tensor(tuple(size), template.dtype)
    storage = torch._C._construct_storage_from_data_pointer(
        template.data_ptr(), tensor.device, template.untyped_storage().nbytes()
    )
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
    torch.ops.aten.set_.source_Storage_storage_offset.redispatch(keys, tensor, storage, 0, size, template.stride())
    _memory[tensor.untyped_storage()._cdata] = template.untyped_storage()
    return tensor


def _contents(tensor):
    if tensor.is_cpu:
        return tensor
    storage = _memory[tensor.untyped_storage()._cdata]
    return torch.empty(0, dtype=tensor.dtype).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def _copy(source, destination, non_blocking=False):
    transfers[tuple(source.shape)] += destination.is_cpu
    _contents(destination).copy_(_contents(source))
    return destination
