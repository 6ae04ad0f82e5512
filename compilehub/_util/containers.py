"""Looking inside a call's arguments and results, and putting them together again.

Unlike torch's pytree, this opens plain objects, such as a cache, and can give a caller's container new contents.
"""

import copy
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

Form = Literal["mapping", "sequence", "object"]
Contents = tuple[Form, tuple[Any, ...], Sequence[Any]]  # with the keys or the attributes' names, and the parts

_DEEPEST = 12


def open_container(value: Any) -> Contents | None:
    """What a mapping, a sequence or an object with attributes holds. None for anything else."""
    if isinstance(value, dict | Mapping):
        return "mapping", tuple(value), list(value.values())
    if isinstance(value, tuple | list):
        return "sequence", (), value
    attributes = _attributes_of(value)
    return ("object", tuple(attributes), list(attributes.values())) if attributes else None


def _attributes_of(value: Any) -> dict[str, Any]:
    if callable(value) or hasattr(value, "__array__") or isinstance(value, types.ModuleType | int | float | str):
        return {}
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__dataclass_fields__", ())]
    return {name: getattr(value, name, None) for name in names}


def make_container(kind: Any, form: Form, keys: Sequence[Any], parts: Sequence[Any]) -> Any:
    """A container of the class `kind` with these contents. With no class, a tuple or a dict."""
    if form == "sequence":
        is_named_tuple = hasattr(kind, "_fields") and not hasattr(kind, "n_fields")
        return kind(*parts) if is_named_tuple else (kind or tuple)(parts)
    items = dict(zip(keys, parts, strict=True))
    if kind is None or kind is dict:
        return items
    if form == "mapping":
        return kind(**items) if hasattr(kind, "__dataclass_fields__") else kind(items)
    made = kind() if kind is types.SimpleNamespace else object.__new__(kind)
    for name, part in items.items():
        object.__setattr__(made, name, part)
    return made


def refill(container: Any, form: Form, keys: Sequence[Any], parts: Sequence[Any]) -> None:
    """Give a container these contents in place of its own."""
    if form == "sequence":
        container[:] = parts
    elif form == "mapping":
        for key in set(container).difference(keys):
            container.pop(key)
        for key, part in zip(keys, parts, strict=True):
            container[key] = part
    else:
        for name in _attributes_of(container).keys() - keys:
            delattr(container, name)
        for name, part in zip(keys, parts, strict=True):
            object.__setattr__(container, name, part)


def replace_leaves(value: Any, kind: type, replacement: Callable[[Any], Any]) -> Any:
    """A copy of `value` with `replacement` of each leaf of this kind. A container without one is shared."""
    if isinstance(value, kind):
        return replacement(value)
    contents = open_container(value)
    if contents is None or not any(isinstance(leaf, kind) for _, leaf in walk(value)):
        return value
    form, keys, old_parts = contents
    parts = [replace_leaves(part, kind, replacement) for part in old_parts]
    if form == "sequence":
        return make_container(type(value), form, keys, parts)
    twin = copy.copy(value)
    refill(twin, form, keys, parts)
    return twin


def walk(value: Any, label: str = "", *, hidden: bool = False) -> Iterator[tuple[str, Any]]:
    """The leaves inside `value`, each with its path after `label`.

    With `hidden`, also what no comparison looks at: a container's keys and attributes, and the members of sets.
    """
    pending: list[tuple[str, Any, tuple[int, ...]]] = [(label, value, ())]
    seen: dict[int, Any] = {}
    while pending:
        label, value, within = pending.pop()
        parts = _parts_by_step(value, hidden)
        if parts is None:
            yield label, value
            continue
        is_new = id(value) not in seen if hidden else id(value) not in within and len(within) < _DEEPEST
        if is_new:
            seen[id(value)] = value
            pending += [(label + step, part, (*within, id(value))) for step, part in reversed(parts.items())]


def _parts_by_step(value: Any, hidden: bool) -> dict[str, Any] | None:
    contents = open_container(list(value) if hidden and isinstance(value, set) else value)
    if contents is None:
        return None
    form, keys, parts = contents
    found: dict[str, Any] = {}
    for key, part in zip(keys or range(len(parts)), parts, strict=True):
        step = f".{key}" if form == "object" else f"[{key!r}]"
        if step in found:  # two keys may print alike, as two layers do
            step += f"#{len(found)}"
        found[step] = part
    if hidden and form != "object":
        found |= {f".{name}": part for name, part in _attributes_of(value).items()}
        found[".keys()"] = list(keys) or None
    return found
