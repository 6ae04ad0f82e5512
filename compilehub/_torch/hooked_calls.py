"""A module's call with its hooks, around another `forward`.

torch hands the hooks the object that it takes `forward` from. So its code is run on a stand-in that has the other
`forward`, and each hook is bound to the module.
"""

import types
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from .modules import FORWARD_HOOKS, GLOBAL_FORWARD_HOOKS, has_own_hooks

_TORCH_GLOBALS = vars(nn.modules.module)
_is_dynamo_compiling = torch.compiler.is_dynamo_compiling  # bound once, since every call of a view asks
_is_jit_tracing = torch._C._get_tracing_state


class HooksGetPlainModule:
    """A mixin for a view, whose hooks are then handed its `_compilehub_plain`."""

    __slots__ = ()

    def _call_impl(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        call = super()._call_impl  # type: ignore[misc]
        if _is_dynamo_compiling() or _is_jit_tracing() or getattr(call, "__globals__", None) is not _TORCH_GLOBALS:
            return call(*args, **kwargs)
        if not has_own_hooks(self):
            return self.forward(*args, **kwargs)
        stand_in = _StandIn(self._compilehub_plain, self.forward)
        return types.FunctionType(call.__code__, _globals_for(stand_in.module))(stand_in, *args, **kwargs)


def _globals_for(module: nn.Module) -> dict[str, Any]:
    """The globals of torch's call, with `module` bound wherever it hands a module on."""
    bound: dict[str, Any] = {name: _BoundHooks(_TORCH_GLOBALS[name], module) for name in GLOBAL_FORWARD_HOOKS}
    bound["BackwardHook"] = lambda _, *hooks: _TORCH_GLOBALS["BackwardHook"](module, *hooks)
    bound["_WrappedHook"] = lambda hook, _: _TORCH_GLOBALS["_WrappedHook"](hook, module)
    return _TORCH_GLOBALS | bound


class _StandIn:
    """What torch's call reads of a module, with another `forward`."""

    def __init__(self, module: nn.Module, forward: Callable[..., Any]) -> None:
        self.module = module
        self.forward = forward

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.module, name)
        return _BoundHooks(value, self.module) if name in FORWARD_HOOKS else value


class _BoundHooks:
    """A dict of hooks, each of which is handed `module`. It is no copy, since a hook may add or remove another."""

    def __init__(self, hooks: dict[int, Callable[..., Any]], module: nn.Module) -> None:
        self._hooks = hooks
        self._module = module

    def __len__(self) -> int:
        return len(self._hooks)

    def items(self) -> list[tuple[int, Callable[..., Any]]]:
        return [(key, self._bind(hook)) for key, hook in list(self._hooks.items())]

    def _bind(self, hook: Callable[..., Any]) -> Callable[..., Any]:
        return lambda _, *args: hook(self._module, *args)


# No graph should start at these, where a compiled function calls a view outside its graphs.
HOOKED_CALL_FUNCTIONS = (
    HooksGetPlainModule._call_impl,
    has_own_hooks,
    _globals_for,
    _StandIn.__init__,
    _StandIn.__getattr__,
    _BoundHooks.__init__,
    _BoundHooks.__len__,
    _BoundHooks.items,
    _BoundHooks._bind,
)
