"""What torch and other libraries expect of a compiled module or function. Nothing here imports Dynamo."""

import sys
import traceback
from typing import Any

from torch import nn

MEMBERS = ("_parameters", "_buffers", "_modules")  # the names of the dicts that `members_of` gives
FORWARD_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
GLOBAL_FORWARD_HOOKS = ("_global_forward_pre_hooks", "_global_forward_hooks")
GLOBAL_HOOKS = (*GLOBAL_FORWARD_HOOKS, "_global_backward_pre_hooks", "_global_backward_hooks")
CALL_OVERRIDE = "_compiled_call_impl"  # what `Module.compile` sets. A module's `__call__` prefers it.
MODULE_STATE = frozenset(name for name in vars(nn.Module()) if name.startswith("_"))


class UnwrappedByTorch:
    """A mixin that has `torch.compile` compile a wrapper's `_compilehub_plain` instead, as with its own wrappers."""

    __slots__ = ()
    _torchdynamo_orig_callable = property(lambda self: self._compilehub_plain)
    _torchdynamo_wrapper_id = property(id)


def versions_being_loaded() -> dict[str, Any]:
    """The metadata, by module name, of the checkpoint that `load_state_dict` is reading. It holds their versions.

    It is read from that function's frame, since a module is handed only the entry under its own name.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code is nn.Module.load_state_dict.__code__:
            return frame.f_locals.get("metadata") or {}
    return {}


def modules_in(root: nn.Module) -> dict[str, nn.Module]:
    """`root` and its descendants, by prefix. It goes by identity, as a view equals its module and some have no hash."""
    found = [("", root)]
    seen = {id(root)}
    for prefix, module in found:  # it grows as it is read
        for name, child in module._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                found.append((f"{prefix}{name}.", child))
    return dict(found)


def weights_in(root: nn.Module) -> dict[str, nn.Parameter]:
    """The parameters of `root` and its descendants, by name."""
    weights = {}
    for prefix, module in modules_in(root).items():
        for name, parameter in module._parameters.items():
            if parameter is not None:
                weights[prefix + name] = parameter
    return weights


def members_of(module: nn.Module) -> list[dict[str, Any]]:
    """The dicts of a module's own weights, buffers and children."""
    return [module._parameters, module._buffers, module._modules]


def is_compile_mark(name: object) -> bool:
    """Whether compiling leaves an attribute of this name on a module. None of them changes what it computes."""
    return isinstance(name, str) and name.startswith(
        (CALL_OVERRIDE, "_is_torch_compile", "_torchdynamo_", "torchdynamo_")
    )


def call_without_override(module: nn.Module, args: Any, kwargs: Any) -> Any:
    """Call a module, hooks and all, as if it had no `CALL_OVERRIDE`."""
    return module._call_impl(*args, **kwargs)


def module_calling_override() -> nn.Module | None:
    """The module whose `__call__` has called the caller as its `CALL_OVERRIDE`. torch does not pass it."""
    frame = sys._getframe(2)
    return frame.f_locals["self"] if frame.f_code is nn.Module._wrapped_call_impl.__code__ else None


def has_own_hooks(module: nn.Module) -> bool:
    """Whether calling the module does more than to call its `forward`."""
    home = nn.modules.module
    return bool(
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
        or home._global_forward_pre_hooks
        or home._global_forward_hooks
        or home._global_backward_pre_hooks
        or home._global_backward_hooks
    )


def forward_hooks_of(module: nn.Module | None) -> list[dict[int, Any]]:
    """The dicts of the hooks that run around a module's `forward`. For None, around every module's."""
    if module is None:
        return [nn.modules.module._global_forward_pre_hooks, nn.modules.module._global_forward_hooks]
    return [module._forward_pre_hooks, module._forward_hooks]


def own_way_of_calling(module: nn.Module) -> str | None:
    """The name of a method between a module's call and its `forward` that is not torch's own, or None."""
    if "_call_impl" in vars(module):
        return "the model's _call_impl"
    for kind in type(module).__mro__:
        for name in {"__call__", "_call_impl"}.intersection(vars(kind)):
            home = getattr(vars(kind)[name], "__globals__", {}).get("__name__")
            if home not in ("torch.nn.modules.module", "torch.fx.graph_module"):
                return f"{kind.__name__}.{name}"
    return None


def is_called_by_dynamo() -> bool:
    """Whether the function that calls this one was itself called from Dynamo's own code."""
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("torch._dynamo")


def has_hook_on_last_operator(module: object) -> bool:
    """Whether it is a module with a hook from `register_backward_hook`, which torch puts on its last operator."""
    is_initialized = isinstance(module, nn.Module) and "_backward_hooks" in vars(module)
    return is_initialized and bool(nn.Module._get_backward_hooks(module)[1])  # type: ignore[arg-type]
