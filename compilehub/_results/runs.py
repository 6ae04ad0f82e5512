"""The one model of runs, which `summary` and the dashboard share.

A *case* is a model on a configuration, the machine included. A *revision* is a commit, or a run that has none.
Revisions are in the order in which they were first measured, so measuring an old commit again does not make it new.
At one revision a case's last run counts, and a case's *current* result is that of the last revision that has it.
"""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from .row import Configuration, Row

Case = tuple[Configuration, str]
_AGE_BY_NAME = {"old|base|baseline|before|prev|previous": -1, "new|after|latest|current": 1}
_COPIED_WITHIN = 10  # seconds; files that close in time were copied or checked out together


def join(parts: Iterable[Row]) -> list[Row]:
    """One row for each case at each revision, oldest revision first. Each part holds some of a row's metrics."""
    rows: dict[tuple[Configuration, str, str], Row] = {}
    first_measured: dict[str, float] = {}
    for part in parts:
        first_measured[part.revision] = min(part.timestamp or 0, first_measured.get(part.revision, float("inf")))
        row = rows.get(key := (part.configuration, part.model, part.revision))
        is_older = row is not None and (part.timestamp or 0) < (row.timestamp or 0)
        if row is None or (part.run != row.run and not is_older):
            rows[key] = part
        elif part.run == row.run:
            old, new = (part, row) if is_older else (row, part)
            row.metrics, row.timestamp = old.metrics | new.metrics, new.timestamp
            row.spread = new.spread if "speedup" in part.metrics else row.spread
            row.accuracy, row.reason = new.accuracy or old.accuracy, new.reason or old.reason
            row.served_by = new.served_by or old.served_by
    places = {revision: (time, place) for place, (revision, time) in enumerate(first_measured.items())}
    return sorted(rows.values(), key=lambda row: places[row.revision])


def current(rows: Iterable[Row]) -> dict[Case, Row]:
    """Each case's current result, of rows in the order that `join` gives."""
    return {(row.configuration, row.model): row for row in rows}


def in_runs(by_folder: Mapping[Path, Sequence[Row]]) -> Iterator[Row]:
    """The rows of CSV files, which name no run. A folder that measures a case again begins a new one."""
    times = {folder: max(file.stat().st_mtime for file in folder.glob("*") if file.is_file()) for folder in by_folder}
    has_times = bool(times) and max(times.values()) - min(times.values()) > _COPIED_WITHIN

    def age(folder: Path) -> tuple[int, float]:
        words = re.split(r"[^a-z]+", folder.name.lower())
        by_name = sum(rank for names, rank in _AGE_BY_NAME.items() if set(names.split("|")).intersection(words))
        return by_name, times[folder] * has_times

    runs: list[tuple[Path, list[Row]]] = []
    seen: set[object] = set()
    for folder in sorted(by_folder, key=age):
        measured = {(row.configuration, row.model, row.accuracy is None) for row in by_folder[folder]}
        if not runs or not seen.isdisjoint(measured):
            runs, seen = [*runs, (folder, [])], set()
        runs[-1][1].extend(by_folder[folder])
        seen |= measured
    if len(runs) > 1:
        warnings.warn(f"the CSV files hold {len(runs)} runs, and {runs[-1][0]} is taken as the newest", stacklevel=2)
    has_own_names = len({folder.name for folder, _ in runs}) == len(runs)
    for folder, rows in runs:
        for row in rows:
            row.revision = "" if len(runs) == 1 else folder.name if has_own_names else str(folder)
            yield row
