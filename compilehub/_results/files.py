"""Finding and reading result files, and joining their metrics into rows."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._errors import CompilehubError
from .._util.files import decode, read_bytes
from . import runs
from .csv import NotResults, read_csv
from .row import Row
from .v3 import read_v3

SIZE_LIMIT = 256 << 20
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")


def load(paths: Iterable[Path]) -> list[Row]:
    """The results in `paths`, as `runs.join` gives them."""
    paths, from_csv = list(paths), defaultdict[Path, list[Row]](list)

    def parts() -> Iterator[Row]:
        for file, is_named in (found for path in paths for found in _files_under(path)):
            try:
                text = read_text(file)
                if text[:4096].lstrip().startswith(("{", "[")) or "json" in file.suffix.lower():
                    yield from read_v3(file, text)
                else:
                    from_csv[file.absolute().parent] += read_csv(file, text)
            except NotResults as error:
                if is_named:
                    raise
                warnings.warn(f"skipped {error}", stacklevel=2)
        yield from runs.in_runs(from_csv)

    if not (rows := runs.join(parts())):
        raise CompilehubError(f"there are no results in {', '.join(map(str, paths))}; `compilehub bench` makes some")
    for word, model in {row.accuracy: row.model for row in rows if row.has_unknown_accuracy}.items():
        warnings.warn(f"the accuracy {word!r} of {model} is no known word, so it counts as a failure", stacklevel=2)
    return rows


def read_text(path: Path) -> str:
    """The text of a result file."""
    data = read_bytes(path, SIZE_LIMIT, "split it into several files")
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
        raise NotResults(f"{path} is an archive or a workbook; unpack it, or save it as CSV")
    return decode(data, path)


def _files_under(path: Path) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether the user named it. In a folder, one of another kind is only skipped."""
    if not path.exists():
        raise CompilehubError(f"there is no file or folder {str(path)!r}")
    if not path.is_dir():
        yield path, True
    for file in sorted(path.rglob("*")):
        is_hidden = any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
        if file.suffix.lower() in _SUFFIXES and file.is_file() and not is_hidden:
            yield file, False
