"""The kinds of call that a module has had and no build covers, with a bounded number of examples."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import torch

from .._graphs.tensors import size_in_bytes
from .._tune.examples import Example

_MOST_KINDS = 64  # that are counted. The least recently seen is forgotten.
_MOST_EXAMPLES = 8  # of one kind
_MOST_BYTES = 64 << 20  # of the examples, beyond the first of each kind
_MOST_DUE = 4  # kinds that have examples


@dataclass
class _Kind:
    count: int = 0
    examples: list[Example] = field(default_factory=list)


class Demand:
    """The kinds of call that one module is to be tuned for. A kind is due once it has an example."""

    def __init__(self) -> None:
        self._kinds: dict[Hashable, _Kind] = {}
        self.lock = threading.Lock()

    def count(self, kind: Hashable, tensors: Sequence[torch.Tensor], needed: int) -> bool:
        """Count a call, and say whether it is wanted as an example. That takes `needed` calls of its kind."""
        with self.lock:
            record = self._kinds.pop(kind, _Kind())
            self._kinds[kind] = record  # last, as the most recent
            record.count += 1
            if len(self._kinds) > _MOST_KINDS:
                del self._kinds[next(key for key, each in self._kinds.items() if not each.examples)]
            due = [each.examples for each in self._kinds.values() if each.examples]
            if not record.examples:
                return record.count >= needed and len(due) < _MOST_DUE
            kept = [tensor for examples in due for example in examples[1:] for tensor in example.tensors]
            is_new = all(example.shapes != [tensor.shape for tensor in tensors] for example in record.examples)
            return is_new and len(record.examples) < _MOST_EXAMPLES and size_in_bytes([*kept, *tensors]) <= _MOST_BYTES

    def add(self, kind: Hashable, example: Example) -> None:
        with self.lock:
            self._kinds.setdefault(kind, _Kind(1)).examples.append(example)

    def examples(self) -> list[Example]:
        """The examples of the kinds that are due."""
        with self.lock:
            return [example for kind in self._kinds.values() for example in kind.examples]

    def drop(self, is_done: Callable[[Example], bool]) -> None:
        """Forget some examples, and the count of any kind that then has none."""
        with self.lock:
            for key, kind in list(self._kinds.items()):
                if kind.examples:
                    kind.examples = [example for example in kind.examples if not is_done(example)]
                    if not kind.examples:
                        del self._kinds[key]
