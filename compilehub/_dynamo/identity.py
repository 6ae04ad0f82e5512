"""Telling which callables may share graphs."""

import functools
from collections.abc import Hashable
from typing import Any

from torch import nn

from .. import _torch


def identity(function: Any, instance: Any = None) -> tuple[Any, ...]:
    """A key that is equal for callables that may share graphs. Two `nn.Sequential`s have one `forward`, yet may not."""
    if not isinstance(instance, nn.Module):
        return code_identity(function), type(instance)
    layers = [module.__class__ for module in _torch.modules_in(instance).values()]
    shapes = [tuple(p.shape) for p in _torch.weights_in(instance).values() if not nn.parameter.is_lazy(p)]
    return code_identity(function), tuple(layers), tuple(shapes)


def code_identity(function: Any) -> Hashable:
    """What tells this callable's code from other code. A decorator's wrapper alone does not."""
    parts: list[Any] = []
    while function is not None and len(parts) < 50:
        code = getattr(function, "__code__", None)
        parts.append((code, code.co_filename) if code else getattr(function, "__qualname__", type(function)))
        function = function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)
    return tuple(parts)
