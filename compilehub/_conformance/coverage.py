"""Which operators a backend declares, and which of them it was handed in the current check."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .. import _torch
from .._catalog.manifest import Manifest
from .._catalog.operators import Operators
from .._catalog.registry import Backend
from .._errors import CompilehubError
from .._records.report import process_decisions


def unknown_operator_notes(backend: Backend) -> list[str]:
    """A note for each operator in the backend's manifest that torch does not know, even once the backend is loaded."""
    table = backend._manifest.operators
    if table is None:
        return []
    with contextlib.suppress(CompilehubError):  # it may bring operators of its own
        backend._load(_torch.look_up_backend)
    return table.unknown(_torch.operator_names())


@contextlib.contextmanager
def _with_manifest(backend: Backend, **changes: Any) -> Iterator[None]:
    """A context in which the backend's manifest has other values."""
    manifest = backend._manifest
    backend._manifest = replace(manifest, **changes)
    try:
        yield
    finally:
        backend._manifest = manifest


def no_min_piece(backend: Backend) -> contextlib.AbstractContextManager[None]:
    """A context without `min_piece`, which would keep single operators from the backend."""
    table = backend._manifest.operators
    return _with_manifest(backend, operators=table and replace(table, min_piece=1))


def handing_only(backend: Backend, operator: str) -> contextlib.AbstractContextManager[None]:
    """A context in which the backend is handed no other operator."""
    table = backend._manifest.operators or Operators()
    only = replace(table, supported=(operator,), unsupported=(), min_piece=1, whole_first=False)
    return _with_manifest(backend, operators=only)


def was_handed_nothing(manifest: Manifest) -> bool:
    """Whether the backend takes only its declared operators, and no graph of this check had any."""
    return bool(manifest.operators) and not any(decision.pieces for decision in process_decisions)
