"""One configuration's results over time, and what the dashboard shows of it for two revisions."""

import bisect
from collections.abc import Mapping, Sequence
from typing import Any

from .comparison import change_of, changes, regression
from .row import Row
from .summary import FIGURES, mean_of, totals, value_of

NO_BASE = -1


class History:
    """The results of one configuration. A revision is given as its position, oldest first.

    Args:
        by_model: Each model's results, oldest first.
        positions: The position of each revision, by its name.
    """

    def __init__(self, by_model: Sequence[Sequence[Row]], positions: Mapping[str, int]) -> None:
        self._by_model = by_model
        self._places = [[positions[row.revision] for row in rows] for rows in by_model]
        self.measured = sorted({place for places in self._places for place in places})

    def _current(self, revision: int) -> list[int]:
        """For each model: which of its results is current at a revision, or -1."""
        return [bisect.bisect_right(places, revision) - 1 for places in self._places]

    def _rows_at(self, revision: int) -> list[Row]:
        return [rows[index] for rows, index in zip(self._by_model, self._current(revision), strict=True) if index >= 0]

    def trend(self) -> list[tuple[int, float | None]]:
        """The mean speed-up at each revision at which it was measured."""
        return [(revision, mean_of("speedup", self._rows_at(revision))) for revision in self.measured]

    def view(self, base: int, new: int) -> dict[str, Any]:
        """Its models and its totals at `new`, beside those at `base`. No result is compared with itself."""
        models = []
        pairs = []
        for model, (now, before) in enumerate(zip(self._current(new), self._current(base), strict=True)):
            entry: dict[str, Any] = {"model": model}
            if now >= 0:
                entry["now"] = now
            if now < 0 or self._places[model][now] != new:
                entry["missing"] = True
            if before >= 0 and before != now:
                entry["base"] = before
            if "now" in entry and "base" in entry:
                pairs.append((self._by_model[model][before], self._by_model[model][now]))
                entry.update(_verdicts(*pairs[-1]))
            if now >= 0 or before >= 0:
                models.append(entry)
        rows = self._rows_at(new)
        counts = {figure: sum(value_of(figure, row) is not None for row in rows) for figure in FIGURES}
        return {"models": models, "totals": totals(rows), "counts": counts, "shared": _shared_totals(pairs)}


def _verdicts(base: Row, new: Row) -> dict[str, Any]:
    verdicts = {"changes": changes(base, new), "regression": regression(base, new)}
    return {key: value for key, value in verdicts.items() if value}


def _shared_totals(pairs: Sequence[tuple[Row, Row]]) -> dict[str, Any]:
    """Each total on both sides, over just the models that both have it for."""
    shared: dict[str, Any] = {}
    for figure in FIGURES:
        both = [pair for pair in pairs if all(value_of(figure, row) is not None for row in pair)]
        if both:
            before, after = (mean_of(figure, side) for side in zip(*both, strict=True))
            shared[figure] = {
                "count": len(both),
                "base": before,
                "now": after,
                "change": change_of(figure, before, after),
            }
    judged = [pair for pair in pairs if all(row.passed is not None for row in pair)]
    if judged:
        before, after = (totals(side)["passed"] or 0 for side in zip(*judged, strict=True))
        change = ""
        if before != after:
            change = "better" if after > before else "worse"
        shared["passed"] = {"count": len(judged), "base": before, "now": after, "change": change}
    return shared
