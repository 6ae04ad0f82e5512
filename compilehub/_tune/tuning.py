"""Tuning a model: an export for each kind of example, and the search for who serves it."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from .. import _torch
from .._catalog.lineup import Lineup
from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate, Facts
from .._catalog.request import Request
from .._errors import CompilehubError
from .._graphs.capture import real_type
from .._graphs.tensors import describe_tensors
from .._records.evaluation import TUNING, Evaluation
from .._records.log import DecisionLog
from .._records.report import Decision
from .._serve import lifecycle
from .._util.device import as_device
from .._util.memory import release_memory
from .._verify.state import Snapshot, random_state_kept, state_kept
from . import replay
from .budget import FEWEST_EXAMPLES, BadMetric, Budget
from .contest import Contest
from .convention import Convention
from .examples import Example, grown, record
from .export import WAY_ON, Export
from .sizes import Sizes
from .staleness import ModelWatcher
from .tuned import Contract, ExportRoute, Tuned

_MOST_EXPORTS = 8
_CLOSE = 1.25  # a build that is at most this much slower than the winner may still win at exact sizes


class Tuning:
    """One call of `tune`. `begin` is told of each step."""

    def __init__(self, model: nn.Module, request: Request, budget: Budget | None, begin: Callable[[str], None]) -> None:
        self._model, self._request, self._budget, self._begin = model, request, budget, begin
        self._convention, self._log = Convention.of(model, model.forward), DecisionLog(request.strict)
        self._frame, self._start = f"{type(model).__name__}.forward", time.monotonic()

    def run(self, use: Callable[[nn.Module], object]) -> Tuned:
        """Tune the model for the calls that `use` makes of it."""
        self._begin("running the examples")
        examples, reasons = self._record(use)
        if not examples and (not reasons or type(self._convention) is Convention):
            why = f"no example can be exported: {reasons[0]}. {WAY_ON}" if reasons else "there are no examples"
            raise CompilehubError(
                why + ("" if reasons else ": calls is empty, or is a function that never ran forward")
            )
        routes, exports = list[ExportRoute](), 0
        while examples and exports < _MOST_EXPORTS:
            self._begin("exporting")
            export, exports = self._export(examples), exports + 1
            covered = [example for example in examples if example is export.example or export.covers(example)]
            examples = [example for example in examples if all(example is not known for known in covered)]
            routes += self._search(export, covered)
            del export
            release_memory()
        if examples:
            reasons.append(f"they differ in more than sizes, and there are {_MOST_EXPORTS} exports already")
        if reasons:
            routes.append(self._plain_route(f"it does not cover some of the examples: {'; '.join(reasons)}"))
        return Tuned(self._model, self._convention, routes, self._log)

    def _record(self, use: Callable[[nn.Module], object]) -> tuple[list[Example], list[str]]:
        """The calls that `use` makes. What they merely set up, such as a cached table, stays for the export."""
        before = Snapshot(self._model)
        with random_state_kept(before):
            try:
                return record(self._model, self._convention, use)
            finally:
                if not before.has_same_buffers():
                    before.restore()

    def _export(self, examples: Sequence[Example]) -> Export:
        """An export that covers the first kind of example, with as many sizes free as can be."""
        alike = [example for example in examples if example.key == examples[0].key]
        example = min(alike, key=lambda each: sum(size < 2 for shape in each.shapes for size in shape))
        self._require_pure(example)
        larger = grown(example, self._require_pure)
        if larger is not example:
            try:
                if (export := Export(self._model, self._convention, larger, is_static=False)).covers(example):
                    return export
            except CompilehubError:  # the example as it is may yet export
                pass
        try:
            return Export(self._model, self._convention, example, is_static=False)
        except CompilehubError:  # as where a size is used in a way that cannot be traced
            return Export(self._model, self._convention, example, is_static=True)

    def _require_pure(self, example: Example) -> None:
        """Raise if a call does something that an export would leave undone."""
        for name, module in list(_torch.modules_in(self._model).items())[1:]:
            for hook in (hook for hooks in _torch.forward_hooks_of(module) for hook in hooks.values()):
                if not str(getattr(hook, "__module__", "")).startswith(("torch.", "transformers.")):
                    raise CompilehubError(
                        f"{name[:-1]!r} has a hook, which an export would not run; remove it. {WAY_ON}"
                    )
        with state_kept(self._model), contextlib.ExitStack() as hooks:
            for module in self._model.modules():
                if isinstance(module, nn.TransformerEncoder) and module.use_nested_tensor:
                    hooks.enter_context(module.register_forward_pre_hook(_refuse_padding, with_kwargs=True))
                    if module is self._model:  # its own hooks do not run around `forward`
                        _refuse_padding(module, (), example.arguments())
            watcher, random_state = ModelWatcher(self._model), torch.get_rng_state()
            self._convention.call(self._model.forward, example.arguments())
            if not torch.equal(random_state, torch.get_rng_state()):
                raise CompilehubError(f"the model draws random numbers, so no build can be checked. {WAY_ON}")
            if change := watcher.why_stale():
                problem = f"a call changes the model's own state ({change.split(' since')[0]})"
                raise CompilehubError(f"{problem}; if that is a cache, first fill it with your largest call. {WAY_ON}")

    def _search(self, export: Export, examples: list[Example]) -> list[ExportRoute]:
        """The routes for one export: that of a build for the examples' exact sizes, if it is faster, and its own."""
        tensors = [*export.example.tensors, *self._model.parameters(), *export.expected(export.example)]
        device = as_device(next((tensor.device for tensor in tensors if not tensor.is_cpu), "cpu"))
        dtypes = frozenset(real_type(t.dtype) for t in tensors if t.is_floating_point() or t.is_complex())
        lineup = Lineup(Facts(str(device), dtypes, has_weights=True, exported=True), device, self._request)
        contest, entries = (
            Contest(export, examples, lineup, self._budget),
            lineup.entries(less_precise=bool(self._budget)),
        )
        if self._budget:
            want = contest.output(examples[0], export.expected(examples[0]))
            if not abs(self._budget.measure(want, want)) < float("inf"):
                raise BadMetric("the metric gives NaN or infinity for eager's own output; it must return a number")

        exact = [entry for entry in entries if not entry.precision]
        if lineup.plan.measure:  # last the preferred, whose trace may narrow the sizes for those after it
            results = [self._qualify(contest, lineup, entry) for entry in reversed(exact)][::-1]
        else:
            results = []
            for entry in (entry for entry in exact if not entry.variant and not any(each.build for each in results)):
                results.append(self._qualify(contest, lineup, entry))
        results = self._race(contest, lineup, results)

        backends = {each.candidate.backend for each in results if lineup.plan.measure or each.build}
        if loose := [entry for entry in entries if entry.precision and entry.backend in backends]:
            close = 1 + (results[0].candidate.backend == EAGER)
            results[close:] = [replace(each, build=None) for each in results[close:]]
            rivals = [self._qualify(contest, lineup, entry) for entry in loose]
            losers = [  # they were timed against the exact winner, which a variant may now beat
                replace(e, reason=f"among exact builds, {e.reason}") if e.code == "slower" else e for e in results[1:]
            ]
            results = [*self._race(contest, lineup, [results[0], *rivals]), *losers]
        route = self._route(lineup, export, results)
        if lineup.plan.measure and export.sizes.free and all(each.shapes == examples[0].shapes for each in examples):
            return [*self._at_exact_sizes(lineup, examples, results), route]
        return [route]

    def _qualify(self, contest: Contest, lineup: Lineup, entry: Candidate) -> Evaluation:
        if why := lineup.why_declined(entry):
            return Evaluation(entry, *why)
        if entry.precision and len(contest.examples) < FEWEST_EXAMPLES:
            count = len(contest.examples)
            return Evaluation(
                entry, "untried", f"{count} example(s) are too few to judge it on; give {FEWEST_EXAMPLES} calls"
            )
        if lineup.plan.measure and entry.backend != EAGER and self._elapsed() > lineup.settings.search_seconds:
            return Evaluation(entry, "untried", f"search_seconds = {lineup.settings.search_seconds:g} was spent")
        self._begin(f"building {entry.backend} {entry.variant or ''}")
        return contest.qualify(entry)

    def _race(self, contest: Contest, lineup: Lineup, results: list[Evaluation]) -> list[Evaluation]:
        """`results`, with those that have a build first, from fast to slow."""
        self._begin("timing")
        return [*contest.rank([e for e in results if e.build], lineup.device), *(e for e in results if not e.build)]

    def _at_exact_sizes(self, lineup: Lineup, examples: list[Example], results: list[Evaluation]) -> list[ExportRoute]:
        winner, limit = results[0], _CLOSE * (results[0].seconds or 0)
        close = [each for each in results[:2] if each.build and (each.seconds or 0) <= limit]
        if not (entries := [each.candidate for each in close if each.candidate.backend != EAGER]):
            return []
        self._begin("exporting for the examples' sizes")
        export = Export(self._model, self._convention, examples[0], is_static=True)
        contest = Contest(export, examples, lineup, self._budget)
        rivals = [result for entry in entries if (result := self._qualify(contest, lineup, entry)).build]
        best, *others = self._race(contest, lineup, [winner, *rivals])
        if best.build is winner.build:
            return []
        others = [replace(e, reason=f"for any size, {e.reason}") if e.build is winner.build else e for e in others]
        return [self._route(lineup, export, [best, *others])]

    def _route(self, lineup: Lineup, export: Export, results: list[Evaluation]) -> ExportRoute:
        """The winner's route. The lifecycle says which of the others are fallbacks, as it does for a graph."""
        winner, others = results[0], tuple(results[1:])
        state = lifecycle.State((winner.candidate,), self._log.strict, searching=True)
        state = lifecycle.step(state, 0, lifecycle.Ranked((), others))
        decision = Decision(self._frame, str(lineup.device), compile_seconds=self._elapsed())
        decision.inputs = list(describe_tensors(export.fakes))
        if state.refusal:
            self._log.raise_strict(self._frame, state.refusal)
        vars(decision).update(lifecycle.describe(lifecycle.step(state, state.epoch, lifecycle.Passed(winner))))
        self._log.record(decision)
        too_few = [each for each in others if each.candidate.precision and each.code == "untried"][:1]
        self._log.warn(decision, [*state.fallbacks, *too_few], repr(decision.backend))
        route = ExportRoute(
            winner.build.contract, decision, winner, replay=replay.made_for(export.flat, export.example)
        )
        if winner.candidate.backend == EAGER:
            route.serving, route.spare = (
                None,
                next((e for e in others if e.build and hasattr(e.build.run, "save")), None),
            )
        return route

    def _plain_route(self, reason: str) -> ExportRoute:
        """A route that covers nothing, whose decision tells the user why."""
        self._log.record_plain_python(self._frame, Evaluation(TUNING, "not_covered", reason))
        return ExportRoute(Contract(None, Sizes(()), None), self._log.decisions[-1])

    def _elapsed(self) -> float:
        return time.monotonic() - self._start


def _refuse_padding(encoder: nn.Module, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    if (args[2] if len(args) > 2 else kwargs.get("src_key_padding_mask")) is not None:
        raise CompilehubError(
            "nn.TransformerEncoder gives zeros at padded positions in eager, and other values in an export; set its"
            " use_nested_tensor = False, which changes only those positions"
        )
