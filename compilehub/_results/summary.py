"""Summaries by configuration, and regressions against a baseline."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .row import Configuration, Row

# The least changes that count. A speed-up must also move by more than the spreads of the two runs.
THRESHOLDS = {"speedup": 0.05, "memory": 0.15, "compile": 0.5, "compile_seconds": 2.0}
_LARGEST_VALUE = 1e300  # a mean of larger ones could overflow


def summarize(rows: Iterable[Row]) -> list[dict[str, Any]]:
    """The labels and the totals of each configuration."""
    groups: dict[Configuration, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.configuration].append(row)
    return [{**configuration._asdict(), **_totals(groups[configuration])} for configuration in sorted(groups)]


def _totals(rows: Sequence[Row]) -> dict[str, float | None]:
    """The pass count, and the means over the models that pass. What is missing is None."""
    judged = [row for row in rows if row.passed is not None]
    passing = [row for row in judged if row.passed]
    return {
        "passed": len(passing) if judged else None,
        "total": len(judged or rows),
        "speedup": _mean(rows, "speedup", statistics.geometric_mean),
        "compile_seconds": _mean(rows, "compilation_latency", statistics.fmean, above=-_LARGEST_VALUE),
        "memory_ratio": _mean(rows, "compression_ratio", statistics.fmean),
    }


def _mean(rows: Sequence[Row], metric: str, average: Callable[[list[float]], float], above: float = 0) -> float | None:
    values = [row.valid_metric(metric) for row in rows]
    usable = [value for value in values if value is not None and above < value < _LARGEST_VALUE]
    return average(usable) if usable else None


def regression(base: Row, new: Row) -> str | None:
    """Say how `new` is worse than `base` beyond the noise, or return None."""
    if base.passed and new.passed is False:
        return f"it passed, and now fails ({new.reason or new.accuracy or 'it did not run'})"

    before = base.valid_metric("speedup")
    after = new.valid_metric("speedup")
    noise = max(THRESHOLDS["speedup"], (base.spread or 0) + (new.spread or 0))
    if before and after and after < before * (1 - noise):
        return f"its speed-up fell from {before:.2f} to {after:.2f}"

    before = base.valid_metric("compression_ratio")
    after = new.valid_metric("compression_ratio")
    if before and after and after < before * (1 - THRESHOLDS["memory"]):
        return f"its memory ratio fell from {before:.2f} to {after:.2f}"

    before = base.valid_metric("compilation_latency")
    after = new.valid_metric("compilation_latency")
    if before and after and after - before > max(THRESHOLDS["compile_seconds"], before * THRESHOLDS["compile"]):
        return f"its compile time rose from {before:.1f} s to {after:.1f} s"
    return None
