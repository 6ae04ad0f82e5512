"""Reading the CSV files of PyTorch's benchmark runner, also as spreadsheets save them."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._errors import CompilehubError
from .paths import configuration_from_path, resolve_device
from .row import Configuration, NotResults, Row

_METRICS = ("speedup", "abs_latency", "compilation_latency", "compression_ratio", "eager_peak_mem", "dynamo_peak_mem")
_RESULT_COLUMNS = {"accuracy", "speedup"}  # a results file has at least one
_MISSING_VALUES = ("", "-", "na", "n/a", "#n/a", "none", "null")
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_CHARACTERS = 1 << 16


class _Header(NamedTuple):
    """A file's header row."""

    line_index: int
    delimiter: str
    columns: list[str]


def read_csv(path: Path, text: str) -> Iterator[Row]:
    """Yield a row for each line of results. Damage raises, with the file and the line."""
    text = io.StringIO(text, newline=None).read()  # universal newlines
    header_index, delimiter, columns = _find_header(path, text)
    # Lines down to the header are blanked and not dropped, so that the reader's line numbers are the file's.
    lines = (line if index > header_index else "" for index, line in enumerate(io.StringIO(text)))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    unterminated_line = text.count("\n") + 1  # a complete line ends with a newline, so none has this number
    configuration = configuration_from_path(str(path.absolute()))
    decimal_mark = "," if delimiter == ";" else "."  # spreadsheets use semicolons where the comma is the decimal mark
    row_start = 1
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            _check_quotes(cells, delimiter, columns)
            if _is_header(_column_names(cells)):  # several files were concatenated
                columns = _column_names(cells)
            elif reader.line_num == unterminated_line and _is_truncated(cells, columns):
                message = f"{path}, line {unterminated_line}: the last line is truncated, and was skipped"
                warnings.warn(message, stacklevel=2)
            elif any(cells):
                yield _parse_row(cells, columns, configuration, decimal_mark)
            row_start = reader.line_num + 1
    except (csv.Error, ValueError) as error:
        problem = "a quote is never closed" if "end of data" in str(error) else error
        raise CompilehubError(f"{path}, line {row_start}: {problem}; mend or delete that line") from None


def _find_header(path: Path, text: str) -> _Header:
    """Find the header row. A title, or Excel's `sep=` hint, may stand above it."""
    for index, line in enumerate(text[:_HEADER_SEARCH_CHARACTERS].split("\n")):
        delimiter = max(_DELIMITERS, key=line.count)
        cells = next(csv.reader([line.replace("\0", "")], delimiter=delimiter, skipinitialspace=True))
        columns = _column_names(cells)
        if _is_header(columns):
            return _Header(index, delimiter, columns)
    raise NotResults(
        f"{path}, line 1: these are not benchmark results; "
        "the header needs the column 'name', and 'accuracy' or 'speedup'"
    )


def _column_names(cells: list[str]) -> list[str]:
    """The cells spelt as the runner spells its columns: "Abs Latency" becomes "abs_latency"."""
    return ["_".join(cell.lower().split()) for cell in cells]


def _is_header(columns: list[str]) -> bool:
    return "name" in columns and not _RESULT_COLUMNS.isdisjoint(columns)


def _check_quotes(cells: list[str], delimiter: str, columns: list[str]) -> None:
    """Raise if a cell of several lines holds what looks like a whole row."""
    for cell in cells:
        for line in cell.split("\n")[1:]:
            if line.count(delimiter) >= len(columns) - 1:
                raise ValueError("a quote is not closed on its line, and takes in the rows after it")


def _is_truncated(cells: list[str], columns: list[str]) -> bool:
    """Whether a line lacks some columns, or stops in the middle of a number."""
    missing_columns = columns[len(cells) :]
    return any(missing_columns) or re.search(r"\d[.,e-]$", cells[-1]) is not None


def _parse_row(cells: list[str], columns: list[str], configuration: Configuration, decimal_mark: str) -> Row:
    fields = dict(zip(columns, cells, strict=False))
    surplus_cells = cells[len(columns) :]
    if any(surplus_cells) or _RESULT_COLUMNS.isdisjoint(fields):
        raise ValueError(f"it has {len(cells)} cells, and the header has {len(columns)}")
    if not fields.get("name"):
        raise ValueError("the model's name is empty")
    device = resolve_device(fields.get("dev"), configuration.device)
    accuracy = fields.get("accuracy", "").lower() or None
    row = Row(configuration._replace(device=device), fields["name"], accuracy=accuracy)
    for metric in _METRICS:
        cell = fields.get(metric, "")
        if cell.lower() not in _MISSING_VALUES:
            row.add_metric(metric, [_parse_number(metric, cell, decimal_mark)])
    return row


def _parse_number(metric: str, cell: str, decimal_mark: str) -> float:
    """The number in a cell.

    The mark that is not the file's `decimal_mark` is accepted where it can mean only one thing, as in "1,5" or
    "1,200.5". Where it may be either a decimal mark or a thousands separator, as in "1,200", this raises.
    """
    text = re.sub(r"[\s']", "", cell).replace("\N{MINUS SIGN}", "-").removesuffix("x")
    other_mark = "." if decimal_mark == "," else ","
    value = _to_float(text, decimal_mark, thousands_mark=other_mark)
    other_value = _to_float(text, other_mark, thousands_mark=decimal_mark)
    if value is None:
        if other_value is None:
            raise ValueError(f"{metric} is {cell!r}, which is not a number")
        return other_value
    if other_mark in text and other_value is not None:
        raise ValueError(
            f"{metric} is {cell!r}, which may be {value:g} or {other_value:g} "
            f"(write it with {decimal_mark!r} as the decimal mark, and no thousands separator)"
        )
    return value


def _to_float(text: str, decimal_mark: str, thousands_mark: str) -> float | None:
    """The value of `text` under one convention, or None if it is no number under that convention."""
    grouped = rf"-?[1-9]\d{{0,2}}(\{thousands_mark}\d{{3}})+(\{decimal_mark}\d*)?"
    if thousands_mark in text and not re.fullmatch(grouped, text):
        return None
    try:
        return float(text.replace(thousands_mark, "").replace(decimal_mark, "."))
    except ValueError:
        return None
