"""Grouping results into runs and revisions, in the one way that `summary` and the dashboard share.

A *case* is a model on a configuration, the machine included. A *revision* is a commit, or a run that has none.
Revisions are in the order in which they were first measured, so measuring an old commit again does not make it new.
At one revision a case's last run counts, and a case's *current* result is that of the last revision that has it.
"""

import math
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .row import Configuration, Row

Case = tuple[Configuration, str]
_COPIED_WITHIN_SECONDS = 10  # files that close in time were copied or checked out together


class _CsvRun(NamedTuple):
    """The rows of one run, and the first of the folders that they came from."""

    folder: Path
    rows: list[Row]


def merge_rows(partial_rows: Iterable[Row]) -> list[Row]:
    """Merge rows that each hold some metrics into one row for each case and revision, oldest revision first."""
    rows: dict[tuple[Configuration, str, str], Row] = {}
    first_measured: dict[str, float] = {}
    for partial in partial_rows:
        first_measured[partial.revision] = min(_time(partial), first_measured.get(partial.revision, math.inf))
        key = (partial.configuration, partial.model, partial.revision)
        row = rows.get(key)
        if row is not None and row.run == partial.run:
            _merge_into(row, partial)
        elif row is None or _time(partial) >= _time(row):
            rows[key] = partial
    revisions = sorted(first_measured, key=lambda revision: first_measured[revision])
    positions = {revision: position for position, revision in enumerate(revisions)}
    for row in rows.values():
        row.first_measured = first_measured[row.revision]
    return sorted(rows.values(), key=lambda row: positions[row.revision])


def _time(row: Row) -> float:
    return row.timestamp or 0


def _merge_into(row: Row, partial: Row) -> None:
    """Add to `row` what another record of the same run says. Where both give a value, the later one counts."""
    older, newer = sorted((row, partial), key=_time)
    row.spread = newer.spread if "speedup" in newer.metrics else older.spread
    row.metrics = older.metrics | newer.metrics
    row.timestamp = newer.timestamp
    row.accuracy = newer.accuracy or older.accuracy
    row.reason = newer.reason or older.reason
    row.served_by = newer.served_by or older.served_by


def current_rows(rows: Iterable[Row]) -> dict[Case, Row]:
    """Each case's current result, from rows in the order that `merge_rows` gives."""
    return {(row.configuration, row.model): row for row in rows}


def assign_csv_revisions(rows_by_folder: Mapping[Path, Sequence[Row]]) -> Iterator[Row]:
    """Yield the rows of CSV files, oldest run first. They name no revision, so a run's folder stands in for one."""
    runs = _group_into_runs(rows_by_folder)
    if len(runs) == 1:
        yield from runs[0].rows
        return
    if runs:
        warnings.warn(
            f"the CSV files hold {len(runs)} runs, and {runs[-1].folder} is taken as the newest; "
            "if it is not, name only the folder that you mean",
            stacklevel=2,
        )
    names_are_unique = len({run.folder.name for run in runs}) == len(runs)
    for run in runs:
        for row in run.rows:
            row.revision = run.folder.name if names_are_unique else str(run.folder)
            yield row


def _group_into_runs(rows_by_folder: Mapping[Path, Sequence[Row]]) -> list[_CsvRun]:
    """Group folders into runs. A folder that measures a case again begins a new one."""
    runs: list[_CsvRun] = []
    measured_in_run: set[tuple[Configuration, str, bool]] = set()
    for folder in _oldest_first(rows_by_folder):
        rows = rows_by_folder[folder]
        # One run has two files for a case: one for accuracy, and one for performance.
        measured = {(row.configuration, row.model, row.accuracy is None) for row in rows}
        if not runs or not measured_in_run.isdisjoint(measured):
            runs.append(_CsvRun(folder, []))
            measured_in_run = set()
        runs[-1].rows.extend(rows)
        measured_in_run |= measured
    return runs


def _oldest_first(folders: Collection[Path]) -> list[Path]:
    """The folders in order of their newest files, or as given where those times tell nothing."""
    modified = {folder: _last_modified(folder) for folder in folders}
    if not modified or max(modified.values()) - min(modified.values()) <= _COPIED_WITHIN_SECONDS:
        return list(folders)
    return sorted(folders, key=lambda folder: modified[folder])


def _last_modified(folder: Path) -> float:
    # A pipe, as from the shell's <(...), has no regular file beside it.
    return max((file.stat().st_mtime for file in folder.glob("*") if file.is_file()), default=0)
