"""Summaries by configuration."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .row import Configuration, Row

_LARGEST_VALUE = 1e300  # a mean of larger ones could overflow

# The metric behind each figure of a summary.
FIGURES = {"speedup": "speedup", "compile_seconds": "compilation_latency", "memory_ratio": "compression_ratio"}


def summarize(rows: Iterable[Row]) -> list[dict[str, Any]]:
    """The labels and the totals of each configuration."""
    groups: dict[Configuration, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.configuration].append(row)
    return [{**configuration._asdict(), **totals(groups[configuration])} for configuration in sorted(groups)]


def totals(rows: Sequence[Row]) -> dict[str, float | None]:
    """The pass count, and the means over the models that pass. What is missing is None."""
    judged = [row for row in rows if row.passed is not None]
    passing = [row for row in judged if row.passed]
    means = {figure: mean_of(figure, rows) for figure in FIGURES}
    return {"passed": len(passing) if judged else None, "total": len(judged or rows), **means}


def mean_of(figure: str, rows: Iterable[Row]) -> float | None:
    """The mean of one of the `FIGURES`, which for the speed-up is the geometric one."""
    average: Callable[[list[float]], float] = statistics.geometric_mean if figure == "speedup" else statistics.fmean
    usable = [value for value in (value_of(figure, row) for row in rows) if value is not None]
    return average(usable) if usable else None


def value_of(figure: str, row: Row) -> float | None:
    """One result's figure, where it can count toward a mean. A compile time may be below 0."""
    value = row.valid_metric(FIGURES[figure])
    least = -_LARGEST_VALUE if figure == "compile_seconds" else 0
    return value if value is not None and least < value < _LARGEST_VALUE else None
