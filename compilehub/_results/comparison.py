"""Comparing results with earlier ones. These are the only rules, for `summary --baseline` and the dashboard alike."""

from typing import Literal

from .row import Row
from .summary import FIGURES, value_of

Change = Literal["better", "worse", ""]

# The least changes that count. A speed-up must also move by more than the spreads of the two runs.
_LEAST_SHARE = {"speedup": 0.05, "memory_ratio": 0.15, "compile_seconds": 0.5}
_LEAST_SECONDS = 2.0
_WORSE = {
    "speedup": "its speed-up fell from {:.2f} to {:.2f}",
    "memory_ratio": "its memory ratio fell from {:.2f} to {:.2f}",
    "compile_seconds": "its compile time rose from {:.1f} s to {:.1f} s",
}


def change_of(figure: str, before: float | None, after: float | None, spread: float = 0) -> Change:
    """Which way a figure has moved beyond the noise. `spread` is that of the two speed-ups together."""
    if before is None or after is None:
        return ""
    noise = before * _LEAST_SHARE[figure]
    if figure == "speedup":
        noise = max(noise, before * spread)
    if figure == "compile_seconds":
        noise = max(noise, _LEAST_SECONDS)
    if abs(after - before) <= noise:
        return ""
    has_improved = after < before if figure == "compile_seconds" else after > before
    return "better" if has_improved else "worse"


def changes(base: Row, new: Row) -> dict[str, Change]:
    """Those of one case's figures that have moved."""
    spread = (base.spread or 0) + (new.spread or 0)
    moves = {figure: change_of(figure, value_of(figure, base), value_of(figure, new), spread) for figure in FIGURES}
    return {figure: move for figure, move in moves.items() if move}


def regression(base: Row, new: Row) -> str | None:
    """Say how `new` is worse than `base` beyond the noise, or return None."""
    if base.passed and new.passed is False:
        return f"it passed, and now fails ({new.reason or new.accuracy or 'it did not run'})"
    moves = changes(base, new)
    for figure, text in _WORSE.items():
        if moves.get(figure) == "worse":
            return text.format(value_of(figure, base), value_of(figure, new))
    return None
