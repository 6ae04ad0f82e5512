"""A drop-in `torch.compile` that picks a backend per device, verifies it, and falls back saying why."""

import sys as _sys
from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from . import _pickles
from ._errors import CompilehubError, FallbackWarning

if TYPE_CHECKING:
    from ._api.compile import compile
    from ._api.measure import measure
    from ._api.reporting import gather_reports, report
    from ._api.saving import load, save
    from ._api.tune import tune
    from ._api.warmup import warmup
    from ._catalog.registry import Backend, list_backends, register
    from ._catalog.selection import preferred_backend, set_preferred_backend
    from ._catalog.spmd import is_spmd, use_spmd
    from ._records.report import Attempt, Decision, GraphBreak, Report

# Resolved on first use, so that importing compilehub imports neither torch nor a backend.
_HOMES = {
    "Attempt": "_records.report",
    "Backend": "_catalog.registry",
    "Decision": "_records.report",
    "GraphBreak": "_records.report",
    "Report": "_records.report",
    "compile": "_api.compile",
    "gather_reports": "_api.reporting",
    "is_spmd": "_catalog.spmd",
    "list_backends": "_catalog.registry",
    "load": "_api.saving",
    "measure": "_api.measure",
    "preferred_backend": "_catalog.selection",
    "register": "_catalog.registry",
    "report": "_api.reporting",
    "save": "_api.saving",
    "set_preferred_backend": "_catalog.selection",
    "tune": "_api.tune",
    "use_spmd": "_catalog.spmd",
    "warmup": "_api.warmup",
}
__all__ = [
    "Attempt",
    "Backend",
    "CompilehubError",
    "Decision",
    "FallbackWarning",
    "GraphBreak",
    "Report",
    "compile",
    "gather_reports",
    "is_spmd",
    "list_backends",
    "load",
    "measure",
    "preferred_backend",
    "register",
    "report",
    "save",
    "set_preferred_backend",
    "tune",
    "use_spmd",
    "warmup",
]

# Release 0.1's pickles name these modules.
for _old in ("_compilation", "_frames", "_journal", "_report", "_request", "_router", "_view"):
    _sys.modules[f"{__name__}.{_old}"] = _pickles


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return _import_module("importlib.metadata").version("compilehub")
        if name not in _HOMES:
            raise AttributeError(f"module 'compilehub' has no attribute {name!r}")
        value = getattr(_import_module(f"compilehub.{_HOMES[name]}"), name)
        globals()[name] = value
        return value
