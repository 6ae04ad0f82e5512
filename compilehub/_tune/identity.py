"""The values of an inventory in a form that another process can compare with its own."""

import contextlib
import functools
import hashlib
import pickle
import re
import types
from typing import Any

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Keys(tuple[Any, ...]):
    """The keys of a dict, in their order."""


class Opaque:
    """An object that is not looked into. It is equal to one of the same type that says it is."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Opaque) or type(other.value) is not type(self.value):
            return False
        return other.value is self.value or (other.value == self.value) is True


def checksum_of(value: Any) -> str:
    """A checksum that is the same in each process that has such a value."""
    return hashlib.sha256(_ADDRESS.sub("", _text_of(value)).encode(errors="backslashreplace")).hexdigest()[:24]


def _text_of(value: Any) -> str:
    if isinstance(value, Opaque):
        return _text_of(value.value)
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_text_of, value))})"
    if isinstance(value, frozenset | set):
        return f"{{{', '.join(sorted(map(_text_of, value)))}}}"
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, types.CodeType):
        return _text_of_code(value)
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, type):  # a class that was sent by value has lost the first part of its qualified name
        return f"{value.__module__}.{value.__name__}"
    if isinstance(value, types.FunctionType):
        return _text_of_code(value.__code__)
    text = repr(value)
    if _ADDRESS.search(text) and not hasattr(value, "__dict__"):  # another library's compiled object
        with contextlib.suppress(Exception):
            return _text_of(pickle.dumps(value))
    return text


@functools.lru_cache(maxsize=8192)
def _text_of_code(code: types.CodeType) -> str:
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_argcount, code.co_kwonlyargcount
    parts = code.co_code, getattr(code, "co_exceptiontable", b""), code.co_consts, names
    return checksum_of(parts)
