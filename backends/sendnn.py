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
    module = importlib.import_module("torch_sendnn.torch_sendnn")
    return (module if hasattr(module, "warmup_mode") else importlib.import_module("torch_sendnn")).warmup_mode()
