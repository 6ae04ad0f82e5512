"""Telling a change of a model that lasts from a model that keeps changing."""

import time
from collections.abc import Sequence

from .._tune.served import ServedExport
from .._tune.watcher import ModelWatcher

# How long a model must stay as it is. That doubles whenever it has not.
_SHORTEST_PAUSE = 1.0
_LONGEST_PAUSE = 600.0
_PAUSE_TO_WARN_AT = 16.0
_PAYOFF_RATIO = 5  # a build has paid off once it has served so many times as long as it took to make


class Patience:
    """The back-off before a changed model is built again.

    It looks at the model twice, with a pause in between. If nothing differs, the change is taken to last.
    """

    def __init__(self) -> None:
        self._pause = _SHORTEST_PAUSE
        self._look: ModelWatcher | None = None  # the model as it was at the last look
        self._calls = 0  # that the stale builds had answered by then
        self._next_look = 0.0
        self._pays_off_at = 0.0  # the time at which the last build has paid off
        self._has_warned = False

    def is_due(self) -> bool:
        """Whether the pause is over."""
        return time.monotonic() >= self._next_look

    def has_not_changed(self) -> bool:
        """Whether the model is known to be as it was at the last look."""
        return self._look is not None and self._look.why_stale() is None

    def is_at_rest(self, stale: Sequence[ServedExport], is_awaited: bool) -> bool:
        """Take a look, and say whether to build. While the user waits, the model is taken to be at rest."""
        watcher = stale[0].watcher if stale else self._look
        if watcher is None:
            return True
        # A model that goes back and forth may be the same at both looks.
        calls = sum(export.decision.calls for export in stale)
        if self.has_not_changed() and (calls == self._calls or is_awaited):
            return True
        self._calls = calls
        self.look_at(watcher)
        return is_awaited

    def look_at(self, watcher: ModelWatcher) -> None:
        """Remember the model as it is now, and pause."""
        now = time.monotonic()
        was_in_vain = self._look is not None or now < self._pays_off_at
        self._pause = min(2 * self._pause, _LONGEST_PAUSE) if was_in_vain else _SHORTEST_PAUSE
        self._look = watcher.as_now()
        self._next_look = now + self._pause

    def note_build(self, seconds: float) -> None:
        self._look = None
        self._next_look = 0.0
        self._pays_off_at = time.monotonic() + _PAYOFF_RATIO * seconds

    def should_warn(self) -> bool:
        """Whether to warn that the model keeps changing. It is True once, when the pause has become long."""
        if self._has_warned or self._pause < _PAUSE_TO_WARN_AT:
            return False
        self._has_warned = True
        return True
