"""Carrying what one call leaves in an argument, such as a cache, over to later calls that get the same object."""

from collections.abc import Callable, Mapping
from typing import Any

from .arguments import copy_arguments, deep_copies, leaves_by_id
from .state import Snapshot


class Carried:
    """For each object that a sequence of calls has been given, the copy that the latest of those calls got."""

    def __init__(self) -> None:
        self._latest: dict[int, Any] = {}  # by the id of the user's object
        self._originals: list[Any] = []  # so that no other object gets one of those ids
        self._given = Snapshot()

    def copy(self) -> "Carried":
        copy = Carried()
        copy._latest = dict(self._latest)
        copy._originals = list(self._originals)
        return copy

    def copy_arguments(
        self, arguments: Mapping[Any, Any], edit: Callable[[Any], Any] = lambda copy: copy
    ) -> dict[Any, Any]:
        """Copies of the arguments for the next call, with the contents that earlier calls have left in them."""
        current = leaves_by_id(arguments) | self._latest
        fresh: dict[int, Any] = {}
        copies = copy_arguments(deep_copies(arguments, current), edit, fresh)
        self._latest.update({key: fresh[id(value)] for key, value in current.items() if id(value) in fresh})
        self._originals += [arguments, current]
        self._given = Snapshot(*copies.values())
        return copies

    def is_unchanged(self) -> bool:
        """Whether the latest call has left its arguments as it got them."""
        return self._given.is_current()
