"""What torch and other libraries expect of a compiled module or function. Nothing here imports Dynamo."""

import sys
import traceback
from typing import Any

from torch import nn


class UnwrappedByTorch:
    """A mixin that has `torch.compile` compile a wrapper's `_compilehub_plain` instead, as with its own wrappers."""

    __slots__ = ()
    _torchdynamo_orig_callable = property(lambda self: self._compilehub_plain)
    _torchdynamo_wrapper_id = property(id)


def versions_being_loaded() -> dict[str, Any]:
    """The modules' versions, by name, in the checkpoint that `load_state_dict` is reading. It tells its hooks none."""
    loading = nn.Module.load_state_dict.__code__
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code is loading)
    return next((frame.f_locals.get("metadata") for frame in frames), None) or {}


def modules_in(root: nn.Module) -> dict[str, nn.Module]:
    """`root` and its descendants, by prefix. It goes by identity, as a view equals its module and some have no hash."""
    found, seen = [("", root)], {id(root)}
    for prefix, module in found:
        for name, child in module._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                found.append((f"{prefix}{name}.", child))
    return dict(found)


def weights_in(root: nn.Module) -> dict[str, nn.Parameter]:
    """The parameters of `root` and its descendants, by name."""
    parts = modules_in(root).items()
    return {prefix + name: p for prefix, module in parts for name, p in module._parameters.items() if p is not None}


def members_of(module: nn.Module) -> list[dict[str, Any]]:
    """The dicts of a module's own weights, buffers and children."""
    return [module._parameters, module._buffers, module._modules]


def is_compile_mark(name: object) -> bool:
    """Whether `torch.compile` leaves an attribute of this name on a module. None of them changes what it computes."""
    return isinstance(name, str) and name.startswith(("_is_torch_compile", "_torchdynamo_", "torchdynamo_"))


def forward_hooks_of(module: nn.Module | None) -> list[dict[int, Any]]:
    """The dicts of the hooks that run around a module's `forward`. For None, around every module's."""
    if module is None:
        return [nn.modules.module._global_forward_pre_hooks, nn.modules.module._global_forward_hooks]
    return [module._forward_pre_hooks, module._forward_hooks]


def is_called_by_dynamo() -> bool:
    """Whether Dynamo's own code called the caller. It mixes `type(x)` with `x.__class__`, and needs them equal."""
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("torch._dynamo")
