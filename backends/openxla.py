"""torch_xla: its probe and its SPMD mode. torch itself provides the `openxla` backend."""

import sys
from typing import Any

from ._vendor import why_mismatched


def why_unusable(device: Any) -> str | None:
    return why_mismatched("torch-xla")  # without importing it, which changes Dynamo's global settings


def spmd_is_active() -> bool:
    runtime = sys.modules.get("torch_xla.runtime")
    return bool(runtime and runtime.is_spmd())


def enter_spmd() -> None:
    if reason := why_unusable("xla"):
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
