"""Telling which callables may share graphs."""

import functools
from collections.abc import Hashable
from typing import Any

from torch import nn


def identity(function: Any, instance: Any = None) -> tuple[Any, ...]:
    """A key that is equal for callables that may share graphs. Two `nn.Sequential`s have one `forward`, yet may not."""
    if not isinstance(instance, nn.Module):
        return code_identity(function), type(instance)
    modules = modules_in(instance)
    layers = tuple(vars(type(module)).get("_compilehub_base", type(module)) for module in modules)
    weights = [weight for module in modules for weight in module._parameters.values() if weight is not None]
    return code_identity(function), layers, tuple(tuple(w.shape) for w in weights if not nn.parameter.is_lazy(w))


def code_identity(function: Any) -> Hashable:
    """What tells this callable's code from other code. A decorator's wrapper alone does not."""
    parts: list[Any] = []
    while function is not None and len(parts) < 50:
        code = getattr(function, "__code__", None)
        parts.append((code, code.co_filename) if code else getattr(function, "__qualname__", type(function)))
        function = function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)
    return tuple(parts)


def modules_in(root: nn.Module) -> list[nn.Module]:
    """`root` and its descendants. Unlike `modules()` it goes by identity, since a view equals its module."""
    modules, seen = [root], {id(root)}
    for child in (child for module in modules for child in module._modules.values()):
        if child is not None and id(child) not in seen:
            seen.add(id(child))
            modules.append(child)
    return modules
