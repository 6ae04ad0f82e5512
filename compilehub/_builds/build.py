"""The record of a build: a callable that a candidate made for a graph, and the calls that it holds for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch.fx import GraphModule

from .._graphs.tensors import with_orders
from .._graphs.weights import WeightWatcher
from .._records.coverage import Coverage

Guard = Callable[[Sequence[Any]], bool]


@dataclass(frozen=True)
class Build:
    """A callable that a candidate made for a graph."""

    run: Callable[..., Any]
    no_trial: str | None = None  # why it may not be run an extra time
    guards: tuple[Guard, ...] = ()  # on sizes and numbers, beyond Dynamo's own
    baked: Mapping[int, torch.Tensor] | None = None  # the weights that it holds as constants, by position
    watcher: WeightWatcher | None = None
    keeps_strides: bool = False  # its outputs are laid out as something else counts on, such as DDP's next piece
    coverage: Coverage | None = None  # where the graph was split
    pending: Literal["trial", "audit"] | None = None  # the check that its next call is to have
    module: GraphModule | None = None  # of a tuned model: the graph that `run` is, which a folder can hold

    def fits(self, args: Sequence[Any]) -> bool:
        """Whether it was built for these sizes and numbers."""
        return all(guard(args) for guard in self.guards)

    def has_weights_of(self, args: Sequence[Any] | Mapping[int, Any]) -> bool:
        """Whether the weights that it baked in, if any, are these, and unchanged."""
        return self.watcher is None or self.watcher.unchanged([args[index] for index in self.baked or ()])

    def with_output_orders(self, orders: Mapping[int, Sequence[int]]) -> "Build":
        """The build with these outputs laid out as eager's are, so that a later `view()` works."""
        if not orders or self.keeps_strides:
            return self
        run = self.run
        return replace(self, run=lambda *args: with_orders(run(*args), orders))
