"""The dashboard: one page that holds its data, its script and its chart library."""

import base64
import gzip
import importlib.util
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from typing import Any

from .row import Configuration, Row
from .summary import THRESHOLDS

_COLUMN_METRICS = ("speedup", "compilation_latency", "compression_ratio", "abs_latency")
_STANDARD_METRICS = {*_COLUMN_METRICS, "eager_peak_mem", "dynamo_peak_mem", "first_call_peak_mem"}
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
    """The script's input: the revisions, and each configuration's models with their results from old to new."""
    revisions: list[dict[str, Any]] = []
    revision_indices: dict[str, int] = {}
    results: dict[Configuration, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row.revision not in revision_indices:
            revision_indices[row.revision] = len(revisions)
            revisions.append({"name": row.revision, "time": row.timestamp})
        results[row.configuration][row.model].append([revision_indices[row.revision], *_result_values(row)])
    groups = [{**labels._asdict(), "models": list(models.items())} for labels, models in results.items()]
    return {"thresholds": THRESHOLDS, "revisions": revisions, "groups": groups}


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
