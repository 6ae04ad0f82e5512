"""The questions that a model's code asks torch or Python about the process, such as its world size or a logger.

No object of the model's holds the answer, so the watcher asks again on each call.
"""

import contextlib
import inspect
import re
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

_LOOKUPS = {("logging", "getLogger"), ("importlib", "import_module")}  # they find an object by its name
_PLAIN = (bool, int, float, str, torch.dtype, torch.device)
_GETTER = re.compile("_?(is|are|has|get)_")
# The modes of a thread, which each call is checked for, and those that only an export or a trace has.
_MODES = re.compile("grad_enabled|inference_mode|autocast|default_d|capturing|compiling|export|tracing|torch_function")


class Query(NamedTuple):
    """A call of a library's function that reads the state of the process."""

    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    kwargs: tuple[tuple[str, Any], ...] = ()

    def ask(self) -> Any:
        """The function's result now, or the class of its error."""
        try:
            return self.function(*self.args, **dict(self.kwargs))
        except Exception as error:
            return type(error)

    def __str__(self) -> str:
        return f"{self.function.__name__}({', '.join(map(repr, self.args))})"


def query_begun_by(frame: types.FrameType, package: str) -> Query | None:
    """The call that a frame of `package` is just starting, if that may be a query. `is_answer` then tells."""
    code = frame.f_code
    if package == "abc":
        return _query_of_abstract_class(frame)
    is_library = package == "torch" or (package, code.co_name) in _LOOKUPS
    if not is_library or _MODES.search(code.co_name) or code.co_flags & inspect.CO_GENERATOR:
        return None
    given = inspect.getargvalues(frame)
    values = given.locals
    args = [values[name] for name in given.args[: code.co_argcount]]
    kwargs = {name: values[name] for name in given.args[code.co_argcount :]}
    if given.varargs:
        args += values[given.varargs]
    if given.keywords:
        kwargs |= values[given.keywords]
    if not (_reads_attribute(code, args) or all(map(_is_simple, [*args, *kwargs.values()]))):
        return None
    cells = tuple(types.CellType(values.get(name)) for name in code.co_freevars)
    return Query(types.FunctionType(code, frame.f_globals, closure=cells), tuple(args), tuple(kwargs.items()))


def is_answer(query: Query, result: Any) -> bool:
    """Whether a call that gave this result was a query. One that sets something, or makes a tensor, is none."""
    function = query.function
    if (function.__module__, function.__name__) in _LOOKUPS:
        return True
    if result is None:  # which is also what a profile sees of an error
        return bool(_GETTER.match(function.__name__)) or _reads_attribute(function.__code__, query.args)
    return _is_simple(result)


def query_of_builtin(function: Any) -> Query | None:
    """The query that one of torch's compiled functions is, such as `is_anomaly_enabled`, or None."""
    name = function.__name__
    if str(function.__module__).partition(".")[0] == "torch" and _GETTER.match(name) and not _MODES.search(name):
        with contextlib.suppress(TypeError, RuntimeError):  # it takes arguments
            if isinstance(function(), _PLAIN):
                return Query(function)
    return None


def _query_of_abstract_class(frame: types.FrameType) -> Query | None:
    """The query behind `isinstance` or `issubclass` with an abstract class, with which others may be registered."""
    caller = str(frame.f_back and frame.f_back.f_globals.get("__name__"))
    if caller.partition(".")[0] in (*sys.stdlib_module_names, "compilehub"):
        return None
    given = frame.f_locals
    if frame.f_code.co_name == "__instancecheck__":
        return Query(issubclass, (type(given["instance"]), given["cls"]))
    if frame.f_code.co_name == "__subclasscheck__":
        return Query(issubclass, (given["subclass"], given["cls"]))
    return None


def _reads_attribute(code: types.CodeType, args: Sequence[Any]) -> bool:
    """Whether the call reads an attribute of one of torch's own objects, such as `cudnn.benchmark`."""
    if not (args and type(args[0]).__module__.startswith(("torch.backends", "torch.distributed"))):
        return False
    is_property = isinstance(inspect.getattr_static(type(args[0]), code.co_name, None), property)
    return is_property or code.co_name in ("__getattr__", "__get__")


def _is_simple(value: Any) -> bool:
    return value is None or isinstance(value, _PLAIN) or type(value).__name__ == "ProcessGroup"
