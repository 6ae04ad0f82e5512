"""The race behind `"fastest"`, under `compile` and `tune` alike: evaluating candidates, and timing them in turns."""

import functools
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from .._catalog.plan import Candidate
from .._errors import PLUGIN_FAULTS, BadInput, is_out_of_memory, summarize
from .._records.evaluation import Evaluation
from . import timing

TIMING = "timing"  # the step in which candidates take turns
_ROUNDS = range(5, 25)
# A decision is stored, so a close race gets this long for each candidate, or this share of what the builds took.
_SECONDS_EACH = 1.5
_SHARE_OF_BUILDS = 0.3


class Ranking(NamedTuple):
    """What a search found. Where none could be run, `order` is empty."""

    order: tuple[Evaluation, ...] = ()  # the winner first
    reported: tuple[Evaluation, ...] = ()  # what the report is to show of the others
    winner: Evaluation | None = None  # its trial, with its build, where that can go on to serve
    reserves: tuple[Candidate, ...] = ()  # those that had no turn, and come after `order`


class Course(Protocol):
    """What a front end races its candidates on."""

    def evaluate(self, candidate: Candidate) -> Evaluation:
        """Build the candidate, and judge it."""

    def time(self, entrant: Evaluation) -> float | Evaluation:
        """One turn's seconds for a call of the entrant's build, or else why it drops out."""


class Race:
    """One race. Candidates enter in order of preference.

    Args:
        seconds: After so long, a candidate is built only if no other has passed.
        begin: It is told of each step.
        start: When those seconds began, if that was before now.

    Attributes:
        results: The evaluation of each candidate so far. Those with a build are still running.
    """

    def __init__(
        self, course: Course, seconds: float, begin: Callable[[str], None], start: float | None = None
    ) -> None:
        self._course = course
        self._seconds = seconds
        self._begin = begin
        self._start = time.monotonic()
        self._deadline = (start or self._start) + seconds
        self.results: dict[Candidate, Evaluation] = {}

    def enter(self, candidates: Sequence[Candidate]) -> None:
        """Evaluate those of the candidates that have no result yet."""
        for index, candidate in enumerate(candidates):
            if candidate not in self.results:
                self._begin(f"building {candidate.backend} {candidate.variant or ''}".strip())
                ahead = [self.results[other] for other in candidates[:index]]
                favorite = next((each for each in ahead if each.code in ("served", "slower")), None)
                self.results[candidate] = self._evaluate(candidate, favorite)

    def _evaluate(self, candidate: Candidate, favorite: Evaluation | None) -> Evaluation:
        """Evaluate one candidate. `favorite` is the most preferred of the earlier ones that are still in the race."""
        has_to_win = favorite is not None and not candidate.is_last_resort
        if favorite and favorite.build and favorite.build.no_trial:
            reason = "the preferred backend may not be run an extra time to compare with"
            return Evaluation(candidate, "untried", reason, lasting=False)
        if has_to_win and time.monotonic() >= self._deadline:
            reason = f"it was left untried: the time budget (search_seconds = {self._seconds:g}) was spent"
            return Evaluation(candidate, "untried", reason)
        try:
            result = self._course.evaluate(candidate)
        except BadInput:
            raise
        except PLUGIN_FAULTS as error:  # even a lack of memory, since a race holds every build at once
            return _failure(candidate, error)
        if result.build and has_to_win and not (result.verified or candidate.precision):
            # It might be fast because it is less precise.
            return replace(result, code="unverified", reason=f"it could not be verified: {result.reason}", build=None)
        return result

    def rank(self, candidates: Iterable[Candidate]) -> list[Evaluation]:
        """The standing of each candidate, with no build: the winner, the slower ones, and those that dropped out."""
        candidates = list(candidates)
        running = [candidate for candidate in candidates if self.results[candidate].build]
        if len(running) == 1:
            standings = [Evaluation(running[0], "served", "it is preferred, and has no rival", lasting=False)]
        else:
            self._begin(TIMING)
            standings = _standings(self._time(running))
        ranked = [replace(each, metric_value=self.results[each.candidate].metric_value) for each in standings]
        return [*ranked, *(self.results[each] for each in candidates if not self.results[each].build)]

    def _time(self, running: Sequence[Candidate]) -> dict[Candidate, list[float]]:
        now = time.monotonic()
        allowance = max(_SECONDS_EACH * len(running), _SHARE_OF_BUILDS * (now - self._start))
        deadline = min(self._deadline, now + allowance)
        turns = {candidate: functools.partial(self._turn, candidate) for candidate in running}
        return timing.time_in_turns(turns, _ROUNDS, deadline, drop_slow=True)

    def _turn(self, candidate: Candidate) -> float | None:
        """One turn's seconds per call, or None where the candidate drops out."""
        try:
            result = self._course.time(self.results[candidate])
        except PLUGIN_FAULTS as error:
            result = _failure(candidate, error)
        if isinstance(result, Evaluation):
            self.results[candidate] = result
            return None
        return result


def _standings(times: Mapping[Candidate, list[float]]) -> list[Evaluation]:
    """The candidates from fast to slow. The first in `times` wins unless another is clearly faster."""
    if not times:
        return []
    favorite = next(iter(times))
    winner = timing.fastest(times)
    reason = "it is the fastest"
    if winner != favorite and not timing.clearly_faster(times[winner], times[favorite]):
        winner = favorite
        reason = "it is preferred, and no other is clearly faster"
    standings = [Evaluation(winner, "served", reason, seconds=statistics.median(times[winner]))]
    slowdowns = {each: timing.slowdown(times[each], times[winner]) for each in times if each != winner}
    for each in sorted(slowdowns, key=slowdowns.__getitem__):
        reason = f"it takes {slowdowns[each]:.2f} times as long as the winner"
        standings.append(Evaluation(each, "slower", reason, seconds=statistics.median(times[each])))
    return standings


def _failure(candidate: Candidate, error: BaseException) -> Evaluation:
    code = "out_of_memory" if is_out_of_memory(error) else "run_failed"
    return Evaluation(candidate, code, summarize(error), lasting=False, cause=error.with_traceback(None))
