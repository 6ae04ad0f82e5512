"""Running a compiled graph's call again in eager, during its backward."""

import contextlib
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from .. import _torch
from .._graphs import fx
from .._graphs.graph import Graph
from .._graphs.tensors import size_in_bytes, storage_key
from .._verify.compare import coarsest, plain_tolerance
from .._verify.randomness import PrivateRandom, SharedGenerator
from .observed_outputs import Handover, Observer

Autocast = Mapping[str, torch.dtype | None]  # by the type of device; None where it is off

_MOST_BYTES_COPIED = 4 << 20  # on each call, of the inputs that the graph changes, such as BatchNorm's statistics
_LARGEST_KEPT = 1 << 14  # elements of an output that is kept whole
_SAMPLES_A_SIDE = 4  # of a larger one
_LEAST_TOLERANCE = 1e-3


class CannotRerun(Exception):
    """Eager cannot repeat the call. The text says why."""


class Rerun:
    """What eager needs to run one call again. It is made just before that call.

    Attributes:
        spent: The outputs whose backward has run without `retain_graph`, each with the inputs that it asked for.
        saves_through_hooks: The call's saved tensors went to a hook, as under checkpointing.
    """

    def __init__(self, graph: Graph, args: Sequence[Any]) -> None:
        self._graph = graph
        self._args = list(args)
        self._outputs: dict[int, torch.Tensor] = {}
        self._output_versions: list[int | None] = []
        self._counters: dict[int, torch.Tensor] = {}  # each shares an output's version
        self._observers: dict[int, Observer] = {}
        self._obstacle = None
        self.spent: dict[int, Collection[int]] = {}
        changed = graph.mutated_in_forward
        if graph.held or not graph.auditable:
            self._obstacle = "it has a hook or another effect, which must happen only once"
        if changed and size_in_bytes(args[index] for index in changed) > _MOST_BYTES_COPIED:
            self._obstacle = "it changes large tensors in place"
        elif not self._obstacle:
            for index in changed:
                self._args[index] = args[index].clone() if index in graph.changed else args[index].detach().clone()
        self._versions = _torch.versions_of(self._args)
        self.saves_through_hooks = _torch.has_saved_tensor_hooks()
        if self.saves_through_hooks:  # they are there to free such tensors
            for index, value in enumerate(args):
                if torch.is_tensor(value) and self._args[index] is value and index not in graph.floats:
                    self._args[index] = weakref.ref(value)

    def keep_outputs(self, outputs: Sequence[Any]) -> None:
        """Keep some of the call's results. They show a write to an input that no version counts, as through `.data`."""
        self._outputs = {index: _sample(outputs[index].detach()) for index in self._graph.gradient_paths}
        self._counters = {index: _version_counter(outputs[index]) for index in self._outputs}
        self._output_versions = _torch.versions_of(list(self._counters.values()))

    def observe(self, returned: Sequence[Any]) -> None:
        """Note the tensors that the user is given, of the outputs that a gradient of a gradient may reach."""
        reachable = self._graph.second_order_outputs
        self._observers = {index: Observer(returned[index]) for index in reachable if returned[index].grad_fn}

    def gave_non_finite(self, index: int) -> bool:
        """Whether what was kept of that output has a NaN or an infinity."""
        return index in self._outputs and not self._outputs[index].isfinite().all()

    def change_as_eager(self, args: Sequence[Any]) -> None:
        """After the build has raised: leave in `args` the changes that eager makes before it raises too."""
        changed = self._graph.mutated_in_forward
        if not changed or self._obstacle or self._graph.changed or not self._graph.facts.repeatable:
            return
        inputs = [self._args[index] if index in changed else value for index, value in enumerate(args)]
        try:
            self._graph.restoring_modes(self._graph.reference.forward)(*inputs)
        except Exception:
            with contextlib.suppress(RuntimeError):  # a device may be of no more use
                for index in changed:
                    args[index].detach().copy_(inputs[index])

    def release(self) -> None:
        self._args = []
        self._outputs = {}
        self._counters = {}
        self._observers = {}
        self._output_versions = []
        self._obstacle = "its backward has run already, without retain_graph=True"

    def arguments(self) -> list[Any]:
        return [value() if type(value) is weakref.ref else value for value in self._args]

    def run(
        self,
        module: GraphModule,
        differentiable: Sequence[int],
        autocast: Autocast,
        needed: Collection[int],
        has_effects: bool = False,
    ) -> tuple[list[Any], Any]:
        """The inputs and the outputs of the call in eager, with the history of those that were `differentiable`.

        Args:
            needed: The outputs that must be as they were.
            has_effects: Its backward stands for the compiled one, and so changes the caller's tensors.
        """
        graph = self._graph
        if graph.facts.random and not self._obstacle:
            raise CannotRerun("it draws random numbers")
        if has_effects and not graph.mutated_in_forward.isdisjoint(graph.mutated_in_backward):
            raise CannotRerun("its forward and its backward change one tensor")
        copied = graph.mutated_in_forward if has_effects else graph.mutated
        inputs, outputs = self._forward(module, differentiable, autocast, needed, copied)
        if not self._are_same(outputs, needed):
            raise CannotRerun("it gives other results now, so one of its inputs has been written to since")
        shared = {storage_key(value) for value in inputs if torch.is_tensor(value)}
        for index in self.changed_outputs():  # so that the backward raises if eager has saved that output
            if storage_key(outputs[index]) not in shared:
                torch.autograd.graph.increment_version(outputs[index])
        return inputs, outputs

    def changed_outputs(self) -> list[int]:
        """The outputs that have been changed in place since the call."""
        versions = _torch.versions_of(list(self._counters.values()))
        changes = zip(self._counters, versions, self._output_versions, strict=True)
        return [index for index, now, before in changes if now != before]

    def run_with_other_draws(self, differentiable: Sequence[int], autocast: Autocast) -> tuple[list[Any], Any]:
        """The same for a call like this one, with any random numbers. It has no effect."""
        devices = {value.device for value in self.arguments() if torch.is_tensor(value)}
        try:
            with PrivateRandom(0, devices).active():
                return self._forward(self._graph.reference, differentiable, autocast, (), self._graph.mutated)
        except SharedGenerator as obstacle:
            raise CannotRerun(str(obstacle)) from None

    def _forward(
        self,
        module: GraphModule,
        differentiable: Sequence[int],
        autocast: Autocast,
        needed: Collection[int],
        copied: Collection[int],
    ) -> tuple[list[Any], Any]:
        inputs = self.arguments()
        if self._obstacle:
            raise CannotRerun(self._obstacle)
        if any(value is None for value in inputs):
            raise CannotRerun("a saved-tensor hook has freed one of its inputs")
        positions = [index for index, value in enumerate(inputs) if torch.is_tensor(value)]  # sizes have no version
        versions = zip(positions, _torch.versions_of(inputs), self._versions, strict=True)
        changed = {index for index, now, before in versions if now != before}
        if changed and needed and not changed.isdisjoint(fx.inputs_behind(module, needed)):
            raise CannotRerun("one of its inputs has been changed in place since")
        handovers = self._handovers() if torch.is_grad_enabled() and needed else {}
        with _as_in_forward(self._graph.device.type, autocast):
            for index, handover in handovers.items():
                source = min(self._graph.gradient_paths[index].inputs)
                inputs[source] = handover.deliver_at(inputs[source])
            inputs = [_as_input(value, index in differentiable) for index, value in enumerate(inputs)]
            given = [value.clone() if index in copied else value for index, value in enumerate(inputs)]
            outputs = module.forward(*given)
        results = [*outputs, *(given[index] for index in self._graph.changed)]
        for index, handover in handovers.items():
            handover.take_from(results[index])
        return inputs, results

    def _handovers(self) -> dict[int, Handover]:
        changed = self.changed_outputs()
        return {
            index: Handover(observer, None if index in changed else observer.tensor())
            for index, observer in self._observers.items()
            if self._graph.gradient_paths[index].inputs
        }

    def _are_same(self, outputs: Sequence[Any], needed: Collection[int]) -> bool:
        dtypes = [getattr(torch, name) for name in self._graph.facts.dtypes]
        if self._graph.device != "cpu":  # TF32 has as few digits
            dtypes.append(torch.float16)
        tolerance = max(_LEAST_TOLERANCE, 4 * plain_tolerance(coarsest(dtypes) or torch.float32))
        changed = self.changed_outputs()
        for index, kept in self._outputs.items():
            distance = (_sample(outputs[index].detach()) - kept).norm()
            is_spoilt = index in changed and outputs[index].numel() <= _LARGEST_KEPT
            if index in needed and not is_spoilt and distance > tolerance * (kept.norm() + tolerance**0.5):
                return False
        return True


def _sample(output: torch.Tensor) -> torch.Tensor:
    if output.numel() <= _LARGEST_KEPT:
        return output
    return output[tuple(slice(None, None, size // _SAMPLES_A_SIDE + 1) for size in output.shape)].clone()


def _version_counter(output: torch.Tensor) -> torch.Tensor:
    """A tensor that has the output's version, and keeps no large memory alive."""
    counter = output.detach()
    if output.numel() > _LARGEST_KEPT:
        counter.data = counter.new_empty(0)
    return counter


def _as_input(value: Any, is_differentiable: bool) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    if is_differentiable and value.requires_grad:
        return value.view_as(value)  # since one input may have been computed from another
    return value.detach().requires_grad_(is_differentiable)


@contextlib.contextmanager
def _as_in_forward(device_type: str, autocast: Autocast) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(_torch.outside_transforms())  # the backward may run under `vmap`
        stack.callback(_torch.thread_modes(device_type))
        stack.enter_context(_torch.no_saved_tensor_hooks())
        for name, dtype in autocast.items():
            stack.enter_context(torch.autocast(name, dtype, enabled=dtype is not None, cache_enabled=False))
        torch.set_grad_enabled(True)
        yield
