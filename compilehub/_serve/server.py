"""Serving one graph, of any front end: answering each call, and going down the plan when a candidate fails."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .. import _torch
from .._builds.blame import Culprit, blame
from .._builds.build import Build
from .._builds.builder import Builder
from .._builds.evaluate import Judge, evaluate, evaluation_of
from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate
from .._errors import PLUGIN_FAULTS, is_out_of_memory, summarize
from .._graphs.declines import declines
from .._graphs.tensors import with_orders
from .._records.evaluation import Evaluation
from .._records.log import DecisionLog
from .._records.report import Decision
from .._search.race import Ranking
from .._verify.audit import Audit
from .._verify.trial import NO_ROOM, Trial, cannot_run
from .._verify.verdict import Verdict
from . import lifecycle
from .checks import CheckPolicy, Samplers
from .lifecycle import Checked, Failed, Passed, Ranked, Released, State
from .routing import Routing

# A sentinel: a call that runs in this state is not checked or counted, and its errors demote no backend.
UNWATCHED = State(())
_MOST_FAILED_TRIALS = 2  # later calls have no trial


class Server:
    """The callable for one graph.

    Args:
        state: The state to start in. By default, the first of the builder's plan.
    """

    def __init__(self, builder: Builder, log: DecisionLog, samplers: Samplers, state: State | None = None) -> None:
        graph = self._graph = builder.graph
        self.builder = builder
        self._log = log
        self._checks = CheckPolicy(graph, builder.request.verify, samplers)
        self._sampler = self._checks.sampler
        self._counting_decision = Decision(graph.frame, str(graph.device), inputs=list(graph.inputs))
        self._counting_decision.recompile_reason = graph.recompile_reason
        state = state or lifecycle.start(builder.plan, graph.device, State((), log.strict))
        self.routing = Routing(state, self._counting_decision, log, self._checks)
        self._failed_trials = 0  # those in which eager failed on our copies, and not on the real call
        self._trial_obstacle: str | None = None  # once there have been too many

    def serve(self, *args: Any) -> Any:
        """Answer one call of the graph."""
        if _torch.has_tangents(args):  # a build would drop them
            self._counting_decision._count_uncovered("mode", "it is differentiated in forward mode")
            self._log.record(self.routing.decision)
            return self._run_eager(None, *args)
        state, run, builds = self.routing.route
        if run is None:
            run = getattr(find_build(builds, args), "run", None)
        if run is not None:
            if self._sampler and self._sampler.is_due() and state.is_exact_compiler and not _torch.is_capturing():
                with self._sampler.sampling():
                    return self._serve_slowly(args, is_sampled=True)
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

    def serve_checked(self, *args: Any) -> Any:
        """Answer one call, and compare it with eager as a sampled one is."""
        if _torch.has_tangents(args):
            return self.serve(*args)
        return self._serve_slowly(args, is_sampled=True)

    def adopt(self, ranking: Ranking) -> State:
        """Order the candidates as a race has, and have its winner's build serve, if it has one."""
        state = self.routing.apply(self.routing.state, Ranked(ranking.order, ranking.reported, ranking.reserves))
        if ranking.winner:
            state = self.routing.apply(state, Passed(ranking.winner, counts=not self._log.warmup.active))
        if state.refusal:
            self.routing.refuse(state.refusal)
        return state

    def settle(self, judge: Judge) -> None:
        """Go down the plan until a build passes, before any call."""
        while (state := self._skip_ahead()).phase == "preparing":
            evaluation = evaluate(state.head, functools.partial(self.builder.build, state.head, ()), judge)
            self.routing.apply(state, Passed(evaluation) if evaluation.build else Failed(evaluation))
        if state.refusal:
            self.routing.refuse(state.refusal)

    def release(self) -> None:
        """Let go of the builds. Dynamo may keep a graph long after its model is gone."""
        self.routing.apply(self.routing.state, Released())

    def _count_call(self, declined_before: int) -> None:
        if declines.count == declined_before:
            self._counting_decision.calls += 1
        else:
            self._counting_decision._count_uncovered("declined")

    def _serve_slowly(self, args: Sequence[Any], is_sampled: bool = False) -> Any:
        """Answer a call that needs a build, a trial or an audit. Each turn of the loop demotes a candidate."""
        obstacle = self._trial_obstacle
        context: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
        # A mode may change what the real call returns. Checkpointing's recomputation must stay with its backend.
        can_audit = not (_torch.has_modes() or _torch.in_backward() or _torch.is_capturing())
        while True:
            with self.routing.lock, _torch.unobserved(), self.routing.compiling():
                trial = Trial(self._graph, args, obstacle)
                state, build = self._prepare(args, trial, is_sampled, can_audit)
            is_audited = can_audit and not trial.ran_out_of_memory and self._checks.is_due(state, build, is_sampled)
            del trial  # it holds eager's results
            audit = self._begin_audit(state, build, args) if is_audited else None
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
                    self.routing.apply(state, Failed(evaluation_of(state.head, build, verdict)))
                    why = f"{state.head.backend!r} is wrong: {verdict.reason}"
                    context = audit.context_to_repeat_in(why) or context
                    continue
                if state is not UNWATCHED:
                    self._count_call(declined_before)
                return self._finish_audit(state, build, verdict, outputs) if verdict else outputs

            if audit and audit.can_repeat and is_out_of_memory(failure):  # its copies may be what took the memory
                audit.undo()
                self._finish_audit(state, build, Verdict(NO_ROOM), ())
                can_audit = False
                del audit, failure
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
        awaits_trial = build.pending == "trial" and self._checks.needs_trial(build)
        if build.pending is None or verdict.declined or awaits_trial:
            return outputs
        evaluation = evaluation_of(state.head, build, verdict)
        checked = replace(evaluation.build, pending=None)  # even if this call could not be judged, as no later one will
        self.routing.apply(state, Checked(build, replace(evaluation, build=checked)))
        return outputs if checked.run is build.run else with_orders(outputs, verdict.output_orders)

    def _prepare(self, args: Sequence[Any], trial: Trial, is_sampled: bool, can_audit: bool) -> tuple[State, Build]:
        """Go down the plan until a build passes on this call. Returns it, and the state that it runs in."""
        just_tried = None
        while (state := self._skip_ahead()).phase != "released":
            if state.refusal:
                self.routing.refuse(state.refusal)
            if state.searching:
                ranking = self._search(args, trial)
                if ranking is None:
                    break
                self.adopt(ranking)
                just_tried = ranking.winner and ranking.winner.build
                continue
            known = find_build(state.current.builds, args)
            if known and (known is just_tried or not self._checks.is_tried_again(state, known, is_sampled, can_audit)):
                return state, known
            is_new_shape = not any(build.fits(args) for build in state.current.builds)
            stand_in = None if known else self._make_room(state, is_new_shape)
            if stand_in:
                return UNWATCHED, stand_in
            if self.routing.state.epoch != state.epoch:
                continue

            evaluation = self._evaluate(self.routing.state, known or state.current.untried, args, trial)
            if evaluation.code == "untried" or (evaluation.code != "served" and state.is_last):
                break
            if evaluation.code == "served":
                return self._accept(state, evaluation, known, is_new_shape)
            self.routing.apply(state, Failed(evaluation))
        return UNWATCHED, Build(functools.partial(self._run_eager, trial.eager.error if state.queue else None))

    def _accept(self, state: State, passed: Evaluation, known: Build | None, is_new_shape: bool) -> tuple[State, Build]:
        """Record a trial that did not reject its build, which is `known` if it served before."""
        was_declined = passed.build.pending == "trial"
        if known is None:
            state = self.routing.apply(state, Passed(passed, counts=is_new_shape and not self._log.warmup.active))
        elif known.pending == "trial" and not was_declined:
            state = self.routing.apply(state, Checked(known, passed))
        else:
            passed = replace(passed, build=known)
        if was_declined and self._graph.facts.needs_grad:  # or the real backward might be answered, with no check
            self._counting_decision._count_uncovered("declined")
            return UNWATCHED, self.builder.build(Candidate(EAGER), ())
        return state, passed.build

    def _search(self, args: Sequence[Any], trial: Trial) -> Ranking | None:
        """The ranking of the candidates, or None to leave the search to a later call."""
        raise NotImplementedError

    def _make_room(self, state: State, is_new_shape: bool) -> Build | None:
        """Get ready for one more build of the candidate. Where there may be none, returns who answers instead."""
        return None

    def _evaluate(self, state: State, build: Build | None, args: Sequence[Any], trial: Trial) -> Evaluation:
        """Judge `build` on this call, or else a new one of the candidate."""
        on_trial = self._checks.verify and self._graph.facts.repeatable and not state.is_last
        return evaluate(state.head, lambda: build or self._build(state, args), trial if on_trial else None)

    def _build(self, state: State, args: Sequence[Any]) -> Build:
        return self.builder.build(state.head, args)

    def _demote_or_raise(
        self, state: State, error: BaseException, args: Sequence[Any], audit: Audit | None = None
    ) -> None:
        """After a build raised on a real call: return if the next candidate may answer that call, or else raise."""
        # During a backward, this is checkpointing's recomputation, which only the forward's backend can do.
        if state.is_last or _torch.in_backward():
            raise error
        with _torch.unobserved():
            trial = audit.trial if audit else Trial(self._graph, args)
            culprit = blame(error, state.head, trial)
        if culprit is Culprit.USER:
            raise trial.eager.error or error
        if culprit is Culprit.NOBODY:
            raise error
        with self.routing.lock:
            self.routing.apply(state, Failed(Evaluation(state.head, "run_failed", summarize(error), cause=error)))
            if self._graph.facts.repeatable and not self._graph.facts.mutates:
                return
            if audit and audit.can_repeat:
                audit.undo()
                return
            state = self._skip_ahead()
            if state.refusal:
                self.routing.refuse(state.refusal)
            if state.phase == "preparing":
                reason = "it takes over at the next call; this one was not safe to run again"
                self.routing.apply(state, Passed(Evaluation(state.head, "served", reason)))
        raise error

    def _skip_ahead(self) -> State:
        """Go on to the first candidate that can be tried. A probe runs only when its backend's turn comes."""
        state = self.routing.state
        while state.phase == "preparing" and not state.current.untried:
            skipped = self.builder.why_skipped(state.head)
            if skipped is None:
                break
            state = self.routing.apply(state, Failed(skipped))
        return state

    def _run_eager(self, trial_error: Exception | None, *args: Any) -> Any:
        """Run the graph uncompiled, so that the user gets eager's exception and eager's side effects."""
        outputs = self.builder.build(Candidate(EAGER), args).run(*args)
        if trial_error:  # then only our copies were at fault
            why = f"eager fails on copies of the inputs ({summarize(trial_error, 150)})"
            self._failed_trials += 1
            if self._failed_trials >= _MOST_FAILED_TRIALS:
                self._trial_obstacle = why
            fallback = Evaluation(self.routing.state.head, "unverified", cannot_run(why))
            self._log.record(self.routing.decision)
            self._log.warn(self.routing.decision, [fallback], "'eager', for this call")
        return outputs


def find_build(builds: Sequence[Build], args: Sequence[Any]) -> Build | None:
    """The build that holds for a call, or None."""
    for build in builds:
        if (not build.guards or build.fits(args)) and build.has_weights_of(args):
            return build
    return None
