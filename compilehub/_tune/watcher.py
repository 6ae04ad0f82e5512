"""Noticing, on every call and cheaply, that a model is no longer the one that was exported."""

import copy
import hashlib
import logging
import operator
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn

from .. import _torch
from .._graphs.tensors import storage_key
from .._graphs.weights import WeightWatcher, can_watch
from .._verify.reach import Reach
from .identity import Keys, checksum_of
from .interest import Interest
from .inventory import WARNING_FILTERS, Inventory
from .places import Places
from .reads import Reads
from .settings import CODE, SOURCE, settings_of

_READING_SIZES = {"shape", "size", "len", "numel", "nelement", "nbytes"}
_dtype_of = operator.attrgetter("dtype")


class _Seen(NamedTuple):
    """The latest inventory, as the quick check needs it. It is replaced whole, so threads need no lock."""

    places: Places
    weights: list[torch.Tensor]
    held: dict[int, Any]
    change: str | None  # what differs from the exported model, the weights' contents apart
    layouts: list[Any]


class ModelWatcher:
    """What a model's exported calls depend on: its weights, and each setting, global and function that they read."""

    def __init__(self, model: nn.Module, is_part: bool = False) -> None:
        self.model = model
        self._interest = Interest(is_part=is_part)
        self._asked_of: Mapping[int, set[str]] = {}
        self.accept()

    @property
    def weights(self) -> list[torch.Tensor]:
        """The tensors that the calls read."""
        return self._seen.weights

    def holds_any(self, objects: Iterable[Any]) -> bool:
        """Whether the calls can also reach one of these very objects through the model or a global."""
        return not self._seen.held.keys().isdisjoint(map(id, objects))

    def may_read_sizes(self) -> bool:
        """Whether any code that ran, outside the trusted libraries, may read a tensor's sizes."""
        return any(not _READING_SIZES.isdisjoint(code.co_names) for code, _ in self._interest.own_code())

    def add(self, reads: Reads, functions: Iterable[Any] = ()) -> bool:
        """Watch what one more call has read too, and the `functions` that it was given, as they are now.

        Returns:
            Whether that call changed a tensor that it found in the model.
        """
        for key, names in self._asked_of.items():  # with more names to follow, an object may be met by another path
            reads.asked_of[key] |= names
        self._asked_of = reads.asked_of
        self._interest.add(reads, functions)
        self.accept(reads)
        return not reads.written.isdisjoint(map(storage_key, self.weights))

    def add_everything(self) -> None:
        """Watch every attribute and tensor that can be reached from the model."""
        self._interest.read_whole.add("model")
        self.accept(Reads(storages=set(map(storage_key, Reach(self.model).tensors.values()))))

    def accept(self, reads: Reads | None = None) -> None:
        """Take the model as it is now for the one that was exported."""
        _torch.make_resizes_ask_for_memory()  # it patches `Tensor`, which would later count as a change
        inventory = Inventory(self.model, self._interest, reads)
        while inventory.has_learned:
            inventory = Inventory(self.model, self._interest, reads)
        self.generators = inventory.generators
        self._values = inventory.values
        self._paths = list(inventory.tensors)
        weights = list(inventory.tensors.values())
        unwatchable = [path for path, each in inventory.tensors.items() if not can_watch(each)]
        self.unwatchable = unwatchable[0] if unwatchable else inventory.unwatchable
        self._contents = WeightWatcher([] if self.unwatchable else weights)
        self._seen = _Seen(inventory.places, [] if self.unwatchable else weights, inventory.held, None, [])

    def for_copy(self, model: nn.Module) -> "ModelWatcher":
        """A watcher that compares another model with the exported one."""
        watcher = copy.copy(self)
        watcher.model = model
        watcher._contents = copy.copy(self._contents)
        watcher._look_again()
        return watcher

    def as_now(self) -> "ModelWatcher":
        """A watcher of the same things, which takes the model as it is now."""
        watcher = copy.copy(self)
        watcher.accept()
        return watcher

    def program(self) -> dict[str, str]:
        """A checksum of each thing that the calls depend on, with its name. Equal programs have equal checksums."""
        things = {path: value for path, value in self._values.items() if not _is_logging_setting(path, value)}
        things.update(
            {f"the weight {path}": each for path, each in zip(self._paths, self._contents.contents, strict=False)}
        )
        checksums = {checksum_of((path, value)): path for path, value in things.items()}
        return checksums | {checksum_of(code): f"the code of {code.co_name}" for code in self._interest.code}

    def is_untouched(self) -> bool:
        """Whether nothing has changed, and no object was even replaced by an equal one."""
        return self._seen.places.are_same() and self.why_stale() is None

    def why_stale(self) -> str | None:
        """What has changed, or None."""
        seen = self._seen
        if not seen.places.are_same():
            seen = self._look_again()
        if seen.change:
            return seen.change
        weights = seen.weights
        # `.data =` may change only these.
        layouts = [*map(_dtype_of, weights), *map(torch.Tensor.numel, weights), *map(torch.Tensor.stride, weights)]
        layouts += [*map(torch.Tensor.is_conj, weights), *map(torch.Tensor.is_neg, weights)]
        if layouts != seen.layouts:
            if not self._contents.has_contents_of(weights):
                return self._describe_weight(weights)
            self._seen = seen._replace(layouts=layouts)
        return None if self._contents.unchanged(weights) else self._describe_weight(weights)

    def overwritten(self) -> str | None:
        """The path of something that has another value now. An item that was added to a dict does not count."""
        now = Inventory(self.model, self._interest).values
        changed = [path for path, value in self._values.items() if now.get(path) != value]
        return next((path for path in changed if not _is_dict(self._values[path])), None)

    def replaced(self) -> str | None:
        """The path of a tensor whose place another has taken, if only an equal one."""
        now = Inventory(self.model, self._interest).tensors
        return next(
            (path for path, was in zip(self._paths, self.weights, strict=False) if now.get(path) is not was), None
        )

    def settings(self, part: str) -> dict[str, str]:
        """A checksum of each setting that the calls read and that means the same in another process, by path."""
        tensors = dict(zip(self._paths, self.weights, strict=False))
        prefix = _prefix_of(part)
        texts = settings_of(self.model, self._values, tensors, self._interest)
        return {prefix + path: hashlib.sha256(text.encode()).hexdigest()[:16] for path, text in texts.items()}

    def why_other_settings(self, stored: Mapping[str, str], part: str) -> str | None:
        """Which of the `settings` of another process's model differs here, or None."""
        settings = self.settings(part)
        other = [path for path, checksum in settings.items() if stored.get(path, checksum) != checksum]
        if other:
            return f"{other[0]} has another value"
        prefix = _prefix_of(part)
        heading = prefix + (CODE if prefix + CODE in stored else SOURCE)
        new = [path for path in settings if heading in stored and path.startswith(heading) and path not in stored]
        return f"its call runs a function that the saved one did not ({new[0]})" if new else None

    def _look_again(self) -> _Seen:
        inventory = Inventory(self.model, self._interest)
        weights = list(inventory.tensors.values())
        change = None
        if inventory.values != self._values or not all(map(can_watch, weights)):
            change = self._describe(inventory)
        self._seen = _Seen(inventory.places, weights, inventory.held, change, [])
        return self._seen

    def _describe(self, now: Inventory) -> str:
        if self.model.training:
            return "the model is in training mode"
        paths = {**self._values, **now.values}
        changed = [path for path in paths if now.values.get(path) != self._values.get(path)]
        return f"{changed[0] if changed else 'the type of a weight'} has changed since it was tuned"

    def _describe_weight(self, weights: list[torch.Tensor]) -> str:
        index = self._contents.first_change(weights)
        return f"{'a weight' if index is None else self._paths[index]} has changed since it was tuned"


def _prefix_of(part: str) -> str:
    return f"{part}: " if part else ""


def _is_logging_setting(path: str, value: Any) -> bool:
    """Whether it is a setting of logs or warnings. A call that they let write anything is not exported."""
    kind = value[0] if isinstance(value, tuple) else None
    return path == WARNING_FILTERS or (isinstance(kind, type) and issubclass(kind, logging.Logger))


def _is_dict(value: Any) -> bool:
    return isinstance(value, tuple) and isinstance(value[1], Keys)
