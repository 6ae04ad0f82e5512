"""The CPU route: inputs move to the CPU, a CPU server runs the graph, and results and changes move back."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node

from .. import _torch
from .._graphs import fx, moves
from .._graphs.graph import Graph
from .._graphs.tensors import alias_groups, byte_span, storage_key, unexpanded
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
        inputs = {id(on_cpu): (on_cpu, on_device) for on_cpu, on_device in zip(moved, args, strict=True)}
        return _moved_back(outputs, graph.output_devices, inputs)

    return run


def _moved_back(
    outputs: Sequence[Any], devices: Sequence[Any], inputs: Mapping[int, tuple[Any, Any]]
) -> tuple[Any, ...]:
    """The outputs on their devices, sharing memory with each other and with the inputs as they do on the CPU.

    Args:
        inputs: Each input on the CPU and on its device, by the id of the former.
    """
    owners = {storage_key(pair[0]): pair for pair in inputs.values() if torch.is_tensor(pair[0])}
    sharers = Counter(storage_key(value) for value in outputs if torch.is_tensor(value))
    results = []
    for value, device in zip(outputs, devices, strict=True):
        if id(value) in inputs and device is not None:
            results.append(inputs[id(value)][1])
        elif device is None or device.type == "cpu":
            results.append(value)
        elif storage_key(value) in owners or sharers[storage_key(value)] > 1:
            base = _torch.base_of(value)
            is_new = storage_key(value) not in owners
            on_cpu, on_device = owners.setdefault(storage_key(value), (base, base.to(device) if is_new else None))
            results.append(on_device if value is on_cpu else _view_like(value, on_cpu, on_device))
        else:
            results.append(value.to(device))
    return tuple(results)


def _view_like(view: torch.Tensor, base: torch.Tensor, moved_base: torch.Tensor) -> torch.Tensor:
    """A tensor that is to `moved_base` what `view` is to `base`."""
    if view.dtype != base.dtype or moved_base.stride() != base.stride():
        return view.to(moved_base.device)
    offset = view.storage_offset() - base.storage_offset() + moved_base.storage_offset()
    with torch.set_grad_enabled(view.requires_grad):
        try:
            return moved_base.as_strided(view.shape, view.stride(), offset)
        except NotImplementedError:  # a view needs no kernel, but that way has no gradient
            if view.requires_grad:
                return view.to(moved_base.device)
            made: torch.Tensor = _torch.view_without_kernel(moved_base, view, offset)
            return made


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
        distinct = unexpanded(tensor)
        bases[tensor.dtype].as_strided(*layout)[distinct].copy_(tensor.to("cpu")[distinct])
        views.append((bases[tensor.dtype], layout))
    return [base.as_strided(*layout) for base, layout in views]
