"""The record of a graph: a flat function of tensors, from Dynamo or from a tuned model's call, with its facts."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import torch
from torch.fx import GraphModule
from torch.utils.checkpoint import checkpoint

from .. import _torch
from .._catalog.plan import Facts
from .._util.device import Device
from . import fx
from .gradient_paths import GradientPath


@dataclass(frozen=True)
class Graph:
    """A graph that has outlived its trace. Inputs are named by their position."""

    module: GraphModule
    frame: str
    inputs: tuple[str, ...]  # as the report shows them
    device: Device
    facts: Facts
    auditable: bool  # eager can repeat a call of it on copies, with no effect
    recompile_reason: str | None = None
    mutated: frozenset[int] = frozenset()
    mutated_in_forward: frozenset[int] = frozenset()
    mutated_in_backward: frozenset[int] = frozenset()  # by an `autograd.Function`
    weights: tuple[int, ...] = ()
    unsaved: tuple[int, ...] = ()  # the tensors that eager's backward does not read
    saved_outputs: frozenset[int] = frozenset()  # the outputs that eager saves for its backward
    symbols: tuple[int, ...] = ()  # integers that vary between calls
    floats: tuple[int, ...] = ()  # Python floats, passed as 0-dim tensors
    dynamic_dims: dict[int, tuple[int, ...]] = field(default_factory=dict)  # of each tensor whose layout varies
    output_devices: tuple[torch.device | None, ...] = ()
    held: tuple[str, ...] = ()  # the names of the tensors that it holds itself and changes, as an optimizer's state
    custom_ops: frozenset[tuple[str, str]] = frozenset()  # by namespace and name
    is_piece: bool = False  # of a graph that DDP split
    missing_kernels: tuple[str, ...] = ()  # ops of an opaque graph that the device cannot run
    calls_python: bool = False  # it calls a function whose body is not in the graph, as `allow_in_graph` makes it
    eager_fault: str | None = None  # why eager would give a wrong result, so that it is no fallback
    switches_modes: bool = False  # it enters autocast, `no_grad` or the like
    working_bytes: int = 0  # roughly what a run without gradients allocates
    saved_bytes: int = 0  # and what a backward needs besides
    output_bytes: int = 0
    # Results that agree to this precision need no explanation, which for a large model takes dozens of slow runs.
    rough_precision: torch.dtype | None = None
    # The differentiable inputs that it changes. Below, their new values count as further outputs, in this order.
    changed: tuple[int, ...] = ()
    gradient_paths: Mapping[int, GradientPath] = field(default_factory=dict)  # of each output that has one, if known
    # For each output that is computed from other outputs, or that others are computed from: those that it depends on.
    # An output comes after those that it depends on.
    links: Mapping[int, Sequence[int]] = field(default_factory=dict)

    @property
    def state(self) -> list[torch.Tensor]:
        """The tensors that `held` names."""
        return [attrgetter(name)(self.module) for name in self.held]

    @functools.cached_property
    def eager(self) -> GraphModule:
        """The graph to run uncompiled. Dynamo's own recomputes a checkpointed region with other random numbers."""
        module = fx.with_checkpoints(self.module, _checkpointed) if self.facts.random else self.module
        return fx.with_asserts(module, _assert)

    @functools.cached_property
    def reference(self) -> GraphModule:
        """The graph that builds are compared with. It recomputes nothing, which would touch the default generator."""
        return fx.with_asserts(fx.with_checkpoints(self.module, _called), _assert)

    @functools.cached_property
    def second_order_outputs(self) -> frozenset[int]:
        """The outputs that a gradient of a gradient may reach: those that are saved, or that others depend on."""
        return self.saved_outputs.union(*self.links.values()).intersection(self.gradient_paths)

    def restoring_modes(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """A function that runs this graph, made to leave autocast, `no_grad` and the like if it raises inside them."""
        return _torch.modes_restored_on_error(self.device.type)(run) if self.switches_modes else run

    def with_state_as_inputs(self) -> "Graph":
        """The same graph, with `state` as its last inputs, so that it can be run on copies."""
        return self._lifted if self.held else self

    @functools.cached_property
    def _lifted(self) -> "Graph":
        first = len(fx.placeholders(self.module))
        mutated = self.mutated.union(range(first, first + len(self.held)))
        facts = replace(self.facts, opaque=bool(self.custom_ops), mutates=True)
        return replace(self, module=fx.with_more_inputs(self.module, self.held), mutated=mutated, held=(), facts=facts)


class FailedAssert(AssertionError, RuntimeError):
    """A graph's assert has failed. Dynamo makes one node of Python's statement and of torch's function."""


def _assert(*args: Any, **kwargs: Any) -> None:
    try:
        _torch.assert_async(*args, **kwargs)
    except RuntimeError as error:
        if type(error) is not RuntimeError:  # such as a device's lack of the kernel
            raise
        raise FailedAssert(str(error)) from None


def _checkpointed(region: GraphModule, *args: Any, **kwargs: Any) -> Any:
    return checkpoint(region, *args, use_reentrant=False, **kwargs)


def _called(region: GraphModule, *args: Any, **kwargs: Any) -> Any:
    return region(*args, **kwargs)
