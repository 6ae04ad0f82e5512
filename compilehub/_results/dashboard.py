"""The dashboard: one page that holds its data, its script and its chart library."""

import base64
import bisect
import gzip
import importlib.util
import json
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from typing import Any

from .history import NO_BASE, History
from .row import Configuration, Row

_COLUMN_METRICS = ("speedup", "compilation_latency", "compression_ratio", "abs_latency")
_STANDARD_METRICS = {*_COLUMN_METRICS, "eager_peak_mem", "dynamo_peak_mem", "first_call_peak_mem"}
_MOST_COMPARISONS = 100_000  # of one case at two revisions. Only so many of the latest commits can be chosen.
_PLACEHOLDER = re.compile(r"/\*\{(\w+)\}\*/")  # such as /*{css}*/


def render(rows: Sequence[Row]) -> str:
    """The dashboard page, as HTML."""
    folder = resources.files(__package__)
    parts = {name: (folder / f"dashboard.{name}").read_text(encoding="utf-8") for name in ("html", "css", "js")}
    # With no "<" in it, no name in the data can end its element.
    parts["data"] = json.dumps(_page_data(rows), separators=(",", ":")).replace("<", "\\u003c")
    parts["charts"] = _chart_library()
    return _PLACEHOLDER.sub(lambda match: parts[match[1]], parts["html"])


def _page_data(rows: Sequence[Row]) -> dict[str, Any]:
    """The script's input: the revisions, and each configuration's results with every comparison that can be chosen."""
    times = {row.revision: row.first_measured for row in rows}
    positions = {name: position for position, name in enumerate(times)}
    by_group: dict[Configuration, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    measured_on: dict[Any, set[int]] = defaultdict(set)
    for row in rows:
        by_group[row.configuration][row.model].append(row)
        measured_on[row.configuration.hardware].add(positions[row.revision])
    case_count = sum(map(len, by_group.values()))
    oldest = max(0, len(times) - max(2, math.isqrt(_MOST_COMPARISONS // case_count)))

    groups = []
    for labels, models in by_group.items():
        history = History(list(models.values()), positions)
        revisions = sorted(measured_on[labels.hardware])
        views = {f"{base} {new}": history.view(base, new) for base, new in _choices(revisions, oldest)}
        results = [
            [name, [[positions[row.revision], *_result_values(row)] for row in own]] for name, own in models.items()
        ]
        groups.append(
            {**labels._asdict(), "models": results, "revisions": revisions, "views": views, "trend": history.trend()}
        )
    listed = [{"name": name, "time": time or None} for name, time in times.items()]
    return {"revisions": listed, "oldestChoice": oldest, "groups": groups}


def _choices(revisions: Sequence[int], oldest: int) -> set[tuple[int, int]]:
    """The pairs of a machine's revisions, as (base, new), that a choice of commits from `oldest` on can lead to."""
    first = max(0, bisect.bisect_right(revisions, oldest) - 1)
    recent = revisions[first:]
    previous = dict(zip(revisions[1:], revisions, strict=False))
    return {(base, new) for new in (NO_BASE, *recent) for base in (NO_BASE, previous.get(new, NO_BASE), *recent)}


def _result_values(row: Row) -> list[str | float | None]:
    """One result's values, in the order that `readResult` in the script takes."""
    numbers = [*map(row.valid_metric, _COLUMN_METRICS), row.spread]
    rounded = [None if number is None else float(f"{number:.5g}") for number in numbers]
    other_metrics = [f"{name} {value:.4g}" for name, value in row.metrics.items() if name not in _STANDARD_METRICS]
    note = row.reason or ", ".join(other_metrics)
    return [row.passed, row.accuracy, row.served_by, note, *rounded]


def _chart_library() -> str:
    """Plotly's script, gzipped and in base64. Empty if Plotly is not installed."""
    if importlib.util.find_spec("plotly") is None:
        warnings.warn("the page has no charts, as Plotly is missing: pip install 'compilehub[bench]'", stacklevel=2)
        return ""
    from plotly.offline import get_plotlyjs

    compressed = gzip.compress(get_plotlyjs().encode(), compresslevel=4, mtime=0)
    return base64.b64encode(compressed).decode()
