"""Taking a call's arguments and results apart into tensors, and putting them together again.

A *key* says what kind of arguments a call has, and a *template* how to make a value from tensors. Both are nested
tuples of strings and numbers, so a saved folder holds them as JSON.
"""

import enum
import functools
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .. import _torch

Tree = Any
_PLAIN = {type(None), bool, int, float, str}
_NAMED = (torch.dtype, torch.device, enum.Enum, type, types.FunctionType)
_FORMS: dict[str, Any] = {"sequence": (tuple, list), "mapping": Mapping, "object": object}
_by_name: dict[str, Any] = {}  # the classes and constants that this process has met
find_met = _by_name.get


class NotCovered(Exception):
    """No export can serve this call. The text says why."""


def take_apart(named: Mapping[str, Any]) -> tuple[Tree, list[torch.Tensor], list[Any]]:
    """The key of a call's arguments, their distinct tensors, and their containers."""
    tensors: list[torch.Tensor] = []
    containers: list[Any] = []
    key = _key_of(named, tensors, containers)
    if len(tensors) > 1 and len(distinct := {id(tensor): tensor for tensor in tensors}) < len(tensors):
        # A model may ask `query is key`, so the key says which tensors are the same one.
        return (*key, tuple(map(list(distinct).index, map(id, tensors)))), list(distinct.values()), containers
    return key, tensors, containers


def difference(key: Tree, example: Tree, path: str = "") -> str:
    """The first way in which a call's key differs from an example's."""
    if not all(type(each) is tuple and type(each[1]) is tuple for each in (key, example)) or key[0] != example[0]:
        return f"{path} is {_describe(key)}, and was {_describe(example)}"
    if key[1] != example[1]:
        return f"{path or 'the call'} has {list(key[1])}, and had {list(example[1])}"
    for name, part, other in zip(key[1] or range(len(key)), key[2:], example[2:], strict=False):
        if part != other:
            return difference(part, other, f"{path}[{name!r}]" if path else str(name))
    return f"{path} has another length" if path else "they differ in which arguments are the very same tensor"


def _describe(key: Tree) -> str:
    return key if type(key) is str else f"a {key[0] or 'mapping'}" if type(key[1]) is tuple else repr(key[1])


def _key_of(value: Any, tensors: list[torch.Tensor], containers: list[Any]) -> Tree:
    """The key of `value`, whose tensors and containers are appended to the lists. It leaves out sizes."""
    kind: Any = type(value)
    if kind is torch.Tensor or kind is torch.nn.Parameter:
        tensors.append(value)
        return _tensor_key(value.dtype, value.device, value.layout)
    if kind in _PLAIN:
        return kind.__name__, value  # with the type, as 1 == 1.0 == True
    if isinstance(value, _NAMED):
        return "named", _name(value)
    containers.append(value)
    form, keys, parts = _open(value)
    # Any mapping will do for another, so that a dict can stand for a tokenizer's output.
    return "" if form == "mapping" else _name(kind), keys, *[_key_of(part, tensors, containers) for part in parts]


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
        return "named", _name(value)
    if (index := next((i for i, container in enumerate(given) if container is value), None)) is not None:
        return "given", index
    return contents_of(value, slot_of, given)


def contents_of(container: Any, slot_of: Callable[[torch.Tensor], int], given: Sequence[Any]) -> Tree:
    """The template of a container as it is now, even if it is one of the `given`."""
    form, keys, parts = _open(container)
    kind: Any = type(container)
    return form, _name(kind), keys, tuple(template_of(part, slot_of, given) for part in parts)


def identity_of(container: Any) -> Any:
    """A value that changes whenever something is put into the container, or taken out."""
    _, keys, parts = _open(container)
    return keys, [part if type(part) in _PLAIN else id(part) for part in parts]


def rebuild(template: Tree, tensors: Sequence[Any], given: Sequence[Any] = (), find: Any = find_met) -> Any:
    """The value that a template stands for. `find` gives the class of a name, or None to get a dict or a tuple."""
    form = template[0]
    if form == "tensor":
        return tensors[template[1]]
    if form in ("plain", "given", "named"):
        return template[1] if form == "plain" else given[template[1]] if form == "given" else find(template[1])
    kind, keys, parts = find(template[1]), template[2], [rebuild(part, tensors, given, find) for part in template[3]]
    if kind and not issubclass(kind, _FORMS[form]):  # so a saved folder can call no other constructor
        raise TypeError(f"{template[1]} is no {form}")
    if form == "sequence":
        return kind(*parts) if hasattr(kind, "_fields") and not hasattr(kind, "n_fields") else (kind or tuple)(parts)
    items = dict(zip(keys, parts, strict=True))
    if kind is None or kind is dict:
        return items
    if form == "mapping":
        return kind(**items) if hasattr(kind, "__dataclass_fields__") else kind(items)
    made = kind() if kind is types.SimpleNamespace else object.__new__(kind)
    for name, part in items.items():
        object.__setattr__(made, name, part)
    return made


def refill(container: Any, template: Tree, tensors: Sequence[Any], given: Sequence[Any], find: Any) -> None:
    """Give one of the caller's containers the contents that `contents_of` described."""
    form, _, keys, parts = template
    values = [rebuild(part, tensors, given, find) for part in parts]
    if form == "sequence":
        container[:] = values
        return
    for key in set(_open(container)[1]).difference(keys):
        container.pop(key) if form == "mapping" else delattr(container, key)
    for key, value in zip(keys, values, strict=True):
        container.__setitem__(key, value) if form == "mapping" else setattr(container, key, value)


def finder(packages: set[str]) -> Callable[[str], Any]:
    """A `find` for a saved folder, which imports nothing and gives only classes that hold data.

    Those are the ones that torch knows, and the dataclasses, named tuples and others of the model's own `packages`.
    """

    def find(name: str) -> Any:
        home, _, path = name.partition(":")
        if home == "torch" and not isinstance(found := getattr(torch, path, None), torch.dtype):
            return torch.device(path) if path[:1].islower() else None
        found = functools.reduce(lambda owner, part: getattr(owner, part, None), path.split("."), sys.modules.get(home))
        is_data = hasattr(found, "__dataclass_fields__") or hasattr(found, "_fields") or found is types.SimpleNamespace
        is_models = packages and (is_data or home.partition(".")[0] in packages) and isinstance(found, type | enum.Enum)
        return found if is_models or isinstance(found, torch.dtype) or _torch.is_known_container(found) else None

    return find


def as_tuples(value: Any) -> Tree:
    """A tree that was read from JSON, as it was before."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def _open(value: Any) -> tuple[str, tuple[Any, ...], Sequence[Any]]:
    """A container's form, its keys and its parts."""
    if isinstance(value, dict | Mapping) and _PLAIN.issuperset(map(type, value)):
        return "mapping", tuple(value), list(value.values())
    if isinstance(value, tuple | list):
        return "sequence", (), value
    names = tuple(getattr(value, "__dict__", None) or getattr(value, "__dataclass_fields__", ()))
    is_opaque = callable(value) or hasattr(value, "__array__") or isinstance(value, Mapping | types.ModuleType)
    if is_opaque or not names or isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        raise NotCovered(f"a {type(value).__name__} is no plain tensor, constant or container of those")
    return "object", names, [getattr(value, name) for name in names]


@functools.cache
def _tensor_key(dtype: torch.dtype, device: torch.device, layout: torch.layout) -> str:
    return f"{str(dtype).removeprefix('torch.')} on {device}" + ("" if layout == torch.strided else f", {layout}")


@functools.lru_cache(maxsize=1024, typed=True)
def _name(thing: Any) -> str:
    if isinstance(thing, torch.dtype | torch.device):
        name = f"torch:{str(thing).removeprefix('torch.')}"
    else:
        owner = type(thing) if isinstance(thing, enum.Enum) else thing
        name = f"{owner.__module__}:{owner.__qualname__}" + ("" if owner is thing else f".{thing.name}")
    while _by_name.setdefault(name, thing) != thing:  # two local classes or lambdas may have one name
        name += "'"
    return name
