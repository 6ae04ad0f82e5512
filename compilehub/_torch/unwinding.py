"""Putting back the modes that a graph switches. A graph has no `finally`, so an error would leave them switched."""

import contextlib
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.nn import attention

_SWITCHES = (
    "_enter_autocast",
    "_enter_dual_level",
    "_enter_inference_mode",
    "_saved_tensors_hooks_disable",
    "_sdpa_kernel",
    "_set_grad_enabled",
)


def switches_modes(node: torch.fx.Node) -> bool:
    """Whether the node changes a mode of the thread, as the start of a `with` block does."""
    if node.op != "call_function":
        return False
    name = getattr(node.target, "__name__", "")
    return name in _SWITCHES or "_nesting" in name or name.startswith("set_autocast")


@contextlib.contextmanager
def modes_restored_on_error(device_type: str) -> Iterator[None]:
    """A context to run a graph in. If it raises, the modes are as they were before."""
    restore_modes = thread_modes(device_type)
    attention_kernels = attention._cur_sdpa_kernel_backends(with_priority=True)
    try:
        yield
    except BaseException as error:
        _leave_inference_modes(error)
        restore_modes()
        _leave_dual_level()
        attention._sdpa_kernel(attention_kernels, set_priority=True)
        raise


def _leave_inference_modes(error: BaseException) -> None:
    """Exit each inference mode that a graph entered. It would last until the error's traceback is freed."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    values = [value for frame in frames for value in frame.f_locals.values()]
    for value in reversed(values):
        if type(value) is torch._C._InferenceMode:
            value.__exit__(None, None, None)


def _leave_dual_level() -> None:
    """Exit the one level of forward-mode differentiation, which a graph enters without counting it."""
    if forward_ad._current_level < 0:
        with contextlib.suppress(RuntimeError):
            torch._C._exit_dual_level(level=0)


def _leave_transforms(depth: int) -> None:
    """Exit `vmap`, `grad` and the like, down to a depth. In torch 2.9 the function for that exits each one twice."""
    functorch: Any = torch._C._functorch
    exits = {
        functorch.TransformType.Vmap: functorch._vmap_decrement_nesting,
        functorch.TransformType.Grad: functorch._grad_decrement_nesting,
        functorch.TransformType.Jvp: functorch._jvp_decrement_nesting,
        functorch.TransformType.Functionalize: functorch._func_decrement_nesting,
    }
    while functorch.get_dynamic_layer_stack_depth() > depth:
        exits[functorch.peek_interpreter_stack().key()]()


def thread_modes(device_type: str) -> Callable[[], None]:
    """A function that puts the thread's modes back as they are now."""
    grad_enabled = torch.is_grad_enabled()
    devices = [name for name in {"cpu", "cuda", device_type} if torch.amp.is_autocast_available(name)]
    autocast = {name: (torch.is_autocast_enabled(name), torch.get_autocast_dtype(name)) for name in devices}
    autocast_cache = torch.is_autocast_cache_enabled()
    autocast_depth = torch.autocast_increment_nesting() - 1  # torch tells the depth only as it changes it
    torch.autocast_decrement_nesting()
    transform_depth = torch._C._functorch.get_dynamic_layer_stack_depth()
    forward_grad_enabled = torch._C._is_fwd_grad_enabled()
    hooks_enabled = torch._C._autograd._saved_tensors_hooks_is_enabled()  # type: ignore[attr-defined]

    def restore() -> None:
        _leave_transforms(transform_depth)
        torch.set_grad_enabled(grad_enabled)
        torch._C._set_fwd_grad_enabled(forward_grad_enabled)
        if hooks_enabled:
            torch._C._autograd._saved_tensors_hooks_enable()
        for name, (enabled, dtype) in autocast.items():
            torch.set_autocast_enabled(name, enabled)
            torch.set_autocast_dtype(name, dtype)
        torch.set_autocast_cache_enabled(autocast_cache)
        for _ in range(torch.autocast_increment_nesting() - autocast_depth):
            torch.autocast_decrement_nesting()

    return restore
