"""Handing a tensor's memory to a runtime."""

import functools
import types
from typing import Any

import numpy
import torch

NUMPY_TYPES = {torch.float32: "float32", torch.int64: "int64", torch.int32: "int32", torch.bool: "bool"}


def as_array(tensor: torch.Tensor) -> Any:
    """A view of a contiguous tensor, which does not keep it alive. `.numpy()` would forbid resizing it for good."""
    return _array_at(tensor.data_ptr(), tensor.shape, tensor.dtype)


@functools.lru_cache(maxsize=4096)
def _array_at(address: int, shape: tuple[int, ...], dtype: torch.dtype) -> Any:
    kind = numpy.dtype(NUMPY_TYPES[dtype])
    if 0 in shape:
        return numpy.empty(shape, kind)
    interface = {"version": 3, "data": (address, False), "shape": tuple(shape), "typestr": kind.str}
    return numpy.asarray(types.SimpleNamespace(__array_interface__=interface))
