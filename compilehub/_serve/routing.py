"""Keeping one graph's state: applying the lifecycle's events, and telling the report and the user of each."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from .._builds.build import Build
from .._records.evaluation import Evaluation
from .._records.log import DecisionLog
from .._records.report import Decision
from . import lifecycle
from .checks import CheckPolicy
from .lifecycle import Checked, Event, Passed, State


class Route(NamedTuple):
    """All that the hot path reads. It is replaced whole, so no thread sees half of a change."""

    state: State
    run: Callable[..., Any] | None = None  # answers every call, where one build needs no guard and no check
    builds: tuple[Build, ...] = ()  # otherwise, those that answer the calls that they hold for


class Routing:
    """The route that one graph's calls take, and its decision in the report.

    Attributes:
        lock: Held to build, to try a build and to change the route; never for the real run.
    """

    def __init__(self, state: State, decision: Decision, log: DecisionLog, checks: CheckPolicy) -> None:
        self.decision = decision
        self.lock = threading.RLock()
        self._log = log
        self._checks = checks
        self.route = self._route_of(state)

    @property
    def state(self) -> State:
        return self.route.state

    def apply(self, seen: State, event: Event) -> State:
        """Replace the route after `event`, which happened in the state `seen`, and bring the report up to date."""
        with self.lock:
            before = self.state
            state = lifecycle.step(before, seen.epoch, event)
            self.route = self._route_of(state)
            if state is not before and state.phase != "released":
                self._report(before, state, event)
            return state

    def _route_of(self, state: State) -> Route:
        builds = tuple(build for build in state.current.builds if not self._checks.is_due(state, build))
        is_unguarded = len(builds) == 1 and not (builds[0].guards or builds[0].watcher)
        return Route(state, builds[0].run if is_unguarded else None, builds)

    def announce(self) -> None:
        """Put a state that was taken over from another server in the report."""
        self._describe(self.state)
        self._log.record(self.decision)

    def _describe(self, state: State) -> None:
        vars(self.decision).update(lifecycle.describe(state))
        self.decision._coverage = state.current.builds[-1].coverage if state.current.builds else None

    def _report(self, before: State, state: State, event: Event) -> None:
        decision = self.decision
        if state.epoch != before.epoch:
            decision.calls = 0
        self._describe(state)
        if isinstance(event, Checked):
            self._log.record(decision)
        if isinstance(event, Passed):
            self._log.record(decision, compiled_anew=event.counts)
            self._log.warn(decision, state.fallbacks[before.warned_count : state.warned_count], self._who_serves())

    def _who_serves(self) -> str:
        text = repr(self.decision.backend)
        if self.decision.on_cpu:
            text += f" on the CPU, moved from {self.decision.device}"
        coverage = self.decision._coverage
        return f"{text} ({coverage})" if coverage and coverage.moved else text

    def refuse(self, fallback: Evaluation) -> NoReturn:
        """Raise the error that `strict` puts in place of a fallback."""
        self._log.record(self.decision)
        self._log.raise_strict(self.decision.frame, fallback)

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """A context whose time counts as compile time, if the route changes in it."""
        start = time.perf_counter()
        route = self.route
        yield
        if self.route is not route:
            self.decision.compile_seconds += time.perf_counter() - start
