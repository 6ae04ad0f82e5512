"""The one entry point of our pickles, so that the rest of the package is free to move.

A pickle calls `load` with a name from `_HOMES`. Neither a name nor its arguments may ever change. Release 0.1's pickles
ask for the same names in the modules that it had, which `compilehub/__init__.py` makes aliases of this one.
"""

import importlib
import types
from typing import Any

_HOMES = {
    "Attempt": "_records.report",
    "Compilation": "_api.compilation",
    "CompiledCallable": "_api.callable",
    "Decision": "_records.report",
    "Program": "_fuzz.program",
    "Report": "_records.report",
    "Request": "_catalog.request",
    "Router": "_dynamo.router",
    "Supervisor": "_dynamo.supervisor",
    "_Entry": "_api.compilation",
    "_SupervisedCallback": "_torch.frames",
    "compile_callable": "_api.callable",
    "dynamo_backend": "_dynamo.router",
    "make_view": "_api.view",
}
Journal = types.SimpleNamespace  # release 0.1 pickled an empty log, of which only `strict` matters


def reduce(name: str, *arguments: Any) -> tuple[Any, ...]:
    """What `__reduce__` returns for the object that `name(*arguments)` makes."""
    return load, (name, *arguments)


def load(name: str, *arguments: Any) -> Any:
    """Make an object again, by calling the class or function that `name` stands for."""
    return __getattr__(name)(*arguments)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"compilehub.{_HOMES[name]}"), name)
