"""`compilehub summary`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from .._errors import CompilehubError, printable
from .._results.files import latest, load
from .._results.row import Configuration, Row
from .._results.summary import regression, summarize
from .common import add_json, print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="result files, or folders of them")
    parser.add_argument("--baseline", action="append", type=Path, metavar="PATH", help="exit 1 on a regression from it")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    rows = latest(load(arguments.paths))
    summaries = summarize(rows)
    regressions = _compare(latest(load(arguments.baseline)), rows) if arguments.baseline else []
    if arguments.json:
        print_json(summaries)
    else:
        print_table(
            (*Configuration._fields, "passed", "speed-up", "compile time", "memory ratio"), map(_cells, summaries)
        )
    for text in regressions:
        print(printable(f"regression: {text}"), file=sys.stderr if arguments.json else sys.stdout)
    if arguments.baseline and not regressions and not arguments.json:
        print("no regression beyond the noise")
    return int(bool(regressions))


def _compare(baseline: list[Row], rows: list[Row]) -> list[str]:
    new = {(row.configuration, row.model): row for row in rows}
    pairs = [(base, new[key]) for base in baseline if (key := (base.configuration, base.model)) in new]
    if not pairs:
        raise CompilehubError("the baseline shares no model and configuration with these results; is it the right one?")
    if absent := len(baseline) - len(pairs):
        print(f"compilehub: warning: {absent} of the baseline's results have no new one to compare", file=sys.stderr)
    found = ((row, regression(base, row)) for base, row in pairs)
    return [f"{row.model} ({' '.join(row.configuration)}): {problem}" for row, problem in found if problem]


def _cells(summary: dict[str, Any]) -> list[str]:
    passed, total = summary["passed"], summary["total"]
    figures = {"speedup": "{:.2f}x", "compile_seconds": "{:.1f} s", "memory_ratio": "{:.2f}x"}
    return [
        *(summary[field] for field in Configuration._fields),
        "-" if passed is None else f"{passed}/{total} ({100 * passed // total}%)",
        *("-" if summary[name] is None else form.format(summary[name]) for name, form in figures.items()),
    ]
