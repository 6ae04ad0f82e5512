"""Tuning a model: an export for each kind of example, and the race for who serves it."""

import contextlib
import functools
import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from torch import nn

from .._builds.build import Build
from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate, Facts
from .._catalog.request import Request
from .._catalog.selection import select
from .._errors import CompilehubError
from .._records.evaluation import TUNING, Evaluation
from .._records.log import DecisionLog
from .._search.race import Race, Ranking
from .._serve import lifecycle
from .._serve.checks import Samplers
from .._serve.server import Server
from .._util.device import as_device
from .._util.memory import release_memory
from .._verify.state import Snapshot, random_state_kept, state_kept
from . import replay
from .budget import Budget
from .builder import CallBuilder
from .course import CallCourse
from .examples import Example, grown, record
from .export import Export
from .purity import WAY_ON, require_unchanged
from .signature import CallSignature
from .steps import why_not_saveable
from .tuned import ServedExport, Tuned
from .watcher import ModelWatcher

_MOST_EXPORTS = 8
_CLOSE = 1.25  # a build that is at most this much slower than the winner may still win at exact sizes
_FOR_ANY_SIZE = "for any size"


class Tuning:
    """One call of `tune`. `begin` is told of each step."""

    def __init__(self, model: nn.Module, request: Request, budget: Budget | None, begin: Callable[[str], None]) -> None:
        self._model = model
        self._request = request
        self._budget = budget
        self._begin = begin
        self._signature = _signature_of(model)
        self._log = DecisionLog(request.strict)
        self._samplers = Samplers()
        self._watcher = ModelWatcher(model)
        self._start = time.monotonic()
        self._reported_until = self._start  # the time that earlier decisions have taken

    def run(self, use: Callable[[nn.Module], object]) -> Tuned:
        """Tune the model for the calls that `use` makes of it."""
        self._begin("running the examples")
        examples, reasons = self._record(use)
        if not (examples or reasons):
            raise CompilehubError("there are no examples: calls is empty, or is a function that never ran forward")
        if not examples and type(self._signature) is CallSignature:
            raise CompilehubError(f"no example can be exported: {reasons[0]}. {WAY_ON}")

        served: list[ServedExport] = []
        for _ in range(_MOST_EXPORTS):
            if examples:
                self._begin("exporting")
                export = self._export(examples)
                covered = [example for example in examples if example is export.example or export.covers(example)]
                examples = [example for example in examples if all(example is not known for known in covered)]
                with state_kept(self._model):  # calls at other sizes may add to a cache
                    served += self._tune_export(export, covered)
                release_memory()
        if examples:
            reasons.append(f"they differ in more than sizes, and there are {_MOST_EXPORTS} exports already")
        if reasons:
            why = Evaluation(TUNING, "not_covered", f"it does not cover some of the examples: {'; '.join(reasons)}")
            self._log.record_plain_python(f"{type(self._model).__name__}.forward", why)
        self._watcher.accept()
        return Tuned(self._model, self._signature, served, self._log, self._watcher)

    def _record(self, use: Callable[[nn.Module], object]) -> tuple[list[Example], list[str]]:
        """The calls that `use` makes. What they merely set up, such as a cached table, stays for the export."""
        before = Snapshot(self._model)
        with random_state_kept(before):
            try:
                return record(self._model, self._signature, use)
            finally:
                if not before.has_same_buffers():
                    before.restore()

    def _export(self, examples: Sequence[Example]) -> Export:
        """An export that covers the first kind of example, with as many sizes free as can be."""
        alike = [example for example in examples if example.key == examples[0].key]
        example = min(alike, key=lambda each: sum(size < 2 for shape in each.shapes for size in shape))
        if self._takes_varying_sizes(example):
            with state_kept(self._model):
                larger = grown(example, lambda each: self._signature.call(self._model.forward, each.arguments()))
            attempts = [example] if larger is example else [larger, example]
            ranks = [tensor.dim() for tensor in example.tensors]
            # A size may be used in a way that cannot be traced. That is most often the last one, and seldom the batch.
            for free_dims, attempt in itertools.product(
                [None, *(n for n in (2, 1) if n < max(ranks, default=0))], attempts
            ):
                with contextlib.suppress(CompilehubError):
                    export = Export(self._watcher, self._signature, attempt, free_dims)
                    if attempt is example or export.covers(example):
                        return export
        return Export(self._watcher, self._signature, example, free_dims=0)

    def _takes_varying_sizes(self, example: Example) -> bool:
        """Whether the backend that is first in line does, or in a race any."""
        tensors = [*example.tensors, *self._model.parameters()]
        platform = str(as_device(next((tensor.device for tensor in tensors if not tensor.is_cpu), "cpu")))
        plan, backends, _ = select(Facts(platform, exported=True), self._request.backend, frozen=True)
        compilers = [backends[each.backend] for each in plan.viable if not each.is_last_resort]
        can_vary = [
            each._manifest.capabilities_on(platform).dynamic_shapes for each in compilers if not each._why_absent
        ]
        return not can_vary or (any(can_vary) if plan.measure else can_vary[0])

    def _tune_export(self, export: Export, examples: list[Example]) -> list[ServedExport]:
        """The servers of one export: that of a build for the examples' exact sizes, if it is faster, and its own."""
        builder = CallBuilder(export, examples, self._request, self._budget)
        require_unchanged(self._watcher)  # the builder has made calls at other sizes
        if self._budget:
            builder.require_usable_metric()
        race = self._new_race(builder)
        order, reserves = self._race_exact_builds(builder, race)
        if self._budget:
            order = self._race_variants(builder, race, order)

        static = None
        if builder.plan.measure and export.sizes.free and all(each.shapes == examples[0].shapes for each in examples):
            static = self._tune_for_exact_sizes(examples, order, race.results[order[0].candidate])
        general = self._serve(builder, race, order, reserves)
        return [static, general] if static else [general]

    def _new_race(self, builder: CallBuilder) -> Race:
        seconds = builder.settings.search_seconds if builder.plan.measure else math.inf
        return Race(CallCourse(builder, self._watcher), seconds, self._begin, start=self._start)

    def _race_exact_builds(self, builder: CallBuilder, race: Race) -> tuple[list[Evaluation], list[Candidate]]:
        """Their standings, and the candidates that had no turn. Names serve in order, so the first that passes wins."""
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
        if not variants:
            return order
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
    ) -> ServedExport | None:
        """A second export, if one of the fastest backends, or one that takes only such, is faster still with it."""
        limit = _CLOSE * (order[0].seconds or 0)
        close = [
            each.candidate for each in order[:2] if each.code in ("served", "slower") and (each.seconds or 0) <= limit
        ]
        close += [each.candidate for each in order if each.code == "incapable"]
        if all(candidate.backend == EAGER for candidate in close):
            return None
        self._begin("exporting for the examples' sizes")
        export = Export(self._watcher, self._signature, examples[0], free_dims=0)
        builder = CallBuilder(export, examples, self._request, self._budget)
        entrants = [each for each in builder.entrants(less_precise=True) if each in close and not each.is_last_resort]
        race = self._new_race(builder)
        general = replace(winner.candidate, variant=_FOR_ANY_SIZE)
        race.results[general] = replace(winner, candidate=general)
        race.enter([general, *entrants])
        best, *others = race.rank(race.results)
        if best.candidate == general:
            return None
        return self._serve(builder, race, [best], [], reported=[each for each in others if each.code == "slower"])

    def _serve(
        self,
        builder: CallBuilder,
        race: Race,
        order: Sequence[Evaluation],
        reserves: Sequence[Candidate],
        reported: Sequence[Evaluation] = (),
    ) -> ServedExport:
        """Hand a race's winner to a server, which says who of the others are fallbacks, as it does for a graph."""
        export = builder.export
        winner = race.results[order[0].candidate]
        examples = builder.examples
        sizes = builder.finish(winner.candidate, winner.build)
        state = lifecycle.start(
            replace(builder.plan, measure=True), builder.graph.device, lifecycle.State((), self._log.strict)
        )
        server = Server(builder, self._log, self._samplers, state)
        # A variant that comes into line later would not have been held to the budget.
        in_line = [order[0], *(each for each in order[1:] if not each.candidate.precision)]
        server.adopt(Ranking(tuple(in_line), (*order[1:], *reported), winner, tuple(reserves)))
        too_few = [each for each in order if each.candidate.precision and each.code == "untried"][:1]
        self._log.warn(server.routing.decision, too_few, repr(winner.candidate.backend))

        now = time.monotonic()
        server.routing.decision.compile_seconds = now - self._reported_until
        self._reported_until = now
        assert export.flat.layout
        spares = [each.candidate for each in in_line[1:] if each.code == "slower"]
        build_spare = functools.partial(_first_saveable, CallCourse(builder, self._watcher), [*spares, *reserves])
        made_up = replay.made_for(export.flat, next(e for e in (export.example, *examples) if sizes.admit(e.shapes)))
        return ServedExport(export.example.key, sizes, export.flat.layout, server, made_up, build_spare)


def _first_saveable(course: CallCourse, candidates: Sequence[Candidate]) -> Evaluation | None:
    for candidate in candidates:
        result = course.evaluate(candidate)
        build: Build | None = result.build
        if build and build.module and why_not_saveable(build.module) is None:
            return result
    return None


def _signature_of(model: nn.Module) -> CallSignature:
    is_from_transformers = any(kind.__module__.startswith("transformers.") for kind in type(model).mro())
    if is_from_transformers and hasattr(model, "generate"):
        from .decoders import DecoderSignature  # it imports transformers

        return DecoderSignature.of(model.forward)  # type: ignore[no-any-return]
    return CallSignature.of(model.forward)  # type: ignore[no-any-return]
