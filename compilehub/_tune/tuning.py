"""Carrying out a task: the export of one kind of example, and the race for who serves it."""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate, Facts
from .._catalog.selection import select
from .._records.evaluation import Evaluation
from .._search.race import Race, Ranking
from .._util import child
from .._verify.host_checks import checked_on_host
from . import replay
from .builder import CallBuilder
from .course import BACKEND, CallCourse
from .examples import Example, grown
from .export import Export
from .purity import NotExportable, model_kept, require_unchanged
from .task import Outcome, Raced, Task

_CLOSE = 1.25  # a build that is at most this much slower than the winner may still win at exact sizes
_FOR_ANY_SIZE = "for any size"


def _nothing_to_try(winner: Candidate, builder: CallBuilder, skipped: Sequence[Evaluation | None]) -> Evaluation:
    """The record that a tolerance has had no effect, which the user is warned of."""
    causes = dict.fromkeys(each.reason for each in skipped if each)
    cause = "; ".join(causes) or f"no backend in line has a less precise variant on {builder.graph.device}"
    reason = f"the tolerance has no variant to try, so the model stays exact: {cause}"
    return Evaluation(Candidate(winner.backend, role="optional", precision="lower"), "untried", reason)


class Tuning:
    """One task, carried out in this process. `begin` is told of each step."""

    def __init__(self, task: Task, begin: Callable[[str], None]) -> None:
        self._task = task
        self._begin = begin
        self._watcher = task.new_watcher()
        self._start = time.monotonic()

    def run(self) -> Outcome:
        self._begin("exporting")
        examples = self._task.examples
        export = self._export(examples)
        covered = [i for i, example in enumerate(examples) if example is export.example or export.covers(example)]
        with model_kept(self._task.model):  # calls at other sizes may add to a cache
            exports = self._tune_export(export, [examples[index] for index in covered])
        self._watcher.accept()
        return Outcome(exports, covered)

    def _export(self, examples: Sequence[Example]) -> Export:
        """An export that covers the first kind of example, with as many sizes free as can be."""
        alike = [example for example in examples if example.key == examples[0].key]
        example = min(alike, key=lambda each: sum(size < 2 for shape in each.shapes for size in shape))
        if self._takes_varying_sizes():
            model = self._task.model
            with model_kept(model), checked_on_host(model, example.tensors):
                larger = grown(example, lambda each: self._task.signature.call(model.forward, each.arguments()))
            attempts = [example] if larger is example else [larger, example]
            rank = max((tensor.dim() for tensor in example.tensors), default=0)
            # A size may be used in a way that cannot be traced. That is most often the last one, and seldom the batch.
            free_dims_to_try = [None, *(count for count in (2, 1) if count < rank)]
            for free_dims, attempt in itertools.product(free_dims_to_try, attempts):
                with contextlib.suppress(NotExportable):
                    export = Export(self._task, self._watcher, attempt, free_dims)
                    is_own = attempt is example and export.sizes.fit(example.shapes)  # torch's conditions may be wrong
                    if is_own or export.covers(example):
                        return export
        return Export(self._task, self._watcher, example, free_dims=0)

    def _takes_varying_sizes(self) -> bool:
        """Whether the first backend in the plan supports dynamic shapes. In a race, whether any does."""
        platform = str(self._task.device)
        plan, backends, _ = select(Facts(platform, exported=True), self._task.request.backend, frozen=True)
        compilers = [backends[each.backend] for each in plan.viable if not each.is_last_resort]
        can_vary = [
            each._manifest.capabilities_on(platform).dynamic_shapes for each in compilers if not each._why_absent
        ]
        return not can_vary or (any(can_vary) if plan.measure else can_vary[0])

    def _tune_export(self, export: Export, examples: list[Example]) -> list[Raced]:
        """Race the candidates for an export. One for the examples' exact sizes comes before it, if that is faster."""
        builder = CallBuilder(export, examples, self._task.request, self._task.budget)
        require_unchanged(self._watcher)  # the builder has made calls at other sizes
        if self._task.budget:
            builder.require_usable_metric()
        race = self._new_race(builder)
        order, reserves = self._race_exact_builds(builder, race)
        if self._task.budget:
            order = self._race_variants(builder, race, order)

        static = None
        has_exact_sizes = self._task.is_given and all(each.shapes == examples[0].shapes for each in examples)
        if builder.plan.measure and export.sizes.free and has_exact_sizes:
            static = self._tune_for_exact_sizes(examples, order, race.results[order[0].candidate])
        general = self._finish(builder, race, order, reserves)
        return [static, general] if static else [general]

    def _new_race(self, builder: CallBuilder) -> Race:
        seconds = builder.settings.search_seconds if builder.plan.measure else math.inf
        return Race(CallCourse(builder, self._watcher, self._task.ruled_out), seconds, self._begin, start=self._start)

    def _race_exact_builds(self, builder: CallBuilder, race: Race) -> tuple[list[Evaluation], list[Candidate]]:
        """The standings at full precision, and the untried candidates. Without a search, the first to pass wins."""
        if builder.plan.measure:
            race.enter(builder.entrants())
            return race.rank(race.results), []
        waiting = list(builder.plan.candidates)
        while not any(result.build for result in race.results.values()):
            race.enter([waiting.pop(0)])
        return race.rank(race.results), [candidate for candidate in waiting if not candidate.is_last_resort]

    def _race_variants(self, builder: CallBuilder, race: Race, order: list[Evaluation]) -> list[Evaluation]:
        """The standings once the less precise variants have raced the exact winner."""
        winner, *losers = order
        backends = {each.candidate.backend for each in (order if builder.plan.measure else [winner])}
        variants = [each for each in builder.entrants(less_precise=True) if each.precision and each.backend in backends]
        skipped = list(map(builder.why_skipped, variants))
        if all(skipped):
            return [*order, _nothing_to_try(winner.candidate, builder, skipped)]
        for loser in losers:
            race.results[loser.candidate] = loser  # which frees its build
        race.enter([winner.candidate, *variants])
        standings = race.rank([winner.candidate, *variants])
        if standings[0].seconds is None:  # no variant passed, so nothing was timed again
            standings[0] = winner
        # They were timed against the exact winner, which a variant may now beat.
        losers = [replace(e, reason=f"among exact builds, {e.reason}") if e.code == "slower" else e for e in losers]
        return [*standings, *losers]

    def _tune_for_exact_sizes(
        self, examples: list[Example], order: Sequence[Evaluation], winner: Evaluation
    ) -> Raced | None:
        """A second export with static shapes, or None unless a build of it beats `winner`.

        The fastest backends are tried, and those that could not take the dynamic export.
        """
        limit = _CLOSE * (order[0].seconds or 0)
        close = [
            each.candidate for each in order[:2] if each.code in ("served", "slower") and (each.seconds or 0) <= limit
        ]
        close += [each.candidate for each in order if each.code == "incapable"]
        if all(candidate.backend == EAGER for candidate in close):
            return None
        self._begin("exporting for the examples' sizes")
        export = Export(self._task, self._watcher, examples[0], free_dims=0)
        builder = CallBuilder(export, examples, self._task.request, self._task.budget)
        entrants = [each for each in builder.entrants(less_precise=True) if each in close and not each.is_last_resort]
        race = self._new_race(builder)
        general = replace(winner.candidate, variant=_FOR_ANY_SIZE)
        race.results[general] = replace(winner, candidate=general)
        race.enter([general, *entrants])
        best, *others = race.rank(race.results)
        if best.candidate == general:
            return None
        return self._finish(builder, race, [best], [], reported=[each for each in others if each.code == "slower"])

    def _finish(
        self,
        builder: CallBuilder,
        race: Race,
        order: Sequence[Evaluation],
        reserves: Sequence[Candidate],
        reported: Sequence[Evaluation] = (),
    ) -> Raced:
        export = builder.export
        winner = race.results[order[0].candidate]
        examples = builder.examples
        child.tell(BACKEND, winner.candidate.backend)
        sizes = builder.finish(winner.candidate, winner.build)
        # A variant that comes into line later would not have been held to the budget.
        in_line = [order[0], *(each for each in order[1:] if not each.candidate.precision)]
        ranking = Ranking(tuple(in_line), (*order[1:], *reported), winner, tuple(reserves))
        made_up = replay.made_for(export.flat, next(e for e in (export.example, *examples) if sizes.admit(e.shapes)))
        evaluate = CallCourse(builder, self._watcher, self._task.ruled_out).evaluate
        return Raced(builder, evaluate, ranking, export.example.key, sizes, export.layout, self._watcher, made_up)
