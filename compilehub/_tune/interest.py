"""The record of which parts of a model its calls depend on."""

import types
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .bytecode import ANY_KEY, Mentions
from .queries import Query
from .reads import CodeRun, Reads, is_models_code


@dataclass
class Interest:
    """The `Reads` of all of a model's recorded calls, with objects named by their paths in place of their ids.

    So it holds for a copy of the model too.
    """

    mentions: Mentions = field(default_factory=Mentions)
    code: CodeRun = field(default_factory=CodeRun)
    names_asked: set[str] = field(default_factory=set)
    asked_of: dict[str, set[str]] = field(default_factory=dict)
    tensors: set[str] = field(default_factory=set)
    read_whole: set[str] = field(default_factory=set)
    iterated: set[str] = field(default_factory=set)
    functions: list[Any] = field(default_factory=list)  # that the calls are given
    cache_keys: dict[str, list[Any]] = field(default_factory=dict)  # of each function behind `functools.lru_cache`
    environment: set[str] = field(default_factory=set)  # the names of the variables
    queries: dict[str, Query] = field(default_factory=dict)
    warns: bool = False
    is_part: bool = False  # of a larger model, for which any hook may be collecting

    def add(self, reads: Reads, functions: Iterable[Any]) -> None:
        """Add what one more call has read by name, and the `functions` that it was given."""
        self.mentions.add(reads.mentions)
        for code, namespace in reads.code.with_globals():
            self.code.add(code, namespace)
        self.names_asked |= reads.names_asked
        self.environment |= reads.environment
        self.queries |= reads.queries
        self.warns |= reads.warns
        self.functions += [function for function in functions if function not in self.functions]

    def own_code(self) -> list[tuple[types.CodeType, dict[str, Any]]]:
        """The code that ran outside the trusted libraries, with its globals."""
        return [(code, namespace) for code, namespace in self.code.with_globals() if is_models_code(namespace)]

    def constant_keys(self, name: str) -> list[Any] | None:
        """The keys, if the code does nothing with the dict of this name but look up constants."""
        keys = self.mentions.keys.get(name)
        if not keys or ANY_KEY in keys or name in self.names_asked:
            return None
        return sorted(keys, key=repr)
