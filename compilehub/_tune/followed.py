"""Which names and which kinds of value an inventory follows."""

import builtins
import operator
import sys
import types
from collections.abc import Sequence
from typing import Any

from torch import nn

from .._catalog.registry import defaults
from .._verify.reach import slots_of
from .reads import StandIn, is_models_code

PLAIN = (type(None), bool, int, float, complex, str, bytes)
PARTS_OF_FUNCTIONS = ("__code__", "__defaults__", "__kwdefaults__")
BUILTINS = {name for name, value in vars(builtins).items() if getattr(value, "__module__", None) == "builtins"}
TENSOR_ATTRIBUTES = set(dir(nn.Parameter)) - {"requires_grad", "grad"}
FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType)
HEAP_TYPE = 1 << 9  # the flag of a class whose attributes can be set
CALL_METHODS = {"forward", "__call__", "_call_impl", "__getattr__"}
_OPERATORS = [name.strip("_") for name in operator.__all__]
TENSOR_OPERATORS = {f"__{side}{name}__" for side in ("", "r") for name in _OPERATORS}


def hooks_in(dicts: Sequence[dict[int, Any]], is_part: bool) -> list[Any]:
    """The hooks in a module's dicts that may affect a call. For a part of a larger model, any hook may."""
    harmless = () if is_part else tuple(defaults()["harmless_hooks"])
    hooks = [hook for each in dicts for hook in each.values()]
    return [hook for hook in hooks if not str(getattr(hook, "__module__", "")).startswith(harmless)]


def is_watched(namespace: dict[str, Any], name: str) -> bool:
    is_registry = f"{namespace.get('__name__')}:{name}" in defaults()["harmless_globals"]
    return not (is_registry or isinstance(namespace.get(name), StandIn))


def is_setting(value: Any) -> bool:
    """Whether a value in one of Python's own modules is data, as `sys.argv` is, and no part of its machinery."""
    is_pythons = str(type(value).__module__).partition(".")[0] in sys.stdlib_module_names
    return not is_pythons or isinstance(value, (*PLAIN, list, types.SimpleNamespace))


def is_wrapped_by_library(wrapped: Any) -> bool:
    """Whether a trusted library has put its own function behind a wrapper. `functools.cache(os.getenv)` is not that."""
    if type(wrapped) is not types.FunctionType or is_models_code(wrapped.__globals__):
        return False
    return wrapped.__globals__.get(wrapped.__name__) is not wrapped


def is_written_in_python(kind: type) -> bool:
    return bool(kind.__flags__ & HEAP_TYPE and (kind.__dictoffset__ or slots_of(kind)))


def last_name(path: str) -> str:
    return path.rstrip("'").rpartition(":")[2].rpartition(".")[2]
