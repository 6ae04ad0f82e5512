"""Arguments and output that commands share."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .._errors import printable


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def add_timeout(parser: argparse.ArgumentParser, default: float, of: str) -> None:
    parser.add_argument(
        "--timeout",
        type=positive,
        default=default,
        metavar="SECONDS",
        help=f"the time limit of {of} (default: %(default)g)",
    )


def positive(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under `header`, each cell as plain text."""
    lines = [list(map(printable, row)) for row in (header, *rows)]
    if not sys.stdout.isatty() or len(lines) > 1000:  # one line for each row; folding takes a millisecond a row
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
        return
    table, console = Table(box=None, pad_edge=False), Console()
    for title in header:
        table.add_column(title, overflow="fold")
    for line in lines[1:]:
        table.add_row(*map(Text, line))  # as Text, so that nothing is read as markup
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


@contextlib.contextmanager
def plugins_off_stdout() -> Iterator[None]:
    """Send stdout to stderr inside. Vendor packages print banners as they load, which would spoil our output."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
