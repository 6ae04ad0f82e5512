"""Sending a model and its examples to a worker, through a private folder.

The user's own code goes by value, with its globals as they are now. Importing it there would run it a second time.
"""

import contextlib
import functools
import io
import linecache
import marshal
import pickle
import pkgutil
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import torch
from torch import nn
from torch.nn.utils import parametrize

from .. import _torch
from .._catalog.registry import defaults
from .._graphs.tensors import storage_key
from .._graphs.weights import can_watch
from .._verify.reach import is_users_own

_OBJECTS = "objects.pickle"
_MEMORY = "memory.pt"


def send(value: Any, folder: Path) -> None:
    """Write `value` for `receive`. It raises whatever pickling does."""
    names = [name for name in defaults()["sent_globals"] if name.partition(":")[0] in sys.modules]
    registries = {name: dict(pkgutil.resolve_name(name)) for name in names}
    with (folder / _OBJECTS).open("wb") as file, _own_code_by_value():
        pickler = _Pickler(file)
        pickler.dump((value, registries))
    torch.save([_storage_as_bytes(tensor) for tensor in pickler.tensors], folder / _MEMORY)


def receive(folder: Path) -> Any:
    with (folder / _OBJECTS).open("rb") as file:
        value, registries = _Unpickler(file, torch.load(folder / _MEMORY, weights_only=True)).load()
    for name, entries in registries.items():
        dict.update(pkgutil.resolve_name(name), entries)
    return value


@contextlib.contextmanager
def _own_code_by_value() -> Iterator[None]:
    libraries = {"compilehub_backends", "__main__", *defaults()["export_aware_packages"]}
    registered = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as undo:
        for name, module in list(sys.modules.items()):
            namespace = object.__getattribute__(module, "__dict__") if type(module) is type(sys) else {}
            is_python = str(namespace.get("__file__")).endswith(".py") and namespace.get("__name__") == name
            if is_python and is_users_own(namespace) and name.partition(".")[0] not in libraries | registered:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


class _Memory(NamedTuple):
    """A storage, by its position in the file of memory."""

    position: int


class _Globals(NamedTuple):
    """The globals of a module that the worker imports."""

    module: Any


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that leaves tensors' memory out. torch's own asks to write to it, and so seems to change the weights.

    Attributes:
        tensors: One on each storage.
    """

    def __init__(self, file: io.BufferedWriter) -> None:
        super().__init__(file)
        self.tensors: list[torch.Tensor] = []
        self._positions: dict[int, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        return value.position if type(value) is _Memory else None

    def reducer_override(self, value: Any) -> Any:
        if can_watch(value) and value.numel() and not (value.is_conj() or value.is_neg() or value.is_nested):
            held = value.detach()
            position = self._positions.setdefault(storage_key(held), len(self.tensors))
            if position == len(self.tensors):
                self.tensors.append(held)
            layout = held.storage_offset(), tuple(held.shape), held.stride()
            return _tensor, (type(value), _Memory(position), held.dtype, layout, value.requires_grad, vars(value))
        if type(value) is types.CodeType:  # cloudpickle leaves its file's name out, which a refusal is to give
            source = linecache.cache.get(value.co_filename)
            is_in_memory = source and len(source) > 1 and source[1] is None  # as a notebook's cell is
            return _code, (marshal.dumps(value), source if is_in_memory else None)
        if issubclass(type(value), nn.Module) and parametrize.is_parametrized(value):  # it refuses to be pickled
            return object.__new__, (type(value),), dict(vars(value))
        if type(value) is functools.cached_property:  # before Python 3.12 it holds a lock
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if type(value) is _Globals:
            return vars, (value.module,)
        reduced = super().reducer_override(value)
        if type(value) is types.FunctionType and reduced is not NotImplemented:
            return _with_librarys_globals(value, reduced)
        return reduced


def _with_librarys_globals(function: types.FunctionType, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """cloudpickle's recipe for a function, changed so that a library's closure keeps its module's globals.

    With a copy of them, the worker's model would read other things than this one, and its build would be refused.
    """
    namespace = function.__globals__
    name = namespace.get("__name__", "__main__")
    module = sys.modules.get(name)
    is_importable = name != "__main__" and "__file__" in namespace and getattr(module, "__dict__", None) is namespace
    if not is_importable or is_users_own(namespace):
        return reduced
    make, (code, _, *arguments), (attributes, slots), *rest = reduced
    return make, (code, _Globals(module), *arguments), (attributes, {**slots, "__globals__": {}}), *rest


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BufferedReader, memory: list[torch.Tensor]) -> None:
        super().__init__(file)
        self._memory = memory

    def persistent_load(self, position: int) -> torch.Tensor:
        return self._memory[position]


def _storage_as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(_torch.borrow_storage(tensor))


def _code(data: bytes, source: Any) -> types.CodeType:
    code: types.CodeType = marshal.loads(data)
    if source:
        linecache.cache[code.co_filename] = source
    return code


def _tensor(
    kind: type, memory: torch.Tensor, dtype: torch.dtype, layout: Any, requires_grad: bool, attributes: dict[str, Any]
) -> torch.Tensor:
    tensor = memory.new_empty(0, dtype=dtype).set_(memory.untyped_storage(), *layout)
    tensor = nn.Parameter(tensor, requires_grad) if kind is nn.Parameter else tensor.requires_grad_(requires_grad)
    vars(tensor).update(attributes)
    return tensor
