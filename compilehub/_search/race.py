"""The search behind `backend="fastest"`: build, verify and time each candidate, on copies of the call's tensors."""

import contextlib
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import _torch
from .._builds.builds import Build, Builder
from .._catalog.plan import Step
from .._errors import PLUGIN_FAULTS, summarize
from .._records.report import Outcome
from .._util.progress import progress
from .._verify.trial import Trial, cotangents
from . import timing
from .store import Standing

_LEAST_ROUNDS, _MOST_ROUNDS = 5, 25
# A decision is stored, so a close race gets this long for each runner, or this share of what the builds took.
_SECONDS_EACH, _SHARE_OF_BUILDS = 1.5, 0.3


@dataclass
class Runner:
    step: Step
    builder: Builder | None  # None for eager
    build: Build | None = None
    times: list[float] = field(default_factory=list)
    out: Standing | None = None  # why it is out of the race
    cause: BaseException | None = None

    def standing(self, outcome: Outcome, reason: str) -> Standing:
        seconds = statistics.median(self.times) if self.times and outcome in ("served", "slower") else None
        return Standing(self.step.name, self.step.variant, outcome, reason, seconds)

    def against(self, other: "Runner") -> float:
        """Its time over the other's, round by round, so that a machine that slows down harms neither."""
        return statistics.median(timing.ratios(self.times, other.times) or [1])

    def drop_out(self, outcome: Outcome, reason: str, cause: BaseException | None = None) -> None:
        self.out, self.cause, self.build, self.builder = self.standing(outcome, reason), cause, None, None


class Race:
    """`runners` are in order of preference."""

    def __init__(self, runners: list[Runner], trial: Trial, args: Sequence[Any], budget: float) -> None:
        self._runners = runners
        self._trial = trial
        self._args = args
        self._budget = budget
        self._start = time.monotonic()
        self._deadline = self._start + budget
        self._copies = trial.copies()
        self.cut_short = False

    def run(self) -> list[tuple[Runner, Standing]]:
        """The winner, the others from fast to slow, and those that dropped out."""
        with progress("is searching", len(self._runners) + 1) as begin:
            for runner in self._runners:
                begin(f"building {runner.step.name}")
                self._qualify(runner)
            begin("timing")
            self._time()
        running = self._running()
        ranking = [(runner, runner.out) for runner in self._runners if runner.out]
        if not running:
            return ranking
        favorite, best = running[0], _leader(running)
        if best is favorite or timing.clearly_faster(best.times, favorite.times):
            winner, why = best, "it is the fastest"
        else:
            winner, why = favorite, "it is preferred, and no other is clearly faster"
        slower = [
            (runner, runner.standing("slower", f"it takes {runner.against(winner):.2f} times as long as the winner"))
            for runner in sorted(running, key=lambda runner: runner.against(winner))
            if runner is not winner
        ]
        return [(winner, winner.standing("served", why)), *slower, *ranking]

    def _running(self) -> list[Runner]:
        return [runner for runner in self._runners if runner.out is None]

    def _qualify(self, runner: Runner) -> None:
        if runner.builder is None:
            runner.build = Build(self._trial.graph.module.forward)
            return
        is_favorite = runner is self._running()[0]
        if time.monotonic() >= self._deadline and not is_favorite:
            self.cut_short = True
            reason = f"it was left untried: the search's time budget (search_seconds = {self._budget:g}) was spent"
            return runner.drop_out("skipped", reason)
        try:
            build = runner.build = runner.builder.build(self._args, self._copies)
            verdict = build.verdict = self._trial.check(build.run, self._copies)
            build.restride(self._trial.restrides)
        except PLUGIN_FAULTS as error:
            runner.drop_out("failed", summarize(error), error)
        else:
            if verdict.wrong:
                runner.drop_out("wrong", verdict.reason)
            elif not (verdict.verified or is_favorite):  # it might be fast because it is less precise
                runner.drop_out("skipped", f"it could not be verified: {verdict.reason}")
        if runner.out or self._trial.graph.mutated:
            self._repair(range(len(self._args)))

    def _time(self) -> None:
        start, device_type = time.monotonic(), self._trial.graph.device.type
        running = self._running()
        if any(getattr(runner.build and runner.build.run, "compilehub_no_trial", None) for runner in running[:1]):
            for runner in running[1:]:
                runner.drop_out("skipped", "the preferred backend may not be run an extra time to compare with")
            return
        allowance = max(_SECONDS_EACH * len(running), _SHARE_OF_BUILDS * (start - self._start))
        for done in range(_MOST_ROUNDS):
            running = [runner for runner in running if runner.out is None]
            if running and done >= _LEAST_ROUNDS:
                leader = _leader(running)
                running = [runner for runner in running if not timing.far_behind(runner.times, leader.times)]
                if len(running) < 2 or time.monotonic() > min(self._deadline, start + allowance):
                    return
            for runner in running if done % 2 else running[::-1]:
                try:
                    with self._trial.isolated():
                        runner.times.append(timing.time_turn(self._call(runner), device_type))
                except PLUGIN_FAULTS as error:
                    runner.drop_out("failed", summarize(error), error)
                if damage := self._trial.damage(self._copies):
                    runner.drop_out("wrong", damage)
                    self._repair(range(len(self._args)))

    def _call(self, runner: Runner) -> Callable[[], Any]:
        assert runner.build
        run, trial = runner.build.run, self._trial
        mutated, needs_grad = trial.graph.mutated, trial.graph.facts.needs_grad
        leaves, inputs = trial.attach(self._copies)
        weights: list[torch.Tensor] = []

        def call() -> Any:
            nonlocal leaves, inputs
            if mutated:  # a position that advanced on each call would soon be out of range
                self._repair(mutated)
                leaves, inputs = trial.attach(self._copies)
            outputs = run(*inputs)
            if not needs_grad:
                return outputs
            roots = [value for value in _torch.leaves(outputs) if getattr(value, "requires_grad", False)]
            weights[:] = weights or cotangents(dict(enumerate(roots)))
            return torch.autograd.grad(roots, list(leaves.values()), weights, retain_graph=True, allow_unused=True)

        return call

    def _repair(self, positions: Any) -> None:
        """In place, since builds share the copies' memory."""
        for index in positions:
            copy = self._copies[index]
            if isinstance(copy, torch.Tensor):
                with torch.no_grad(), contextlib.suppress(RuntimeError):  # an expanded tensor cannot be written
                    copy.copy_(self._args[index])
        if len(positions) == len(self._args) and self._trial.damage(self._copies):
            self._copies = self._trial.copies()


def _leader(runners: Sequence[Runner]) -> Runner:
    """The one whose worst pairing is best."""
    return min(runners, key=lambda runner: max(map(runner.against, runners)))
