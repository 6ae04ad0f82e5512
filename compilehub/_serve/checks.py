"""Which calls of a graph are compared with eager, and whether by a trial or by an audit."""

import contextlib
import time
import weakref
from collections.abc import Iterator

from .. import _torch
from .._builds.build import Build
from .._catalog.settings import Verify
from .._graphs.graph import Graph
from .lifecycle import State

_SHARE = 0.01  # of the wall time, that sampled checks may take
_FIRST_WAIT = 0.05  # seconds

Samplers = weakref.WeakSet["Sampler"]  # those of one model, which share its 1% of the time


class Sampler:
    """The clock that tells when `verify="sampled"` is to compare another call of one graph."""

    def __init__(self, peers: Samplers) -> None:
        self._peers = peers
        self._due = time.monotonic() + _FIRST_WAIT
        peers.add(self)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @contextlib.contextmanager
    def sampling(self) -> Iterator[None]:
        """The context of a check. No other is due until enough time has passed to pay for it."""
        start = time.monotonic()
        self._due = float("inf")
        try:
            yield
        finally:
            self._due = start + (time.monotonic() - start) * len(self._peers) / _SHARE


class CheckPolicy:
    """The `verify` setting, as it bears on one graph."""

    def __init__(self, graph: Graph, verify: Verify, peers: Samplers) -> None:
        self._facts = graph.facts
        self.verify = verify if graph.auditable else False
        self.sampler = Sampler(peers) if self.verify == "sampled" else None

    def is_due(self, state: State, build: Build, is_sampled: bool = False) -> bool:
        """Whether a call of `build` is to be compared with eager."""
        if not (self.verify and state.is_exact_compiler):
            return False
        return is_sampled or self.verify == "always" or build.pending is not None

    def needs_trial(self, build: Build) -> bool:
        """Whether an extra run of `build` would show what the audit of a real call cannot."""
        return build.no_trial is None and (self._facts.needs_grad or self._facts.random)

    def is_tried_again(self, state: State, build: Build, is_sampled: bool, can_audit: bool) -> bool:
        """Whether a build that serves is to have another trial on this call."""
        if not self.is_due(state, build, is_sampled) or build.pending == "audit" or _torch.in_backward():
            return False
        return self.needs_trial(build) or not can_audit
