"""Checks that several adapters share."""

import importlib.metadata
from collections.abc import Callable
from typing import Any

from packaging.version import Version


def why_mismatched(distribution: str) -> str | None:
    """For a package whose version names the torch that it was built for. Importing the wrong one can crash."""
    theirs, ours = (Version(importlib.metadata.version(name)) for name in (distribution, "torch"))
    if theirs.release[:2] == ours.release[:2]:
        return None
    return (
        f"{distribution} {theirs} is built for torch {theirs.major}.{theirs.minor}, and torch {ours} is installed; "
        "install the two with the same minor version"
    )


def look_up(name: str) -> Callable[..., Any]:
    from torch._dynamo import lookup_backend

    return lookup_backend(name)


def really_compiled(graph: Any, result: Callable[..., Any], why_not: str) -> Callable[..., Any]:
    """Some backends hand the graph back when they cannot compile it, which would pass for a success."""
    if result is graph or getattr(result, "__self__", None) is graph:
        raise RuntimeError(f"it returned the graph uncompiled; {why_not}")
    return result


def refuse_keywords(**keywords: Any) -> None:
    if keywords:
        raise ValueError(f"it takes no {' or '.join(keywords)}")
