"""The inventory of all that a model's calls depend on, by path, and the places in memory where each thing is kept.

From the model and from the globals of the code that ran, the walk follows each attribute that this code may read.
"""

import builtins
import collections
import contextlib
import contextvars
import enum
import gc
import logging
import os
import sys
import threading
import types
import warnings
import weakref
from collections.abc import Iterable, Sequence, Set
from typing import Any

import numpy
import torch
from torch import nn

from .. import _torch
from .._catalog.registry import defaults
from .._graphs.tensors import storage_key
from .._verify.reach import attributes_of, has_open_attributes, slots_of
from . import builtin_objects
from .bytecode import Mentions, mentions_in
from .dict_entries import ABSENT
from .followed import (
    BUILTINS,
    CALL_METHODS,
    FUNCTIONS,
    HEAP_TYPE,
    PARTS_OF_FUNCTIONS,
    PLAIN,
    TENSOR_ATTRIBUTES,
    TENSOR_OPERATORS,
    hooks_in,
    is_setting,
    is_watched,
    is_wrapped_by_library,
    is_written_in_python,
    last_name,
)
from .identity import Keys, Opaque
from .interest import Interest
from .places import Places, read_buffer
from .reads import Reads, is_models_code

ALIAS = "the same as"
ENVIRONMENT = "the environment variable"
WARNING_FILTERS = "the filters of warnings"


class Inventory:
    """One walk over a model.

    Args:
        reads: A call that has just been recorded, whose tensors and objects are to be added to `interest`.

    Attributes:
        values: For each path, something that is equal wherever the thing there would serve the calls alike.
        tensors: The tensors that the calls read, by path.
        generators: NumPy's and Python's random generators, by path.
        held: The objects and tensors that it met, by id. They are kept, so that no other object gets that id.
        unwatchable: The path of something whose changes cannot be noticed, if any.
        has_learned: It has added to what `interest` mentions, so another walk may find more.
    """

    def __init__(self, model: nn.Module, interest: Interest, reads: Reads | None = None) -> None:
        self.values: dict[str, Any] = {}
        self.tensors: dict[str, torch.Tensor] = {}
        self.generators: dict[str, Any] = {}
        self.held: dict[int, Any] = {}
        self.unwatchable: str | None = None
        self.has_learned = False
        self.places = Places()
        self._model = model
        self._interest = interest
        self._reads = reads or Reads()
        self._is_recording = reads is not None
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
        for code, namespace in self._interest.code.with_globals():
            mentions = mentions_in(code)
            by_namespace.setdefault(id(namespace), (namespace, set()))[1].update(mentions.globals)
            if is_models_code(namespace):
                added = mentions.globals.difference(namespace, BUILTINS)
                by_namespace.setdefault(id(builtins), (vars(builtins), set()))[1].update(added)
                self._follow("import ", sys.modules, mentions.modules_imported_in(namespace), False)
        self._pending.append(("Tensor", torch.Tensor, False))
        if self._interest.warns:  # by default it was shown once, while tuning, as it would be in eager
            self.places.add_attribute(warnings, "filters")
            self.places.add_collection(warnings.filters)
            self.values[WARNING_FILTERS] = [each for each in warnings.filters if each[0] in ("error", "always")]
        for name in sorted(self._interest.environment):
            self.places.add_environment_variable(name)
            self._pending.append((f"{ENVIRONMENT} {name}", os.environ.get(name), False))
        for text, query in sorted(self._interest.queries.items()):
            self.places.add_query(query)
            self._pending.append((text, query.ask(), False))
        for namespace, names in by_namespace.values():
            names = {name for name in names if is_watched(namespace, name)}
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
        """The entry for `value` in `values`. Its parts are queued. With `whole`, every attribute counts as read."""
        kind = type(value)
        if kind in PLAIN:
            return kind, repr(value)  # 1, 1.0 and True are equal, and so are 0.0 and -0.0
        if value is os.environ:  # the variables that were read are watched by name
            return kind
        if kind is not tuple:  # Python shares equal constants
            self.held[id(value)] = value
        if issubclass(kind, torch.Tensor):
            return self._describe_tensor(path, value)
        if issubclass(kind, types.ModuleType):
            return self._describe_python_module(path, value)
        keys = self._interest.constant_keys(last_name(path)) if kind is dict and not whole else None
        if keys is not None:
            self.places.add_entries(value, keys, is_open_ended=False)
            self._pending.extend((f"{path}[{key!r}]", value.get(key, ABSENT), False) for key in keys)
            return kind
        if id(value) in self._first_paths and not isinstance(value, tuple):
            return ALIAS, self._first_paths[id(value)][0]
        self._first_paths[id(value)] = path, value

        if id(value) in self._reads.read_whole:
            self._interest.read_whole.add(path)
        uses = self._interest.mentions.chains.get(last_name(path), ())
        is_compared = "__eq__" in uses and isinstance(value, types.SimpleNamespace)
        whole = whole or path in self._interest.read_whole or "__dict__" in uses or is_compared
        contents = self._describe_contents(path, value, whole)
        if kind in weakref.ProxyTypes or issubclass(kind, type | logging.Logger):
            return kind, contents
        is_open = has_open_attributes(kind) or (whole and is_written_in_python(kind))
        if is_open or issubclass(kind, builtin_objects.WRAPPERS):
            self._add_attributes(path, value, whole and is_open)
        if contents is None and not is_open:
            return Opaque(value)
        return kind, contents

    def _describe_tensor(self, path: str, tensor: torch.Tensor) -> Any:
        if self._reads.storages and storage_key(tensor) in self._reads.storages:
            self._interest.tensors.add(path)
        if path in self._interest.tensors:
            self.tensors[path] = tensor
            self.places.add_class_of(tensor)
        asked = self._interest.asked_of.get(path, set()).union(self._reads.asked_of.get(id(tensor), ()))
        if asked:
            self._interest.asked_of[path] = asked
        if "requires_grad" in self._interest.mentions.chains.get(last_name(path), ()):
            asked = asked | {"requires_grad"}
        own = (asked | self._names.intersection(vars(tensor))).difference(TENSOR_ATTRIBUTES)
        self._add_attributes_by_name(path, tensor, sorted(own))
        return torch.Tensor

    def _describe_python_module(self, path: str, module: types.ModuleType) -> Any:
        namespace = vars(module)
        named = self._interest.mentions.chains.get(last_name(path), set())
        asked = named | self._interest.names_asked
        if module.__name__.partition(".")[0] in sys.stdlib_module_names:
            asked = {name for name in asked if isinstance(namespace.get(name), FUNCTIONS)}
            asked |= {name for name in named if is_setting(namespace.get(name))}
        elif is_models_code(namespace):  # it may be a file of settings, which goes by any name
            asked = self._names | {"__getattr__"}
            self.places.add_class_of(module)
            self._pending.append((f"{path}.__class__", type(module), False))
        followed = self._followed_in_modules[module.__name__]
        names = sorted(asked.intersection(namespace) - followed)
        followed.update(names)
        self.places.add_entries(namespace, names, is_open_ended=is_models_code(namespace))
        self._follow(f"{path}.", namespace, names, False)
        return Opaque(module)

    def _describe_contents(self, path: str, value: Any, whole: bool) -> Any:
        """What a container, a function or a class holds. None for anything else."""
        parts = builtin_objects.parts_of(value)
        if parts is not None:
            self._pending.extend((f"{path}.{name}", part, whole and name != "__self__") for name, part in parts.items())
            return ()
        if isinstance(value, dict):
            self.places.add_collection(value)
            self.places.add_entries(value, dict.keys(value), is_open_ended=False)
            self._pending.extend((f"{path}[{key!r}]", item, whole) for key, item in list(dict.items(value)))
            self._add_members(f"{path}[a key]", dict.keys(value), whole)
            if isinstance(value, collections.defaultdict):
                self._add_attributes_by_name(path, value, ["default_factory"])
            return Keys(value)
        if isinstance(value, list | tuple | collections.deque):
            if not isinstance(value, tuple):
                self.places.add_collection(value)
            self._pending.extend((f"{path}[{index}]", item, whole) for index, item in enumerate(list(value)))
            return len(value)
        if isinstance(value, set | frozenset):
            self.places.add_collection(value)
            self._add_members(f"{path}[a member]", value, whole)
            return frozenset(value)
        if isinstance(value, numpy.ndarray) or builtin_objects.has_bytes(value):
            self.places.add_buffer(value)
            if isinstance(value, numpy.ndarray) and value.dtype.hasobject:
                self._add_members(f"{path}[an element]", value.flat, whole)
            return read_buffer(value)
        if isinstance(value, int | float | str):  # of a subclass, such as an `IntEnum`
            return next(kind for kind in (int, float, str) if isinstance(value, kind)).__repr__(value)
        if isinstance(value, enum.Enum):
            return value.name
        if isinstance(value, logging.Logger):
            return self._describe_logger(path, value)
        if builtin_objects.random_state_of(value):
            self.generators[path] = value
        if builtin_objects.is_iterator(value):
            self.unwatchable = path
        self._learn(Mentions(names=set(builtin_objects.names_got_by(value))))
        if isinstance(value, contextvars.ContextVar):
            self.places.add_variable(value)
            self._pending.append((f"{path}.get()", builtin_objects.value_of_variable(value), whole))
            return value.name
        if isinstance(value, type):
            return self._describe_class(path, value)
        return self._describe_function(path, value)

    def _add_members(self, path: str, members: Iterable[Any], whole: bool) -> None:
        self._pending.extend((path, member, whole) for member in list(members) if type(member) not in PLAIN)

    def _describe_logger(self, path: str, logger: logging.Logger) -> Any:
        """The levels that decide whether a logger writes, if the calls have used it."""
        self._add_attributes_by_name(path, logger, sorted(self._names & {"level", "disabled", "name"}))
        if path not in self._interest.read_whole:
            return ()
        self.places.add_levels_of(logger)
        return logger.getEffectiveLevel(), logger.manager.disable

    def _learn(self, mentions: Mentions) -> None:
        """Follow the names of code that the recorded call did not run, but whose result it used."""
        known = self._interest.mentions
        if self._is_recording and not mentions.names <= known.of_others:
            known.add(mentions)
            known.of_others |= mentions.names
            self.has_learned = True

    def _describe_class(self, path: str, kind: type) -> Any:
        if type(kind) is not type:
            self._pending.append((type(kind).__name__, type(kind), False))
        self._pending.extend((base.__name__, base, False) for base in kind.__bases__)
        is_closed = str(kind.__module__).partition(".")[0] in sys.stdlib_module_names
        if kind.__flags__ & HEAP_TYPE and not is_closed:
            (namespace,) = gc.get_referents(vars(kind))  # the dict itself, of which `vars` gives a view
            ran = [
                name for name, member in namespace.items() if getattr(member, "__code__", None) in self._interest.code
            ]
            names = sorted(self._names.intersection(namespace).union(ran, CALL_METHODS.intersection(namespace)))
            if kind is torch.nn.Module:  # Dynamo wraps these, in any process in which it has been used
                names = [name for name in names if name not in ("__init__", "__setstate__")]
            if kind is torch.Tensor:  # no code names the method behind `@` or `+`
                names += sorted(TENSOR_OPERATORS.intersection(namespace).difference(names))
            self.places.add_class(kind)
            self.values[f"the bases of {kind.__name__} ({path})"] = [base.__name__ for base in kind.__bases__]
            self.places.add_entries(namespace, names)
            self._follow(f"{kind.__name__}.", namespace, names, False)
            special = [name for name, member in namespace.items() if name.startswith("__") and callable(member)]
            self.values[f"the special methods of {kind.__name__} ({path})"] = (
                sorted(special) if kind is not torch.Tensor else []
            )
        return Opaque(kind)

    def _describe_function(self, path: str, function: Any) -> Any:
        if type(function) is not types.FunctionType:
            wrapped = attributes_of(function).get("__wrapped__")
            if type(wrapped) is types.FunctionType:  # as behind `functools.cache`, where it may not have run
                self._add_wrapped_function(path, wrapped)
            if wrapped is not None and not is_wrapped_by_library(wrapped):
                self._add_cached_results(path, function)
            return None
        is_wrapper = hasattr(function, "__wrapped__")
        if function.__code__ not in self._interest.code and not is_wrapper:
            if is_models_code(function.__globals__):
                self.places.add_attribute(function, "__code__")  # it may get back the code that ran
                self._add_entries(f"{path}.", vars(function), self._names, False)
            return None
        self._add_attributes_by_name(path, function, [name for name in PARTS_OF_FUNCTIONS if getattr(function, name)])
        self._add_entries(f"{path}.", vars(function), self._names | {"registry"}, False)  # that of `singledispatch`
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it is empty
                self._pending.append((f"{path}.{name}", cell.cell_contents, False))
                self.places.add_attribute(cell, "cell_contents")
        return function.__name__

    def _add_wrapped_function(self, path: str, function: types.FunctionType) -> None:
        """Follow the function, and what it reads if it is the model's."""
        self._pending.append((f"{path}.__wrapped__", function, False))
        if not (self._is_recording and is_models_code(function.__globals__)):
            return
        if self._interest.code.add(function.__code__, function.__globals__):
            self._learn(mentions_in(function.__code__))
            self.has_learned = True

    def _add_cached_results(self, path: str, wrapper: Any) -> None:
        """Follow those results in a function's cache that the calls may have been given."""
        entries, results = builtin_objects.cache_of(wrapper)
        keys = self._interest.cache_keys.setdefault(path, [])
        if self._is_recording:
            keys += [key for key in results if key not in keys and self._reads.may_have_used(results[key])]
        self.places.add_entries(entries, keys, is_open_ended=False)
        self._pending.extend((f"{path}({key!r})", results.get(key, ABSENT), False) for key in keys)

    def _add_attributes(self, path: str, value: Any, whole: bool) -> None:
        self._pending.append((type(value).__name__, type(value), False))
        self.places.add_class_of(value)
        read = self._names_read_from(path, value)
        self._add_attributes_by_name(path, value, [name for name in slots_of(type(value)) if whole or name in read])
        attributes = attributes_of(value)
        if not (type(value).__dictoffset__ or attributes or isinstance(value, threading.local)):
            return
        self.places.add_attribute(value, "__dict__")  # it can be replaced, and each thread has its own of a `local`
        if isinstance(value, nn.Module):
            self._add_module(path, value, read, whole)
        else:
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
        if isinstance(module, _torch.UnwrappedByTorch):  # a view, whose `forward` reads from its original
            self._pending.append((f"{path}._orig_mod", module._compilehub_plain, whole))
        attributes = vars(module)
        own = attributes.keys() - _torch.MODULE_STATE - self._harmless
        read = read | {"training"} if module is self._model else read
        names = sorted(own if whole else own & (read | CALL_METHODS))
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
        hooks = hooks_in(dicts, self._interest.is_part)
        self._pending.extend((f"hook {number} of {path}", hook, False) for number, hook in enumerate(hooks))
        for each in dicts:
            self.places.add_collection(each)
