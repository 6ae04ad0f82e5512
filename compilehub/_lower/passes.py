"""Compiling one of Dynamo's graphs in pieces: AOTAutograd lowers its forward and backward, and each is then split."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from .. import _torch
from .._graphs import fx
from .._graphs.declines import may_decline
from .._graphs.graph import Graph
from .._records.coverage import Coverage
from . import nodes, pieces
from .export_split import ExportSplitter
from .off_device import PartlyOnCpu, may_compute
from .split import Splitter


def compile_in_pieces(
    graph: Graph, module: GraphModule, examples: Sequence[Any], splitter: Splitter, weights: Mapping[int, torch.Tensor]
) -> Callable[..., Any]:
    """A callable for `module`, which is `graph`'s own or a specialized copy. The pieces hold its parameters, if any.

    Args:
        weights: The values of those of its inputs that are weights, by position.
    """
    baked = [tensor for name, tensor in module.named_parameters() if name.startswith(fx.BAKED_PREFIX)]
    is_exported = isinstance(splitter, ExportSplitter)

    def compile_pass(lowered: GraphModule, is_backward: bool) -> Any:
        lowered = fx.copy_graph(lowered)  # torch keeps the backward's graph, for compiled autograd
        inputs = fx.placeholders(lowered)
        held = {}
        # The module's parameters come first, unless effects' tokens do, or inputs that share memory were merged.
        if not is_backward and len(inputs) == len(baked) + len(examples):
            held = dict(zip(inputs, baked, strict=False))
            if isinstance(splitter, ExportSplitter):
                splitter.weight_inputs = {inputs[len(baked) + index]: weight for index, weight in weights.items()}
        return _runnable(graph, splitter.split(lowered, held, is_backward), splitter.coverage)

    run: Callable[..., Any] = _torch.lower(module, examples, compile_pass, keep_composites=is_exported)
    if isinstance(splitter, ExportSplitter):
        splitter.weight_inputs = {}
    splitter.require_pieces()
    return may_decline(run, fx.without_trace(module).forward) if graph.facts.restartable else run


def compile_for_device(graph: Graph, module: GraphModule, examples: Sequence[Any], coverage: Coverage) -> Any:
    """A callable that runs `module` in eager, with only the operators that the device lacks moved to the CPU."""

    def compile_pass(lowered: GraphModule, is_backward: bool) -> Any:
        coverage.count_left(nodes.names_of(lowered.graph.nodes), is_backward)
        return _runnable(graph, fx.copy_graph(lowered), coverage)

    return _torch.lower(module, examples, compile_pass)


def _runnable(graph: Graph, module: GraphModule, coverage: Coverage) -> Callable[[list[Any]], Any]:
    if not graph.facts.movable or graph.device == "meta":
        return pieces.boxed(module)
    if not graph.facts.repeatable and may_compute(module, graph.device.type):
        coverage.computes_on_device = True
    return PartlyOnCpu(module, coverage)
