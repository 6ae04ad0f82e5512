"""The server of one of Dynamo's graphs. It also builds while tracing, per shape or weights, and on the CPU."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch.fx import GraphModule

from .. import _torch
from .._builds.build import Build
from .._builds.cpu_route import graph_on_cpu, through_cpu
from .._builds.evaluate import evaluate
from .._builds.frozen_budget import FrozenWeightBudget
from .._builds.graph_builder import GraphBuilder
from .._catalog.manifest import CPU, EAGER, FASTEST
from .._catalog.plan import Candidate
from .._errors import CompilehubError
from .._records.evaluation import Evaluation
from .._records.log import DecisionLog
from .._records.report import Decision
from .._search.race import Ranking
from .._search.search import Searches
from .._verify.randomness import SharedGenerator
from .._verify.trial import Trial
from . import lifecycle
from .checks import Samplers
from .lifecycle import Built, Failed, Ranked, State, WeightsChanged
from .server import Server

_MOVED = "inputs move to the CPU, and results move back"
_PARTLY_MOVED = "it runs on the device, but for any operator that the device lacks"


class GraphServer(Server):
    """The server whose `serve` Dynamo gets for one graph."""

    builder: GraphBuilder

    def __init__(
        self,
        builder: GraphBuilder,
        log: DecisionLog,
        searches: Searches,
        samplers: Samplers,
        state: State | None = None,
    ) -> None:
        super().__init__(builder, log, samplers, state)
        builder.on_eager_gradient = functools.partial(_count_eager_gradient, self.routing.decision)
        self._searches = searches
        self._samplers = samplers
        self._overflow: GraphServer | None = None  # takes the shapes past the recompile limit

    def build_while_tracing(self, module: GraphModule, example_inputs: Sequence[Any]) -> None:
        """Build the first candidate that needs no real call. Its trial waits for one."""
        with self.routing.compiling():
            state = self.routing.state
            known = self._searches.recall(self.builder, example_inputs) if state.searching else None
            if known:
                self.routing.apply(state, Ranked(known.order, known.reported))
            while (state := self._skip_ahead()).phase == "preparing" and not self.builder.needs_real_call(state.head):
                make = functools.partial(self.builder.build_while_tracing, state.head, module, example_inputs)
                evaluation = evaluate(state.head, make, None)
                if evaluation.build:
                    self.routing.apply(state, Built(evaluation.build))
                    break
                self.routing.apply(state, Failed(evaluation))

    def release(self) -> None:
        self._overflow = None
        super().release()

    def _serve_slowly(self, args: Sequence[Any], is_sampled: bool = False) -> Any:
        if any(map(_torch.is_fake, args)):  # DDP runs each piece on fakes, to compile the next
            untried = self.routing.state.current.untried
            return untried.run(*args) if untried else self._graph.module.forward(*args)
        return super()._serve_slowly(args, is_sampled)

    def _search(self, args: Sequence[Any], trial: Trial) -> Ranking | None:
        return self._searches.search(self.builder, args, trial)

    def _make_room(self, state: State, is_new_shape: bool) -> Build | None:
        if self._graph.eager_fault and state.head.is_last_resort and state.head.role == "default":
            raise CompilehubError(" ".join([*map(str, state.history), self._graph.eager_fault]))
        if not is_new_shape:
            self._forget_weights(state)
        elif state.current.shapes >= _torch.recompile_limit() and not self._log.warmup.active:
            return Build(self._overflow_server(state).serve)
        return None

    def _evaluate(self, state: State, build: Build | None, args: Sequence[Any], trial: Trial) -> Evaluation:
        facts = self._graph.facts
        by_operator = self._move_by_operator(state, args, trial) if state.head.backend == CPU else None
        if by_operator:
            return Evaluation(Candidate(EAGER), "served", _PARTLY_MOVED, build=by_operator)
        if state.head.backend == EAGER and facts.mutates and facts.repeatable and not state.is_last:
            # It cannot be run again after a failure, so ask first, even where there is no trial.
            trial = Trial(self._graph, args, keep_aliasing=False)
            return evaluate(state.head, functools.partial(self._build, state, args), trial)
        return super()._evaluate(state, build, args, trial)

    def _build(self, state: State, args: Sequence[Any]) -> Build:
        graph = self._graph
        if state.head.backend == EAGER and graph.missing_kernels and not state.is_last:
            raise NotImplementedError(f"{', '.join(graph.missing_kernels)} has no kernel for {graph.device}")
        return self._cpu_route(state) if state.head.backend == CPU else super()._build(state, args)

    def _forget_weights(self, state: State) -> None:
        """Drop the builds whose baked weights were edited. After many changes, stop baking."""
        changes = state.current.weight_changes + 1
        event: WeightsChanged | Failed
        if changes < _torch.recompile_limit():
            event = WeightsChanged(tuple(each for each in state.current.builds if each.has_weights_of(each.baked)))
        elif self.builder.backends[state.head.backend]._manifest.weights == "either":
            event = WeightsChanged(None)
        else:
            reason = f"it bakes weights in, and they changed {changes} times; drop frozen=True"
            event = Failed(Evaluation(state.head, "build_failed", reason))
        self.routing.apply(state, event)

    def _move_by_operator(self, state: State, args: Sequence[Any], trial: Trial) -> Build | None:
        """A build that moves only what the device lacks. None where the user asked for the CPU, or all would move."""
        if state.head.role != "default" or state.current.shapes + 1 >= _torch.recompile_limit():
            return None
        try:
            build = self.builder.build(state.head, args)
            if self._graph.facts.repeatable:
                failure = trial.run(build.run, trial.copies(), [trial.leaving_generators_alone()]).failure
                if failure and not isinstance(failure, SharedGenerator):
                    return None
        except Exception:  # moving the whole graph needs no lowering
            return None
        return build if build.coverage and build.coverage.computes_on_device else None

    def _cpu_route(self, state: State) -> Build:
        """A second server, for the graph moved to the CPU. It carries this one's history on, in the same decision."""
        request = self.builder.request
        backend = (FASTEST,) if FASTEST in (request.backend or ()) else None
        request = replace(request, backend=backend, mode=None, options={})
        builder = GraphBuilder(graph_on_cpu(self._graph), request, self._log.warmup, FrozenWeightBudget())
        history = (*state.history, Evaluation(state.head, "served", _MOVED))
        first = lifecycle.start(builder.plan, CPU, replace(state, history=history, on_cpu=True))
        server = GraphServer(builder, self._log, self._searches, self._samplers, first)
        server.routing.decision = server._counting_decision = self.routing.decision
        self._counting_decision = Decision("", "")  # or both would count each call
        return Build(through_cpu(self._graph, server.serve), no_trial=_MOVED)

    def _overflow_server(self, state: State) -> "GraphServer":
        """A second server, with a decision of its own, which starts at the next candidate."""
        if self._overflow is None:
            reason = f"it is built once per shape, and that reached the recompile limit ({_torch.recompile_limit()})"
            failure = Failed(Evaluation(state.head, "recompile_limit", reason))
            first = lifecycle.step(replace(state, history=(), fallbacks=(), warned_count=0), state.epoch, failure)
            self._overflow = GraphServer(self.builder, self._log, self._searches, self._samplers, first)
            self._overflow.routing.decision.device = self.routing.decision.device
        return self._overflow


def _count_eager_gradient(decision: Decision, purpose: str) -> None:
    decision._count_uncovered("backward", f"eager ran the graph again, for {purpose}")
