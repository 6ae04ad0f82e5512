"""What the objects that are written in C hold, which no attribute in a `__dict__` shows."""

import collections
import contextlib
import contextvars
import functools
import gc
import operator
import random
import types
import weakref
from collections.abc import Iterator
from typing import Any

import numpy

from .dict_entries import ABSENT

_NAMED_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    functools.cached_property: ("func",),
}
_VIEWS_OF_DICTS: tuple[type, ...] = (types.MappingProxyType, type({}.keys()), type({}.values()), type({}.items()))
_CACHED_FUNCTION = type(functools.cache(len))
WRAPPERS = (functools.partial, _CACHED_FUNCTION)  # like a function, each can be given attributes
_GENERATORS = (numpy.random.RandomState, numpy.random.Generator, random.Random)


def parts_of(value: Any) -> dict[str, Any] | None:
    """The objects that `value` stands for, by name. None where it is of no such kind."""
    kind = type(value)
    for base, names in _NAMED_PARTS.items():
        if issubclass(kind, base):
            return {name: getattr(value, name) for name in names}
    if kind in _VIEWS_OF_DICTS:
        return {"mapping": gc.get_referents(value)[0]}
    if kind in (types.BuiltinMethodType, types.MethodWrapperType) or kind.__name__ == "cython_function_or_method":
        owner = getattr(value, "__self__", None)
        if owner is None or isinstance(owner, types.ModuleType | type):
            return None
        return {"__self__": owner, "__name__": value.__name__}
    if issubclass(kind, weakref.ref):
        return {"referent": weakref.ref.__call__(value)}
    if kind in weakref.ProxyTypes:
        with contextlib.suppress(ReferenceError):
            return {"referent": value.__getattribute__.__self__}
        return {}
    return None


def cache_of(wrapper: Any) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """The dict in which `functools.lru_cache` keeps an entry for each key, and the results by key."""
    if type(wrapper) is not _CACHED_FUNCTION:
        return {}, {}
    held = gc.get_referents(wrapper)
    entries = [each for each in held if type(each) is dict and each is not vars(wrapper)][-1]
    if wrapper.cache_info().maxsize is None:
        return entries, dict(entries)
    # With a maxsize, the entries are opaque links. But the wrapper's referents list each key, and then its result.
    keys = {id(key) for key in entries}
    results = {}
    remaining = iter(held)
    for each in remaining:
        if id(each) in keys and each not in results:
            results[each] = next(remaining)
    return entries, results


def names_got_by(value: Any) -> Iterator[str]:
    """The attributes that an `attrgetter` or a `methodcaller` reads."""
    if type(value) in (operator.attrgetter, operator.methodcaller):
        for argument in value.__reduce__()[1]:
            yield from str(argument).split(".")


def value_of_variable(variable: contextvars.ContextVar[Any]) -> Any:
    """The variable's value, or else its default."""
    try:
        return variable.get()
    except LookupError:
        return ABSENT


def has_bytes(value: Any) -> bool:
    """Whether `value` is a buffer that can be written to, such as a `bytearray` or a C number."""
    try:
        with memoryview(value) as view:
            return not view.readonly
    except (TypeError, ValueError):
        return False


def is_iterator(value: Any) -> bool:
    """Whether `value` is one of Python's iterators, whose position cannot be read."""
    return type(value).__module__ in ("builtins", "itertools") and isinstance(value, collections.abc.Iterator)


def random_state_of(value: Any) -> str | None:
    """The state of a generator of NumPy's or Python's, as text. None for anything else."""
    if not isinstance(value, _GENERATORS) or isinstance(value, random.SystemRandom):
        return None
    if isinstance(value, random.Random):
        return repr(value.getstate())
    state: Any = value.get_state(legacy=False) if isinstance(value, _GENERATORS[0]) else value.bit_generator.state
    return repr({**state, "state": {name: numpy.asarray(part).tolist() for name, part in state["state"].items()}})
