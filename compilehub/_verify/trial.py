"""The trial: running a build beside eager on copies of one call's tensors, and judging it."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from .. import _torch
from .._errors import is_out_of_memory, summarize
from .._graphs.graph import Graph
from .._graphs.tensors import size_in_bytes
from .._util.memory import free_memory
from .._util.threads import has_other_threads
from .compare import Results, is_close, structural_difference
from .judge import judge
from .randomness import PrivateRandom, SharedGenerator, default_generators_kept
from .reference import Modes, Reference, Runner
from .reuse import reused_output
from .sample import Run, Sample
from .verdict import DECLINED, Verdict

NO_ROOM = "the trial does not fit in memory"


def cannot_run(why: object) -> str:
    """The reason of a verdict on a call that has no trial."""
    return f"the trial cannot run: {why}"


def eager_failed(error: Exception) -> Verdict:
    """The verdict on a call for which eager raises `error`."""
    return Verdict(f"eager cannot run it, so there is nothing to compare with ({summarize(error, 150)})")


class Trial(Sample):
    """One call of a graph, with eager's results for it, against which builds are judged. Eager runs on first need.

    Args:
        obstacle: Why it cannot be made, if that is known already.
    """

    def __init__(self, graph: Graph, args: Sequence[Any], obstacle: str | None = None, **options: bool) -> None:
        super().__init__(graph, args, **options)
        self._obstacle = obstacle
        self._random = PrivateRandom(None, self.devices) if graph.facts.random else None
        self.shared: list[Any] = []  # in a search, the copies that every candidate is built from and run on
        self.ran_out_of_memory = False

    @functools.cached_property
    def eager(self) -> Run:
        """Eager's run. Where the trial cannot be made, it has only an `obstacle`."""
        obstacle = self.why_impossible() or (None if self.fits() else NO_ROOM)
        if obstacle:
            return Run(obstacle=obstacle)
        try:
            inputs = self.copies()
        except Exception as error:
            return Run(obstacle=cannot_run(summarize(error)))
        run = self.run(self._run_eager, inputs, [self._random.active()] if self._random else [])
        self.ran_out_of_memory |= run.lacked_memory
        if isinstance(run.failure, SharedGenerator):
            return Run(obstacle=cannot_run(run.failure))
        return Run(obstacle=NO_ROOM) if run.lacked_memory else run

    def why_impossible(self) -> str | None:
        """What rules out any extra run of this call, or None."""
        if _torch.is_transformed():
            return cannot_run("it is inside a transform such as vmap")
        if self.graph.device == "meta":
            return cannot_run("meta tensors hold no values")
        return self._obstacle and cannot_run(self._obstacle)

    def share_copies(self) -> str | None:
        """Fill `shared` with a copy of every argument, or else return why that cannot be."""
        try:
            obstacle = self.eager.obstacle or (None if self.fits(copied=self.args) else NO_ROOM)
            if obstacle:
                return obstacle
            self.shared = self.copies(everything=True)
        except Exception as error:
            return cannot_run(summarize(error))
        return None

    def leaving_generators_alone(self) -> contextlib.AbstractContextManager[Any]:
        """A context for runs that are not compared, after which the default generators are as they were."""
        if self._random is None:
            return contextlib.nullcontext()
        if not has_other_threads():  # a mode would slow each operator down, and so bias a race
            return default_generators_kept({torch.device("cpu"), *self.devices})
        return self._random.again().active()

    def check(self, build: Callable[..., Any], on_cpu: "Trial | None" = None, *, is_replay: bool = False) -> Verdict:
        """Run `build` on copies, and judge it. What it raises comes out, unless that is a lack of memory.

        Args:
            on_cpu: The same call moved to the CPU, to compare with where the device cannot run it in eager.
            is_replay: `build` only hands back what a real call returned.
        """
        baseline = on_cpu or self
        eager = baseline.eager
        if eager.obstacle:
            return Verdict(eager.obstacle, lasting=False)
        try:
            inputs = self.shared or self.copies()
        except Exception as error:
            return Verdict(cannot_run(summarize(error)), lasting=False)

        versions = self.versions(inputs)
        random = self._random and self._random.again()
        run = self.run(build, inputs, [random.active()] if random else [], backward=eager.backward_error is None)
        self.ran_out_of_memory |= run.lacked_memory
        if run.lacked_memory or isinstance(run.failure, SharedGenerator):
            return Verdict(NO_ROOM if run.lacked_memory else cannot_run(run.failure), lasting=False)
        if self.graph.facts.exported and isinstance(run.error, FloatingPointError):
            return replace(DECLINED, reason=str(run.error))
        # Where eager cannot run forward, its backward is unknown too, and the user may never need one.
        failure = run.error if eager.error else run.failure
        if failure:
            raise failure
        if eager.error:
            return eager_failed(eager.error)
        damage = self.damage(inputs, versions)
        if damage:
            return Verdict(damage, wrong=True)

        verdict = baseline.judge(run, random, self._runner(build, eager), is_moved=on_cpu is not None)
        reused = None if verdict.rejects or is_replay else reused_output(run, eager, lambda: self._run_forward(build))
        if reused:
            return Verdict(f"it keeps the memory of {reused}, which a later call overwrites", wrong=True)
        if verdict.verified and eager.backward_error:
            reason = f"its outputs match, but eager's backward raised {summarize(eager.backward_error, 150)}"
            return replace(verdict, reason=reason, check="partial")
        return verdict

    def judge(
        self, run: Run, random: PrivateRandom | None = None, build: Runner | None = None, *, is_moved: bool = False
    ) -> Verdict:
        """Judge one run of a build. With `is_moved`, that was on another device than eager's."""
        eager = self.eager
        if not eager.results:
            return Verdict("there is nothing to compare")
        problem = None if is_moved else run.placement_difference(eager)
        if problem:
            return Verdict(problem, wrong=True)
        try:
            verdict = self._judge_roughly(run) or judge(run.results, self._reference, random, build)
        except Exception as error:
            return Verdict(f"the results cannot be compared: {summarize(error)}", lasting=not is_out_of_memory(error))
        if run.declined and not verdict.rejects:
            return DECLINED
        orders = {i: order for i, order in eager.orders.items() if order and run.orders.get(i, order) != order}
        return replace(verdict, output_orders={} if is_moved else orders)

    def _judge_roughly(self, run: Run) -> Verdict | None:
        precision, eager = self.graph.rough_precision, self.eager.results
        if precision is None or structural_difference(run.results, eager):
            return None
        are_close = all(is_close(run.results[label], want, precision) for label, want in eager.items())
        return Verdict("it matches eager", "full") if are_close else None

    def fits(self, copied: Sequence[Any] = (), widening: int = 1) -> bool:
        """Whether the host has room for one more run. It may promise memory, and kill the process later."""
        graph = self.graph
        results = graph.output_bytes + size_in_bytes(self.args[index] for index in graph.mutated)
        working = graph.working_bytes + size_in_bytes(copied)
        if self.has_backward:
            results += size_in_bytes(value for value in self.args if getattr(value, "requires_grad", False))
            working += graph.saved_bytes
        on_host = 2 * results if self.compares_on_host else 0
        if graph.device == "cpu":  # a device raises
            on_host += working
        return widening * on_host < free_memory()

    def _run_forward(self, build: Callable[..., Any]) -> Run:
        modes = [self._random.again().active()] if self._random else []
        return self.run(build, self.shared or self.copies(), modes, backward=False)

    def _run_eager(self, *inputs: Any) -> Any:
        return self.graph.restoring_modes(self.graph.reference.forward)(*inputs)

    @functools.cached_property
    def _reference(self) -> Reference:
        results = self.eager.results
        results.before = self.values_before()
        device = torch.device(self.graph.device.type)
        has_room = functools.partial(self.fits, self.args, widening=2)
        return Reference(results, self._runner(self._run_eager, self.eager), self._random, device, has_room)

    def _runner(self, function: Callable[..., Any], eager: Run) -> Runner:
        """The means to run `function` again, as far as `eager` could be run."""

        def run_again(modes: Modes) -> Results:
            run = self.run(function, self.copies(), modes, backward=eager.backward_error is None)
            if run.failure:
                raise run.failure
            return run.results

        return run_again
