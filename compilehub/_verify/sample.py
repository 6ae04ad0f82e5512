"""One call of a graph, and running functions on copies of its arguments so that they leave no trace."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import _torch
from .._errors import is_out_of_memory
from .._graphs import fx
from .._graphs.declines import declines
from .._graphs.graph import Graph
from .._graphs.tensors import alias_groups, byte_span, copy_aliased, dense_order, overlap, storage_key
from .._graphs.weights import can_watch
from .compare import Results, compares_on, identical
from .gradients import NotALeaf, folded, gradient_label, gradients_of
from .reference import Modes
from .slope import GradientStep

# Inputs that the graph does not mutate are copied too while this lasts, in case the backend does.
_SPARE_BYTES = 16 << 20
_MOST_ALIASES = 16  # of one storage, that are compared pair by pair


@dataclass
class Run:
    """What one run gave."""

    results: Results = field(default_factory=Results)  # outputs, mutated inputs and gradients
    orders: dict[int, tuple[int, ...] | None] = field(default_factory=dict)  # of each fresh output's dimensions
    devices: dict[int, str] = field(default_factory=dict)  # of each output
    aliases: set[str] = field(default_factory=set)  # "output 0 shares memory with ..."
    fresh: list[str] = field(default_factory=list)  # the labels of the plain outputs that have memory of their own
    declined: bool = False  # the backend left it, or a part of it, to eager
    error: Exception | None = None
    backward_error: Exception | None = None
    obstacle: str | None = None  # why it was not run

    @property
    def failure(self) -> Exception | None:
        return self.error or self.backward_error

    @property
    def lacked_memory(self) -> bool:
        return self.failure is not None and is_out_of_memory(self.failure)

    def placement_difference(self, eager: "Run") -> str | None:
        """How an output differs from eager's in its device or in the memory that it shares, or None."""
        for alias in sorted(self.aliases - eager.aliases):
            return f"{alias}, and eager's does not"
        for index, device in eager.devices.items():
            if self.devices.get(index, device) != device:
                return f"the device of output {index} is {self.devices[index]!r}, and eager's is {device!r}"
        return None


class Sample:
    """The arguments of one call of a graph, and its grad mode. It belongs to that call, and is never shared.

    Args:
        keep_aliasing: Copies share memory as their originals do, which some devices cannot have.
        forward_only: Runs record no gradients.
        guards_inputs: Some inputs that the graph leaves alone are copied too.
    """

    def __init__(
        self,
        graph: Graph,
        args: Sequence[Any],
        *,
        keep_aliasing: bool = True,
        forward_only: bool = False,
        guards_inputs: bool = True,
    ) -> None:
        self.graph = graph
        self.args = args
        self.has_backward = graph.facts.needs_grad and not forward_only
        self._keep_aliasing = keep_aliasing
        self._forward_only = forward_only
        self._spare_bytes = _SPARE_BYTES if guards_inputs and graph.device == "cpu" else 0
        self._grad_mode = torch.is_grad_enabled()

    @property
    def devices(self) -> set[torch.device]:
        """The devices that the call works on."""
        devices = {value.device for value in self.args if torch.is_tensor(value)}
        if all(device.type != self.graph.device.type for device in devices):
            devices.add(torch.device(self.graph.device.for_torch))
        return devices

    @property
    def compares_on_host(self) -> bool:
        """Whether the results take up the host's memory."""
        return self.graph.device == "cpu" or not compares_on(torch.device(self.graph.device.type))

    def copies(self, *, everything: bool = False) -> list[Any]:
        """The call's arguments, detached, with copies of those that a run may change."""
        args = self.args
        inputs = list(map(_detached, args))
        groups = {tuple(group): byte_span(args[index] for index in group)[1] for group in alias_groups(args)}
        spare = self._spare_bytes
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

    @staticmethod
    def versions(inputs: Sequence[Any]) -> list[int | None]:
        """Each input's count of changes in place."""
        return [_torch.version(value) if isinstance(value, torch.Tensor) else None for value in inputs]

    def changed_inputs(self, inputs: Sequence[Any]) -> list[int]:
        """The positions at which `inputs` hold a copy with other values, of those that the graph leaves alone."""
        return [
            index
            for index in self._left_alone()
            if self._is_copy(index, inputs) and not identical(self.args[index].detach(), inputs[index].detach())
        ]

    def damage(self, inputs: Sequence[Any], versions: Sequence[int | None] = ()) -> str | None:
        """Which input a run changed, of those that the graph leaves alone. `versions` are from before the run."""
        changed = self.changed_inputs(inputs)
        for index in self._left_alone() if versions else ():
            if not self._is_copy(index, inputs) and _torch.version(inputs[index]) != versions[index]:
                changed.append(index)
        return f"it changed {self._input_name(changed[0])}, which eager leaves alone" if changed else None

    def _left_alone(self) -> list[int]:
        return [index for group in alias_groups(self.args) if self.graph.mutated.isdisjoint(group) for index in group]

    def _is_copy(self, index: int, inputs: Sequence[Any]) -> bool:
        return bool(self.args[index].is_cpu and storage_key(self.args[index]) != storage_key(inputs[index]))

    def values_before(self) -> dict[str, torch.Tensor]:
        """The value that each mutated input has before a run, by its label."""
        return Results(self._mutated(self.args))

    def run(
        self, function: Callable[..., Any], inputs: Sequence[Any], modes: Modes = (), *, backward: bool = True
    ) -> Run:
        """Run `function`, and its backward, in isolation and inside `modes`. What it raises is kept in the result."""
        declined_before = declines.count
        step = GradientStep.among(modes)
        with self.isolated(), contextlib.ExitStack() as stack:
            try:
                leaves, inputs = self.attach(inputs)
                for mode in modes:
                    stack.enter_context(mode)
                if step:
                    self._move_leaves(step, leaves)
                outputs = function(*inputs)
                # A leaf that was changed without gradients is no root, whose dense gradient would hide a sparse one.
                changed = [index for index in sorted(self.graph.mutated) if inputs[index] is not leaves.get(index)]
                roots = [*_torch.leaves(outputs), *(inputs[index] for index in changed)]
                if step:
                    step.keep_outputs(roots)
                    return Run()
                with _torch.without_dispatch_modes():
                    run = self.observe(outputs, inputs)
            except Exception as error:
                return Run(error=_without_tensors(error))
            if backward and leaves and self.has_backward:
                try:
                    gradients = dict(zip(leaves, gradients_of(roots, list(leaves.values())), strict=True))
                    stack.close()
                    self._add_gradients(run.results, gradients)
                except Exception as error:
                    run.backward_error = _without_tensors(error)
        run.declined = declines.count != declined_before
        return run

    def _move_leaves(self, step: GradientStep, leaves: dict[int, torch.Tensor]) -> None:
        for index in leaves.keys() - self.graph.mutated:
            step.move(self._input_name(index), leaves[index])

    def _add_gradients(self, results: Results, gradients: dict[int, torch.Tensor]) -> None:
        values, storages = {}, {}
        for index, gradient in gradients.items():
            parts = folded(gradient_label(self._input_name(index)), gradient)
            values.update(parts)
            storages.update(dict.fromkeys(parts, storage_key(gradient)))
        results.add(values)
        results.storages.update(storages)
        results.gradients.update(values)

    def observe(self, returned: Any, inputs: Sequence[Any]) -> Run:
        """What a forward run returned, and what it left in the inputs that the graph mutates."""
        outputs = _torch.leaves(returned)
        values = {f"output {index}": value for index, value in enumerate(outputs)}
        if outputs:  # Dynamo indexes what it gets, so of a bare tensor it would take the first row
            values["the result"] = "a tuple" if isinstance(returned, tuple | list) else f"a {type(returned).__name__}"
        run = Run(Results(values | self._mutated(inputs)), aliases=self._aliases(outputs, inputs))
        borrowed = {storage_key(value) for value in inputs if isinstance(value, torch.Tensor)}
        for index, value in enumerate(outputs):
            if isinstance(value, torch.Tensor):
                run.devices[index] = value.device.type
                is_new = value.layout == torch.strided and storage_key(value) not in borrowed
                if is_new and value.numel() > 1:
                    run.orders[index] = _significant_order(value)
                if is_new and value.numel() and can_watch(value):
                    run.fresh.append(f"output {index}")
        return run

    def _mutated(self, inputs: Sequence[Any]) -> dict[str, Any]:
        return {f"mutated {self._input_name(index)}": inputs[index] for index in sorted(self.graph.mutated)}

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
        for index, original in enumerate(() if self._forward_only else self.args):
            if isinstance(original, torch.Tensor) and original.requires_grad and not inputs[index].is_inference():
                leaves[index] = attached[index] = inputs[index].detach().requires_grad_()
                if index in self.graph.mutated and not original.is_leaf:  # a leaf may not be changed in place
                    attached[index] = NotALeaf.apply(leaves[index])
        return leaves, attached

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        """A context that hides a run from the caller's modes and hooks, and puts the thread's modes back."""
        restore_modes = _torch.thread_modes(self.graph.device.type)
        try:
            torch.set_grad_enabled(self._grad_mode)
            torch.set_autocast_cache_enabled(False)  # or casts of our copies outlive the trial
            with _torch.unobserved():
                yield
        finally:
            restore_modes()

    def _input_name(self, index: int) -> str:
        return f"input {index} ({self._names[index]})"

    @functools.cached_property
    def _names(self) -> list[str]:
        names = (node.name.removeprefix("l_").strip("_") for node in fx.placeholders(self.graph.module))
        return [re.sub("_(modules|parameters|buffers)_", ".", name) for name in names]


def _detached(value: Any) -> Any:
    """An argument, such that using it has no effect on the user's gradients or on their generator."""
    if isinstance(value, torch.Generator):
        return value.clone_state()
    return value.detach() if isinstance(value, torch.Tensor) else value


def _without_tensors(error: Exception) -> Exception:
    """A traceback holds the run's tensors, which is too much where memory has run out."""
    return error.with_traceback(None) if is_out_of_memory(error) else error


def _significant_order(tensor: torch.Tensor) -> tuple[int, ...] | None:
    """As `dense_order`, with the dimensions of size 1, whose strides mean nothing, always first."""
    order = dense_order(tensor)
    return order and tuple(sorted(order, key=lambda dim: dim - tensor.dim() if tensor.shape[dim] == 1 else 0))
