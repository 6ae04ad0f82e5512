"""The hardware that is here, and its names for stored decisions and benchmark records."""

import contextlib
import functools
import importlib
import platform
from pathlib import Path
from typing import Any

import torch

from .._errors import PLUGIN_FAULTS, summarize
from .._util.device import Device, as_device
from .manifest import ANY_DEVICE
from .registry import Backend, defaults
from .selection import prepare_device


def device_module(device_type: str) -> Any:
    """The module with the device's random state and name: `torch.cuda` and its like, or an adapter's stand-in."""
    stand_in = defaults()["device_modules"].get(device_type)
    return importlib.import_module(stand_in) if stand_in else getattr(torch, device_type, None)


def why_absent(device: Device) -> str | None:
    """The reason that this machine has no such device, or None."""
    try:
        prepare_device(device)
        found = as_device(torch.empty(1, device=device.for_torch).device)
    except PLUGIN_FAULTS as error:
        return f"this machine has no {device} device ({summarize(error, 150)})"
    return None if found == device else f"this torch is built for {found}, not {device}"


def usable_devices(backend: Backend) -> tuple[list[str], str]:
    """The devices that `backend` can run on here, and the reason if there are none."""
    reason = backend.why_unusable()
    if reason:
        return [], reason
    devices = [as_device("cpu" if name == ANY_DEVICE else name) for name in backend.devices]
    usable = []
    reasons = []
    for device in dict.fromkeys(devices):
        reason = backend.why_unusable(device) or why_absent(device)
        if reason:
            reasons.append(reason)
        else:
            usable.append(str(device))
    return usable, "; ".join(reasons)


@functools.cache
def cpu_name() -> str:
    """The processor's model."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def architecture(device: Device) -> str:
    """The kind of hardware behind `device`, such as "x86_64", "gfx942" or an accelerator's product name."""
    if device == "cpu":
        return platform.machine()
    with contextlib.suppress(Exception):
        if device == "rocm":
            properties = torch.cuda.get_device_properties(device.ordinal)
            return str(properties.gcnArchName).split(":")[0]
        return str(device_module(device.type).get_device_name(device.ordinal))
    return "unknown"
