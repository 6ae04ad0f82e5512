"""The first lines of a printed report: whether compiling helped, when it pays, and what to change."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._catalog.manifest import EAGER

if TYPE_CHECKING:
    from .report import Report

_MOST_CHANGES = 3
_NOISE = 0.03
_CAUSES = ("trace_failed", "not_traced", "recompile_limit", "build_failed", "run_failed", "wrong", "unusable")


def summary(report: "Report") -> list[str]:
    """The lines that come before the report's table. There may be none."""
    lines = []
    if report.speedup is not None:
        lines.append(f"{_describe_speedup(report.speedup)} {_describe_break_even(report.break_even_calls)}")
    changes = list(dict.fromkeys(_changes(report)))[:_MOST_CHANGES]
    if changes:
        lines += ["To change:", *(f"{number}. {change}" for number, change in enumerate(changes, start=1))]
    return lines


def _describe_speedup(speedup: float) -> str:
    if abs(speedup - 1) <= _NOISE:
        return f"It made no difference: it has {speedup:.2f} times the plain model's speed."
    return f"It {'helped' if speedup > 1 else 'did not help'}: it has {speedup:.2f} times the plain model's speed."


def _describe_break_even(calls: int | None) -> str:
    return "Compiling never pays." if calls is None else f"Compiling pays after {calls:,} call(s)."


def _changes(report: "Report") -> Iterator[str]:
    """What the user could change, the most important first."""
    in_eager = [decision for decision in report.graphs if decision.backend == EAGER]
    for decision in sorted(in_eager, key=lambda each: -each.calls):
        cause = next((attempt for attempt in decision.attempts if attempt.code in _CAUSES), None)
        if cause:
            yield f"{decision.calls} call(s) of {decision.frame} ran uncompiled: {cause.reason}"
    listed = {"waiting"}  # one line for each cause leaves room for the others
    for decision in sorted(report.graphs, key=lambda each: -each.uncovered_calls):
        for code, count in Counter(decision.uncovered).most_common():
            if code not in listed:
                listed.add(code)
                yield f"Eager answered {count} call(s) of {decision.frame}: {decision._why_uncovered.get(code, code)}"
    for each in report.graph_breaks:
        yield f"Take the graph break out of {each.file}:{each.line}: {each.reason}"
    yield from report.suggestions
    if report.speedup is not None and report.speedup < 1 - _NOISE:
        yield "Use the plain model for these calls, or give each more work, as with a larger batch."
