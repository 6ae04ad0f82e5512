"""Naming a setting by each path that the code can read it by, in a way that means the same in another process.

An inventory has a thing once, where it is kept. But `config.limit` may be kept in `Prod` here, and in `Dev` there.
"""

import bisect
import collections
import inspect
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from torch import nn

from .identity import Opaque
from .inventory import ALIAS

Link = tuple[str, str]  # a path, and the path that its settings are kept under

# With the module in `<script.Config object at 0x7f00>`, which has another name when it is imported.
_ADDRESS = re.compile(r"(?<=<)[\w.]+\.| at 0x[0-9a-fA-F]+")
_SEPARATORS = (".", "[", "(")


def by_every_path(texts: dict[str, str], values: Mapping[str, Any], paths: Iterable[str]) -> dict[str, str]:
    """`texts`, and the same again for those of `paths` that are aliases or that inherit from a class."""
    paths = list(paths)
    aliases = list(_aliases(values, paths))
    texts = _through(aliases, texts) | texts
    inherited = _through(_classes(values, paths), texts)
    return _through(aliases, inherited) | inherited | texts


def without_addresses(texts: Mapping[str, str]) -> dict[str, str]:
    """`texts` under paths with no memory address. A cache's key has one for an object, and for keyword arguments."""
    grouped = collections.defaultdict(set)
    for path, text in texts.items():
        grouped[_ADDRESS.sub("", path)].add(text)
    return {path: ", ".join(sorted(group)) for path, group in grouped.items()}


def original_of(value: Any, values: Mapping[str, Any]) -> Any:
    """The first entry for an object that the inventory has met by several paths."""
    return values[value[1]] if _is_alias(value) else value


def _is_alias(value: Any) -> bool:
    return isinstance(value, tuple) and isinstance(value[0], str) and value[0] == ALIAS


def _aliases(values: Mapping[str, Any], paths: Iterable[str]) -> Iterator[Link]:
    """The links to where the same object was met. A layer or a parent would bring much of the model with it."""
    by_module = collections.defaultdict(list)
    for path in paths:
        value = values[path]
        if isinstance(value, Opaque) and inspect.ismodule(value.value):
            by_module[value.value].append(path)
        if _is_alias(value):
            is_parent = path.startswith(tuple(value[1] + separator for separator in _SEPARATORS))
            if not is_parent and nn.Module not in _lookup_order(values[value[1]]):
                yield path, value[1]
    for same in by_module.values():
        yield from itertools.permutations(same, 2)


def _classes(values: Mapping[str, Any], paths: Iterable[str]) -> Iterator[Link]:
    for path in paths:
        for kind in _lookup_order(original_of(values[path], values)):
            yield path, kind.__name__


def _lookup_order(value: Any) -> tuple[type, ...]:
    """The classes in which Python looks for an attribute of the entry's object, which may be a class itself."""
    if isinstance(value, Opaque):
        return type(value.value).__mro__
    kind, contents = value if isinstance(value, tuple) else (None, None)
    if not isinstance(kind, type):
        return ()
    if isinstance(contents, Opaque) and isinstance(contents.value, type):
        return (*contents.value.__mro__, *kind.__mro__)
    return kind.__mro__


def _through(links: Iterable[Link], texts: Mapping[str, str]) -> dict[str, str]:
    """The settings under the end of each link, named from its start. The first link to give a name decides."""
    names = sorted(texts)
    found: dict[str, str] = {}
    for (path, source), separator in itertools.product(links, _SEPARATORS):
        start = source + separator
        index = bisect.bisect_left(names, start)
        while index < len(names) and names[index].startswith(start):
            found.setdefault(path + names[index].removeprefix(source), texts[names[index]])
            index += 1
    return found
