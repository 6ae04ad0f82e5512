"""Finding and reading result files, and merging their metrics into rows."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .._errors import CompilehubError
from .._util.files import decode, read_bytes
from . import runs
from .csv import read_csv
from .row import NotResults, Row
from .v3 import read_v3

SIZE_LIMIT = 256 << 20
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_ARCHIVE_SIGNATURES = (b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")  # zip and .xlsx, gzip, .xls


def load(paths: Iterable[Path]) -> list[Row]:
    """Read files and folders of results. Returns a row for each case and revision, oldest revision first."""
    paths = list(paths)
    rows = runs.merge_rows(_read_partial_rows(paths))
    if not rows:
        raise CompilehubError(f"there are no results in {', '.join(map(str, paths))}; `compilehub bench` makes some")
    unknown_words = {row.accuracy: row.model for row in rows if row.has_unknown_accuracy}
    for word, model in unknown_words.items():
        warnings.warn(f"the accuracy {word!r} of {model} is no known word, so it counts as a failure", stacklevel=2)
    return rows


def read_text(path: Path) -> str:
    """The text of a result file."""
    data = read_bytes(path, SIZE_LIMIT, "split it into several files")
    if data.startswith(_ARCHIVE_SIGNATURES):
        raise NotResults(f"{path} is an archive or a workbook; unpack it, or save it as CSV")
    return decode(data, path)


def _read_partial_rows(paths: Sequence[Path]) -> Iterator[Row]:
    """Yield a row for each JSON record, and then one for each CSV line, whose run is known only at the end."""
    csv_rows: dict[Path, list[Row]] = defaultdict(list)
    for path in paths:
        for file in _result_files(path):
            try:
                text = read_text(file)
                if _is_json(file, text):
                    yield from read_v3(file, text)
                else:
                    csv_rows[file.absolute().parent] += read_csv(file, text)
            except NotResults as error:
                if file == path:  # the user named it, whereas a folder may hold files of other kinds
                    raise
                warnings.warn(f"skipped {error}", stacklevel=2)
    yield from runs.assign_csv_revisions(csv_rows)


def _is_json(file: Path, text: str) -> bool:
    return "json" in file.suffix.lower() or text[:4096].lstrip().startswith(("{", "["))


def _result_files(path: Path) -> Iterator[Path]:
    """Yield `path` itself, or for a folder the files under it that may hold results."""
    if not path.exists():
        raise CompilehubError(f"there is no file or folder {str(path)!r}")
    if not path.is_dir():
        yield path
        return
    for file in sorted(path.rglob("*")):
        is_hidden = any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
        if file.suffix.lower() in _SUFFIXES and file.is_file() and not is_hidden:
            yield file
