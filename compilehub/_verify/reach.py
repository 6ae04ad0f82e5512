"""Finding all that a call of a model can change: its tensors, and the containers and objects that hold them.

The walk goes through attributes and containers. In the user's own code it also follows closures, default arguments,
class attributes and the globals that the code names. It does not enter the objects of Python, of torch or of the hub,
such as loggers, queues and process groups.
"""

import argparse
import collections
import contextlib
import dis
import functools
import itertools
import site
import sys
import threading
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy
import torch
from torch import nn

from .. import _torch

_PLAIN = (type(None), bool, complex, str, bytes)
_CLOSED_PACKAGES = {*sys.stdlib_module_names, "torch", "numpy", "compilehub", "compilehub_backends"}
_OPEN_CLASSES: tuple[type, ...] = (nn.Module, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)
_OPEN_CLASSES += (types.SimpleNamespace, argparse.Namespace, threading.local, torch.amp.GradScaler)
_ADDING = ("append", "add", "extend")
_INSTALLED = [Path(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())]


class Names(NamedTuple):
    """Some attributes of a class, a Python module, a closure's cell or an object with slots."""

    owner: Any
    names: tuple[str, ...]


class Reach:
    """What can be reached from some models, functions or arguments.

    Attributes:
        tensors: Each tensor by its path, such as "layers.0.cache[1]". One that is held in two places is here twice.
        numbers: Each Python number and NumPy array by its path.
        holders: Whatever can be given other contents: dicts, lists, sets, deques, arrays, generators and `Names`.
    """

    def __init__(self, *roots: Any) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self.numbers: dict[str, Any] = {}
        self.holders: list[Any] = []
        self.modules: list[nn.Module] = []
        self._seen: dict[int, Any] = {}
        pending = collections.deque(("", root) for root in roots)
        while pending:
            path, value = pending.popleft()
            if isinstance(value, torch.Tensor):
                while path in self.tensors:  # two functions may each have a variable of one name
                    path += "'"
                self.tensors[path] = value
                continue
            if type(value) in (int, float, numpy.ndarray):
                self.numbers[path] = value
            if type(value) not in (int, float) and self._is_new(value):
                parts = ((path + key, part) for key, part in self._open(value) if type(part) not in _PLAIN)
                pending.extend((key.removeprefix("."), part) for key, part in parts)

    def _is_new(self, value: Any) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new

    def _open(self, value: Any) -> Iterator[tuple[str, Any]]:
        """Note `value` if it can be changed, and give its parts, each with the step that leads to it."""
        kind = type(value)
        if issubclass(kind, dict | list | set | collections.deque | numpy.ndarray | torch.Generator):
            self.holders.append(value)
        if issubclass(kind, dict):
            for place, (key, item) in enumerate(list(dict.items(value))):
                # An optimizer's state goes by weight, whose text changes with its values.
                yield f"[tensor {place}]" if isinstance(key, torch.Tensor) else f"[{key!r}]", item
        elif issubclass(kind, list | tuple | collections.deque):
            yield from ((f"[{index}]", item) for index, item in enumerate(list(value)))
        elif kind is types.FunctionType:
            yield from self._open_function(value)
        elif kind is types.MethodType:
            yield from (("", value.__self__), ("", value.__func__))
        elif issubclass(kind, functools.partial):
            yield from (("", value.func), (".args", value.args), (".keywords", value.keywords))
        elif kind in (staticmethod, classmethod, property):
            yield "", value.fget if kind is property else value.__func__
        elif issubclass(kind, type):
            yield from self._open_class(value)

        if has_open_attributes(kind) and not issubclass(kind, type | types.ModuleType):
            yield from self._open_object(value)

    def _open_object(self, value: Any) -> Iterator[tuple[str, Any]]:
        attributes = attributes_of(value)
        if self._is_new(attributes):  # a compiled model shares its original's
            if isinstance(value, nn.Module):
                yield from self._open_module(value)
            if not _manages_itself(value):
                self.holders.append(attributes)
                yield from ((f".{name}", item) for name, item in list(attributes.items()))
        slots = slots_of(type(value))
        if slots:
            yield from self._open_names(value, slots)
        yield "", type(value)

    def _open_module(self, module: nn.Module) -> Iterator[tuple[str, Any]]:
        """A module's weights, buffers and children, under the names that `state_dict` gives them."""
        self.modules.append(module)
        for members in _torch.members_of(module):
            self._is_new(members)
            if isinstance(members, dict) and not _manages_itself(module):
                self.holders.append(members)
            yield from ((f".{name}", member) for name, member in members.items())

    def _open_function(self, function: types.FunctionType) -> Iterator[tuple[str, Any]]:
        yield "", getattr(function, "__wrapped__", None)
        if not is_users_own(function.__globals__):
            return
        self.holders.append(vars(function))
        yield from ((f".{name}", item) for name, item in vars(function).items())
        yield from ((".defaults", function.__defaults__), (".defaults", function.__kwdefaults__))
        named = _names_in(function.__code__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name in named or not _may_be_log(read_names(Names(cell, ("cell_contents",))).get("cell_contents")):
                for _, item in self._open_names(cell, ["cell_contents"]):
                    yield from self._open_variable(f".{name}", item, named)
        others = [name for name in function.__code__.co_names if not _may_be_log(function.__globals__.get(name))]
        for name, item in self._open_names(function.__globals__, [*dict.fromkeys([*named, *others])]):
            yield from self._open_variable(name, item, named)
        for name in _modules_imported_by(function.__code__):
            yield from self._open_variable(f".{name}", sys.modules.get(name), named)

    def _open_variable(self, step: str, value: Any, named: Sequence[str]) -> Iterator[tuple[str, Any]]:
        """A function's variable. Of a Python module of the user's, only what the function names."""
        if isinstance(value, types.ModuleType) and is_users_own(vars(value)):
            yield from self._open_names(vars(value), named)
        else:
            yield step, value

    def _open_class(self, kind: type) -> Iterator[tuple[str, Any]]:
        yield from (("", base) for base in kind.__bases__)
        home = getattr(sys.modules.get(kind.__module__), "__dict__", {"__name__": kind.__module__})
        if is_users_own(home):
            members = dict(vars(kind))
            data = [name for name, member in members.items() if not (name.startswith("__") or callable(member))]
            self.holders.append(Names(kind, tuple(data)))
            for name, member in members.items():
                yield f".{name}" if name in data and not hasattr(member, "__get__") else "", member

    def _open_names(self, owner: Any, names: Sequence[str]) -> Iterator[tuple[str, Any]]:
        holder = Names(owner, tuple(names))
        self.holders.append(holder)
        yield from ((f".{name}", item) for name, item in read_names(holder).items())


def read_names(holder: Names) -> dict[str, Any]:
    """The value of each of the holder's names that has one. Its owner may be a dict of globals."""
    if isinstance(holder.owner, dict | type):
        namespace = holder.owner if isinstance(holder.owner, dict) else vars(holder.owner)
        return {name: namespace[name] for name in holder.names if name in namespace}
    values = {}
    for name in holder.names:
        with contextlib.suppress(AttributeError, ValueError):  # an empty slot or cell
            values[name] = getattr(holder.owner, name)
    return values


def modules_of(plain: Any) -> list[nn.Module]:
    """The modules that an uncompiled callable may run."""
    return Reach(plain).modules


def attributes_of(value: Any) -> dict[str, Any]:
    """An object's `__dict__`, or an empty one. Its `__getattr__`, which may raise anything, is not asked."""
    try:
        kind: Any = type(value)
        attributes = kind.__getattribute__(value, "__dict__")
    except Exception:
        return {}
    return attributes if type(attributes) is dict else {}


def has_open_attributes(kind: type) -> bool:
    """Whether an object of this class holds a model's state, and not that of Python, torch or the hub."""
    return issubclass(kind, _OPEN_CLASSES) or _package_of(kind) not in _CLOSED_PACKAGES


def slots_of(kind: type) -> list[str]:
    """The names of the slots that such a class has."""
    bases = [base for base in kind.__mro__ if _package_of(base) not in _CLOSED_PACKAGES]
    return [name for base in bases for name, each in vars(base).items() if isinstance(each, types.MemberDescriptorType)]


def _manages_itself(value: Any) -> bool:
    """Whether `value` is a module whose attributes follow a state that cannot be put back: a lazy or a parallel one."""
    if isinstance(value, nn.modules.lazy.LazyModuleMixin):
        return True
    homes = (base.__module__ for base in type(value).__mro__)
    return any(home.startswith(("torch.distributed", "torch.nn.parallel", "torch.jit")) for home in homes)


def _may_be_log(value: Any) -> bool:
    """Whether adding to `value` gives nothing back. A cache object's `append` may."""
    return type(value) in (list, set)


def _package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def is_users_own(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of code that is neither installed nor Python's own."""
    package = str(namespace.get("__name__")).partition(".")[0]
    return package not in _CLOSED_PACKAGES and not _is_installed(str(namespace.get("__file__")))


@functools.cache
def _is_installed(file: str) -> bool:
    return any(map(Path(file).is_relative_to, _INSTALLED))


@functools.lru_cache(maxsize=4096)
def _modules_imported_by(code: types.CodeType) -> tuple[str, ...]:
    return tuple(each.argval for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME")


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> tuple[str, ...]:
    """The variables and attributes that the code uses, inner functions included.

    A variable that it only adds to is left out. That is the user's log of the calls, and no state of the model's.
    """
    names: list[str] = []
    for instruction, following in itertools.pairwise(dis.get_instructions(code)):
        if isinstance(instruction.argval, types.CodeType):
            names += _names_in(instruction.argval)
        elif instruction.opcode in dis.hasname or instruction.opname in ("LOAD_DEREF", "STORE_DEREF"):
            is_variable = instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF")
            if not (is_variable and following.opname in ("LOAD_METHOD", "LOAD_ATTR") and following.argval in _ADDING):
                names.append(instruction.argval)
    return tuple(dict.fromkeys(names))
