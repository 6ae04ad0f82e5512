"""The trial: running a build beside eager on one call's real tensors, and leaving no trace."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.fx import Node

from .. import _torch
from .._errors import summarize
from .._graphs import fx
from .._graphs.graph import Graph
from .._graphs.tensors import alias_groups, byte_span, copy_aliased, dense_order, size_in_bytes, storage_key
from .compare import Results, Verdict, identical, judge, structural_difference
from .state import same_random_state

# Inputs that the graph does not mutate are copied too while this lasts, in case the backend does.
_SPARE_BYTES = 16 << 20
_CASTS = {"half": torch.float16, "bfloat16": torch.bfloat16, "float": torch.float32, "double": torch.float64}


def is_out_of_memory(error: BaseException) -> bool:
    texts = ("can't allocate memory", "not enough memory", "out of memory", "RESOURCE_EXHAUSTED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(text in str(error) for text in texts)
    )


@dataclass
class Run:
    """What one run gave."""

    forward: dict[str, Any] = field(default_factory=dict)  # outputs and mutated inputs
    gradients: dict[str, Any] = field(default_factory=dict)
    orders: dict[int, tuple[int, ...] | None] = field(default_factory=dict)  # of each fresh output's dimensions
    error: Exception | None = None
    backward_error: Exception | None = None

    def results(self, with_gradients: bool) -> Results:
        return {**self.forward, **self.gradients} if with_gradients else self.forward


class Trial:
    def __init__(
        self, graph: Graph, args: Sequence[Any], *, copy_all: bool = False, keep_aliasing: bool = True
    ) -> None:
        self.graph = graph
        self._args = args
        self._copy_all = copy_all
        self._keep_aliasing = keep_aliasing  # which some devices cannot do
        self._grad_mode = torch.is_grad_enabled()
        self.obstacle: str | None = None
        self.restrides: dict[int, tuple[int, ...]] = {}  # outputs of the last build checked that lack eager's layout

    @functools.cached_property
    def eager(self) -> Run:
        """Eager's run, which is empty where the trial cannot be set up."""
        try:
            if self.graph.device == "meta":
                raise ValueError("meta tensors hold no values")
            if not self._fits_in_memory():
                raise MemoryError("the copies and gradients would not fit")
            inputs = self.copies()
        except Exception as error:
            self.obstacle = f"the trial cannot run: {summarize(error)}"
            return Run()
        run = self.run(self.graph.module.forward, inputs)
        if run.error and is_out_of_memory(run.error):
            self.obstacle, run = "the trial does not fit in memory", Run()
        return run

    def check(self, build: Callable[..., Any], inputs: Sequence[Any] | None = None) -> Verdict:
        """Judge `build`, on `inputs` if it was built from such copies. What it raises comes out."""
        eager, self.restrides = self.eager, {}
        if reason := self.obstacle or getattr(build, "compilehub_no_trial", None):
            return Verdict(reason)
        try:
            inputs = inputs or self.copies()
            versions = [_torch.version(value) if isinstance(value, torch.Tensor) else None for value in inputs]
            run = self.run(build, inputs, backward=eager.backward_error is None)
            # Where eager cannot run forward, its backward is unknown too, and the user may never need one.
            if error := run.error or (None if eager.error else run.backward_error):
                raise error
        except Exception as error:
            if is_out_of_memory(error):
                return Verdict("the trial does not fit in memory")
            raise
        if eager.error:
            return Verdict(f"eager cannot run it, so there is nothing to compare with ({summarize(eager.error, 150)})")
        if damage := self.damage(inputs, versions):
            return Verdict(damage, wrong=True)
        orders = {index: order for index, order in eager.orders.items() if order is not None}
        self.restrides = {index: order for index, order in orders.items() if run.orders.get(index, order) != order}
        verdict = self.judge(run, with_gradients=eager.backward_error is None)
        if verdict.verified and eager.backward_error:
            return Verdict(f"its outputs match, but eager's backward raised {summarize(eager.backward_error, 150)}")
        return verdict

    def judge(self, run: Run, *, with_gradients: bool) -> Verdict:
        got, eager = run.results(with_gradients), self.eager.results(with_gradients)
        if not eager:
            return Verdict("there is nothing to compare")
        try:
            with torch.no_grad():
                if self.graph.facts.random or self.graph.uninitialized:
                    return self._judge_unrepeatable(got, eager)
                return judge(
                    got,
                    eager,
                    precision=self._precision,
                    reference=lambda: self._reference,
                    nudged=lambda: self._nudged,
                )
        except Exception as error:
            return Verdict(f"the results cannot be compared: {summarize(error)}")

    def _judge_unrepeatable(self, got: Results, eager: Results) -> Verdict:
        # Shapes may be random too, so only the kinds of value are held against the backend.
        def kinds(results: Results) -> Results:
            return {k: v.new_empty(0) if isinstance(v, torch.Tensor) else v for k, v in results.items()}

        if problem := structural_difference(kinds(got), kinds(eager)):
            return Verdict(problem, wrong=True)
        if self.graph.facts.random:
            return Verdict("it ran, but a random graph's values cannot be compared")
        verdict = judge(
            got, eager, precision=self._precision, reference=lambda: self._reference, nudged=lambda: self._nudged
        )
        return Verdict("it ran, but the graph may return uninitialized memory") if verdict.wrong else verdict

    def copies(self) -> list[Any]:
        """The call's arguments, detached, with copies of those that a run may change."""
        args = self._args
        inputs = [value.detach() if isinstance(value, torch.Tensor) else value for value in args]
        groups = {tuple(group): byte_span(args[index] for index in group)[1] for group in alias_groups(args)}
        spare = _SPARE_BYTES if self.graph.device == "cpu" else 0
        weights = set(self.graph.weights)
        with torch.no_grad():
            for group in sorted(groups, key=lambda group: (group[0] in weights, groups[group])):
                if not self._copy_all and self.graph.mutated.isdisjoint(group):
                    if groups[group] > spare or (len(group) > 1 and any(args[index].is_conj() for index in group)):
                        continue
                    spare -= groups[group]
                for part in [group] if self._keep_aliasing else [(index,) for index in group]:
                    for index, copy in zip(part, copy_aliased([args[index] for index in part]), strict=True):
                        inputs[index] = copy
        return inputs

    def damage(self, inputs: Sequence[Any], versions: Sequence[int | None] = ()) -> str | None:
        """Which input a run changed, of those that the graph leaves alone."""
        for group in filter(self.graph.mutated.isdisjoint, alias_groups(self._args)):
            for index in group:
                original, value = self._args[index], inputs[index]
                if storage_key(original) != storage_key(value) and original.is_cpu:
                    changed = not identical(original.detach(), value)
                else:
                    changed = bool(versions) and _torch.version(value) != versions[index]
                if changed:
                    return f"it changed {self._input_name(index)}, which eager leaves alone"
        return None

    def run(
        self, function: Callable[..., Any], inputs: Sequence[Any], *, backward: bool = True, autocast: bool = True
    ) -> Run:
        run = Run()
        with self.isolated(autocast=autocast):
            try:
                leaves, inputs = self.attach(inputs)
                outputs = function(*inputs)
                run = self.observe(outputs, inputs)
            except Exception as error:
                run.error = error
                return run
            if backward and leaves and self.graph.facts.needs_grad:
                try:
                    roots = [*_torch.leaves(outputs), *(inputs[index] for index in sorted(self.graph.mutated))]
                    gradients = zip(leaves, self.backward(roots, list(leaves.values())), strict=True)
                    run.gradients = _on_cpu({f"the gradient of {self._input_name(i)}": value for i, value in gradients})
                except Exception as error:
                    run.backward_error = error
        return run

    def observe(self, returned: Any, inputs: Sequence[Any]) -> Run:
        run, outputs = Run(), _torch.leaves(returned)
        values = {f"output {index}": value for index, value in enumerate(outputs)}
        if outputs:  # Dynamo indexes what it gets, so of a bare tensor it would take the first row
            values["the result"] = "a tuple" if isinstance(returned, tuple | list) else f"a {type(returned).__name__}"
        values |= {f"mutated {self._input_name(index)}": inputs[index] for index in self.graph.mutated}
        borrowed = {storage_key(value) for value in inputs if isinstance(value, torch.Tensor)}
        for index, value in enumerate(outputs):
            if isinstance(value, torch.Tensor):
                values[f"the device of output {index}"] = value.device.type
                if value.layout == torch.strided and value.numel() > 1 and storage_key(value) not in borrowed:
                    run.orders[index] = _significant_order(value)
        run.forward = _on_cpu(values)
        return run

    def attach(self, inputs: Sequence[Any]) -> tuple[dict[int, torch.Tensor], list[Any]]:
        """New leaves where the call's tensors require gradients, so that none reaches the user's `.grad` or hooks."""
        leaves, attached = {}, list(inputs)
        for index, original in enumerate(self._args):
            if isinstance(original, torch.Tensor) and original.requires_grad and not inputs[index].is_inference():
                leaves[index] = attached[index] = inputs[index].detach().requires_grad_()
                if index in self.graph.mutated and not original.is_leaf:  # a leaf may not be changed in place
                    attached[index] = _NotALeaf.apply(leaves[index])
        return leaves, attached

    def backward(self, outputs: Sequence[Any], leaves: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        roots = {i: value for i, value in enumerate(outputs) if isinstance(value, torch.Tensor) and value.requires_grad}
        if not roots:
            return [torch.zeros_like(leaf) for leaf in leaves]
        weights = cotangents(roots)
        with _torch.private_backward():
            gradients = torch.autograd.grad(list(roots.values()), leaves, weights, retain_graph=True, allow_unused=True)
        return [
            torch.zeros_like(leaf) if value is None else value for leaf, value in zip(leaves, gradients, strict=True)
        ]

    @contextlib.contextmanager
    def isolated(self, *, autocast: bool = True) -> Iterator[None]:
        device = self.graph.device
        restore_modes = _torch.thread_modes(device.type)
        try:
            torch.set_grad_enabled(self._grad_mode)
            torch.set_autocast_cache_enabled(False)  # or casts of our copies outlive the trial
            for name in () if autocast else filter(torch.amp.is_autocast_available, ("cpu", device.type)):
                torch.set_autocast_enabled(name, False)
            with (
                _torch.no_saved_tensor_hooks(),
                same_random_state(device.type, device.ordinal, self.graph.facts.random),
            ):
                yield
        finally:
            restore_modes()

    def _input_name(self, index: int) -> str:
        return f"input {index} ({self._names[index]})"

    @functools.cached_property
    def _names(self) -> list[str]:
        names = (node.name.removeprefix("l_").strip("_") for node in fx.placeholders(self.graph.module))
        return [name.replace("_modules_", ".").replace("_parameters_", ".").replace("_buffers_", ".") for name in names]

    @functools.cached_property
    def _precision(self) -> torch.dtype | None:
        # Nothing is computed in 8-bit floats; they only store.
        dtypes = [dtype for name in self.graph.facts.dtypes if (dtype := getattr(torch, name)).itemsize > 1]
        return max(dtypes, key=lambda dtype: torch.finfo(dtype).eps, default=None)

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

        with contextlib.suppress(Exception):
            inputs = [v.to(widen(v.dtype)) if isinstance(v, torch.Tensor) else v for v in self.copies()]
            run = self.run(fx.copy_graph(self.graph.module, edit).forward, inputs, autocast=False)
            return None if run.error else run.results(with_gradients=True)
        return None

    @functools.cached_property
    def _nudged(self) -> list[Results]:
        """Eager on inputs moved by a few ulps, both ways, which tips every near tie one way or the other."""
        step = max(torch.finfo(self._precision or torch.float32).eps, 16 * torch.finfo(torch.float32).eps)
        step = 64 * torch.finfo(torch.float64).eps if self._precision == torch.float64 else step
        runs = []
        for seed, sign in ((0, 1), (0, -1), (1, 1), (1, -1)):
            generator, inputs = torch.Generator().manual_seed(seed), self.copies()
            for index, value in enumerate(inputs):
                if isinstance(value, torch.Tensor) and value.is_floating_point() and index not in self.graph.floats:
                    noise = torch.randn(value.shape, generator=generator, device="cpu").to(value.device, value.dtype)
                    inputs[index] = torch.where(value.isfinite(), value + value * noise * (sign * step), value)
            runs.append(self.run(self.graph.module.forward, inputs).results(with_gradients=True))
        return runs

    def _fits_in_memory(self) -> bool:
        """The CPU's allocator may promise memory and have the process killed later, so ask first."""
        meminfo = Path("/proc/meminfo")
        if not meminfo.exists():
            return True
        fields = dict(line.split(":") for line in meminfo.read_text().splitlines())
        args = self._args
        copied = args if self._copy_all else [args[index] for index in self.graph.mutated]
        differentiated = [v for v in args if getattr(v, "requires_grad", False) and self.graph.facts.needs_grad]
        return 2 * size_in_bytes([*copied, *differentiated]) < int(fields.get("MemAvailable", "inf").split()[0]) * 1024


def cotangents(roots: dict[int, torch.Tensor]) -> list[torch.Tensor]:
    """Random weights for the outputs, since under a plain sum many gradients vanish. They are exact in every type."""

    def draw(seed: int, shape: torch.Size) -> torch.Tensor:
        generator = torch.Generator().manual_seed(seed)
        return torch.randint(-16, 17, shape, generator=generator, dtype=torch.int8, device="cpu")

    return [draw(seed, root.shape).to(root.dtype).add_(0.5).to(root.device) for seed, root in roots.items()]


class _NotALeaf(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient


def _on_cpu(values: dict[str, Any]) -> dict[str, Any]:
    values = {label: v.detach() if isinstance(v, torch.Tensor) else v for label, v in values.items()}
    away = [label for label, value in values.items() if isinstance(value, torch.Tensor) and not value.is_cpu]
    return values | dict(zip(away, _torch.to_cpu([values[label] for label in away]), strict=True))


def _significant_order(tensor: torch.Tensor) -> tuple[int, ...] | None:
    """As `dense_order`, with the dimensions of size 1, whose strides mean nothing, always first."""
    order = dense_order(tensor)
    return order and tuple(sorted(order, key=lambda dim: dim - tensor.dim() if tensor.shape[dim] == 1 else 0))
