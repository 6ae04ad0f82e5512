"""The CPU route: inputs move to the CPU, a CPU server runs the graph, and results and changes move back."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node

from .._graphs import fx, moves
from .._graphs.graph import Graph
from .._graphs.tensors import alias_groups, byte_span
from .._util.device import Device


def graph_on_cpu(graph: Graph) -> Graph:
    """The same graph with each device that it names rewritten."""
    device_type = graph.device.type

    def is_ours(value: Any) -> bool:
        return isinstance(value, torch.device | str) and str(value).split(":")[0] == device_type

    def edit(node: Node) -> None:
        # A device's autocast must not become the CPU's: that would lower the precision of ops that it left alone.
        if "autocast" not in str(node.target):
            fx.map_constants(node, lambda value: torch.device("cpu") if is_ours(value) else value)
        if node.op == "call_method" and node.target == device_type:
            node.target = "cpu"
            node.args = node.args[:1]
            node.kwargs = {}
        elif isinstance(node.kwargs.get("device"), int):
            node.update_kwarg("device", torch.device("cpu"))

    module = fx.copy_graph(graph.module, edit)
    for part in module.modules():
        for name, constant in part.named_buffers(recurse=False):
            setattr(part, name, constant.cpu())
    facts = replace(graph.facts, platform="cpu")
    return replace(graph, module=module, device=Device("cpu"), facts=facts, missing_kernels=())


def through_cpu(graph: Graph, serve_on_cpu: Callable[..., Any]) -> Callable[..., Any]:
    """A callable for `graph` on its device, which has `serve_on_cpu` do the work."""

    def run(*args: Any) -> Any:
        moved = move_to_cpu(graph, args)
        try:
            outputs = serve_on_cpu(*moved)
        finally:  # eager, too, keeps the changes made before an error
            for index in graph.mutated:
                if moved[index] is not args[index]:
                    is_parameter = args[index].is_leaf and args[index].requires_grad
                    with torch.set_grad_enabled(torch.is_grad_enabled() and not (moved[index].is_leaf or is_parameter)):
                        args[index].copy_(moved[index])
        originals = {id(copy): original for copy, original in zip(moved, args, strict=True)}
        return tuple(map(functools.partial(_moved_back, originals), outputs, graph.output_devices))

    return run


def _moved_back(originals: Mapping[int, Any], value: Any, device: torch.device | None) -> Any:
    if device is None:
        return value
    return originals[id(value)] if id(value) in originals else value.to(device)


def move_to_cpu(graph: Graph, args: Sequence[Any]) -> list[Any]:
    """The arguments on the CPU, with their strides, and with their aliasing where the graph could notice it."""
    moved = list(args)
    for group in alias_groups(args):
        # Aliasing can be seen only through a change.
        if len(group) > 1 and not graph.mutated.isdisjoint(group) and not args[group[0]].is_cpu:
            for index, copy in zip(group, _move_aliased([args[index] for index in group]), strict=True):
                moved[index] = copy
    weights = set(graph.weights)
    return [moves.to_cpu(value, index in weights) for index, value in enumerate(moved)]


def _move_aliased(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    end = byte_span(tensors)[1]
    memory = torch.empty(end + -end % 16, dtype=torch.uint8, device="cpu").untyped_storage()
    bases = {dtype: torch.empty(0, dtype=dtype, device="cpu").set_(memory) for dtype in {t.dtype for t in tensors}}
    views = []
    for tensor in tensors:
        layout = (tensor.shape, tensor.stride(), tensor.storage_offset())
        bases[tensor.dtype].as_strided(*layout).copy_(tensor.to("cpu"))
        views.append((bases[tensor.dtype], layout))
    return [base.as_strided(*layout) for base, layout in views]
