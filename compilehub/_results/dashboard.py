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

_FIGURES = ("speedup", "compilation_latency", "compression_ratio", "abs_latency")
_KNOWN = {*_FIGURES, "eager_peak_mem", "dynamo_peak_mem", "first_call_peak_mem"}


def render(rows: Sequence[Row]) -> str:
    """The page, as HTML."""
    folder = resources.files(__package__)
    parts = {name: (folder / f"dashboard.{name}").read_text(encoding="utf-8") for name in ("html", "css", "js")}
    # With no "<" in it, no name in the data can end its element.
    parts["data"] = json.dumps(_data(rows), separators=(",", ":")).replace("<", "\\u003c")
    parts["charts"] = _chart_library()
    return re.sub(r"/\*\{(\w+)\}\*/", lambda match: parts[match[1]], parts["html"])


def _data(rows: Sequence[Row]) -> dict[str, Any]:
    """Each configuration's models, each with its results from old to new."""
    places, revisions = dict[str, int](), list[Any]()
    groups: dict[Configuration, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if places.setdefault(row.revision, len(places)) == len(revisions):
            revisions.append({"name": row.revision, "time": row.timestamp})
        groups[row.configuration][row.model].append([places[row.revision], *_values(row)])
    listed = [{**labels._asdict(), "models": list(models.items())} for labels, models in groups.items()]
    return {"thresholds": THRESHOLDS, "revisions": revisions, "groups": listed}


def _values(row: Row) -> list[Any]:
    """One result's values, in the order that `readResult` in the script takes."""
    figures = [value and float(f"{value:.5g}") for value in (*map(row.figure, _FIGURES), row.spread)]
    others = ", ".join(f"{name} {value:.4g}" for name, value in row.metrics.items() if name not in _KNOWN)
    return [row.passed, row.accuracy, row.served_by, row.reason or others, *figures]


def _chart_library() -> str:
    if importlib.util.find_spec("plotly") is None:
        warnings.warn("the page has no charts, as Plotly is missing: pip install 'compilehub[bench]'", stacklevel=2)
        return ""
    from plotly.offline import get_plotlyjs

    return base64.b64encode(gzip.compress(get_plotlyjs().encode(), compresslevel=4, mtime=0)).decode()
