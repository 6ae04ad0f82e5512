"""Platforms: torch's device types, except that `cuda` on a HIP build is `rocm`."""

import contextlib
import re
from typing import Any

from .._errors import CompilehubError


class Device(str):
    """What a probe is given: the platform's name, with torch's `type` and the device's `ordinal`."""

    ordinal: int | None = None

    @property
    def type(self) -> str:
        return "cuda" if self == "rocm" else str(self)

    @property
    def for_torch(self) -> str:
        return self.type if self.ordinal is None else f"{self.type}:{self.ordinal}"

    def as_current(self) -> contextlib.AbstractContextManager[Any]:
        """A context in which calls that name no device, such as `synchronize()`, mean this one."""
        import torch

        select = getattr(getattr(torch, self.type, None), "device", None)
        return select(self.ordinal) if select and self.ordinal is not None else contextlib.nullcontext()


def as_device(device: Any) -> Device:
    """The platform of a `torch.device`, or of a string such as "cpu", "cuda:1" or "rocm"."""
    if isinstance(device, Device):
        return device
    match = re.fullmatch(r"([a-z_]\w*)(?::(\d+))?", str(device).strip().lower())
    if match is None or not (isinstance(device, str) or hasattr(device, "type")):
        raise CompilehubError(f"{device!r} is no device; pass a torch.device or a name such as 'cpu' or 'cuda:0'")
    name, ordinal = match.groups()
    if name == "cuda":
        import torch

        name = "rocm" if torch.version.hip else name
    result = Device(name)
    result.ordinal = int(ordinal) if ordinal else None
    return result
