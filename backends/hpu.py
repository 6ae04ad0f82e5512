"""The probe of Intel Gaudi's `hpu_backend`."""

import importlib
import importlib.metadata
import os
import sys
from typing import Any

import torch
from packaging.version import Version

_BRIDGE = "habana_frameworks.torch"
_MODE = "PT_HPU_LAZY_MODE"


def why_unusable(device: Any) -> str | None:
    # Not in the manifest's [env]: once the bridge is imported, a default would hide the mode that it is in.
    if _BRIDGE not in sys.modules:
        os.environ.setdefault(_MODE, "0")
    lazy_by_default = Version(importlib.metadata.version("habana-torch-plugin")).release[:2] < (1, 21)
    if os.environ.get(_MODE, "1" if lazy_by_default else "0").strip() != "0":
        return f"Gaudi is in lazy mode, where torch.compile is not supported; set {_MODE}=0 before importing torch"
    importlib.import_module(_BRIDGE)
    available = torch.hpu.is_available()  # type: ignore[attr-defined]
    return None if available else "torch sees no Gaudi device; check the driver with hl-smi"
