"""Building the candidates for one export, judging them on the examples, and racing them."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from .._builds.builder import Build
from .._builds.evaluate import evaluate
from .._catalog.lineup import Lineup
from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate
from .._errors import PLUGIN_FAULTS, CompilehubError, is_out_of_memory, summarize
from .._records.evaluation import Evaluation
from .._records.log import DecisionLog
from .._records.report import Decision
from .._search import race, timing
from .._util.device import Device
from . import budget as budgets
from . import trees
from .budget import BadMetric, Budget
from .convention import Convention, Named
from .examples import Example
from .export import Export
from .tuned import ExportRoute, Tuned

_MOST_TIMED = 6  # examples in one turn


@dataclass(frozen=True)
class ExportBuild(Build):
    """A backend's callable for an export, and the calls that it holds for."""

    contract: Any = None


class Contest:
    """The candidates for one export, on the `examples` that it covers."""

    def __init__(self, export: Export, examples: Sequence[Example], lineup: Lineup, budget: Budget | None) -> None:
        self.export, self.examples, self._lineup, self._budget = export, examples, lineup, budget
        self._small = [probe for probe in export.probes(examples) if export.covers(probe)]
        self._contract = export.contract([])
        self._wanted = list(map(export.expected, examples))

    def qualify(self, candidate: Candidate) -> Evaluation:
        """Build one candidate, and judge it."""
        if candidate.backend == EAGER:
            build = ExportBuild(self.export.flat, contract=self.export.contract([*self.examples, *self._small]))
            return Evaluation(candidate, "served", "the plain model runs", build=build)
        result = evaluate(candidate, functools.partial(self._build, candidate), None)
        if not result.build:
            return result
        try:
            result = self._judge_loosely(result) if candidate.precision else self._judge_exactly(result)
        except PLUGIN_FAULTS as error:
            if isinstance(error, BadMetric) or is_out_of_memory(error):
                raise
            return Evaluation(candidate, "run_failed", summarize(error), cause=error)
        if result.code != "served":
            return replace(result, build=None)
        agrees = self._roughly_agrees if candidate.precision else self.export.agrees
        small = [*self.examples, *(probe for probe in self._small if agrees(result.build.run, probe))]
        if not all(map((contract := self.export.contract(small)).sizes.admit, (each.shapes for each in self.examples))):
            return Evaluation(candidate, "build_failed", "its build holds only for other sizes than the examples'")
        return replace(result, build=ExportBuild(result.build.run, contract=contract))

    def _build(self, candidate: Candidate) -> Build:
        backend = self._lineup.backends[candidate.backend]
        examples = budgets.split(self.examples)[0] if candidate.precision else self.examples
        build = backend._resolve(backend._manifest.export["build"])
        run = build(self.export.program, [each.tensors for each in examples], **self._lineup.keywords(candidate))
        if not callable(run):
            raise CompilehubError(f"it returned {run!r} where a callable is due")
        return Build(run)

    def _judge_exactly(self, result: Evaluation) -> Evaluation:
        export, answered = self.export, 0
        # The traced example too, which has several rows where the user's may have one.
        for example, want in [*zip(self.examples, self._wanted, strict=True), (export.example, None)]:
            try:
                if problem := export.difference(result.build.run, example, want or export.expected(example)):
                    return replace(result, code="wrong", reason=problem)
                answered += want is not None
            except FloatingPointError as error:  # the plain model would serve that call
                declined = str(error)
        if 2 * answered < len(self.examples):
            return replace(result, code="incapable", reason=f"it declines most of the examples: {declined}")
        return replace(result, check="full", reason=f"it matches eager on {answered} example(s)")

    def _judge_loosely(self, result: Evaluation) -> Evaluation:
        assert self._budget
        _, unseen = budgets.split(list(zip(self.examples, self._wanted, strict=True)))
        errors = (
            self._budget.measure(self.output(each, result.build.run(*each.tensors)), self.output(each, want))
            for each, want in unseen
        )
        mean, excess = self._budget.judge(errors)
        reason = excess or f"it is within the tolerance on {len(unseen)} examples that it had not seen"
        return replace(result, code="over_tolerance" if excess else "served", reason=reason, metric_value=mean)

    def _roughly_agrees(self, run: Callable[..., Any], probe: Example) -> bool:
        """Whether a less precise build makes sense at a small size. A fault there gives other shapes, or noise."""
        try:
            pairs = list(zip(run(*probe.tensors), self.export.expected(probe), strict=True))
        except PLUGIN_FAULTS:
            return False
        return all(a.shape == b.shape and (a.float() - b.float()).norm() <= b.float().norm() / 2 for a, b in pairs)

    def output(self, example: Example, outputs: Sequence[torch.Tensor]) -> Any:
        """What the model returns for an example, given the flat outputs."""
        named, contract = example.arguments(), self._contract
        _, tensors, containers = trees.take_apart(named)
        result = contract.results([*tensors, *(tensor.clone() for tensor in outputs)], containers, trees.find_met)
        return self.export.flat.convention.output_in(result)

    def rank(self, entrants: Sequence[Evaluation], device: Device) -> list[Evaluation]:
        """The entrants from fast to slow. The first wins unless another is clearly faster."""
        if len(entrants) == 1:
            return list(entrants)
        timed = self.examples[:: math.ceil(len(self.examples) / _MOST_TIMED)]
        calls = [self._whole_calls(entrant, timed) for entrant in entrants]
        turns = {index: functools.partial(timing.time_turn, call, device) for index, call in enumerate(calls)}
        ranking = race.rank(turns, time.monotonic() + race.SECONDS_EACH * len(turns))
        # A winner keeps the reason that tells how it was judged.
        return [
            replace(each, code=code, reason=each.reason if code == "served" else reason, seconds=seconds / len(timed))
            for each, (code, reason, seconds) in ((entrants[index], standing) for index, standing in ranking.items())
        ]

    def _whole_calls(self, entrant: Evaluation, examples: Sequence[Example]) -> Callable[[], Any]:
        """What is timed. For a build, that is the whole of a tuned call, with the checks for staleness."""
        flat, contract = self.export.flat, entrant.build.contract
        tuned = Tuned(
            flat.model, Convention((), ()), [ExportRoute(contract, Decision("", ""), entrant)], DecisionLog(True)
        )
        arguments = [example.arguments() for example in examples]

        def call(named: Named) -> Any:
            if entrant.candidate.backend != EAGER:
                try:
                    return tuned.call((), named)
                except CompilehubError:  # it declines this one
                    pass
            return flat.convention.call(flat.model.forward, named)

        if contract.refills or contract.writes:
            return lambda: [call(example.arguments()) for example in examples]
        return lambda: list(map(call, arguments))
