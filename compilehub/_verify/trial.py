"""The trial: running a build beside eager on one call's real tensors, and judging it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node

from .. import _torch
from .._errors import CompilehubError, is_out_of_memory, summarize
from .._graphs import fx
from .._graphs.graph import Graph
from .._graphs.tensors import size_in_bytes
from .._util.memory import free_memory
from .compare import NUDGES, Results, Verdict, coarsest, judge, nudge, structural_difference
from .sample import Run, Sample

_CASTS = {"half": torch.float16, "bfloat16": torch.bfloat16, "float": torch.float32, "double": torch.float64}
_NO_ROOM = "the trial does not fit in memory"


class Trial(Sample):
    """One call of a graph, with eager's results for it, against which builds are judged. Eager runs on first need."""

    def __init__(self, graph: Graph, args: Sequence[Any], obstacle: str | None = None, **options: bool) -> None:
        super().__init__(graph, args, **options)
        self._obstacle = obstacle
        self.shared: list[Any] = []  # in a search, the copies that every candidate is built from and run on

    @functools.cached_property
    def eager(self) -> Run:
        """Eager's run. Where the trial cannot be made, it has only an `obstacle`."""
        obstacle = "meta tensors hold no values" if self.graph.device == "meta" else self._obstacle
        if obstacle := "it is inside a transform such as vmap" if _torch.is_transformed() else obstacle:
            return Run(obstacle=f"the trial cannot run: {obstacle}")
        try:
            run = self.run(self.graph.module.forward, self.copies()) if self._fits() else Run(obstacle=_NO_ROOM)
        except Exception as error:
            return Run(obstacle=f"the trial cannot run: {summarize(error)}")
        return Run(obstacle=_NO_ROOM) if run.lacked_memory else run

    def share_copies(self) -> str | None:
        """Fill `shared` with a copy of every argument, or else return why that cannot be."""
        try:
            if obstacle := self.eager.obstacle or (None if self._fits(copied=self.args) else _NO_ROOM):
                return obstacle
            self.shared = self.copies(everything=True)
        except Exception as error:
            return f"the trial cannot run: {summarize(error)}"
        return None

    def check(self, build: Callable[..., Any]) -> Verdict:
        """Run `build` on copies, and judge it. What it raises comes out, unless that is a lack of memory."""
        eager = self.eager
        if eager.obstacle:
            return Verdict(eager.obstacle, lasting=False)
        try:
            inputs = self.shared or self.copies()
        except Exception as error:
            return Verdict(f"the trial cannot run: {summarize(error)}", lasting=False)
        versions = [_torch.version(value) if isinstance(value, torch.Tensor) else None for value in inputs]
        run = self.run(build, inputs, backward=eager.backward_error is None)
        if run.lacked_memory:
            return Verdict(_NO_ROOM, lasting=False)
        # Where eager cannot run forward, its backward is unknown too, and the user may never need one.
        if failure := run.error or (None if eager.error else run.backward_error):
            raise failure
        if eager.error:
            return Verdict(f"eager cannot run it, so there is nothing to compare with ({summarize(eager.error, 150)})")
        if damage := self.damage(inputs, versions):
            return Verdict(damage, wrong=True)
        verdict = self._judge(run, with_gradients=eager.backward_error is None)
        if verdict.verified and eager.backward_error:
            verdict = Verdict(f"its outputs match, but eager's backward raised {summarize(eager.backward_error, 150)}")
        orders = {i: order for i, order in eager.orders.items() if order and run.orders.get(i, order) != order}
        return replace(verdict, output_orders=orders)

    def snapshot(self) -> "Trial":
        """A trial of the arguments as they are now, which the real run may go on to change."""
        return Trial(self.graph, self.attach(self.copies())[1]) if self.graph.mutated else self

    def judge_call(self, outputs: Any, args: Sequence[Any]) -> Verdict:
        """Judge the real run, which took `args` and gave `outputs`."""
        return self._judge(self.observe(outputs, args), with_gradients=False)

    def undo_call(self, args: Sequence[Any], why: str) -> None:
        """Put the snapshot's values back into the arguments that the real run mutated."""
        if any(not args[index].is_leaf for index in self.graph.mutated):
            raise CompilehubError(f"{why}, and autograd has recorded the change; repeat the step")
        with torch.no_grad():
            for index in self.graph.mutated:
                args[index].copy_(self.args[index])

    def _judge(self, run: Run, *, with_gradients: bool) -> Verdict:
        got, eager = run.results(with_gradients), self.eager.results(with_gradients)
        if not eager:
            return Verdict("there is nothing to compare")
        for alias in sorted(run.aliases - self.eager.aliases):
            return Verdict(f"{alias}, and eager's does not", wrong=True)
        try:
            with torch.no_grad():
                if self.graph.facts.random or self.graph.uninitialized:
                    # Shapes may be random too, so only the kinds of value are held against the backend.
                    if problem := structural_difference(_kinds(got), _kinds(eager)):
                        return Verdict(problem, wrong=True)
                    if self.graph.facts.random:
                        return Verdict("it ran, but a random graph's values cannot be compared")
                verdict = self._judge_values(got, eager)
        except Exception as error:
            return Verdict(f"the results cannot be compared: {summarize(error)}", lasting=not is_out_of_memory(error))
        is_excused = verdict.wrong and self.graph.uninitialized
        return Verdict("it ran, but the graph may return uninitialized memory") if is_excused else verdict

    def _judge_values(self, got: Results, eager: Results) -> Verdict:
        evidence = (lambda: self._reference), (lambda: self._nudged)
        verdict = judge(got, eager, self._precision, *evidence)
        if not verdict.wrong or self._precision != torch.float32:
            return verdict
        if shortcut := _torch.float32_shortcut(self.graph.device.type):
            return judge(got, eager, shortcut, *evidence)
        # Accelerators take TF32 and its like unasked, and some compute float64 as float32.
        lacks_evidence = self.graph.device != "cpu" or self._reference is None
        if lacks_evidence and not judge(got, eager, torch.float16, *evidence).wrong:
            return Verdict(f"{verdict.reason}, which TF32 or the lack of a more precise run may explain")
        return verdict

    @functools.cached_property
    def _precision(self) -> torch.dtype | None:
        return coarsest(getattr(torch, name) for name in self.graph.facts.dtypes)

    @functools.cached_property
    def _reference(self) -> Results | None:
        """Eager in higher precision, or None where it cannot run."""
        coarse = self._precision in (torch.float16, torch.bfloat16) and "float64" not in self.graph.facts.dtypes
        high = torch.float32 if coarse else torch.float64

        def widen(dtype: Any) -> Any:
            if isinstance(dtype, torch.dtype) and (dtype.is_floating_point or dtype.is_complex):
                return torch.promote_types(dtype, high)
            return dtype

        def edit(node: Node) -> None:
            if "_enter_autocast" in str(node.target):
                node.args = (*node.args[:2], False, *node.args[3:])
            elif node.op == "call_method" and node.target in _CASTS:
                node.target, node.args = "to", (node.args[0], high)
            elif node.target != "view":
                fx.map_constants(node, widen)

        if not self._fits(copied=self.args, widening=2):
            raise MemoryError("the higher-precision run would not fit")
        inputs = [v.to(widen(v.dtype)) if isinstance(v, torch.Tensor) else v for v in self.copies()]
        return self._evidence(fx.copy_graph(self.graph.module, edit).forward, inputs, autocast=False) or None

    @functools.cached_property
    def _nudged(self) -> list[Results]:
        """Eager on inputs moved by a few ulps."""
        runs = []
        for number in range(NUDGES):
            move = nudge(number, self._precision)
            inputs = [value if index in self.graph.floats else move(value) for index, value in enumerate(self.copies())]
            runs.append(self._evidence(self.graph.module.forward, inputs))
        return runs

    def _evidence(self, function: Callable[..., Any], inputs: Sequence[Any], autocast: bool = True) -> Results:
        """A further run's results. Without memory for it, a mismatch proves nothing, so that raises."""
        if (run := self.run(function, inputs, autocast=autocast)).lacked_memory:
            raise MemoryError("a further run of eager does not fit")
        return run.results(with_gradients=True)

    def _fits(self, copied: Sequence[Any] = (), widening: int = 1) -> bool:
        """Whether the host has room for one more run. It may promise memory, and kill the process later."""
        graph, args = self.graph, self.args
        differentiated = [value for value in args if getattr(value, "requires_grad", False) and graph.facts.needs_grad]
        results = graph.output_bytes + size_in_bytes([*differentiated, *(args[index] for index in graph.mutated)])
        working = graph.activation_bytes + size_in_bytes(copied) if graph.device == "cpu" else 0  # a device raises
        return widening * (2 * results + working) < free_memory()


def _kinds(results: Results) -> Results:
    return {label: value.new_empty(0) if isinstance(value, torch.Tensor) else value for label, value in results.items()}
