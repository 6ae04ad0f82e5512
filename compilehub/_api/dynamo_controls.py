"""Controls over what Dynamo traces, which are safe to call even where Dynamo cannot be used."""

import functools
import os
from collections.abc import Callable
from typing import Any

import torch

from .. import _torch

is_dynamo_compiling = torch.compiler.is_dynamo_compiling  # bound once, since every compiled call asks it


def disabled_by() -> str | None:
    """The one of torch's switches that keeps anything from being compiled right now, or None."""
    if os.environ.get("TORCHDYNAMO_DISABLE") == "1":
        return "TORCHDYNAMO_DISABLE=1"
    if _torch.dynamo_fault() is None:
        return _torch.disabled_by()
    return "TORCH_COMPILE_DISABLE=1" if os.environ.get("TORCH_COMPILE_DISABLE") == "1" else None


def skip_frame(function: Callable[..., Any]) -> None:
    """Keep an outer compile, which is watching for frames, from starting a graph at `function` itself."""
    if _torch.dynamo_fault() is None:
        _torch.skip_frame(function)


@functools.cache
def without_dynamo(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with Dynamo off for it and for all that it calls."""
    return function if _torch.dynamo_fault() else torch.compiler.disable(function)
