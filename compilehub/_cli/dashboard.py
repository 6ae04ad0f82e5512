"""`compilehub dashboard`: write benchmark results as one web page."""

import argparse
from pathlib import Path

from .._errors import CompilehubError, printable
from .._results.dashboard import render
from .._results.files import load
from .._util.files import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="result files, or folders of them")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for index.html")


def run(arguments: argparse.Namespace) -> int:
    if arguments.output.is_file():
        raise CompilehubError(f"{arguments.output} is a file; -o names the folder that index.html goes in")
    rows = load(arguments.paths)
    page = arguments.output / "index.html"
    write_atomically(page, render(rows))
    print(printable(f"wrote {len(rows)} results to {page}"))
    return 0
