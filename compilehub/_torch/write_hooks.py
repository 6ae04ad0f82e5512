"""Hooks on the ways in which torch changes a tensor's memory without regard to its copy-on-write bit."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from .modes import unobserved
from .storage import has_storage, is_copy_on_write

_WRITING_WITHOUT_ASKING = ("aten::_foreach_", "aten::_fused_", "aten::_amp_foreach_")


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
                _ask_for_memory(tensor)
        return operator.redispatch(keys.remove(torch._C.DispatchKey.BackendSelect), *args, **kwargs)

    _hide_from_dynamo(kernel)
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


@functools.cache
def make_resizes_ask_for_memory() -> None:
    """Have a resize clear the bit first, on a torch whose resize would leave the storage unwritable."""
    if resize_breaks_marked_storage():
        torch.UntypedStorage.resize_ = _AskingFirst(torch.UntypedStorage.resize_)  # type: ignore[method-assign, assignment]
        for name in ("resize_", "resize_as_", "set_"):
            setattr(torch.Tensor, name, _AskingFirst(getattr(torch.Tensor, name)))


def resize_breaks_marked_storage() -> bool:
    """Whether torch has that bug, as 2.13 does. No upstream issue is known."""
    with unobserved():
        probe = torch.empty(1, device="cpu")
        torch._lazy_clone(probe)
        torch._C.StorageBase.resize_(probe.untyped_storage(), 8)  # type: ignore[attr-defined]
        try:
            probe.zero_()
        except RuntimeError:
            return True
    return False


class _AskingFirst:
    """A method that clears the bit as it is looked up. On the class it is torch's own, for subclasses to match."""

    def __init__(self, method: Any) -> None:
        self._method = method
        _hide_from_dynamo(_AskingFirst.__get__)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if isinstance(instance, torch.UntypedStorage):
            with contextlib.suppress(RuntimeError):  # that of a fake tensor has no memory
                instance.data_ptr()
        else:
            _ask_for_memory(instance)
        return self._method.__get__(instance, owner)


def _ask_for_memory(tensor: torch.Tensor) -> None:
    if type(tensor) in (torch.Tensor, torch.nn.Parameter):
        with torch._C.DisableTorchFunction():
            if has_storage(tensor) and not torch._is_functional_tensor(tensor) and is_copy_on_write(tensor):
                tensor.data_ptr()


def _hide_from_dynamo(function: Callable[..., Any]) -> None:
    """Keep Dynamo, which need not be imported, from tracing a function that eager code calls."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
