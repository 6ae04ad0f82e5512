"""Platforms: torch's device types, except that `cuda` on a HIP build is `rocm`."""

import contextlib
import re
from typing import Any

from .._errors import CompilehubError

_SHARE_LEFT_FREE = 0.1


class Device(str):
    """A platform's name, with torch's `type` and the device's `ordinal`. A backend's probe is given one."""

    ordinal: int | None = None

    @property
    def type(self) -> str:
        """torch's device type."""
        return "cuda" if self == "rocm" else str(self)

    @property
    def for_torch(self) -> str:
        """The string that `torch.device` takes, such as "cuda:1"."""
        return self.type if self.ordinal is None else f"{self.type}:{self.ordinal}"

    def as_current(self) -> contextlib.AbstractContextManager[Any]:
        """A context in which calls that name no device, such as `synchronize()`, mean this one."""
        import torch

        device_module = getattr(torch, self.type, None)
        device_context = getattr(device_module, "device", None)
        if device_context is None or self.ordinal is None:
            return contextlib.nullcontext()
        return device_context(self.ordinal)  # type: ignore[no-any-return]

    def has_room(self, size: int) -> bool:
        """Whether an accelerator can take so many more bytes, and leave some to whoever serves on it."""
        import torch

        memory_info = getattr(getattr(torch, self.type, None), "mem_get_info", None)
        if memory_info is None:
            return True
        self.empty_cache()
        free, total = memory_info(self.ordinal)
        return bool(size <= free - _SHARE_LEFT_FREE * total)

    def empty_cache(self) -> None:
        """Hand back the memory that torch keeps for later, since a runtime's own allocator cannot have that."""
        import torch

        empty = getattr(getattr(torch, self.type, None), "empty_cache", None)
        if empty:
            with self.as_current():
                empty()


def as_device(device: object) -> Device:
    """The platform of a `torch.device`, or of a string such as "cpu", "cuda:1" or "rocm"."""
    if isinstance(device, Device):
        return device
    match = re.fullmatch(r"([a-z_]\w*)(?::(\d+))?", str(device).strip().lower())
    if match is None or not (isinstance(device, str) or hasattr(device, "type")):
        raise CompilehubError(f"{device!r} is no device; pass a torch.device or a name such as 'cpu' or 'cuda:0'")
    name, ordinal = match.groups()
    if name == "cuda":
        import torch

        if torch.version.hip:
            name = "rocm"
    result = Device(name)
    result.ordinal = int(ordinal) if ordinal else None
    return result
