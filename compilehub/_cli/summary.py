"""`compilehub summary`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from .._errors import CompilehubError, printable
from .._results.files import load
from .._results.row import UNKNOWN, Configuration, Row
from .._results.runs import Case, current
from .._results.summary import regression, summarize
from .common import add_json, print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="result files, or folders of them")
    parser.add_argument("--baseline", action="append", type=Path, metavar="PATH", help="exit 1 on a regression from it")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    rows = current(load(arguments.paths))
    summaries = summarize(rows.values())
    regressions = _compare(current(load(arguments.baseline)), rows) if arguments.baseline else []
    if arguments.json:
        print_json([{k: v for k, v in each.items() if (k, v) != ("machine", UNKNOWN)} for each in summaries])
    else:
        labels = Configuration._fields[: None if len({each["machine"] for each in summaries}) > 1 else -1]
        cells = ([*map(each.get, labels), *_figures(each)] for each in summaries)
        print_table((*labels, "passed", "speed-up", "compile time", "memory ratio"), cells)
    for text in regressions:
        print(printable(f"regression: {text}"), file=sys.stderr if arguments.json else sys.stdout)
    if arguments.baseline and not regressions and not arguments.json:
        print("no regression beyond the noise")
    return int(bool(regressions))


def _compare(baseline: dict[Case, Row], rows: dict[Case, Row]) -> list[str]:
    if not (shared := [case for case in baseline if case in rows]):
        remedy = "results from another machine are never compared; is it the right one?"
        raise CompilehubError(f"the baseline shares no model and configuration with these results: {remedy}")
    for case in baseline:
        if case not in rows:
            print(printable(f"compilehub: warning: {_name(case)} is missing from the new results"), file=sys.stderr)
    return [f"{_name(case)}: {problem}" for case in shared if (problem := regression(baseline[case], rows[case]))]


def _name(case: Case) -> str:
    return f"{case[1]} ({' '.join(label for label in case[0] if label != UNKNOWN)})"


def _figures(summary: dict[str, Any]) -> list[str]:
    passed, total = summary["passed"], summary["total"]
    figures = {"speedup": "{:.2f}x", "compile_seconds": "{:.1f} s", "memory_ratio": "{:.2f}x"}
    return [
        "-" if passed is None else f"{passed}/{total} ({100 * passed // total}%)",
        *("-" if summary[name] is None else form.format(summary[name]) for name, form in figures.items()),
    ]
