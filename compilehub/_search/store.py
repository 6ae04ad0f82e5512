"""The decisions of searches on disk: one JSON file each, replaced atomically, so processes need no lock."""

import hashlib
import json
import math
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from .._catalog.plan import Candidate
from .._catalog.settings import cache_dir
from .._errors import CompilehubError, summarize
from .._records.evaluation import OUTCOMES, Evaluation
from .._records.report import Outcome
from .._util.files import read_bytes, write_atomically

FORMAT = 1
_LIMIT = 1 << 20
_NOTE = " (a stored decision)"
_warned: set[tuple[str, Path]] = set()


def folder() -> Path:
    """Where the decisions are."""
    return cache_dir() / "decisions"


def files() -> list[Path]:
    """The files in that folder with names of ours, in case it is shared."""
    return sorted(path for path in folder().glob("*.json") if len(path.stem) == 32 and path.stem.isalnum())


def load(key: Mapping[str, Any], candidates: Sequence[Candidate], budget: float) -> list[Evaluation]:
    """The stored results that still hold, the winner first. A candidate that has none is to be tried again."""
    path = _path(key)
    try:
        record = read(path)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (OSError, CompilehubError) as error:
        _warn_once("read", f"the stored decision {path} is ignored ({summarize(error)}); the search runs again")
        return []
    has_more_time = record["exhausted_budget"] is None or budget > record["exhausted_budget"]
    planned = {candidate: candidate for candidate in candidates}
    results = []
    for entry in record["standings"]:
        candidate = planned.get(Candidate(entry["backend"], entry["variant"]))
        if candidate is None:
            return []
        code = entry.get("code")
        if code in OUTCOMES and not (code == "untried" and has_more_time):
            results.append(Evaluation(candidate, code, entry["reason"] + _NOTE, seconds=entry["seconds"]))
    return results


def save(key: Mapping[str, Any], frame: str, results: Sequence[Evaluation], budget: float) -> None:
    """Store a search's results, the winner first. A cache that cannot be written costs a warning."""
    standings = [
        {"backend": each.candidate.backend, "variant": each.candidate.variant, "outcome": each.outcome}
        | {"reason": each.reason.removesuffix(_NOTE), "seconds": each.seconds, "code": each.code}
        for each in results
    ]
    exhausted = budget if any(each.code == "untried" for each in results) else None
    record = {"format": FORMAT, "key": key, "frame": frame, "standings": standings, "exhausted_budget": exhausted}
    try:
        write_atomically(_path(key), json.dumps({**record, "created": time.time()}, indent=1))
    except OSError as error:
        remedy = "so the next process searches again; set COMPILEHUB_CACHE_DIR to a writable folder"
        _warn_once("write", f"cannot store the decision in {folder()} ({error.strerror}), {remedy}")


def read(path: Path) -> dict[str, Any]:
    """The contents of one file, checked."""
    try:
        record = json.loads(read_bytes(path, _LIMIT))
        found = record.pop("format")
        if found != FORMAT:
            raise CompilehubError(f"it has format {found!r}, and this compilehub reads {FORMAT}")
        numbers = [record["exhausted_budget"], record["created"], *(entry["seconds"] for entry in record["standings"])]
        if not all(number is None or math.isfinite(number) for number in numbers):
            raise ValueError("a number is not finite")
        for entry in record["standings"]:
            texts = entry["backend"], entry["variant"] or "", entry["reason"], entry.get("code", "")
            if not all(isinstance(text, str) for text in texts) or entry["outcome"] not in get_args(Outcome):
                raise ValueError(f"{entry} is no standing")
        if record["standings"][0]["outcome"] != "served":
            raise ValueError("it names no winner")
        return {**record, "key": dict(record["key"]), "frame": str(record["frame"]), "created": record["created"] or 0}
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise CompilehubError(f"it is damaged: {summarize(error, 100)}") from None


def _path(key: Mapping[str, Any]) -> Path:
    digest = hashlib.sha256(json.dumps([FORMAT, key], sort_keys=True).encode()).hexdigest()
    return folder() / f"{digest[:32]}.json"


def _warn_once(action: str, message: str) -> None:
    if (action, folder()) not in _warned:
        _warned.add((action, folder()))
        warnings.warn(f"compilehub: {message}", stacklevel=2)
