"""Summaries by configuration, and regressions against a baseline."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .row import Configuration, Row

# The least changes that count. A speed-up must also move by more than the spreads of the two runs.
THRESHOLDS = {"speedup": 0.05, "memory": 0.15, "compile": 0.5, "compile_seconds": 2.0}


def summarize(rows: Iterable[Row]) -> list[dict[str, Any]]:
    """The totals of each configuration."""
    groups: dict[Configuration, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.configuration].append(row)
    return [{**configuration._asdict(), **totals(groups[configuration])} for configuration in sorted(groups)]


def totals(rows: Sequence[Row]) -> dict[str, Any]:
    """What is missing is None. Means are over the models that pass."""

    def mean(name: str, average: Callable[[list[float]], float], above: float = 0.0) -> float | None:
        values = [value for row in rows if (value := row.figure(name)) is not None and above < value < 1e300]
        return average(values) if values else None

    verdicts = [verdict for row in rows if (verdict := row.passed) is not None]
    return {
        "passed": sum(verdicts) if verdicts else None,
        "total": len(verdicts or rows),
        "speedup": mean("speedup", statistics.geometric_mean),
        "compile_seconds": mean("compilation_latency", statistics.fmean, above=-1e300),
        "memory_ratio": mean("compression_ratio", statistics.fmean),
    }


def regression(base: Row, new: Row) -> str | None:
    """How `new` is worse than `base` beyond the noise, or None."""
    if new.passed is False:
        return f"it passed, and now fails ({new.reason or new.accuracy or 'it did not run'})" if base.passed else None
    before, after = base.figure("speedup"), new.figure("speedup")
    noise = max(THRESHOLDS["speedup"], (base.spread or 0) + (new.spread or 0))
    if before and after and after < before * (1 - noise):
        return f"its speed-up fell from {before:.2f} to {after:.2f}"
    before, after = base.figure("compression_ratio"), new.figure("compression_ratio")
    if before and after and after < before * (1 - THRESHOLDS["memory"]):
        return f"its memory ratio fell from {before:.2f} to {after:.2f}"
    before, after = base.figure("compilation_latency"), new.figure("compilation_latency")
    if before and after and after - before > max(THRESHOLDS["compile_seconds"], before * THRESHOLDS["compile"]):
        return f"its compile time rose from {before:.1f} s to {after:.1f} s"
    return None
