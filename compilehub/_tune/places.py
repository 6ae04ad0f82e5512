"""The quick check, on every call, that the places where a model keeps things hold the very same objects."""

import contextvars
import itertools
import logging
import operator
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy
from torch import nn
from torch.utils.hooks import RemovableHandle

from .. import _torch
from .dict_entries import ABSENT, DictEntries
from .queries import Query


class Places:
    """Where the things of an inventory are kept. While each place holds the very same object, nothing has changed."""

    def __init__(self) -> None:
        self._dicts = DictEntries()
        self._owners: list[Any] = []
        self._attributes: list[str] = []
        self._collections: list[Any] = []
        self._empty: list[Any] = []
        self._variables: list[contextvars.ContextVar[Any]] = []
        self._buffers: list[Any] = []
        self._environment: list[str] = []
        self._queries: list[Query] = []
        self._objects: list[Any] = []
        self._hook_dicts: list[tuple[nn.Module, list[Any]]] = []

    def add_entries(self, holder: dict[Any, Any], keys: Iterable[Any], is_open_ended: bool = True) -> None:
        """Notice another object under one of the keys. With `is_open_ended`, also notice a key that is added."""
        if is_open_ended and not holder:
            self._empty.append(holder)
        else:
            self._dicts.add(holder, keys, is_open_ended)

    def add_attribute(self, owner: Any, name: str) -> None:
        self._owners.append(owner)
        self._attributes.append(name)

    def add_collection(self, collection: Any) -> None:
        (self._collections if collection else self._empty).append(collection)

    def add_buffer(self, buffer: Any) -> None:
        self._buffers.append(buffer)

    def add_variable(self, variable: contextvars.ContextVar[Any]) -> None:
        self._variables.append(variable)

    def add_environment_variable(self, name: str) -> None:
        self._environment.append(name)

    def add_query(self, query: Query) -> None:
        self._queries.append(query)

    def add_class_of(self, value: Any) -> None:
        self._objects.append(value)

    def add_class(self, kind: type) -> None:
        """Notice that a class has other bases, another name or another metaclass."""
        self.add_attribute(kind, "__bases__")
        self.add_attribute(kind, "__name__")
        if type(kind) is not type:  # that one cannot be replaced
            self.add_class_of(kind)

    def add_levels_of(self, logger: logging.Logger) -> None:
        self.add_attribute(logger.manager, "_disable")
        each: logging.Logger | None = logger
        while each:
            self.add_attribute(each, "level")
            each = each.parent

    def add_hooks_of(self, module: nn.Module) -> None:
        """Notice that the module has other dicts of hooks. Of empty ones, that matters once a hook is registered."""
        dicts = _torch.forward_hooks_of(module)
        self._hook_dicts.append((module, dicts))
        if any(dicts):
            self.add_entries(vars(module), _torch.FORWARD_HOOKS, is_open_ended=False)

    def remember(self) -> None:
        self._next_handle = RemovableHandle.next_id
        self._held = list(self._contents())
        self._lengths = list(map(len, self._collections))
        self._bytes = self._read_buffers()
        self._texts = list(map(os.environ.get, self._environment))
        self._answers = list(map(Query.ask, self._queries))
        self._dicts.remember()

    def are_same(self) -> bool:
        """Whether each place holds what it did. This runs on every call, so its loops are all in C."""
        next_handle = RemovableHandle.next_id
        if next_handle != self._next_handle:
            pairs = [zip(_torch.forward_hooks_of(module), dicts, strict=True) for module, dicts in self._hook_dicts]
            if any(now is not before for now, before in itertools.chain(*pairs)):
                return False
            self._next_handle = next_handle
        try:
            return (
                all(map(operator.is_, self._contents(), self._held))
                and not any(self._empty)
                and list(map(len, self._collections)) == self._lengths
                and self._dicts.are_same()
                and (not self._buffers or self._read_buffers() == self._bytes)
                and (not self._environment or list(map(os.environ.get, self._environment)) == self._texts)
                and (not self._queries or list(map(Query.ask, self._queries)) == self._answers)
            )
        except (ValueError, RuntimeError):  # a closure's cell was emptied, or another thread is changing a dict
            return False

    def _contents(self) -> Iterator[Any]:
        absent = itertools.repeat(ABSENT)
        return itertools.chain(
            map(getattr, self._owners, self._attributes, absent),
            map(type, self._objects),
            map(contextvars.ContextVar.get, self._variables, absent),
            *self._collections,
        )

    def _read_buffers(self) -> list[Any]:
        return list(map(read_buffer, self._buffers))


def read_buffer(buffer: Any) -> tuple[Any, ...]:
    """The contents of a NumPy array or another buffer, which can change while it stays the same object."""
    if isinstance(buffer, numpy.ndarray):
        return buffer.shape, buffer.dtype, buffer.tobytes()
    return (), None, bytes(memoryview(buffer))
