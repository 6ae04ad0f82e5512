"""Routing an unmodified program's `torch.compile` calls through the hub."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from .. import _torch
from .._catalog import registry, selection
from .compile import checked_request, compile, wrap_as_torch_does
from .reporting import process_notes

_RUNNING_METHODS = ("generate", "sample", "encode", "decode", "predict", "transcribe")


def take_over(backend: str | None = None) -> None:
    """Replace `torch.compile`, which `Module.compile` calls too, for the rest of the process."""
    selection.parse_backends(backend)  # a mistyped name raises now
    original = torch.compile

    def with_backend(keywords: dict[str, Any]) -> dict[str, Any]:
        # Frameworks spell out torch's default, which is no choice of the user's.
        named = keywords.get("backend")
        if isinstance(named, str) and named == registry.defaults()["torch_default"]:
            named = None
        return {**keywords, "backend": backend or named}

    @functools.wraps(original)
    def routed(model: Any = None, **keywords: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return compile(model)
        if _is_internal(keywords.get("backend")):
            return original(model, **keywords)
        if model is None:
            return functools.partial(routed, **keywords)
        if not isinstance(model, torch.nn.Module) or keywords.get("disable"):
            return compile(model, **with_backend(keywords))
        # The program may rely on torch's wrapper: its type, and the `_orig_mod.` in its checkpoints' keys.
        if _torch.dynamo_fault() is None:
            _torch.watch_forwarded_attributes(_note_bypass)
        return wrap_as_torch_does(model, checked_request(**with_backend(keywords)))

    torch.compile = routed


def _note_bypass(module: torch.nn.Module, name: str, value: Any) -> None:
    """Note in the report that a method such as `generate` was fetched from torch's wrapper, and so runs uncompiled."""
    if inspect.ismethod(value) and name.startswith(_RUNNING_METHODS):
        problem = f"{type(module).__name__}.{name} ran uncompiled: torch's wrapper compiles only calls of itself"
        remedy = "Use compilehub.compile(model), whose methods are covered, or model.compile()."
        process_notes[f"{problem}. {remedy}"] = None


def _is_internal(backend: Callable[..., Any] | str | None) -> bool:
    """Whether a call of `torch.compile` is our own, or one by which torch traces an operator such as `torch.cond`."""
    if _torch.dynamo_fault():
        return False
    from .._dynamo.router import Router  # it imports Dynamo

    return isinstance(backend, Router) or _torch.is_called_by_torchs_tracing(depth=2)  # the caller of `routed`
