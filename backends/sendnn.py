"""IBM AIU's `sendnn`: its probe and its warm-up context."""

import importlib
import importlib.util
from typing import Any


def why_unusable(device: Any) -> str | None:
    # Its distribution's name is not public, so the manifest cannot require it.
    if importlib.util.find_spec("torch_sendnn") is None:
        return "it needs torch_sendnn, which is not installed: install IBM's AIU software"
    return None


def warmup_mode() -> Any:
    """The context in which sendnn compiles. Its releases keep it in either of two modules."""
    module = importlib.import_module("torch_sendnn.torch_sendnn")
    if not hasattr(module, "warmup_mode"):
        module = importlib.import_module("torch_sendnn")
    return module.warmup_mode()
