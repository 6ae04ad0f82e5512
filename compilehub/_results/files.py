"""Finding and reading result files, and joining their metrics into rows."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._errors import CompilehubError
from .._util.files import decode, read_bytes
from .csv import NotResults, read_csv
from .row import Configuration, Row
from .v3 import read_v3

SIZE_LIMIT = 256 << 20
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")


def load(paths: Iterable[Path]) -> list[Row]:
    """The results in `paths`, oldest first. A case that was run twice at one revision counts once, as last run."""
    rows: dict[tuple[Configuration, str, str], Row] = {}
    paths = list(paths)
    for path in paths:
        for part in _rows_under(path):
            key = (part.configuration, part.model, part.revision)
            row = rows.get(key)
            is_older = row is not None and (part.timestamp or 0) < (row.timestamp or 0)
            if row is None or (part.run != row.run and not is_older):
                rows[key] = part
            elif part.run == row.run:
                old, new = (part, row) if is_older else (row, part)
                row.metrics, row.timestamp = old.metrics | new.metrics, new.timestamp
                row.spread = new.spread if "speedup" in part.metrics else row.spread
                row.accuracy, row.reason = new.accuracy or old.accuracy, new.reason or old.reason
                row.served_by = new.served_by or old.served_by
    if not rows:
        raise CompilehubError(f"there are no results in {', '.join(map(str, paths))}; `compilehub bench` makes some")
    return sorted(rows.values(), key=lambda row: row.timestamp or 0)


def latest(rows: Iterable[Row]) -> list[Row]:
    """Each case at the last revision that has it."""
    return list({(row.configuration, row.model): row for row in rows}.values())


def read_text(path: Path) -> str:
    """The text of a result file."""
    data = read_bytes(path, SIZE_LIMIT, "split it into several files")
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
        raise NotResults(f"{path} is an archive or a workbook; unpack it, or save it as CSV")
    return decode(data, path)


def _rows_under(path: Path) -> Iterator[Row]:
    if not path.exists():
        raise CompilehubError(f"there is no file or folder {str(path)!r}")
    if not path.is_dir():
        yield from _read(path)
        return
    for file in sorted(path.rglob("*")):
        is_hidden = any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
        if file.suffix.lower() in _SUFFIXES and file.is_file() and not is_hidden:
            try:
                yield from _read(file)
            except NotResults as error:
                warnings.warn(f"skipped {error}", stacklevel=2)


def _read(path: Path) -> Iterator[Row]:
    text = read_text(path)
    is_json = text[:4096].lstrip().startswith(("{", "[")) or "json" in path.suffix.lower()
    return read_v3(path, text) if is_json else read_csv(path, text)
