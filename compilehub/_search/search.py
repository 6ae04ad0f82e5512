"""Ordering a graph's candidates by speed: as for a sibling graph, as the store says, or else by a race."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .. import _torch
from .._builds.blame import device_lacks
from .._builds.builder import Builder
from .._builds.evaluate import evaluate
from .._catalog.manifest import CPU, FASTEST
from .._catalog.plan import Candidate
from .._records.evaluation import Evaluation
from .._util.memory import release_memory
from .._verify.trial import Trial
from . import store
from .key import decision_key, family_key
from .race import Race


class Ranking(NamedTuple):
    """What a search found. Where none could be run, `order` is empty."""

    order: tuple[Evaluation, ...] = ()  # the winner first
    reported: tuple[Evaluation, ...] = ()  # what the report is to show of the others
    winners_trial: Evaluation | None = None  # with its build, where that can go on to serve


class Searches:
    """One router's searches. A frame's later graphs inherit the ranking of its first."""

    def __init__(self) -> None:
        self._by_family: dict[Hashable, tuple[Evaluation, ...]] = {}

    def recall(self, builder: Builder, args: Sequence[Any]) -> Ranking | None:
        """An earlier search's ranking, if it leaves no candidate to try. `args` may be fake."""
        if order := self._by_family.get(family_key(builder.graph, args)):
            winner = replace(order[0], reason="it won this frame's search at other shapes", seconds=None)
            return Ranking((winner, *order[1:]), _sort_out(builder, order)[1])
        stored = _stored(builder, args)
        newcomers, skipped = _sort_out(builder, stored)
        return self._remember(builder, args, stored, skipped) if stored and not newcomers else None

    def search(self, builder: Builder, args: Sequence[Any], trial: Trial) -> Ranking | None:
        """The ranking for this call, or None where eager raises on it, which leaves the search to a later one."""
        if known := self.recall(builder, args):
            return known
        candidates, skipped = _sort_out(builder, ())
        if len(candidates) < 2:
            return Ranking()
        if builder.keywords(first := candidates[0]) and builder.graph.device != CPU and not first.baked:
            # A mode may turn CUDA graphs on. Then nothing can be timed, and eager's run would be thrown away.
            built = evaluate(first, lambda: builder.build(first, args), None)
            if built.build and built.build.no_trial:
                return Ranking((built,), (Evaluation(Candidate(FASTEST), "untried", built.reason),), built)
        if trial.eager.error and not device_lacks(trial):
            return None
        if trial.eager.error or trial.eager.backward_error:
            return Ranking()
        if obstacle := trial.share_copies():
            return Ranking(reported=(Evaluation(Candidate(FASTEST), "untried", obstacle),))
        try:
            with _torch.compile_lock:  # another thread's compile or search would spoil the timings
                race = Race(candidates, builder, trial)
                order = race.run(_stored(builder, args))
            tried = race.results[order[0].candidate]
            if order[0].code == "served" and order[0].lasting:
                lasting = [each for each in order if each.lasting]
                store.save(decision_key(builder, args), builder.graph.frame, lasting, builder.settings.search_seconds)
            # Weights that were baked from the race's copies would keep a second model alive.
            may_serve = tried.build and not tried.build.baked
            return self._remember(builder, args, order, skipped)._replace(winners_trial=tried if may_serve else None)
        finally:
            race = tried = None  # type: ignore[assignment]
            trial.shared = []
            release_memory()  # FX graphs hold the losers in cycles

    def _remember(self, builder: Builder, args: Any, order: Sequence[Evaluation], skipped: Any) -> Ranking:
        self._by_family[family_key(builder.graph, args)] = tuple(replace(each, cause=None) for each in order)
        return Ranking(tuple(order), (*(each for each in order if each.code != "served"), *skipped))


def _sort_out(builder: Builder, known: Sequence[Evaluation]) -> tuple[list[Candidate], tuple[Evaluation, ...]]:
    """Of the entries that `known` says nothing of: those that can run here, and the reasons of those that cannot."""
    reasons = {e: builder.why_skipped(e) for e in builder.entries() if all(e != each.candidate for each in known)}
    usable = [entry for entry, why in reasons.items() if not why]
    return usable, tuple(why for entry, why in reasons.items() if why and not entry.variant)


def _stored(builder: Builder, args: Sequence[Any]) -> list[Evaluation]:
    return store.load(decision_key(builder, args), builder.entries(), builder.settings.search_seconds)
