"""A drop-in `torch.compile` that picks a backend per device, verifies it, and falls back saying why."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from ._errors import CompilehubError, FallbackWarning

if TYPE_CHECKING:
    from ._compile import compile
    from ._registry import Backend, list_backends, register
    from ._report import Report
    from ._reporting import gather_reports, report
    from ._selection import preferred_backend, set_preferred_backend
    from ._spmd import is_spmd, use_spmd
    from ._warmup import warmup

__all__ = [
    "Backend",
    "CompilehubError",
    "FallbackWarning",
    "Report",
    "compile",
    "gather_reports",
    "is_spmd",
    "list_backends",
    "preferred_backend",
    "register",
    "report",
    "set_preferred_backend",
    "use_spmd",
    "warmup",
]

# Resolved on first use, so that importing compilehub imports neither torch nor a backend.
_HOMES = {
    "Backend": "_registry",
    "Report": "_report",
    "compile": "_compile",
    "gather_reports": "_reporting",
    "is_spmd": "_spmd",
    "list_backends": "_registry",
    "preferred_backend": "_selection",
    "register": "_registry",
    "report": "_reporting",
    "set_preferred_backend": "_selection",
    "use_spmd": "_spmd",
    "warmup": "_warmup",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return _import_module("importlib.metadata").version("compilehub")
        if name not in _HOMES:
            raise AttributeError(f"module 'compilehub' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(f"compilehub.{_HOMES[name]}"), name)
        return value
