"""`compilehub summary`: summarize benchmark results, and compare them with a baseline."""

import argparse
import sys
from pathlib import Path
from typing import Any

from .._errors import CompilehubError, printable
from .._results.comparison import regression
from .._results.files import load
from .._results.row import UNKNOWN, Configuration, Row
from .._results.runs import Case, current_rows
from .._results.summary import summarize
from .common import add_json, print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="result files, or folders of them")
    parser.add_argument("--baseline", action="append", type=Path, metavar="PATH", help="exit 1 on a regression from it")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    rows = current_rows(load(arguments.paths))
    summaries = summarize(rows.values())
    regressions = []
    if arguments.baseline:
        regressions = _find_regressions(current_rows(load(arguments.baseline)), rows)

    if arguments.json:
        _print_as_json(summaries)
    else:
        _print_as_table(summaries)
        if arguments.baseline and not regressions:
            print("no regression beyond the noise")
    for text in regressions:
        print(printable(f"regression: {text}"), file=sys.stderr if arguments.json else sys.stdout)
    return 1 if regressions else 0


def _find_regressions(baseline: dict[Case, Row], rows: dict[Case, Row]) -> list[str]:
    """Describe each case that got worse, and warn of each that is missing from `rows`."""
    if baseline.keys().isdisjoint(rows):
        raise CompilehubError(
            "the baseline shares no model and configuration with these results: "
            "results from another machine are never compared; is it the right one?"
        )
    regressions = []
    for case, base in baseline.items():
        if case not in rows:
            warning = f"compilehub: warning: {_describe_case(case)} is missing from the new results"
            print(printable(warning), file=sys.stderr)
            continue
        problem = regression(base, rows[case])
        if problem:
            regressions.append(f"{_describe_case(case)}: {problem}")
    return regressions


def _describe_case(case: Case) -> str:
    configuration, model = case
    labels = " ".join(label for label in configuration if label != UNKNOWN)
    return f"{model} ({labels})"


def _print_as_json(summaries: list[dict[str, Any]]) -> None:
    for summary in summaries:
        if summary["machine"] == UNKNOWN:
            del summary["machine"]
    print_json(summaries)


def _print_as_table(summaries: list[dict[str, Any]]) -> None:
    labels = list(Configuration._fields)
    if len({summary["machine"] for summary in summaries}) == 1:
        labels.remove("machine")
    rows = [[*map(summary.get, labels), *_format_totals(summary)] for summary in summaries]
    print_table((*labels, "passed", "speed-up", "compile time", "memory ratio"), rows)


def _format_totals(summary: dict[str, Any]) -> list[str]:
    passed = summary["passed"]
    total = summary["total"]
    cells = ["-" if passed is None else f"{passed}/{total} ({100 * passed // total}%)"]
    for name, template in (("speedup", "{:.2f}x"), ("compile_seconds", "{:.1f} s"), ("memory_ratio", "{:.2f}x")):
        cells.append("-" if summary[name] is None else template.format(summary[name]))
    return cells
