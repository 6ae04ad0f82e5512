"""What the candidates for one of Dynamo's graphs race on: copies of one call's tensors, which they share."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .. import _torch
from .._builds.evaluate import evaluate
from .._builds.graph_builder import GraphBuilder
from .._catalog.plan import Candidate
from .._graphs.tensors import size_in_bytes
from .._records.evaluation import Evaluation
from .._verify.gradients import cotangents
from .._verify.trial import Trial
from . import timing

_REFILLED_BYTES = 1 << 18


class GraphCourse:
    """The course of a race on `trial`, whose copies are shared already."""

    def __init__(self, builder: GraphBuilder, trial: Trial) -> None:
        self._builder = builder
        self._trial = trial

    def evaluate(self, candidate: Candidate) -> Evaluation:
        trial = self._trial
        trial.graph.device.empty_cache()
        result = None
        try:
            result = evaluate(
                candidate, functools.partial(self._builder.build, candidate, trial.args, trial.shared), trial
            )
            return result
        finally:
            if result is None or not result.verified or trial.graph.mutated:
                self._repair()

    def time(self, entrant: Evaluation) -> float | Evaluation:
        trial = self._trial
        try:
            with trial.isolated(), trial.leaving_generators_alone():
                seconds = timing.time_turn(self._call(entrant.build.run), trial.graph.device)
        finally:
            damage = trial.damage(trial.shared)
            if damage:
                self._repair()
        return Evaluation(entrant.candidate, "wrong", damage) if damage else seconds

    def _call(self, run: Callable[..., Any]) -> Callable[[], Any]:
        """What is timed: the build, and when training, its backward."""
        trial = self._trial
        output_weights: list[torch.Tensor] = []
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
            if not output_weights:
                output_weights.extend(cotangents(dict(enumerate(roots))))
            return torch.autograd.grad(roots, [*leaves.values()], output_weights, retain_graph=True, allow_unused=True)

        return call

    def _repair(self) -> None:
        """Give the copies their values back. In place where that can be, since baked builds share their memory."""
        self._refill(range(len(self._trial.args)))
        if self._trial.damage(self._trial.shared):
            self._trial.shared = self._trial.copies(everything=True)

    def _refill(self, positions: Iterable[int]) -> None:
        for index in positions:
            copy = self._trial.shared[index]
            if isinstance(copy, torch.Tensor):
                with torch.no_grad(), contextlib.suppress(RuntimeError):  # an expanded tensor cannot be written
                    copy.copy_(self._trial.args[index])
