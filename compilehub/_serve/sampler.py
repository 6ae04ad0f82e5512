"""When `verify="sampled"` is to compare another call with eager."""

import contextlib
import time
import weakref
from collections.abc import Iterator

_SHARE = 0.01  # of the wall time
_FIRST_WAIT = 0.05


class Sampler:
    """One graph's clock. `peers` are those of one compiled model, which share its 1% of the time."""

    def __init__(self, peers: "weakref.WeakSet[Sampler]") -> None:
        self._peers, self._due = peers, time.monotonic() + _FIRST_WAIT
        peers.add(self)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @contextlib.contextmanager
    def sampling(self) -> Iterator[None]:
        """The context of an audit. No other is due until enough time has passed to pay for it."""
        start, self._due = time.monotonic(), float("inf")
        try:
            yield
        finally:
            self._due = start + (time.monotonic() - start) * len(self._peers) / _SHARE
