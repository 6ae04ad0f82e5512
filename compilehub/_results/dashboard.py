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
from .summary import THRESHOLDS, totals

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
    times: dict[str, float | None] = {}
    groups: dict[tuple[Configuration, str], list[Row]] = defaultdict(list)
    for row in rows:
        times.setdefault(row.revision, row.timestamp)
        groups[row.configuration, row.revision].append(row)
    return {
        "thresholds": THRESHOLDS,
        "revisions": [{"name": name, "time": time} for name, time in times.items()],
        "groups": [
            {**configuration._asdict(), "revision": revision, **totals(members), "models": list(map(_model, members))}
            for (configuration, revision), members in groups.items()
        ],
    }


def _model(row: Row) -> list[Any]:
    """One model's values, in the order that `readModel` in the script takes."""
    figures = [value and float(f"{value:.5g}") for value in (*map(row.figure, _FIGURES), row.spread)]
    others = ", ".join(f"{name} {value:.4g}" for name, value in row.metrics.items() if name not in _KNOWN)
    return [row.model, row.passed, row.accuracy, row.served_by, row.reason or others, *figures]


def _chart_library() -> str:
    if importlib.util.find_spec("plotly") is None:
        warnings.warn("the page has no charts, as Plotly is missing: pip install 'compilehub[bench]'", stacklevel=2)
        return ""
    from plotly.offline import get_plotlyjs

    return base64.b64encode(gzip.compress(get_plotlyjs().encode(), compresslevel=4, mtime=0)).decode()
