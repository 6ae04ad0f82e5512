"""The race behind `backend="fastest"`: evaluating and timing each candidate, on copies of the call's tensors."""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import torch

from .. import _torch
from .._builds.builder import Builder
from .._builds.evaluate import evaluate
from .._catalog.plan import Candidate
from .._errors import PLUGIN_FAULTS, is_out_of_memory, summarize
from .._graphs.tensors import size_in_bytes
from .._records.evaluation import Evaluation
from .._util.progress import progress
from .._verify.gradients import cotangents
from .._verify.trial import Trial
from . import timing

_Key = TypeVar("_Key")
_ROUNDS = range(5, 25)
_REFILLED_BYTES = 1 << 18
# A decision is stored, so a close race gets this long for each candidate, or this share of what the builds took.
SECONDS_EACH, _SHARE_OF_BUILDS = 1.5, 0.3


class Race:
    """One search among `candidates`, which are in order of preference."""

    def __init__(self, candidates: Sequence[Candidate], builder: Builder, trial: Trial) -> None:
        self._candidates, self._builder, self._trial = candidates, builder, trial
        self._start = time.monotonic()
        self._deadline = self._start + builder.settings.search_seconds
        self.results: dict[Candidate, Evaluation] = {}

    def run(self, stored: Sequence[Evaluation]) -> list[Evaluation]:
        """The winner, the others from fast to slow, and those that dropped out.

        Given the results of an earlier race, it runs again only if a candidate that is not among them now passes.
        """
        self.results = {each.candidate: each for each in stored}
        with progress("is searching", len(self._candidates) + 1) as begin:
            self._qualify_the_rest(begin)
            if stored and not any(each.build for each in self.results.values()):
                return list(self.results.values())
            self.results = {key: each for key, each in self.results.items() if each.build or not each.seconds}
            self._qualify_the_rest(begin)
            begin("timing")
            ranking = self._rank()
        return [*ranking, *(each for each in self.results.values() if not each.build)]

    def _qualify_the_rest(self, begin: Callable[[str], None]) -> None:
        for index, candidate in enumerate(self._candidates):
            if candidate not in self.results:
                begin(f"building {candidate.backend}")
                ahead = [self.results[other] for other in self._candidates[:index]]
                favorite = next((each for each in ahead if each.code in ("served", "slower")), None)
                self.results[candidate] = self._qualify(candidate, favorite)

    def _qualify(self, candidate: Candidate, favorite: Evaluation | None) -> Evaluation:
        """Evaluate one candidate. `favorite` is the most preferred of those before it that are still running."""
        trial, has_to_win = self._trial, favorite is not None and not candidate.is_last_resort
        if favorite and favorite.build and favorite.build.no_trial:
            reason = "the preferred backend may not be run an extra time to compare with"
            return Evaluation(candidate, "untried", reason, lasting=False)
        if has_to_win and time.monotonic() >= self._deadline:
            budget = f"search_seconds = {self._builder.settings.search_seconds:g}"
            return Evaluation(candidate, "untried", f"it was left untried: the time budget ({budget}) was spent")
        try:
            result = evaluate(candidate, lambda: self._builder.build(candidate, trial.args, trial.shared), trial)
        except PLUGIN_FAULTS as error:  # the search holds every candidate at once, so the memory is its own affair
            result = _failure(candidate, error)
        if result.build and has_to_win and not result.verified:  # it might be fast because it is less precise
            result = replace(result, code="unverified", reason=f"it could not be verified: {result.reason}", build=None)
        if not result.build or trial.graph.mutated:
            self._repair()
        return result

    def _rank(self) -> list[Evaluation]:
        running = [candidate for candidate in self._candidates if self.results[candidate].build]
        if len(running) == 1:
            return [Evaluation(running[0], "served", "it is preferred, and has no rival", lasting=False)]
        now = time.monotonic()
        allowance = max(SECONDS_EACH * len(running), _SHARE_OF_BUILDS * (now - self._start))
        turns = {candidate: functools.partial(self._turn, candidate) for candidate in running}
        ranking = rank(turns, min(self._deadline, now + allowance))
        return [
            Evaluation(candidate, code, why, seconds=seconds) for candidate, (code, why, seconds) in ranking.items()
        ]

    def _turn(self, candidate: Candidate) -> float | None:
        """One turn's seconds per call, or None where the candidate drops out."""
        trial = self._trial
        try:
            with trial.isolated(), trial.leaving_generators_alone():
                seconds = timing.time_turn(self._call(self.results[candidate].build.run), trial.graph.device)
        except PLUGIN_FAULTS as error:
            self.results[candidate] = _failure(candidate, error)
        if damage := trial.damage(trial.shared):
            self.results[candidate] = Evaluation(candidate, "wrong", damage)
            self._repair()
        return seconds if self.results[candidate].build else None

    def _call(self, run: Callable[..., Any]) -> Callable[[], Any]:
        """What is timed: the build, and when training, its backward."""
        trial, weights = self._trial, list[torch.Tensor]()
        leaves, inputs = trial.attach(trial.shared)
        # A position that advanced on each call would soon be out of range. Copying a large cache would hide the times.
        small = [index for index in trial.graph.mutated if size_in_bytes([trial.shared[index]]) < _REFILLED_BYTES]

        def call() -> Any:
            nonlocal leaves, inputs
            if trial.graph.mutated:
                self._refill(small)
                leaves, inputs = trial.attach(trial.shared)
            outputs = run(*inputs)
            if not trial.graph.facts.needs_grad:
                return outputs
            roots = [value for value in _torch.leaves(outputs) if getattr(value, "requires_grad", False)]
            weights[:] = weights or cotangents(dict(enumerate(roots)))
            return torch.autograd.grad(roots, list(leaves.values()), weights, retain_graph=True, allow_unused=True)

        return call

    def _repair(self) -> None:
        """Give the copies their values back. In place where that can be, since baked builds share their memory."""
        self._refill(range(len(self._trial.args)))
        if self._trial.damage(self._trial.shared):
            self._trial.shared = self._trial.copies(everything=True)

    def _refill(self, positions: Iterable[int]) -> None:
        for index in positions:
            if isinstance(copy := self._trial.shared[index], torch.Tensor):
                with torch.no_grad(), contextlib.suppress(RuntimeError):  # an expanded tensor cannot be written
                    copy.copy_(self._trial.args[index])


def rank(turns: Mapping[_Key, Callable[[], float | None]], deadline: float) -> dict[_Key, tuple[str, str, float]]:
    """Each one's code, reason and seconds, from fast to slow. The first wins unless another is clearly faster."""
    if not (times := timing.time_in_turns(turns, _ROUNDS, deadline, drop_slow=True)):
        return {}
    favorite, winner, why = next(iter(times)), timing.fastest(times), "it is the fastest"
    if winner != favorite and not timing.clearly_faster(times[winner], times[favorite]):
        winner, why = favorite, "it is preferred, and no other is clearly faster"
    ranking = {winner: ("served", why)}
    slowdowns = {key: timing.slowdown(times[key], times[winner]) for key in times if key != winner}
    for key in sorted(slowdowns, key=slowdowns.__getitem__):
        ranking[key] = "slower", f"it takes {slowdowns[key]:.2f} times as long as the winner"
    return {key: (*standing, statistics.median(times[key])) for key, standing in ranking.items()}


def _failure(candidate: Candidate, error: BaseException) -> Evaluation:
    code = "out_of_memory" if is_out_of_memory(error) else "run_failed"
    return Evaluation(candidate, code, summarize(error), lasting=False, cause=error.with_traceback(None))
