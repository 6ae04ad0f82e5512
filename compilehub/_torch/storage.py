"""A tensor's memory, read without asking to write to it, and the copy-on-write bit that shows such a request."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from .modes import unobserved

is_copy_on_write = torch._C._is_cow_tensor  # type: ignore[attr-defined]
storage_address = torch._C._data_address  # type: ignore[attr-defined]
has_storage = torch._C._has_storage

_WRITING_WITHOUT_ASKING = ("aten::_foreach_", "aten::_fused_", "aten::_amp_foreach_")


def set_copy_on_write(tensor: torch.Tensor) -> bool:
    """Set the bit, and say whether that could be done. The clone is dropped, so a write copies nothing."""
    try:
        with unobserved():
            torch._lazy_clone(tensor.detach())
    except RuntimeError:  # torch does not own the memory
        return False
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


@functools.cache
def make_list_kernels_ask_for_memory() -> torch.library.Library:
    """Have the foreach and fused operators clear the bit of what they write to, which their GPU kernels do not.

    That lasts as long as the returned library, which the cache keeps. No kernel of torch's is replaced.
    """
    library = torch.library.Library("aten", "IMPL")
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith(_WRITING_WITHOUT_ASKING):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
            if operator._schema.is_mutable and "out" not in overload:  # an `out` form copies, which asks
                library.impl(operator, _asking_first(operator), "BackendSelect", with_keyset=True)
    return library


def _asking_first(operator: Any) -> Callable[..., Any]:
    written = [index for index, argument in enumerate(operator._schema.arguments) if argument.is_write]

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        for index in written:
            for tensor in args[index] if isinstance(args[index], list) else [args[index]]:
                if type(tensor) in (torch.Tensor, torch.nn.Parameter) and has_storage(tensor):
                    tensor.data_ptr()
        return operator.redispatch(keys.remove(torch._C.DispatchKey.BackendSelect), *args, **kwargs)

    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(kernel.__code__, frames._FrameExecStrategy(skip, skip))  # or Dynamo would trace it
    return kernel


def call_after_replays(listener: Callable[[Any], None]) -> None:
    """Have each replay of a GPU's graph call `listener` with that graph. torch has no hook for it."""
    for name in ("_CUDAGraph", "_XPUGraph"):
        graph_class: Any = getattr(torch._C, name, None)
        if hasattr(graph_class, "replay"):
            graph_class.replay = _followed_by(listener, graph_class.replay)


def _followed_by(listener: Callable[[Any], None], replay: Callable[[Any], None]) -> Callable[[Any], None]:
    def replay_and_tell(graph: Any) -> None:
        replay(graph)
        listener(graph)

    return replay_and_tell


def borrow_storage(tensor: torch.Tensor) -> Any:
    """Another storage on the tensor's memory, whose use leaves the bit alone. It does not keep that memory alive."""
    size = tensor.untyped_storage().nbytes()
    return torch._C._construct_storage_from_data_pointer(storage_address(tensor), tensor.device, size)


def view_without_kernel(base: torch.Tensor, like: torch.Tensor, offset: Any) -> Any:
    """A view of `base` with the sizes and strides of `like`, on a device that has no kernel for views."""
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)  # that kernel only writes the sizes down
    return torch.ops.aten.as_strided.default.redispatch(keys, base, like.shape, like.stride(), offset)
