"""Arguments and output that commands share."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .._errors import printable

_MOST_FOLDED_ROWS = 1000  # folding takes a millisecond a row


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def add_timeout(parser: argparse.ArgumentParser, default: float, subject: str) -> None:
    parser.add_argument(
        "--timeout",
        type=_positive_number,
        default=default,
        metavar="SECONDS",
        help=f"the time limit of {subject} (default: %(default)g)",
    )


def _positive_number(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under `header`, each cell as plain text. On a terminal, long cells are folded to fit."""
    lines = [list(map(printable, row)) for row in (header, *rows)]
    if sys.stdout.isatty() and len(lines) <= _MOST_FOLDED_ROWS:
        _print_folded(header, lines[1:])
        return
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _print_folded(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))  # as Text, so that nothing is read as markup
    console = Console()
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


@contextlib.contextmanager
def plugins_off_stdout() -> Iterator[None]:
    """Redirect stdout to stderr. Vendor packages print banners as they load, which would spoil our output."""
    sys.stdout.flush()
    real_stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(real_stdout, 1)
        os.close(real_stdout)
