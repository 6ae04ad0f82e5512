"""`compilehub dashboard`."""

import argparse
from pathlib import Path

from .._errors import CompilehubError
from .._results.dashboard import render
from .._results.files import load
from .common import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="result files, or folders of them")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for index.html")


def run(arguments: argparse.Namespace) -> int:
    if arguments.output.is_file():
        raise CompilehubError(f"{arguments.output} is a file; -o names the folder that index.html goes in")
    rows = load(arguments.paths)
    page, draft = render(rows), arguments.output / "index.html.tmp"
    arguments.output.mkdir(parents=True, exist_ok=True)
    draft.write_text(page, encoding="utf-8")
    print(printable(f"wrote {len(rows)} results to {draft.replace(draft.with_suffix(''))}"))
    return 0
