"""Serving one graph: doing what its state calls for, and reporting what happened to the lifecycle as events."""

import contextlib
import functools
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

from torch.fx import GraphModule

from .. import _torch
from .._builds.bakery import Bakery
from .._builds.blame import Culprit, blame
from .._builds.builder import Build, Builder
from .._builds.cpu_route import graph_on_cpu, through_cpu
from .._builds.evaluate import evaluate, evaluation_of
from .._catalog.manifest import CPU, EAGER, FASTEST
from .._catalog.plan import Candidate
from .._errors import PLUGIN_FAULTS, CompilehubError, is_out_of_memory, summarize
from .._graphs.declines import declines
from .._graphs.tensors import with_orders
from .._records.evaluation import Evaluation
from .._records.log import DecisionLog
from .._records.report import Decision
from .._search.search import Searches
from .._verify.audit import Audit
from .._verify.randomness import SharedGenerator
from .._verify.trial import NO_ROOM, Trial
from .._verify.verdict import Verdict
from . import lifecycle
from .lifecycle import Built, Checked, Event, Failed, Passed, Ranked, Released, State, WeightsChanged
from .sampler import Sampler

_MOVED = "inputs move to the CPU, and results move back"
_PARTLY_MOVED = "it runs on the device, but for any operator that the device lacks"
_UNWATCHED = State(())  # what runs in this state is nobody's to audit or to blame


class Route(NamedTuple):
    """All that the hot path reads. `Server._apply` replaces it whole, so no thread sees half of a change."""

    state: State
    run: Callable[..., Any] | None = None  # answers every call, where one build needs no guard and no audit
    builds: tuple[Build, ...] = ()  # otherwise, those that answer the calls that they hold for


class Server:
    """The callable that Dynamo gets for one graph, and the owner of that graph's state."""

    def __init__(
        self,
        builder: Builder,
        log: DecisionLog,
        searches: Searches,
        samplers: "weakref.WeakSet[Sampler]",
        state: State | None = None,
    ) -> None:
        self._builder, self._graph, self._log, self._searches = builder, builder.graph, log, searches
        self._decision = self._counted = Decision(self._graph.frame, str(self._graph.device))
        self._decision.inputs, self._decision.recompile_reason = list(self._graph.inputs), self._graph.recompile_reason
        self._verify = builder.request.verify if self._graph.auditable else False
        self._samplers, self._sampler = samplers, Sampler(samplers) if self._verify == "sampled" else None
        self._lock = threading.RLock()  # held to build, to try a build and to change the route; not for the real run
        self._route = Route(state or lifecycle.start(builder.plan, self._graph.device, State((), log.strict)))
        self._overflow: Server | None = None  # takes the shapes past the recompile limit
        self._misfires: list[str] = []  # why trials failed on calls that were sound

    def serve(self, *args: Any) -> Any:
        """Answer one call of the graph."""
        state, run, builds = self._route
        if run is None:
            run = getattr(_find(builds, args), "run", None)
        if run is not None:
            if self._sampler and self._sampler.is_due() and not state.head.is_last_resort:
                with self._sampler.sampling():
                    return self._serve_slowly(args, audits=True)
            declined_before = declines.count
            try:
                outputs = run(*args)
            except PLUGIN_FAULTS as error:
                failure = error  # handled outside, so that eager's exception is not chained to this one
            else:
                self._count_call(declined_before)
                return outputs
            self._demote_or_raise(state, failure, args)
        return self._serve_slowly(args)

    def _count_call(self, declined_before: int) -> None:
        if declines.count == declined_before:
            self._counted.calls += 1
        else:
            self._counted._count_uncovered("declined")

    def build_while_tracing(self, module: GraphModule, example_inputs: Sequence[Any]) -> None:
        """Build the first candidate that needs no real call. Its trial waits for one."""
        with self._compiling():
            self._build_first(module, example_inputs)

    def _build_first(self, module: GraphModule, example_inputs: Sequence[Any]) -> None:
        if (state := self._route.state).searching and (known := self._searches.recall(self._builder, example_inputs)):
            self._apply(state, Ranked(*known[:2]))
        while (state := self._skip_ahead()).phase == "preparing" and not self._builder.needs_real_call(state.head):
            make = functools.partial(self._builder.build_while_tracing, state.head, module, example_inputs)
            evaluation = evaluate(state.head, make, None)
            if self._apply(state, Built(evaluation.build) if evaluation.build else Failed(evaluation)).turn.untried:
                return

    def release(self) -> None:
        """Let go of the builds. Dynamo may keep a graph long after its model is gone."""
        self._overflow = None
        self._apply(self._route.state, Released())

    def _apply(self, seen: State, event: Event) -> State:
        """Replace the route after `event`, which happened in the state `seen`, and bring the report up to date."""
        with self._lock:
            before = self._route.state
            state = lifecycle.step(before, seen.epoch, event)
            builds = tuple(build for build in state.turn.builds if not self._is_audited(state, build))
            is_unguarded = len(builds) == 1 and not (builds[0].guards or builds[0].watcher)
            self._route = Route(state, builds[0].run if is_unguarded else None, builds)
            if state is not before and state.phase != "released":
                if state.epoch != before.epoch:
                    self._decision.calls = 0
                vars(self._decision).update(lifecycle.describe(state))
                coverage = self._decision._coverage = state.turn.builds[-1].coverage if state.turn.builds else None
                if isinstance(event, Checked):
                    self._log.record(self._decision)
                if isinstance(event, Passed):
                    self._log.record(self._decision, compiled_anew=event.counts)
                    moved = f" on the CPU, moved from {self._decision.device}" if state.on_cpu else ""
                    moved += f" ({coverage})" if coverage and coverage.moved else ""
                    self._log.warn(
                        self._decision, state.fallbacks[before.told : state.told], repr(self._decision.backend) + moved
                    )
            return state

    def _is_audited(self, state: State, build: Build, audits: bool = False) -> bool:
        """Whether a call of `build` is to be compared with eager. `audits` says that one is due in any case."""
        is_due = audits or self._verify == "always" or build.pending is not None
        return bool(self._verify) and is_due and _is_compiled(state)

    def _serve_slowly(self, args: Sequence[Any], audits: bool = False) -> Any:
        """Answer a call that needs a build, a trial or an audit. Each turn of the loop demotes a candidate."""
        if any(map(_torch.is_fake, args)):  # DDP runs each piece on fakes, to compile the next
            untried = self._route.state.turn.untried
            return (untried.run if untried else self._graph.module.forward)(*args)
        obstacle = self._misfires[-1] if len(self._misfires) > 1 else None
        context: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
        # A mode may change what the real call returns. Checkpointing's recomputation must stay with its backend.
        can_audit = not (_torch.has_modes() or _torch.in_backward())
        while True:
            with self._lock, _torch.unobserved(), self._compiling():
                trial = Trial(self._graph, args, obstacle)
                state, build = self._prepare(args, trial, audits, can_audit)
            is_audited = can_audit and not trial.ran_out_of_memory and self._is_audited(state, build, audits)
            audit = self._begin_audit(state, build, args) if is_audited else None
            del trial  # it holds eager's results
            declined_before = declines.count
            try:
                with context:
                    outputs = audit.run(build.run) if audit else build.run(*args)
            except PLUGIN_FAULTS as error:
                failure = error
            else:
                with _torch.unobserved():
                    verdict = audit.judge(outputs) if audit else None
                if audit and verdict and verdict.rejects:
                    self._apply(state, Failed(evaluation_of(state.head, build, verdict)))
                    context = (
                        audit.context_to_repeat_in(f"{state.head.backend!r} is wrong: {verdict.reason}") or context
                    )
                    continue
                if state is not _UNWATCHED:
                    self._count_call(declined_before)
                return self._finish_audit(state, build, verdict, outputs) if verdict else outputs
            if audit and audit.can_repeat and is_out_of_memory(failure):  # its copies may be what took the memory
                audit.undo()
                self._finish_audit(state, build, Verdict(NO_ROOM), ())
                audit, can_audit = None, False
                del failure
            else:
                self._demote_or_raise(state, failure, args, audit)

    def _begin_audit(self, state: State, build: Build, args: Sequence[Any]) -> Audit | None:
        """The audit of this call, if it can be made."""
        with _torch.unobserved():
            audit = Audit(self._graph, args)
        if audit.obstacle:
            self._finish_audit(state, build, Verdict(audit.obstacle), ())
            return None
        return audit

    def _finish_audit(self, state: State, build: Build, verdict: Verdict, outputs: Any) -> Any:
        """Record the audit that a build was waiting for, if any. Returns the call's outputs, laid out as eager's."""
        if build.pending is None or verdict.declined or (build.pending == "trial" and self._needs_trial(build)):
            return outputs
        evaluation = evaluation_of(state.head, build, verdict)
        checked = replace(evaluation.build, pending=None)  # even if this call could not be judged, as no later one will
        self._apply(state, Checked(build, replace(evaluation, build=checked)))
        return outputs if checked.run is build.run else with_orders(outputs, verdict.output_orders)

    def _needs_trial(self, build: Build) -> bool:
        """Whether an extra run of `build` would show what the audit of a real call cannot."""
        facts = self._graph.facts
        return build.no_trial is None and (facts.needs_grad or facts.random)

    def _prepare(self, args: Sequence[Any], trial: Trial, audits: bool, can_audit: bool) -> tuple[State, Build]:
        """Walk the queue until a build passes on this call. Returns it, and the state that it runs in."""
        checked = None
        while (state := self._skip_ahead()).phase != "released":
            if state.refusal:
                self._refuse(state.refusal)
            if state.searching:
                if (found := self._searches.search(self._builder, args, trial)) is None:
                    break
                state = self._apply(state, Ranked(*found[:2]))
                if found.winners_trial:
                    self._apply(state, Passed(found.winners_trial, counts=not self._log.warmup.active))
                    checked = found.winners_trial.build
                continue
            if self._graph.eager_fault and state.head.is_last_resort and state.head.role == "default":
                raise CompilehubError(" ".join([*map(str, state.history), self._graph.eager_fault]))
            known = _find(state.turn.builds, args)
            if known and (known is checked or not self._is_tried_again(state, known, audits, can_audit)):
                return state, known
            is_new_shape = not any(build.fits(args) for build in state.turn.builds)
            counts = is_new_shape and not self._log.warmup.active
            if counts and state.turn.shapes >= _torch.recompile_limit():
                return _UNWATCHED, Build(self._overflow_server(state).serve)
            if not (known or is_new_shape) and self._forget_weights(state).epoch != state.epoch:
                continue
            evaluation = self._evaluate(self._route.state, known or state.turn.untried, args, trial)
            if evaluation.code == "untried" or (evaluation.code != "served" and state.is_last):
                break
            if evaluation.code != "served":
                self._apply(state, Failed(evaluation))
            elif known is None:
                return self._apply(state, Passed(evaluation, counts)), evaluation.build
            elif known.pending == "trial" and evaluation.build.pending != "trial":
                return self._apply(state, Checked(known, evaluation)), evaluation.build
            else:
                return state, known
        return _UNWATCHED, Build(functools.partial(self._run_eager, trial.eager.error if state.queue else None))

    def _is_tried_again(self, state: State, build: Build, audits: bool, can_audit: bool) -> bool:
        """Whether a build that serves is to have another trial on this call."""
        if not self._is_audited(state, build, audits) or build.pending == "audit" or _torch.in_backward():
            return False
        return self._needs_trial(build) or not can_audit

    def _evaluate(self, state: State, build: Build | None, args: Sequence[Any], trial: Trial) -> Evaluation:
        head, graph = state.head, self._graph
        if head.backend == CPU and (by_operator := self._move_by_operator(state, args, trial)):
            return Evaluation(Candidate(EAGER), "served", _PARTLY_MOVED, build=by_operator)

        def make() -> Build:
            if head.backend == EAGER and graph.missing_kernels and not state.is_last:
                raise NotImplementedError(f"{', '.join(graph.missing_kernels)} has no kernel for {graph.device}")
            return self._cpu_route(state) if head.backend == CPU else build or self._builder.build(head, args)

        on_trial = bool(self._verify) and graph.facts.repeatable
        if head.backend == EAGER and graph.facts.mutates and graph.facts.repeatable:
            # It cannot be run again after a failure, so ask first, even where there is no trial.
            on_trial, trial = True, Trial(graph, args, keep_aliasing=False)
        return evaluate(head, make, trial if on_trial and not state.is_last else None)

    def _demote_or_raise(
        self, state: State, error: BaseException, args: Sequence[Any], audit: Audit | None = None
    ) -> None:
        """After a build raised on a real call: return if the next candidate may answer that call, or else raise."""
        # During a backward, this is checkpointing's recomputation, which only the forward's backend can do.
        with _torch.unobserved():
            trial = audit.trial if audit else Trial(self._graph, args)
            culprit = Culprit.NOBODY if state.is_last or _torch.in_backward() else blame(error, state.head, trial)
        if culprit is not Culprit.CANDIDATE:
            raise (trial.eager.error or error) if culprit is Culprit.USER else error
        with self._lock:
            self._apply(state, Failed(Evaluation(state.head, "run_failed", summarize(error), cause=error)))
            if self._graph.facts.repeatable and not self._graph.facts.mutates:
                return
            if audit and audit.can_repeat:
                audit.undo()
                return
            if (state := self._skip_ahead()).refusal:
                self._refuse(state.refusal)
            if state.phase == "preparing":
                reason = "it takes over at the next call; this one was not safe to run again"
                self._apply(state, Passed(Evaluation(state.head, "served", reason)))
        raise error

    def _refuse(self, fallback: Evaluation) -> NoReturn:
        self._log.record(self._decision)
        self._log.raise_strict(self._decision.frame, fallback)

    def _skip_ahead(self) -> State:
        """Go on to the first candidate that can be tried. A probe runs only when its backend's turn comes."""
        state = self._route.state
        while state.phase == "preparing" and not state.turn.untried and (why := self._builder.why_skipped(state.head)):
            state = self._apply(state, Failed(why))
        return state

    @contextlib.contextmanager
    def _compiling(self) -> Iterator[None]:
        """A context whose time counts as compile time, if the route changes in it."""
        start, route = time.perf_counter(), self._route
        yield
        self._decision.compile_seconds += (time.perf_counter() - start) * (self._route is not route)

    def _forget_weights(self, state: State) -> State:
        """Drop the builds whose baked weights were edited. After many changes, stop baking."""
        if (changes := state.turn.weight_changes + 1) < _torch.recompile_limit():
            return self._apply(state, WeightsChanged(tuple(b for b in state.turn.builds if b.has_weights_of(b.baked))))
        if self._builder.backends[state.head.backend]._manifest.weights == "either":
            return self._apply(state, WeightsChanged(None))
        reason = f"it bakes weights in, and they changed {changes} times; drop frozen=True"
        return self._apply(state, Failed(Evaluation(state.head, "build_failed", reason)))

    def _run_eager(self, trial_error: Exception | None, *args: Any) -> Any:
        """Run the graph uncompiled, so that the user gets eager's exception and eager's side effects."""
        outputs = self._builder.build(Candidate(EAGER), args).run(*args)
        if trial_error:  # then only our copies were at fault. Unless each call is audited, the third has no trial.
            self._misfires[1:] = [f"eager fails on copies of the inputs ({summarize(trial_error, 150)})"]
            reason = f"the trial cannot run: {self._misfires[-1]}"
            self._log.record(self._decision)
            self._log.warn(
                self._decision, [Evaluation(self._route.state.head, "unverified", reason)], "'eager', for this call"
            )
        return outputs

    def _move_by_operator(self, state: State, args: Sequence[Any], trial: Trial) -> Build | None:
        """A build that moves only what the device lacks. None where the user asked for the CPU, or all would move."""
        if state.head.role != "default" or state.turn.shapes + 1 >= _torch.recompile_limit():
            return None
        try:
            build = self._builder.build(state.head, args)
            run = (
                trial.run(build.run, trial.copies(), [trial.leaving_generators_alone()])
                if self._graph.facts.repeatable
                else None
            )
            if run and run.failure and not isinstance(run.failure, SharedGenerator):
                return None
        except Exception:  # moving the whole graph needs no lowering
            return None
        return build if build.coverage and build.coverage.computes_on_device else None

    def _cpu_route(self, state: State) -> Build:
        """A second server, for the graph moved to the CPU. It carries this one's history on, in the same decision."""
        request, moved = self._builder.request, Evaluation(state.head, "served", _MOVED)
        backend = (FASTEST,) if FASTEST in (request.backend or ()) else None
        request = replace(request, backend=backend, mode=None, options={})
        builder = Builder(graph_on_cpu(self._graph), request, self._log.warmup, Bakery())
        state = lifecycle.start(builder.plan, CPU, replace(state, history=(*state.history, moved), on_cpu=True))
        server = Server(builder, self._log, self._searches, self._samplers, state)
        server._decision = server._counted = self._decision
        self._counted = Decision("", "")  # or both would count each call
        return Build(through_cpu(self._graph, server.serve), no_trial=_MOVED)

    def _overflow_server(self, state: State) -> "Server":
        """A second server, with a decision of its own, which starts at the next candidate."""
        if self._overflow is None:
            reason = f"it is built once per shape, and that reached the recompile limit ({_torch.recompile_limit()})"
            failure = Failed(Evaluation(state.head, "recompile_limit", reason))
            state = lifecycle.step(replace(state, history=(), fallbacks=(), told=0), state.epoch, failure)
            self._overflow = Server(self._builder, self._log, self._searches, self._samplers, state)
            self._overflow._decision.device = self._decision.device
        return self._overflow


def _is_compiled(state: State) -> bool:
    return bool(state.queue) and not state.head.is_last_resort


def _find(builds: Sequence[Build], args: Sequence[Any]) -> Build | None:
    for build in builds:
        if (not build.guards or build.fits(args)) and build.has_weights_of(args):
            return build
    return None
