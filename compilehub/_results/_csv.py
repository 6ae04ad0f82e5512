"""The CSV files of PyTorch's benchmark runner, also as spreadsheets save them."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from .._errors import CompilehubError
from ._paths import configuration_in, device_of
from ._row import Row

_FIGURES = ("speedup", "abs_latency", "compilation_latency", "compression_ratio", "eager_peak_mem", "dynamo_peak_mem")
_MISSING = ("", "-", "na", "n/a", "#n/a", "none", "null")


class NotResults(CompilehubError):
    """A file of some other kind."""


def read_csv(path: Path, text: str) -> Iterator[Row]:
    text = re.sub(r"""\A\s*"?sep=."?.*""", "", text, count=1)  # Excel's hint, which the header makes needless
    delimiter = max(",;\t|", key=text.lstrip("\n ").partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    last_line = text.count("\n") + 1  # a complete line ends with a newline, so none has this number
    base, header = configuration_in(str(path.absolute())), list[str]()
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if not any(cells):
                continue
            if not header:
                header = [cell.lower() for cell in cells]
                if "name" not in header or not {"accuracy", "speedup"} & set(header):
                    raise NotResults(
                        f"{path}, line {reader.line_num}: these are not benchmark results; "
                        "the header needs the column 'name', and 'accuracy' or 'speedup'"
                    )
                continue
            if [cell.lower() for cell in cells] == header:  # files that were joined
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


def _number(name: str, cell: str) -> float:
    text = re.sub(r"[\s']", "", cell).replace("\N{MINUS SIGN}", "-").removesuffix("x")
    # The last separator is the decimal one: 1,234.5 and 1.234,5 are the same number.
    whole, separator, fraction = text.replace(",", ".").rpartition(".")
    try:
        return float((whole.replace(".", "") if "," in text else whole) + separator + fraction)
    except ValueError:
        raise ValueError(f"{name} is {cell!r}, which is not a number") from None
