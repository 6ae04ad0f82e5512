"""Describing a call's arguments and results as data, so that they can be told apart and put together from tensors.

A *key* says what kind of arguments a call has, and a *template* how to make a value from tensors. Both are nested
tuples of strings and numbers, so a saved folder holds them as JSON.
"""

import enum
import functools
import math
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .. import _torch
from .._graphs.tensors import name_of_dtype
from .._util import containers
from .._util.containers import Contents

Tree = Any
Find = Callable[[str], Any]  # it gives the class or the constant of a name, or None

_PLAIN = {type(None), bool, int, float, str}
_UNAMBIGUOUS = {type(None), int, str}  # no two values of these are equal, as 1, 1.0 and True are
_NAMED = (torch.dtype, torch.device, enum.Enum, type, types.FunctionType)
_MAPPING = "mapping "  # in a key, it precedes the name of a mapping's class other than dict
_FORMS: dict[str, Any] = {"sequence": (tuple, list), "mapping": Mapping, "object": object}

# The classes, functions and constants that this process has put in a template. A mere call adds none.
_by_name: dict[str, Any] = {}
_names: dict[Any, str] = {}
find_met: Find = _by_name.get


class NotCovered(Exception):
    """No export can serve this call. The text says why, and `code` is what the report counts it under."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def take_apart(named: Mapping[str, Any]) -> tuple[Tree, list[torch.Tensor], list[Any]]:
    """The key of a call's arguments, their distinct tensors, and their containers."""
    tensors: list[torch.Tensor] = []
    opened: list[Any] = []
    key = _key_of(named, tensors, opened)
    if len(opened) > 2 and len(set(map(id, opened))) < len(opened):
        _refuse_repeated(opened)
    if len(tensors) > 1 and len(set(map(id, tensors))) < len(tensors):
        # A model may ask `query is key`, so the key says which tensors are the same one.
        distinct = {id(tensor): tensor for tensor in tensors}
        slots = tuple(map(list(distinct).index, map(id, tensors)))
        return (*key, slots), list(distinct.values()), opened
    return key, tensors, opened


def _refuse_repeated(opened: Sequence[Any]) -> None:
    """Raise if a container comes twice, since a template would make two of it."""
    seen = set()
    for container in opened:
        is_constant = type(container) is tuple and _PLAIN.issuperset(map(type, container))  # Python may share those
        if id(container) in seen and not is_constant:
            raise NotCovered("arguments", f"the same {type(container).__name__} is passed twice; pass a copy")
        seen.add(id(container))


def _key_of(value: Any, tensors: list[torch.Tensor], opened: list[Any]) -> Tree:
    """The key of `value`, whose tensors and containers are appended to the lists. It leaves out sizes."""
    kind: Any = type(value)
    if kind is torch.Tensor or kind is torch.nn.Parameter:
        tensors.append(value)
        return _tensor_key(value.dtype, value.device, value.layout)
    if kind in _PLAIN:
        if kind is float and value == 0 and math.copysign(1, value) < 0:
            return "negative zero", value  # it equals 0.0, and divides otherwise
        return kind.__name__, value  # with the type, as 1 == 1.0 == True
    if kind is not dict and isinstance(value, _NAMED):
        return "named", _name_of(value)
    opened.append(value)
    form, keys, parts = _open(value)
    if not _UNAMBIGUOUS.issuperset(map(type, keys)):
        keys = tuple([_key_of(key, tensors, opened) for key in keys])
    head = "" if kind is dict else _name_of(kind)
    if head and form == "mapping":
        head = _MAPPING + head
    return head, keys, *[_key_of(part, tensors, opened) for part in parts]


def with_dicts(key: Tree, is_replaced: Callable[[str], bool]) -> Tree:
    """The key that a call would have if it had dicts in place of the mappings whose class's name `is_replaced`."""
    if not _is_container(key):
        return key
    head, keys, *parts = key
    if type(head) is str and head.startswith(_MAPPING) and is_replaced(head.removeprefix(_MAPPING)):
        head = ""
    return head, keys, *[with_dicts(part, is_replaced) for part in parts]


def difference(key: Tree, example: Tree, path: str = "") -> str:
    """The first way in which a call's key differs from an example's."""
    if not (_is_container(key) and _is_container(example) and key[0] == example[0]):
        return f"{path} is {_describe(key)}, and was {_describe(example)}"
    if key[1] != example[1]:
        return f"{path or 'the call'} has {list(key[1])}, and had {list(example[1])}"
    for name, part, other in zip(key[1] or range(len(key)), key[2:], example[2:], strict=False):
        if part != other:
            return difference(part, other, f"{path}[{name!r}]" if path else str(name))
    return f"{path} has another length" if path else "they differ in which arguments are the very same tensor"


def _is_container(key: Tree) -> bool:
    return type(key) is tuple and type(key[1]) is tuple


def _describe(key: Tree) -> str:
    if type(key) is str:
        return key
    return f"a {key[0].removeprefix(_MAPPING) or 'dict'}" if _is_container(key) else repr(key[1])


def containers_in(value: Any) -> list[Any]:
    """The containers that `take_apart` would list. Unlike that, this takes fake tensors."""
    if isinstance(value, (torch.Tensor, *_NAMED)) or type(value) in _PLAIN:
        return []
    return [value, *(inner for part in _open(value)[2] for inner in containers_in(part))]


def template_of(value: Any, slot_of: Callable[[torch.Tensor], int], given: Sequence[Any] = ()) -> Tree:
    """The template of `value`. `slot_of` numbers its tensors, and the `given` containers are only referred to."""
    if isinstance(value, torch.Tensor):
        return "tensor", slot_of(value)
    if type(value) in _PLAIN:
        return "plain", value
    if isinstance(value, _NAMED):
        return "named", _remember(value)
    for index, container in enumerate(given):
        if container is value:
            return "given", index
    return contents_of(value, slot_of, given)


def contents_of(container: Any, slot_of: Callable[[torch.Tensor], int], given: Sequence[Any]) -> Tree:
    """The template of a container as it is now, even if it is one of the `given`."""
    form, keys, parts = _open(container)
    return form, _remember(type(container)), keys, tuple(template_of(part, slot_of, given) for part in parts)


def named_in(template: Tree, find: Find, with_classes: bool = True) -> list[Any]:
    """The constants and the functions of a template, and its containers' classes."""
    form, detail = template[:2]
    if form == "named":
        return [find(detail)]
    if form not in _FORMS:
        return []
    inner = [each for part in template[3] for each in named_in(part, find, with_classes)]
    return [find(detail), *inner] if with_classes else inner


def require_rebuildable(value: Any, given: Sequence[Any]) -> None:
    """Raise if a container in a result has an order or attributes that making it from its items would not give it."""
    for container in containers_in(value):
        form, keys, parts = _open(container)
        if form == "object" or type(container) in (dict, tuple, list) or any(container is each for each in given):
            continue
        twin = containers.make_container(type(container), form, keys, parts)
        if _open(twin)[1] != keys or _attributes(twin) != _attributes(container):
            raise NotCovered("results", f"a {type(container).__name__} was changed after it was made")


def _attributes(container: Any) -> dict[str, Any]:
    """A container's attributes, with their values where those are constants."""
    attributes = getattr(container, "__dict__", {})
    return {name: value if type(value) in _PLAIN else type(value) for name, value in attributes.items()}


def identity_of(container: Any) -> Any:
    """A value that changes whenever something is put into the container, or taken out."""
    _, keys, parts = _open(container)
    return keys, [part if type(part) in _PLAIN else id(part) for part in parts]


def rebuild(template: Tree, tensors: Sequence[Any], given: Sequence[Any] = (), find: Find = find_met) -> Any:
    """The value that a template stands for.

    Where `find` does not give a class, a container comes back as a dict or a tuple, and a constant as its name.
    """
    form, detail = template[:2]
    if form == "tensor":
        return tensors[detail]
    if form == "plain":
        return detail
    if form == "given":
        return given[detail]
    if form == "named":
        found = find(detail)
        return detail.partition(":")[2] if found is None else found
    kind = find(detail)
    if kind and not issubclass(kind, _FORMS[form]):  # so a saved folder can call no other constructor
        raise TypeError(f"{detail} is no {form}")
    parts = [rebuild(part, tensors, given, find) for part in template[3]]
    return containers.make_container(kind, form, template[2], parts)


def refill(container: Any, template: Tree, tensors: Sequence[Any], given: Sequence[Any], find: Find) -> None:
    """Give one of the caller's containers the contents that `contents_of` described."""
    form, _, keys, parts = template
    containers.refill(container, form, keys, [rebuild(part, tensors, given, find) for part in parts])


def finder(packages: set[str]) -> Find:
    """A `find` for a saved folder, which imports nothing and gives only classes that hold data.

    Those are the ones that torch knows, and with any `packages`, dataclasses, named tuples, enums and their classes.
    """

    def find(name: str) -> Any:
        home, _, path = name.partition(":")
        found: Any = sys.modules.get(home)
        for part in path.split("."):
            found = getattr(found, part, None)
        if isinstance(found, types.FunctionType):
            # A folder may not choose what the model calls, so this process must have tuned with it.
            return _by_name.get(name) if packages else None
        if isinstance(found, torch.dtype) or _torch.is_known_container(found):
            return found
        if home == "torch":
            return torch.device(path) if path[:1].islower() else None
        if found is None:
            found = _by_name.get(name)  # a class that was made in a function
        has_fields = hasattr(found, "__dataclass_fields__") or hasattr(found, "_fields")
        is_data = has_fields or found is types.SimpleNamespace or isinstance(found, enum.Enum)
        is_models = packages and (is_data or home.partition(".")[0] in packages)
        return found if is_models and isinstance(found, type | enum.Enum) else None

    return find


def _open(value: Any) -> Contents:
    contents = containers.open_container(value)
    is_symbolic = (
        contents and contents[0] == "object" and isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool)
    )
    if contents is None or is_symbolic:
        raise NotCovered("arguments", f"a {type(value).__name__} is no plain tensor, constant or container of those")
    if not _PLAIN.issuperset(map(type, contents[1])):
        raise NotCovered("arguments", f"a {type(value).__name__} has a key that is no string or number")
    return contents


@functools.cache
def _tensor_key(dtype: torch.dtype, device: torch.device, layout: torch.layout) -> str:
    return f"{name_of_dtype(dtype)} on {device}" + ("" if layout == torch.strided else f", {layout}")


def _name_of(thing: Any) -> str:
    """The name that `_remember` has given `thing`, or would give it."""
    known = _names.get((type(thing), thing))
    if known:
        return known
    if isinstance(thing, torch.dtype | torch.device):
        return f"torch:{str(thing).removeprefix('torch.')}"
    if isinstance(thing, enum.Enum):
        name = f"{type(thing).__module__}:{type(thing).__qualname__}.{thing.name}"
    else:
        name = f"{thing.__module__}:{thing.__qualname__}"
    while name in _by_name:  # two local classes or lambdas may have one name
        name += "'"
    return name


def _remember(thing: Any) -> str:
    name = _names[type(thing), thing] = _name_of(thing)
    _by_name[name] = thing
    return name
