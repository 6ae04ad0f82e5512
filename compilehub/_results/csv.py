"""The CSV files of PyTorch's benchmark runner, also as spreadsheets save them."""

import contextlib
import csv
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from .._errors import CompilehubError
from .paths import configuration_in, device_of
from .row import Configuration, Row

_FIGURES = ("speedup", "abs_latency", "compilation_latency", "compression_ratio", "eager_peak_mem", "dynamo_peak_mem")
_MISSING = ("", "-", "na", "n/a", "#n/a", "none", "null")
_HEADER_WITHIN = 1 << 16


class NotResults(CompilehubError):
    """A file of some other kind."""


def read_csv(path: Path, text: str) -> Iterator[Row]:
    """A row for each line of results."""
    header_line, delimiter, header = _find_header(path, text)
    lines = (line if number > header_line else "" for number, line in enumerate(io.StringIO(text)))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    last_line = text.count("\n") + 1  # a complete line ends with a newline, so none has this number
    base, mark, start = configuration_in(str(path.absolute())), _decimal_mark(text, delimiter), 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            fields = dict(zip(header, cells, strict=False))
            if any(line.count(delimiter) >= len(header) - 1 for cell in cells for line in cell.split("\n")[1:]):
                raise ValueError("a quote is not closed on its line, and takes in the rows after it")
            if _is_header(names := _as_header(cells)):  # files were joined
                header = names
            elif reader.line_num == last_line and (any(header[len(cells) :]) or re.search(r"\d[.,e-]$", cells[-1])):
                warnings.warn(f"{path}, line {last_line}: the last line is truncated, and was skipped", stacklevel=2)
            elif any(cells[len(header) :]) or (any(cells) and not fields.keys() & {"accuracy", "speedup"}):
                raise ValueError(f"it has {len(cells)} cells, and the header has {len(header)}")
            elif any(cells):
                yield _row(fields, base, mark)
            start = reader.line_num + 1
    except (csv.Error, ValueError) as error:
        problem = "a quote is never closed" if "end of data" in str(error) else error
        raise CompilehubError(f"{path}, line {start}: {problem}; mend or delete that line") from None


def _row(fields: dict[str, str], base: Configuration, decimal_mark: str | None) -> Row:
    if not fields.get("name"):
        raise ValueError("the model's name is empty")
    configuration = base._replace(device=device_of(fields.get("dev"), base.device))
    row = Row(configuration, fields["name"], accuracy=fields.get("accuracy", "").lower() or None)
    for name in _FIGURES:
        if (cell := fields.get(name, "")).lower() not in _MISSING:
            row.measure(name, [_number(name, cell, decimal_mark)])
    return row


def _find_header(path: Path, text: str) -> tuple[int, str, list[str]]:
    """The header's line index, delimiter and columns. A title, or Excel's `sep=` hint, may stand above it."""
    for number, line in enumerate(text[:_HEADER_WITHIN].split("\n")):
        delimiter = max(",;\t|", key=line.count)
        header = _as_header(next(csv.reader([line.replace("\0", "")], delimiter=delimiter, skipinitialspace=True)))
        if _is_header(header):
            return number, delimiter, header
    raise NotResults(
        f"{path}, line 1: these are not benchmark results; "
        "the header needs the column 'name', and 'accuracy' or 'speedup'"
    )


def _as_header(cells: list[str]) -> list[str]:
    return ["_".join(cell.lower().split()) for cell in cells]


def _is_header(names: list[str]) -> bool:
    return "name" in names and bool({"accuracy", "speedup"} & set(names))


def _decimal_mark(text: str, delimiter: str) -> str | None:
    """The mark that the file's numbers show to be the decimal one, or None. Three digits after a mark show nothing."""
    edge = '"' if delimiter == "," else rf'["{delimiter}\n]'
    has_comma = re.search(rf"{edge} *-?(0,\d+|[\d.]+,(\d\d?|\d{{4,}}))x? *({edge}|$)", text)
    has_point = re.search(r"(?<![\w.])(0\.\d+|\d+\.(\d\d?|\d{4,}))x?(?![\w.])", text)
    is_plain = delimiter != ";" and not re.search(rf"{edge}\d+,\d{{3}}({edge}|$)", text)
    return None if has_comma and has_point else "," if has_comma else "." if has_point or is_plain else None


def _number(name: str, cell: str, decimal_mark: str | None) -> float:
    text = re.sub(r"[\s']", "", cell).replace("\N{MINUS SIGN}", "-").removesuffix("x")
    readings = {}
    for mark, group in (".,", ",."):
        with contextlib.suppress(ValueError):
            is_grouped = re.fullmatch(rf"-?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{mark}\d*)?", text)
            if group not in text or is_grouped:
                readings[mark] = float(text.replace(group, "").replace(mark, "."))
    if len(set(readings.values())) > 1 and decimal_mark is None:
        raise ValueError(f"{name} is {cell!r}, which may be {readings['.']:g} or {readings[',']:g}")
    if not readings:
        raise ValueError(f"{name} is {cell!r}, which is not a number")
    return readings.get(decimal_mark or ".", next(iter(readings.values())))
