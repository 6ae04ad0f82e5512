"""Patterns for operators, as manifests and tests write them."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether an overload, such as "aten.add.Tensor", is one of `patterns`: overloads, operators or wildcards."""
    operator = name.rpartition(".")[0]
    return any(fnmatchcase(name, pattern) or operator == pattern for pattern in patterns)
