"""The record of a captured graph."""

from dataclasses import dataclass

import torch
from torch.fx import GraphModule

from .._catalog.plan import Facts
from .._util.device import Device


@dataclass(frozen=True)
class Graph:
    """A graph that has outlived its trace. Inputs are named by their position."""

    module: GraphModule
    frame: str
    recompile_reason: str | None
    inputs: tuple[str, ...]  # as the report shows them
    device: Device
    facts: Facts
    mutated: frozenset[int]
    weights: tuple[int, ...]
    symbols: tuple[int, ...]  # integers that vary between calls
    floats: tuple[int, ...]  # Python floats, passed as 0-dim tensors
    dynamic_dims: dict[int, tuple[int, ...]]  # of each tensor whose layout varies
    output_devices: tuple[torch.device | None, ...]
    uninitialized: bool  # it may return memory that nothing wrote
    is_piece: bool  # of a graph that DDP split
    missing_kernels: tuple[str, ...]  # ops of an opaque graph that the device cannot run
    calls_python: bool  # it calls a function whose body is not in the graph, as `allow_in_graph` makes it
    eager_fault: str | None  # why eager would give a wrong result, so that it is no fallback
    switches_modes: bool  # it enters autocast, `no_grad` or the like
    activation_bytes: int  # roughly what a run allocates
    output_bytes: int
