"""`save` and `load`: a tuned model as a folder. Loading imports neither Dynamo nor a compiler."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .. import _torch
from .._catalog import hardware
from .._catalog.request import Request, make_request
from .._errors import CompilehubError
from .._tune import folder, loading
from .._tune.followed import hooks_in
from .._tune.tuned import Loaded, Tuned
from .._util.device import Device, as_device
from .._util.memory import release_memory
from .ddp import viewable_in_ddp
from .link import can_view, original_of
from .reporting import compilation_of, wait_for_builds
from .view import make_view


def save(tuned: nn.Module, path: str | os.PathLike[str], *, metadata: Any = None) -> None:
    """Write what `tune` returned to a new folder. The folder appears whole or not at all, and none is overwritten.

    It waits for any build that is under way.

    Args:
        metadata: JSON data of your own, which the loaded model's report and `compilehub inspect` show.
    """
    found = compilation_of(tuned)
    if not isinstance(found, Tuned):
        raise CompilehubError(f"save takes what tune() or load() returned, and this {type(tuned).__name__} is neither")
    wait_for_builds(tuned)
    needs_model = _code_around_forward(original_of(tuned))
    folder.write(found, Path(path).expanduser(), metadata, needs_model)
    if needs_model:
        warnings.warn(f"a folder cannot hold {needs_model}, so load() must be given the model", stacklevel=2)


def _code_around_forward(model: nn.Module) -> str | None:
    """What a call of the model runs besides `forward`, which is all that a build stands for. None if nothing."""
    if hooks_in(_torch.forward_hooks_of(model), is_part=False):
        return "the model's own forward hooks"
    if hooks_in(_torch.forward_hooks_of(None), is_part=False):
        return "the forward hooks of all modules"
    if isinstance(model, Loaded) and getattr(model.forward, "__func__", None) is not Loaded.forward:
        return "a forward that was given to a loaded model"
    return _torch.own_way_of_calling(model)


def load(
    path: str | os.PathLike[str],
    model: nn.Module | None = None,
    *,
    strict: bool | None = None,
    device: torch.device | str | None = None,
) -> Any:
    """Open a saved folder. It needs torch and the runtime that won, and none of the model's code.

    Args:
        model: The model that was tuned, with the same weights. The result is then a view of it, as from `tune`, and it
            serves what the folder cannot. Without it, the result is a module with only a `forward`.
        strict: With a model: raise `CompilehubError` in place of a fallback, and for a call that is not covered.
        device: Which device of the saved type is to serve, such as "cuda:1". By default the model's, or the saved one.
    """
    request = tuning_request(None, strict, None)
    plain = None if model is None else tunable(model)
    target = _device_to_serve_on(plain, device)
    with torch.inference_mode(False), torch.no_grad(), _torch.unobserved(), _torch.no_autocast():
        tuned = loading.read(Path(path).expanduser(), plain, request, target)
    release_memory()
    return Loaded(tuned) if plain is None else make_view(plain, tuned)


def _device_to_serve_on(model: nn.Module | None, given: torch.device | str | None) -> Device | None:
    """The model's accelerator, or else the `given` device. None stands for the saved one."""
    weights = model.parameters() if model is not None else ()
    accelerators = {weight.device for weight in weights if not weight.is_cpu}
    own = as_device(accelerators.pop()) if len(accelerators) == 1 else None
    if given is None:
        return own
    device = as_device(given)
    if own and (own != device or device.ordinal not in (None, own.ordinal)):
        raise CompilehubError(
            f"the model is on {own.for_torch}, and device is {device.for_torch}; move the model there"
        )
    absent = hardware.why_absent(device)
    if absent:
        raise CompilehubError(f"{absent}; pass a device that it has")
    if own or device == "cpu":
        return own or device
    return as_device(torch.empty(0, device=device.for_torch).device)  # torch fills in a missing ordinal


def tuning_request(backend: Any, strict: Any, verify: Any) -> Request:
    """The request behind a tuned or a loaded model. Where the settings leave `verify` at True, calls are sampled."""
    request = make_request(backend, strict, verify, frozen=True)
    return replace(request, verify="sampled") if verify is None and request.verify is True else request


def tunable(model: Any) -> nn.Module:
    """The plain module behind `model`, if it can have a tuned view."""
    if not isinstance(model, nn.Module):
        raise CompilehubError(f"the model must be an nn.Module, not a {type(model).__name__}; wrap a function in one")
    plain = original_of(model)
    if not can_view(plain) or viewable_in_ddp(plain) is not None:
        kind = type(plain).__name__
        problem = f"this {kind} is lazy, scripted or a wrapper, or its forward is no plain method"
        raise CompilehubError(f"{problem}; pass the plain module in it, or a module whose forward calls it")
    for name, module in plain.named_modules():
        if module.training:
            part = f"the model's {name!r}" if name else "the model"
            raise CompilehubError(f"{part} is in training mode, and tuning is for inference; call model.eval() first")
    return plain
