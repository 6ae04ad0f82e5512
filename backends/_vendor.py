"""Checks that several adapters share."""

import importlib.metadata
from collections.abc import Callable
from typing import Any

from packaging.version import Version


def why_mismatched(distribution: str) -> str | None:
    """The reason that a package was built for another torch, by its version, or None. Importing it could crash."""
    theirs, ours = (Version(importlib.metadata.version(name)) for name in (distribution, "torch"))
    if theirs.release[:2] == ours.release[:2]:
        return None
    return (
        f"{distribution} {theirs} is built for torch {theirs.major}.{theirs.minor}, and torch {ours} is installed; "
        "install the two with the same minor version"
    )


def look_up(name: str) -> Callable[..., Any]:
    """The backend that torch knows by `name`."""
    from torch._dynamo import lookup_backend

    return lookup_backend(name)


def really_compiled(graph: Any, result: Callable[..., Any], why_not: str) -> Callable[..., Any]:
    """`result`, unless it is the graph handed back, which some backends do when they cannot compile it."""
    if result is graph or getattr(result, "__self__", None) is graph:
        raise RuntimeError(f"it returned the graph uncompiled; {why_not}")
    return result


def refuse_keywords(**keywords: Any) -> None:
    """The `check_options` of a backend that takes no mode and no options."""
    if keywords:
        raise ValueError(f"it takes no {' or '.join(keywords)}")
