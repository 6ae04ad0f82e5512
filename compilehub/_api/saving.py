"""`save` and `load`: a tuned model as a folder. Loading imports neither Dynamo nor a compiler."""

import os
from pathlib import Path
from typing import Any

from torch import nn

from .._catalog.settings import current_settings, read_switch
from .._errors import CompilehubError
from .._tune import folder
from .._tune.tuned import Loaded, Tuned
from . import view
from .reporting import compilation_of


def save(tuned: nn.Module, path: str | os.PathLike[str]) -> None:
    """Write what `tune` returned to a new folder. The folder appears whole or not at all, and none is overwritten."""
    if not isinstance(found := compilation_of(tuned), Tuned):
        raise CompilehubError(f"save takes what tune() or load() returned, and this {type(tuned).__name__} is neither")
    folder.write(found, Path(path).expanduser())


def load(path: str | os.PathLike[str], model: nn.Module | None = None, *, strict: bool | None = None) -> Any:
    """Open a saved folder. It needs torch and the runtime that won, and none of the model's code.

    Args:
        model: The model that was tuned, with the same weights. The result is then a view of it, as from `tune`, and it
            serves what the folder cannot. Without it, the result is a module with only a `forward`.
        strict: With a model: raise `CompilehubError` in place of a fallback, and for a call that is not covered.
    """
    strict = current_settings().strict if strict is None else read_switch("strict", strict)
    if model is None:
        return Loaded(folder.read(Path(path).expanduser(), None, strict))
    return view.make_view(plain := tunable(model), folder.read(Path(path).expanduser(), plain, strict))


def tunable(model: Any) -> nn.Module:
    """The plain module behind `model`, if it can have a tuned view."""
    if not isinstance(model, nn.Module):
        raise CompilehubError(f"the model must be an nn.Module, not a {type(model).__name__}; wrap a function in one")
    if not view.can_view(plain := view.original_of(model)) or view.viewable_in_ddp(plain) is not None:
        raise CompilehubError(
            f"this {type(plain).__name__} is lazy, scripted or a wrapper; pass the plain module in it"
        )
    for name, module in plain.named_modules():
        if module.training:
            part = f"the model's {name!r}" if name else "the model"
            raise CompilehubError(f"{part} is in training mode, and tuning is for inference; call model.eval() first")
    return plain
