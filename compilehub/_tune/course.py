"""What the candidates for an export race on: whole calls of the examples, as a tuned model would answer them."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from .._builds.evaluate import evaluate
from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate
from .._errors import CompilehubError
from .._records.evaluation import Evaluation
from .._records.log import DecisionLog
from .._search import timing
from .._serve.checks import Samplers
from .._serve.lifecycle import CurrentCandidate, State
from .._serve.server import Server
from .._util import child
from .budget import FEWEST_EXAMPLES
from .builder import CallBuilder
from .ready import ReadyBuilder
from .served import ServedExport
from .signature import CallSignature, Named
from .tuned import Tuned
from .watcher import ModelWatcher

BACKEND = "backend"  # the kind of message in which a worker names the backend that runs next, in case it crashes
_MOST_TIMED = 6  # examples in one turn


class CallCourse:
    """The course of a race for `builder`'s export. `watcher`'s checks count toward a build's time."""

    def __init__(self, builder: CallBuilder, watcher: ModelWatcher, ruled_out: Mapping[str, tuple[str, str]]) -> None:
        self._ruled_out = ruled_out
        self._builder = builder
        self._watcher = watcher
        self._timed = builder.examples[:: math.ceil(len(builder.examples) / _MOST_TIMED)]

    def evaluate(self, candidate: Candidate) -> Evaluation:
        builder = self._builder
        if candidate.backend in self._ruled_out:
            return Evaluation(candidate, *self._ruled_out[candidate.backend])
        child.tell(BACKEND, candidate.backend)
        skipped = builder.why_skipped(candidate)
        if skipped:
            return skipped
        if candidate.precision and len(builder.examples) < FEWEST_EXAMPLES:
            reason = f"{len(builder.examples)} example(s) are too few to judge it on; give {FEWEST_EXAMPLES} calls"
            return Evaluation(candidate, "untried", reason)
        builder.graph.device.empty_cache()
        return evaluate(candidate, functools.partial(builder.build, candidate), builder.judge)

    def time(self, entrant: Evaluation) -> float:
        child.tell(BACKEND, entrant.candidate.backend)
        call = self._whole_call(entrant)
        layout = self._builder.export.flat.layout
        arguments = [example.arguments() for example in self._timed]

        def call_each() -> list[Any]:
            if layout and (layout.refills or layout.writes):  # a call uses its arguments up
                return [call(example.arguments()) for example in self._timed]
            return list(map(call, arguments))

        return timing.time_turn(call_each, self._builder.graph.device) / len(self._timed)

    def _whole_call(self, entrant: Evaluation) -> Callable[[Named], Any]:
        flat = self._builder.export.flat
        call_plain = functools.partial(flat.signature.call, flat.model.forward)
        if entrant.candidate.backend == EAGER:
            return call_plain
        tuned = self._tuned_with(entrant)

        def call_tuned(named: Named) -> Any:
            try:
                return tuned.call((), named)
            except CompilehubError as error:
                if error.code is None:
                    raise
            return call_plain(named)  # it has declined this one

        return call_tuned

    def _tuned_with(self, entrant: Evaluation) -> Tuned:
        """A private tuned model that the entrant serves, for timing."""
        export = self._builder.export
        log = DecisionLog(strict=True)
        request = replace(self._builder.request, verify=False)
        ready = ReadyBuilder(export.graph, request, entrant.candidate, lambda: entrant.build)
        serving = CurrentCandidate(passed=entrant, builds=(entrant.build,))
        server = Server(ready, log, Samplers(), State((entrant.candidate,), current=serving))
        log.decisions.append(server.routing.decision)
        timed_sizes = tuple(tuple(export.sizes.sizes_in(example.shapes)) for example in self._timed)
        sizes = replace(export.sizes, small=timed_sizes)
        served = ServedExport(export.example.key, sizes, export.layout, server, self._watcher)
        # The examples are bound already, and with no parameter declared they keep their order.
        return Tuned(export.flat.model, CallSignature((), (), ()), [served], log)
