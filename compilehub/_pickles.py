"""The names that pickles use. `compilehub/__init__.py` also lists this module under release 0.1's private paths."""

import pkgutil
from typing import Any

_HOMES = {
    **dict.fromkeys(("Attempt", "Decision", "Report"), "_records.report"),
    **dict.fromkeys(("Router", "dynamo_backend"), "_dynamo.router"),
    "CompiledCallable": "_api.compilation",
    "Journal": "_records.journal",
    "Request": "_catalog.request",
    "Supervisor": "_dynamo.frames",
    "make_view": "_api.view",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return pkgutil.resolve_name(f"compilehub.{_HOMES[name]}:{name}")
