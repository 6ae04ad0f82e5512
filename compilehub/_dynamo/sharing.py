"""Keys that tell which callables may share graphs. Nothing here imports Dynamo."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

from torch import nn

from .. import _torch

_MOST_WRAPPERS = 50  # `__wrapped__` may lead in a circle


def sharing_key(function: Callable[..., Any], instance: object = None) -> tuple[Any, ...]:
    """A key that is equal for callables that may share graphs. `instance` is what a method is bound to.

    A module's layers and shapes count too: two `nn.Sequential`s have one `forward`, yet may have nothing in common.
    """
    if not isinstance(instance, nn.Module):
        return code_key(function), type(instance)
    layers = [module.__class__ for module in _torch.modules_in(instance).values()]
    weights = _torch.weights_in(instance).values()
    shapes = [tuple(weight.shape) for weight in weights if not nn.parameter.is_lazy(weight)]
    return code_key(function), tuple(layers), tuple(shapes)


def code_key(function: Any) -> Hashable:
    """A key for a callable's code, and that of all that it wraps, since one decorator's wrappers have equal code."""
    parts: list[Any] = []
    while function is not None and len(parts) < _MOST_WRAPPERS:
        code = getattr(function, "__code__", None)
        if code:
            parts.append((code, code.co_filename))
        else:
            parts.append(getattr(function, "__qualname__", type(function)))
        function = function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)
    return tuple(parts)
