"""Handing a tensor's memory to a runtime."""

from typing import Any

import torch
from torch.utils.dlpack import to_dlpack


class Uncovered(FloatingPointError):
    """The runtime cannot answer this one call, so eager must."""


ALARM = "a value is NaN, infinite or huge, or an index is out of range, which this runtime would get wrong"


def as_array(tensor: torch.Tensor) -> Any:
    """The tensor's own memory where it is contiguous. Through DLPack, as `.numpy()` forbids resizing it for good."""
    return torch.from_dlpack(to_dlpack(tensor.detach().resolve_neg().contiguous())).numpy()
