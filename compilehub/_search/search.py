"""Ordering a graph's candidates by speed: as for a sibling graph, as the store says, or else by a race."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from .. import _torch
from .._builds.blame import device_lacks
from .._builds.evaluate import evaluate
from .._builds.graph_builder import GraphBuilder
from .._catalog.manifest import CPU, FASTEST
from .._catalog.plan import Candidate
from .._records.evaluation import Evaluation
from .._util.memory import release_memory
from .._util.progress import progress
from .._verify.trial import Trial
from . import store
from .graph_course import GraphCourse
from .key import decision_key, family_key
from .race import Race, Ranking


class Searches:
    """One router's searches. A frame's later graphs inherit the ranking of its first."""

    def __init__(self) -> None:
        self._by_family: dict[Hashable, tuple[Evaluation, ...]] = {}

    def recall(self, builder: GraphBuilder, args: Sequence[Any]) -> Ranking | None:
        """An earlier search's ranking, if it leaves no candidate to try. `args` may be fake."""
        order = self._by_family.get(family_key(builder.graph, args))
        if order:
            winner = replace(order[0], reason="it won this frame's search at other shapes", seconds=None)
            _, skipped = _new_entrants(builder, order)
            return Ranking((winner, *order[1:]), skipped)
        stored = _stored(builder, args)
        newcomers, skipped = _new_entrants(builder, stored)
        return self._remember(builder, args, stored, skipped) if stored and not newcomers else None

    def search(self, builder: GraphBuilder, args: Sequence[Any], trial: Trial) -> Ranking | None:
        """The ranking for this call, or None where eager raises on it, which leaves the search to a later one."""
        known = self.recall(builder, args)
        if known:
            return known
        candidates, skipped = _new_entrants(builder, ())
        if len(candidates) < 2:
            return Ranking()
        first = candidates[0]
        if builder.keywords(first) and builder.graph.device != CPU and not first.baked:
            # A mode may turn CUDA graphs on. Then nothing can be timed, and eager's run would be thrown away.
            built = evaluate(first, lambda: builder.build(first, args), None)
            if built.build and built.build.no_trial:
                return Ranking((built,), (Evaluation(Candidate(FASTEST), "untried", built.reason),), built)
        if trial.eager.error and not device_lacks(trial):
            return None
        if trial.eager.failure:
            return Ranking()
        obstacle = trial.share_copies()
        if obstacle:
            return Ranking(reported=(Evaluation(Candidate(FASTEST), "untried", obstacle),))

        try:
            order, winner = _race(builder, candidates, trial)
        finally:
            trial.shared = []
            release_memory()  # FX graphs hold the losers in cycles
        if order[0].code == "served" and order[0].lasting:
            lasting = [each for each in order if each.lasting]
            store.save(decision_key(builder, args), builder.graph.frame, lasting, builder.settings.search_seconds)
        return self._remember(builder, args, order, skipped)._replace(winner=winner)

    def _remember(
        self, builder: GraphBuilder, args: Sequence[Any], order: Sequence[Evaluation], skipped: Sequence[Evaluation]
    ) -> Ranking:
        self._by_family[family_key(builder.graph, args)] = tuple(replace(each, cause=None) for each in order)
        return Ranking(tuple(order), (*(each for each in order if each.code != "served"), *skipped))


def _race(
    builder: GraphBuilder, candidates: list[Candidate], trial: Trial
) -> tuple[list[Evaluation], Evaluation | None]:
    """The candidates' standings, and the winner's trial if its build can go on to serve.

    Given a stored decision, they are timed again only if a candidate that is not in it now passes.
    """
    stored = _stored(builder, trial.args)
    # Another thread's compile or search would spoil the timings.
    with _torch.compile_lock, progress("is searching", len(candidates) + 1) as begin:
        race = Race(GraphCourse(builder, trial), builder.settings.search_seconds, begin)
        race.results = {each.candidate: each for each in stored}
        race.enter(candidates)
        if stored and not any(each.build for each in race.results.values()):
            return list(race.results.values()), None
        race.results = {key: each for key, each in race.results.items() if each.build or not each.seconds}
        race.enter(candidates)
        order = race.rank(dict.fromkeys([*candidates, *race.results]))
    winner = race.results[order[0].candidate]
    # Weights that were baked from the race's copies would keep a second model alive.
    return order, winner if winner.build and not winner.build.baked else None


def _new_entrants(builder: GraphBuilder, known: Sequence[Evaluation]) -> tuple[list[Candidate], tuple[Evaluation, ...]]:
    """The entrants that are not among the `known`: those that can run here, and why the others cannot."""
    evaluated = {each.candidate for each in known}
    reasons = {each: builder.why_skipped(each) for each in builder.entrants() if each not in evaluated}
    usable = [candidate for candidate, why in reasons.items() if not why]
    return usable, tuple(why for candidate, why in reasons.items() if why and not candidate.variant)


def _stored(builder: GraphBuilder, args: Sequence[Any]) -> list[Evaluation]:
    return store.load(decision_key(builder, args), builder.entrants(), builder.settings.search_seconds)
