"""Tuning decisions on disk: one JSON file each, replaced atomically, so processes need no lock."""

import contextlib
import hashlib
import json
import math
import os
import time
import uuid
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

from .._catalog.settings import cache_dir
from .._errors import CompilehubError, summarize
from .._records.report import Outcome
from .._util.text import decode

FORMAT = 1
_LIMIT = 1 << 20
_warned: set[tuple[str, Path]] = set()


@dataclass(frozen=True)
class Standing:
    """How one candidate fared in a search."""

    backend: str
    variant: str | None
    outcome: Outcome
    reason: str
    seconds: float | None = None


@dataclass(frozen=True)
class Tuning:
    frame: str
    standings: tuple[Standing, ...]  # the winner first
    exhausted_budget: float | None = None  # where the time budget cut the search short
    created: float = 0.0


def folder() -> Path:
    return cache_dir() / "decisions"


def load(key: Mapping[str, Any]) -> Tuning | None:
    path = _path(key)
    try:
        return read(path)[1]
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, CompilehubError) as error:
        _warn_once("read", f"the stored decision {path} is ignored ({summarize(error)}); the search runs again")
        return None


def save(key: Mapping[str, Any], tuning: Tuning) -> None:
    path = _path(key)
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    record = {"format": FORMAT, "key": key, **asdict(tuning), "created": time.time()}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps(record, indent=1), encoding="utf-8")
        os.replace(draft, path)
    except OSError as error:
        _warn_once(
            "write",
            f"cannot store the decision in {path.parent} ({error.strerror}), so the next process searches again; "
            "set COMPILEHUB_CACHE_DIR to a writable folder",
        )
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def read(path: Path) -> tuple[dict[str, Any], Tuning]:
    with path.open("rb") as file:
        data = file.read(_LIMIT + 1)
    if len(data) > _LIMIT:
        raise CompilehubError("it is larger than the limit of 1 MiB")
    try:
        record = json.loads(decode(data))
        if record["format"] != FORMAT:
            raise CompilehubError(f"it has format {record['format']!r}, and this compilehub reads {FORMAT}")
        standings = tuple(map(_standing, record["standings"]))
        if standings[0].outcome != "served":
            raise ValueError("it names no winner")
        budget, created = _number(record["exhausted_budget"]), _number(record["created"]) or 0.0
        return dict(record["key"]), Tuning(str(record["frame"]), standings, budget, created)
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise CompilehubError(f"it is damaged: {summarize(error, 100)}") from None


def files(pattern: str = "*.json") -> list[Path]:
    """Only those with names of ours, in case the folder is shared."""
    return sorted(path for path in folder().glob(pattern) if len(path.stem) == 32 and path.stem.isalnum())


def _standing(entry: Mapping[str, Any]) -> Standing:
    backend, variant, outcome = entry["backend"], entry["variant"], entry["outcome"]
    if not (isinstance(backend, str) and isinstance(variant, str | None) and outcome in get_args(Outcome)):
        raise ValueError(f"{entry} is no standing")
    return Standing(backend, variant, outcome, str(entry["reason"]), _number(entry["seconds"]))


def _number(value: Any) -> float | None:
    if value is not None and not math.isfinite(value):
        raise ValueError(f"{value} is not finite")
    return None if value is None else float(value)


def _path(key: Mapping[str, Any]) -> Path:
    digest = hashlib.sha256(json.dumps([FORMAT, key], sort_keys=True).encode()).hexdigest()
    return folder() / f"{digest[:32]}.json"


def _warn_once(action: str, message: str) -> None:
    if (action, folder()) not in _warned:
        _warned.add((action, folder()))
        warnings.warn(f"compilehub: {message}", stacklevel=2)
