"""The inventory of all that a model's calls depend on, by path, and the places in memory where each thing is kept.

From the model and from the globals of the code that ran, the walk follows each attribute that this code may read.
"""

import collections
import contextlib
import contextvars
import functools
import gc
import sys
import types
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy
import torch
from torch import nn

from .. import _torch
from .._catalog.registry import defaults
from .._graphs.tensors import storage_key
from .._verify.reach import has_open_attributes, slots_of
from .bytecode import ANY_KEY, Mentions, mentions_in
from .places import ABSENT, Places
from .reads import Reads

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_PARTS_OF_FUNCTIONS = ("__code__", "__defaults__", "__kwdefaults__")
_HEAP_TYPE = 1 << 9  # the flag of a class whose attributes can be set
_OF_EVERY_MODULE = {"forward", "__call__", "_call_impl", "_compiled_call_impl", "__getattr__"}


@dataclass
class Interest:
    """What of a model matters. It goes by path, so it holds for a copy of the model too."""

    mentions: Mentions = field(default_factory=Mentions)
    code: dict[types.CodeType, dict[str, Any]] = field(default_factory=dict)
    names_asked: set[str] = field(default_factory=set)
    asked_of: dict[str, set[str]] = field(default_factory=dict)
    tensors: set[str] = field(default_factory=set)
    read_whole: set[str] = field(default_factory=set)
    iterated: set[str] = field(default_factory=set)
    functions: list[Any] = field(default_factory=list)  # that the calls are given


class Inventory:
    """One walk over a model.

    Args:
        reads: A call that has just been recorded, whose tensors and objects are to be added to `interest`.

    Attributes:
        values: For each path, something that is equal wherever the thing there would serve the calls alike.
        tensors: The tensors that the calls read, by path.
    """

    def __init__(self, model: nn.Module, interest: Interest, reads: Reads | None = None) -> None:
        self.values: dict[str, Any] = {}
        self.tensors: dict[str, torch.Tensor] = {}
        self.places = Places()
        self._model = model
        self._interest = interest
        self._reads = reads or Reads()
        self._harmless = set(defaults()["harmless_attributes"])
        self._names = (interest.mentions.names | interest.names_asked) - self._harmless
        self._names_of_any = (interest.mentions.of_others | interest.names_asked) - self._harmless
        self._first_paths: dict[int, tuple[str, Any]] = {}
        self._followed_in_modules: dict[str, set[str]] = collections.defaultdict(set)
        self._pending = collections.deque[tuple[str, Any, bool]]([("model", model, False)])
        self._add_hooks("every module", _torch.forward_hooks_of(None))
        for number, function in enumerate(interest.functions):
            self._pending.append((f"function {number} among the arguments", function, False))
        self._walk()
        self._add_globals()
        self._walk()
        self.places.remember()

    def _add_globals(self) -> None:
        by_namespace: dict[int, tuple[dict[str, Any], set[str]]] = {}
        for code, namespace in self._interest.code.items():
            by_namespace.setdefault(id(namespace), (namespace, set()))[1].update(mentions_in(code).globals)
        for namespace, names in by_namespace.values():
            self.places.add_entries(namespace, names, is_open_ended=False)
            self._follow(f"{namespace.get('__name__')}:", namespace, sorted(names.intersection(namespace)), False)

    def _follow(self, prefix: str, holder: Any, keys: Iterable[Any], whole: bool) -> None:
        self._pending.extend((f"{prefix}{key}", holder[key], whole) for key in keys)

    def _walk(self) -> None:
        while self._pending:
            path, value, whole = self._pending.popleft()
            while path in self.values:  # two namespaces may have one name
                path += "'"
            self.values[path] = self._describe(path, value, whole)

    def _describe(self, path: str, value: Any, whole: bool) -> Any:
        """What stands for `value` in `values`. Its parts are put in line."""
        kind = type(value)
        if kind in _PLAIN:
            return kind, repr(value)  # 1, 1.0 and True are equal, and so are 0.0 and -0.0
        if isinstance(value, torch.Tensor):
            return self._describe_tensor(path, value)
        if isinstance(value, types.ModuleType):
            return self._describe_python_module(path, value)
        keys = self._constant_keys(path) if kind is dict and not whole else None
        if keys is not None:
            self.places.add_entries(value, keys, is_open_ended=False)
            self._pending.extend((f"{path}[{key!r}]", value.get(key, ABSENT), False) for key in keys)
            return kind
        if id(value) in self._first_paths and not isinstance(value, tuple):
            return "the same as", self._first_paths[id(value)][0]
        self._first_paths[id(value)] = path, value

        if id(value) in self._reads.read_whole:
            self._interest.read_whole.add(path)
        whole = whole or path in self._interest.read_whole
        contents = self._describe_contents(path, value, whole)
        if has_open_attributes(kind) and not isinstance(value, type):
            self._add_attributes(path, value, whole)
        elif contents is None:
            return _Opaque(value)
        return kind, contents

    def _describe_tensor(self, path: str, tensor: torch.Tensor) -> Any:
        if self._reads.storages and storage_key(tensor) in self._reads.storages:
            self._interest.tensors.add(path)
        if path in self._interest.tensors:
            self.tensors[path] = tensor
        return torch.Tensor

    def _describe_python_module(self, path: str, module: types.ModuleType) -> Any:
        namespace = vars(module)
        if module.__name__.partition(".")[0] not in sys.stdlib_module_names:
            asked = self._interest.mentions.chains.get(_last_name(path), set()) | self._interest.names_asked
            followed = self._followed_in_modules[module.__name__]
            names = sorted(asked.intersection(namespace) - followed)
            followed.update(names)
            self.places.add_entries(namespace, names, is_open_ended=False)
            self._follow(f"{path}.", namespace, names, False)
        return _Opaque(module)

    def _constant_keys(self, path: str) -> list[Any] | None:
        """The keys, if the code does nothing with the dict of this name but index it with constants."""
        name = _last_name(path)
        keys = self._interest.mentions.keys.get(name)
        return (
            sorted(keys, key=repr) if keys and ANY_KEY not in keys and name not in self._interest.names_asked else None
        )

    def _describe_contents(self, path: str, value: Any, whole: bool) -> Any:
        """What a container, a function or a class holds. None for anything else."""
        if isinstance(value, dict):
            items = list(dict.items(value))
            self.places.add_collection(value)
            self.places.add_entries(value, dict.keys(value), is_open_ended=False)
            self._pending.extend((f"{path}[{key!r}]", item, whole) for key, item in items)
            return Keys(value)
        if isinstance(value, list | tuple | collections.deque):
            if not isinstance(value, tuple):
                self.places.add_collection(value)
            self._pending.extend((f"{path}[{index}]", item, whole) for index, item in enumerate(list(value)))
            return len(value)
        if isinstance(value, set):
            self.places.add_collection(value)
            return frozenset(value)
        if isinstance(value, numpy.ndarray):
            self.places.add_array(value)
            return value.shape, value.dtype, value.tobytes()
        if isinstance(value, contextvars.ContextVar):
            self.places.add_variable(value)
            self._pending.append((f"{path}.get()", value.get(ABSENT), whole))
            return value.name
        if isinstance(value, type):
            return self._describe_class(path, value)
        return self._describe_function(path, value)

    def _describe_class(self, path: str, kind: type) -> Any:
        self._pending.extend((base.__qualname__, base, False) for base in kind.__bases__)
        is_closed = kind.__module__.partition(".")[0] in sys.stdlib_module_names
        if kind.__flags__ & _HEAP_TYPE and not is_closed:
            (namespace,) = gc.get_referents(vars(kind))  # the dict itself, of which `vars` gives a view
            ran = [
                name for name, member in namespace.items() if getattr(member, "__code__", None) in self._interest.code
            ]
            names = sorted(self._names.intersection(namespace).union(ran, _OF_EVERY_MODULE.intersection(namespace)))
            self.places.add_entries(namespace, names)
            self._follow(f"{kind.__qualname__}.", namespace, names, False)
        return _Opaque(kind)

    def _describe_function(self, path: str, function: Any) -> Any:
        parts = _PARTS_OF_CALLABLES.get(type(function))
        if parts:
            self._pending.extend((f"{path}.{name}", getattr(function, name), False) for name in parts)
            return ()
        if type(function) is not types.FunctionType:
            wrapped = getattr(function, "__dict__", {}).get("__wrapped__")  # as behind `functools.cache`
            if wrapped:
                self._pending.append((f"{path}.__wrapped__", wrapped, False))
            return None
        is_wrapper = hasattr(function, "__wrapped__")
        if function.__code__ not in self._interest.code and not is_wrapper:
            return None
        self._add_attributes_by_name(path, function, [name for name in _PARTS_OF_FUNCTIONS if getattr(function, name)])
        self._add_entries(f"{path}.", vars(function), self._names, False)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it is empty
                self._pending.append((f"{path}.{name}", cell.cell_contents, False))
                self.places.add_attribute(cell, "cell_contents")
        return ()

    def _add_attributes(self, path: str, value: Any, whole: bool) -> None:
        self._pending.append((type(value).__qualname__, type(value), False))
        self.places.add_class_of(value)
        read = self._names_read_from(path, value)
        self._add_attributes_by_name(path, value, [name for name in slots_of(type(value)) if whole or name in read])
        attributes = getattr(value, "__dict__", None)
        if isinstance(value, nn.Module):
            self._add_module(path, value, read, whole)
        elif type(attributes) is dict:
            self.places.add_attribute(value, "__dict__")  # each thread has its own of a `threading.local`
            self._add_entries(f"{path}.", attributes, attributes.keys() if whole else read, whole)

    def _names_read_from(self, path: str, value: Any) -> set[str]:
        """The attributes that the calls may read from an object."""
        asked = self._interest.asked_of.setdefault(path, set())
        asked.update(self._reads.asked_of.get(id(value), ()))
        sees_every_read = isinstance(type(value).__getattribute__, types.FunctionType) and "__dict__" not in asked
        return (asked if sees_every_read else asked | self._names_of_any) - self._harmless

    def _add_attributes_by_name(self, path: str, owner: Any, names: Sequence[str]) -> None:
        for name in names:
            self.places.add_attribute(owner, name)
            self._pending.append((f"{path}.{name}", getattr(owner, name, ABSENT), False))

    def _add_entries(self, prefix: str, attributes: dict[str, Any], read: Set[str], whole: bool) -> None:
        names = sorted(name for name in attributes.keys() & read if not _torch.is_compile_mark(name))
        self.places.add_entries(attributes, names)
        self._follow(prefix, attributes, names, whole)

    def _add_module(self, path: str, module: nn.Module, read: set[str], whole: bool) -> None:
        if id(module) in self._reads.iterated:
            self._interest.iterated.add(path)
        is_iterated = whole or path in self._interest.iterated or not self._names.isdisjoint(_torch.MEMBERS)
        attributes = vars(module)
        own = attributes.keys() - _torch.MODULE_STATE - self._harmless
        read = read | {"training"} if module is self._model else read
        names = sorted(own if whole else own & (read | _OF_EVERY_MODULE))
        names = [name for name in names if not _torch.is_compile_mark(name)]
        self.places.add_entries(attributes, names)
        self._follow(f"{path}.", attributes, names, whole)
        for name, members in zip(_torch.MEMBERS, _torch.members_of(module), strict=True):
            keys = list(members.keys()) if is_iterated else sorted(read.intersection(members.keys()))
            if keys or is_iterated:
                self.places.add_entries(attributes, [name], is_open_ended=False)
            if isinstance(members, dict):
                self.places.add_entries(members, keys)
            if is_iterated and isinstance(members, dict):
                self.places.add_collection(members)
                self.values[f"{path}.{name}"] = keys
            self._follow(f"{path}.", members, keys, whole)
        if module is not self._model:  # its own hooks run around `forward`, so they run for a tuned call too
            self.places.add_hooks_of(module)
            self._add_hooks(path, _torch.forward_hooks_of(module))

    def _add_hooks(self, path: str, dicts: Sequence[dict[int, Any]]) -> None:
        harmless = tuple(defaults()["harmless_hooks"])
        hooks = [
            hook
            for each in dicts
            for hook in each.values()
            if not str(getattr(hook, "__module__", "")).startswith(harmless)
        ]
        self._pending.extend((f"hook {number} of {path}", hook, False) for number, hook in enumerate(hooks))
        for each in dicts:
            self.places.add_collection(each)


_PARTS_OF_CALLABLES = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    functools.cached_property: ("func",),
}


class Keys(tuple[Any, ...]):
    """The keys of a dict, in their order."""


class _Opaque:
    """An object that is not looked into. It is equal to one of the same type that says it is."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Opaque) or type(other._value) is not type(self._value):
            return False
        return other._value is self._value or (other._value == self._value) is True


def _last_name(path: str) -> str:
    return path.rstrip("'").rpartition(":")[2].rpartition(".")[2]
