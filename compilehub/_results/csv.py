"""The CSV files of PyTorch's benchmark runner, also as spreadsheets save them."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from .._errors import CompilehubError
from .paths import configuration_in, device_of
from .row import Row

_FIGURES = ("speedup", "abs_latency", "compilation_latency", "compression_ratio", "eager_peak_mem", "dynamo_peak_mem")
_MISSING = ("", "-", "na", "n/a", "#n/a", "none", "null")
_HEADER_WITHIN = 1 << 16


class NotResults(CompilehubError):
    """A file of some other kind."""


def read_csv(path: Path, text: str) -> Iterator[Row]:
    """A row for each line of results."""
    header_line, delimiter, header = _find_header(path, text)
    lines = (line if number > header_line else "" for number, line in enumerate(io.StringIO(text)))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    last_line = text.count("\n") + 1  # a complete line ends with a newline, so none has this number
    base = configuration_in(str(path.absolute()))
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if not any(cells) or _as_header(cells) == header:  # files that were joined repeat it
                continue
            fields = dict(zip(header, cells, strict=False))
            if reader.line_num == last_line and any(header[len(cells) :]):
                warnings.warn(f"{path}, line {last_line}: the last line is truncated, and was skipped", stacklevel=2)
                continue
            if any(cells[len(header) :]) or not fields.keys() & {"accuracy", "speedup"}:
                raise ValueError(f"it has {len(cells)} cells, and the header has {len(header)}")
            if not fields.get("name"):
                raise ValueError("the model's name is empty")
            configuration = base._replace(device=device_of(fields.get("dev"), base.device))
            row = Row(configuration, fields["name"], accuracy=fields.get("accuracy", "").lower() or None)
            for name in _FIGURES:
                if (cell := fields.get(name, "")).lower() not in _MISSING:
                    row.measure(name, [_number(name, cell)])
            yield row
    except (csv.Error, ValueError) as error:
        raise CompilehubError(f"{path}, line {reader.line_num}: {error}; mend or delete that line") from None


def _find_header(path: Path, text: str) -> tuple[int, str, list[str]]:
    """The header's line index, delimiter and columns. A title, or Excel's `sep=` hint, may stand above it."""
    for number, line in enumerate(text[:_HEADER_WITHIN].split("\n")):
        delimiter = max(",;\t|", key=line.count)
        header = _as_header(next(csv.reader([line.replace("\0", "")], delimiter=delimiter, skipinitialspace=True)))
        if "name" in header and {"accuracy", "speedup"} & set(header):
            return number, delimiter, header
    raise NotResults(
        f"{path}, line 1: these are not benchmark results; "
        "the header needs the column 'name', and 'accuracy' or 'speedup'"
    )


def _as_header(cells: list[str]) -> list[str]:
    return ["_".join(cell.lower().split()) for cell in cells]


def _number(name: str, cell: str) -> float:
    text = re.sub(r"[\s']", "", cell).replace("\N{MINUS SIGN}", "-").removesuffix("x")
    # The last separator is the decimal one: 1,234.5 and 1.234,5 are the same number.
    whole, separator, fraction = text.replace(",", ".").rpartition(".")
    try:
        return float((whole.replace(".", "") if "," in text else whole) + separator + fraction)
    except ValueError:
        raise ValueError(f"{name} is {cell!r}, which is not a number") from None
