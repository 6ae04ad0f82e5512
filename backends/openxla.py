"""torch's `openxla` backend with a workaround for its dropout, and torch_xla's probe and SPMD mode."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from ._vendor import why_mismatched


def compile_graph(graph: Any, example_inputs: Sequence[Any], **keywords: Any) -> Callable[..., Any]:
    import torch
    from torch._decomp import get_decompositions
    from torch._dynamo.backends.common import aot_autograd
    from torch._dynamo.backends.torchxla import openxla_eval_boxed

    # torch_xla 2.9 lowers native_dropout with a scale of 1/p where 1/(1-p) is due, so the op is decomposed.
    # The lowering is that of https://github.com/pytorch/xla/pull/5643
    decompositions = get_decompositions([torch.ops.aten.native_dropout, torch.ops.aten.native_dropout_backward])
    compiler = aot_autograd(fw_compiler=openxla_eval_boxed, decompositions=decompositions)
    return compiler(graph, example_inputs, **keywords)


def why_unusable(device: Any) -> str | None:
    return why_mismatched("torch-xla")  # without importing it, which changes Dynamo's global settings


def spmd_is_active() -> bool:
    runtime = sys.modules.get("torch_xla.runtime")
    return bool(runtime and runtime.is_spmd())


def enter_spmd() -> None:
    """Turn on torch_xla's SPMD mode, or raise the reason that it cannot be."""
    reason = why_unusable("xla")
    if reason:
        raise RuntimeError(reason)
    import torch_xla.runtime

    if torch_xla.runtime.is_spmd():
        return
    if torch_xla._XLAC._xla_get_spmd_config_is_locked():  # torch_xla would warn, and then abort the process
        raise RuntimeError(
            "an XLA device is in use already, which locks the setting; "
            "call compilehub.use_spmd() before the first XLA device or tensor is made"
        )
    torch_xla.runtime.use_spmd()


# torch_xla registers no `torch.xla`, so these three stand in for its functions.
def get_rng_state(device: Any) -> Any:
    return sys.modules["torch_xla.core.xla_model"].get_rng_state(str(device))


def set_rng_state(state: Any, device: Any) -> None:
    sys.modules["torch_xla.core.xla_model"].set_rng_state(state, str(device))


def get_device_name(ordinal: int | None) -> Any:
    return sys.modules["torch_xla.core.xla_model"].xla_device_kind(f"xla:{ordinal or 0}")
