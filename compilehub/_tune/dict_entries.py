"""The quick check that some entries of many dicts hold the very same objects.

A model's call empties the CPU's caches, and after it each lookup waits for memory. So a dict is only looked into
when its version has changed.
"""

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from .. import _torch

ABSENT = object()


class DictEntries:
    """The watched entries of all of an inventory's dicts."""

    def __init__(self) -> None:
        self._by_id: dict[int, _WatchedDict] = {}

    def add(self, holder: dict[Any, Any], keys: Iterable[Any], is_open_ended: bool) -> None:
        keys = list(keys)
        if keys or is_open_ended:
            watched = self._by_id.setdefault(id(holder), _WatchedDict(holder))
            watched.keys += keys
            watched.is_open_ended |= is_open_ended

    def remember(self) -> None:
        self._watched = list(self._by_id.values())
        self._dicts = [each.holder for each in self._watched]
        # The version at which each dict last had its entries, or None where that is not known.
        self._versions: list[object] = [None] * len(self._dicts)
        for each in self._watched:
            each.remember()

    def are_same(self) -> bool:
        known = self._versions
        versions = list(map(_torch.dict_version, self._dicts))
        if versions == known:
            return True
        for index in itertools.compress(itertools.count(), map(operator.ne, versions, known)):
            if not self._dicts[index]:  # `update` may fill an empty dict and leave its version
                versions[index] = None
            if not self._watched[index].is_same():
                return False
        self._versions = versions
        return True


class _WatchedDict:
    def __init__(self, holder: dict[Any, Any]) -> None:
        self.holder = holder
        self.keys: list[Any] = []
        self.is_open_ended = False  # a key that is added counts as a change

    def remember(self) -> None:
        self._values = list(self._read_values())
        self._last_key = self._read_last_key()

    def is_same(self) -> bool:
        if self.is_open_ended and self._read_last_key() != self._last_key:
            return False
        return all(map(operator.is_, self._read_values(), self._values))

    def _read_values(self) -> Iterator[Any]:
        return map(dict.get, itertools.repeat(self.holder), self.keys, itertools.repeat(ABSENT))

    def _read_last_key(self) -> Any:
        """The key that was added last, apart from the one that `routes.routed` sets while parts are called."""
        return next((key for key in dict.__reversed__(self.holder) if key is not _torch.CALL_OVERRIDE), None)
