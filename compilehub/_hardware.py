"""Naming the hardware, for stored decisions and benchmark records."""

import contextlib
import functools
import platform
from pathlib import Path

import torch

from ._platform import Device


@functools.cache
def cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def architecture(device: Device) -> str:
    """Such as "x86_64", "gfx942" or "NVIDIA H100"."""
    if device == "cpu":
        return platform.machine()
    with contextlib.suppress(Exception):
        if device == "rocm":
            return str(torch.cuda.get_device_properties(device.ordinal).gcnArchName).split(":")[0]
        return str(getattr(torch, device.type).get_device_name(device.ordinal))
    return "unknown"
