"""The state of a thread and of its tensors, which an extra run must hide from."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import overrides
from torch.autograd import forward_ad
from torch.utils import _device, _python_dispatch, _pytree

leaves = _pytree.tree_leaves


def version(tensor: torch.Tensor) -> int | None:
    """The count of in-place changes. Tensors made in inference mode keep none."""
    return None if tensor.is_inference() else tensor._version


def versions_of(values: Sequence[Any]) -> list[int | None]:
    """The `version` of each of the values that is a tensor."""
    return [None if value.is_inference() else value._version for value in values if isinstance(value, torch.Tensor)]


def hint(size: Any) -> Any:
    """The value that a symbolic size had in the traced call, without guarding on it."""
    return size.node.hint if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool) else size


def to_cpu(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """The tensors on the CPU, moved in one transfer so that a lazy device compiles once."""
    return list(torch._to_cpu(tensors)) if tensors else []


def collectives_so_far() -> int:
    """How many collectives the default process group has run."""
    group: Any = torch.distributed.group.WORLD
    return int(group._get_sequence_number_for_group())


def in_backward() -> bool:
    """Whether this thread is running a backward."""
    return torch._C._current_graph_task_id() != -1


def has_saved_tensor_hooks() -> bool:
    return bool(torch._C._autograd._top_saved_tensors_default_hooks(True))


def may_be_checkpointed() -> bool:
    """Whether this may be a checkpoint's forward, of either kind, or its repeat in the backward."""
    # The `forward` of an `autograd.Function`, as of a reentrant checkpoint, runs with forward gradients off.
    in_function = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
    return in_function or has_saved_tensor_hooks() or in_backward()


@contextlib.contextmanager
def no_saved_tensor_hooks() -> Iterator[None]:
    """Hide the caller's saved-tensor hooks, such as checkpointing's, from what runs inside."""
    hidden = []
    while True:
        hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
        if not hooks:
            break
        hidden.append(hooks)
        torch._C._autograd._pop_saved_tensors_default_hooks()
    try:
        yield
    finally:
        for hooks in reversed(hidden):
            torch._C._autograd._push_saved_tensors_default_hooks(*hooks)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hide what runs inside from the caller's modes and hooks. Selective checkpointing would cache its results."""
    # Anomaly detection is the whole process's, so only the thread that finds it on may turn it off and on again.
    anomalies = torch.autograd.set_detect_anomaly(False) if torch.is_anomaly_enabled() else contextlib.nullcontext()
    with anomalies, _python_dispatch._disable_current_modes(), no_saved_tensor_hooks():
        hidden = [overrides._pop_mode() for _ in range(torch._C._len_torch_function_stack())]
        try:
            yield
        finally:
            for mode in reversed(hidden):
                overrides._push_mode(mode)


def has_modes() -> bool:
    """Whether a dispatch mode or a function mode is active, which may change what a real run returns."""
    function_modes = overrides._get_current_function_mode_stack()
    only_set_the_device = all(isinstance(mode, _device.DeviceContext) for mode in function_modes)
    return bool(torch._C._len_torch_dispatch_stack()) or not only_set_the_device


def is_capturing() -> bool:
    """Whether this thread is recording a CUDA graph, so that nothing may wait for the device."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def why_only_eager() -> str | None:
    """The thread's mode that an exported call would not heed, or None."""
    if torch._C._is_any_autocast_enabled():
        return "it is under autocast"
    if is_capturing():  # a replay would keep to the build's copy of the weights
        return "it is being recorded as a CUDA graph"
    if torch._C._len_torch_dispatch_stack() or torch._C._is_tracing() or is_transformed():
        return "it is under a tracer, a transform or a dispatch mode"
    if torch._C._len_torch_function_stack() and not all(
        map(_only_names_the_cpu, overrides._get_current_function_mode_stack())
    ):
        return "it is under a function mode, or a default device other than the CPU"
    return None


def _only_names_the_cpu(mode: Any) -> bool:
    return isinstance(mode, _device.DeviceContext) and mode.device.type == "cpu"


def is_known_container(kind: Any) -> bool:
    """Whether torch can take values of this class apart."""
    return isinstance(kind, type) and kind in _pytree.SUPPORTED_NODES


def is_transformed() -> bool:
    """Whether `vmap`, `grad` or forward-mode differentiation is active, under which tensors cannot be copied."""
    return bool(torch._C._functorch.get_dynamic_layer_stack_depth()) or forward_ad._current_level >= 0


def has_tangents(values: Sequence[Any]) -> bool:
    """Whether a tensor among the values may be differentiated in forward mode."""
    if forward_ad._current_level < 0:
        return False
    if torch._C._functorch.get_dynamic_layer_stack_depth():  # a batched tensor cannot be asked
        return True
    return any(torch.is_tensor(value) and forward_ad.unpack_dual(value).tangent is not None for value in values)


def float32_shortcut(device_type: str) -> torch.dtype | None:
    """The type to whose precision the user lets matrix products round float32, as with TF32, or None."""
    library: Any = torch.backends.cuda if device_type == "cuda" else torch.backends.mkldnn
    return {"tf32": torch.float16, "bf16": torch.bfloat16}.get(library.matmul.fp32_precision)


def no_autocast() -> contextlib.AbstractContextManager[Any]:
    """A context in which autocast is off for every device."""
    return torch._C._DisableAutocast()


def tf32_settings() -> tuple[bool, bool]:
    """Whether a GPU's matrix products, and its convolutions, may use TF32."""
    backends: Any = torch.backends
    return backends.cuda.matmul.fp32_precision == "tf32", backends.cudnn.conv.fp32_precision == "tf32"


def set_tf32_settings(in_products: bool, in_convolutions: bool) -> None:
    if tf32_settings() != (in_products, in_convolutions):
        torch.backends.cuda.matmul.allow_tf32 = in_products  # the older names, which inductor reads
        torch.backends.cudnn.allow_tf32 = in_convolutions
