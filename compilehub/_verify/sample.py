"""One call of a graph, and running functions on copies of its arguments so that they leave no trace."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import _torch
from .._errors import is_out_of_memory
from .._graphs import fx
from .._graphs.graph import Graph
from .._graphs.tensors import alias_groups, byte_span, copy_aliased, dense_order, overlap, storage_key
from .compare import Results, identical
from .isolation import same_random_state

# Inputs that the graph does not mutate are copied too while this lasts, in case the backend does.
_SPARE_BYTES = 16 << 20
_MOST_ALIASES = 16  # of one storage, that are compared pair by pair
_FOLD_FROM, _RUN = 1 << 18, 32


@dataclass
class Run:
    """What one run gave."""

    forward: dict[str, Any] = field(default_factory=dict)  # outputs and mutated inputs
    gradients: dict[str, Any] = field(default_factory=dict)
    orders: dict[int, tuple[int, ...] | None] = field(default_factory=dict)  # of each fresh output's dimensions
    aliases: set[str] = field(default_factory=set)  # "output 0 shares memory with ..."
    error: Exception | None = None
    backward_error: Exception | None = None
    obstacle: str | None = None  # why it was not run

    @property
    def lacked_memory(self) -> bool:
        return any(error and is_out_of_memory(error) for error in (self.error, self.backward_error))

    def results(self, with_gradients: bool) -> Results:
        """The values to compare, by label."""
        return {**self.forward, **self.gradients} if with_gradients else self.forward


class Sample:
    """The arguments of one call of a graph, and its grad mode. It belongs to that call, and is never shared."""

    def __init__(self, graph: Graph, args: Sequence[Any], *, keep_aliasing: bool = True) -> None:
        self.graph, self.args = graph, args
        self._keep_aliasing = keep_aliasing  # which some devices cannot do
        self._grad_mode = torch.is_grad_enabled()

    def copies(self, *, everything: bool = False) -> list[Any]:
        """The call's arguments, detached, with copies of those that a run may change."""
        args = self.args
        inputs = [value.detach() if isinstance(value, torch.Tensor) else value for value in args]
        groups = {tuple(group): byte_span(args[index] for index in group)[1] for group in alias_groups(args)}
        spare = _SPARE_BYTES if self.graph.device == "cpu" else 0
        weights = set(self.graph.weights)
        with torch.no_grad():
            for group in sorted(groups, key=lambda group: (group[0] in weights, groups[group])):
                if not everything and self.graph.mutated.isdisjoint(group):
                    if groups[group] > spare or (len(group) > 1 and any(args[index].is_conj() for index in group)):
                        continue
                    spare -= groups[group]
                for part in [group] if self._keep_aliasing else [(index,) for index in group]:
                    for index, copy in zip(part, copy_aliased([args[index] for index in part]), strict=True):
                        inputs[index] = copy
        return inputs

    def damage(self, inputs: Sequence[Any], versions: Sequence[int | None] = ()) -> str | None:
        """Which input a run changed, of those that the graph leaves alone."""
        for group in filter(self.graph.mutated.isdisjoint, alias_groups(self.args)):
            for index in group:
                original, value = self.args[index], inputs[index]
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
        """Run `function`, and its backward, in isolation. What it raises is kept in the result."""
        run = Run()
        with self.isolated(autocast=autocast):
            try:
                leaves, inputs = self.attach(inputs)
                outputs = function(*inputs)
                run = self.observe(outputs, inputs)
            except Exception as error:
                run.error = _without_tensors(error)
                return run
            if backward and leaves and self.graph.facts.needs_grad:
                try:
                    roots = [*_torch.leaves(outputs), *(inputs[index] for index in sorted(self.graph.mutated))]
                    gradients = zip(leaves, _gradients(roots, list(leaves.values())), strict=True)
                    run.gradients = _on_cpu(
                        dict(_folded(f"the gradient of {self._input_name(i)}", g) for i, g in gradients)
                    )
                except Exception as error:
                    run.backward_error = _without_tensors(error)
        return run

    def observe(self, returned: Any, inputs: Sequence[Any]) -> Run:
        """What a forward run returned, and what it left in the inputs that the graph mutates."""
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
        run.forward, run.aliases = _on_cpu(values), self._aliases(outputs, inputs)
        return run

    def _aliases(self, outputs: Sequence[Any], inputs: Sequence[Any]) -> set[str]:
        values = [*inputs, *outputs]

        def name(index: int) -> str:
            return self._input_name(index) if index < len(inputs) else f"output {index - len(inputs)}"

        return {
            f"{name(later)} shares memory with {name(earlier)}"
            for group in alias_groups(values)
            for earlier, later in itertools.combinations(group[:_MOST_ALIASES], 2)
            if later >= len(inputs) and overlap(values[earlier], values[later])
        }

    def attach(self, inputs: Sequence[Any]) -> tuple[dict[int, torch.Tensor], list[Any]]:
        """New leaves where the call's tensors require gradients, so that none reaches the user's `.grad` or hooks."""
        leaves, attached = {}, list(inputs)
        for index, original in enumerate(self.args):
            if isinstance(original, torch.Tensor) and original.requires_grad and not inputs[index].is_inference():
                leaves[index] = attached[index] = inputs[index].detach().requires_grad_()
                if index in self.graph.mutated and not original.is_leaf:  # a leaf may not be changed in place
                    attached[index] = _NotALeaf.apply(leaves[index])
        return leaves, attached

    @contextlib.contextmanager
    def isolated(self, *, autocast: bool = True) -> Iterator[None]:
        """A context that hides a run from the caller's hooks, and puts the modes and the random state back."""
        device = self.graph.device
        restore_modes = _torch.thread_modes(device.type)
        try:
            torch.set_grad_enabled(self._grad_mode)
            torch.set_autocast_cache_enabled(False)  # or casts of our copies outlive the trial
            for name in () if autocast else filter(torch.amp.is_autocast_available, ("cpu", device.type)):
                torch.set_autocast_enabled(name, False)
            with _torch.unobserved(), same_random_state(self._devices) if self.graph.facts.random else nullcontext():
                yield
        finally:
            restore_modes()

    @property
    def _devices(self) -> set[torch.device]:
        return {torch.device(self.graph.device.for_torch), *(v.device for v in self.args if torch.is_tensor(v))}

    def _input_name(self, index: int) -> str:
        return f"input {index} ({self._names[index]})"

    @functools.cached_property
    def _names(self) -> list[str]:
        names = (node.name.removeprefix("l_").strip("_") for node in fx.placeholders(self.graph.module))
        return [re.sub("_(modules|parameters|buffers)_", ".", name) for name in names]


def cotangents(roots: dict[int, torch.Tensor]) -> list[torch.Tensor]:
    """Random weights for the outputs, since under a plain sum many gradients vanish. They are exact in every type."""

    def draw(seed: int, shape: torch.Size) -> torch.Tensor:
        generator = torch.Generator().manual_seed(seed)
        return torch.randint(-16, 17, shape, generator=generator, dtype=torch.int8, device="cpu")

    return [draw(seed, root.shape).to(root.dtype).add_(0.5).div_(16).to(root.device) for seed, root in roots.items()]


class _NotALeaf(torch.autograd.Function):
    """The identity, whose result may be changed in place."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient


def _gradients(outputs: Sequence[Any], leaves: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    roots = {i: value for i, value in enumerate(outputs) if isinstance(value, torch.Tensor) and value.requires_grad}
    if not roots:
        return [torch.zeros_like(leaf) for leaf in leaves]
    with _torch.private_backward():
        return torch.autograd.grad([*roots.values()], leaves, cotangents(roots), materialize_grads=True)


def _folded(label: str, gradient: torch.Tensor) -> tuple[str, torch.Tensor]:
    """A large gradient as signed sums of its runs, so that a trial does not hold two sets of gradients at once."""
    if gradient.numel() < _FOLD_FROM or gradient.numel() % _RUN or gradient.layout != torch.strided:
        return label, gradient
    signs = cotangents({0: gradient.new_empty(_RUN)})[0].sgn()  # plain sums would cancel, as after a softmax
    with _torch.private_backward():
        return f"{label}, summed in runs of {_RUN},", gradient.reshape(-1, _RUN) @ signs


def _without_tensors(error: Exception) -> Exception:
    """A traceback holds the run's tensors, which is too much where memory has run out."""
    return error.with_traceback(None) if is_out_of_memory(error) else error


def _on_cpu(values: dict[str, Any]) -> dict[str, Any]:
    values = {label: v.detach() if isinstance(v, torch.Tensor) else v for label, v in values.items()}
    away = [label for label, value in values.items() if isinstance(value, torch.Tensor) and not value.is_cpu]
    return values | dict(zip(away, _torch.to_cpu([values[label] for label in away]), strict=True))


def _significant_order(tensor: torch.Tensor) -> tuple[int, ...] | None:
    """As `dense_order`, with the dimensions of size 1, whose strides mean nothing, always first."""
    order = dense_order(tensor)
    return order and tuple(sorted(order, key=lambda dim: dim - tensor.dim() if tensor.shape[dim] == 1 else 0))
