"""Copying and editing FX graphs."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import checkpoint

from .. import _torch

BAKED_PREFIX = "weight_"  # of the parameters that `with_constants` makes
# These tie a graph to the trace that it came from, and would keep that trace alive.
_TRACE_KEYS = ("example_value", "val", "grapharg", "unbacked_bindings")
_CHECKPOINTS = {("higher_order", "tag_activation_checkpoint"), ("higher_order", "wrap_activation_checkpoint")}
_CHECKPOINT_OPTIONS = {*inspect.signature(checkpoint).parameters, "preserve_rng_state"}


def copy_graph(module: GraphModule, edit: Callable[[Node], None] | None = None) -> GraphModule:
    """A copy, subgraphs included, that shares its tensors with `module`. `edit` may change each node."""
    graph = torch.fx.Graph()
    copies: dict[Node, Node] = {}
    for node in module.graph.nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
        _torch.copy_node_marks(node, copies[node])
    if edit:
        for node in copies.values():
            edit(node)
    result = GraphModule(module, graph)
    for name, child in module.named_children():
        setattr(result, name, copy_graph(child, edit) if isinstance(child, GraphModule) else child)
    for name, value in vars(module).items():
        vars(result).setdefault(name, value)
    result.meta = dict(module.meta)
    return result


def without_trace(module: GraphModule) -> GraphModule:
    """A copy that does not keep Dynamo's trace alive."""
    result = copy_graph(module)
    for node in result.graph.nodes:
        for key in _TRACE_KEYS:
            node.meta.pop(key, None)
    return result


def forget_trace(module: GraphModule) -> GraphModule:
    """`module`, without anything in its nodes' `meta`, which would keep the trace alive."""
    for node in module.graph.nodes:
        node.meta = {}
    module.recompile()
    return module


def attribute(node: Node) -> Any:
    """The tensor or the subgraph that a `get_attr` node names."""
    return attrgetter(str(node.target))(node.graph.owning_module)


def all_nodes(module: GraphModule) -> Iterator[Node]:
    """The nodes of the graph and of its subgraphs."""
    for part in module.modules():
        if isinstance(part, GraphModule):
            yield from part.graph.nodes


def placeholders(module: GraphModule) -> list[Node]:
    return [node for node in module.graph.nodes if node.op == "placeholder"]


def inputs_behind(module: GraphModule, outputs: Collection[int]) -> set[int]:
    """The positions of the inputs that these outputs are computed from, or that a step without a result takes."""
    returned = _torch.leaves(module.graph.output_node().args)
    needed = {returned[index] for index in outputs} if max(outputs) < len(returned) else set(module.graph.nodes)
    for node in reversed(module.graph.nodes):
        if node in needed or (node.op.startswith("call") and not node.users):
            needed.update(node.all_input_nodes)
    return {index for index, node in enumerate(placeholders(module)) if node in needed}


def example(node: Any) -> Any:
    """What the node gave while tracing."""
    return node.meta.get("example_value", node.meta.get("val")) if isinstance(node, Node) else node


def map_constants(node: Node, change: Callable[[Any], Any]) -> None:
    """Apply `change` to each of the node's arguments, in place."""
    node.args = torch.fx.node.map_aggregate(node.args, change)
    node.kwargs = torch.fx.node.map_aggregate(node.kwargs, change)


def with_constants(module: GraphModule, weights: Mapping[int, torch.Tensor], numbers: Mapping[int, Any]) -> GraphModule:
    """A copy in which the inputs at these positions are parameters of the module, or plain numbers."""
    module = copy_graph(module)
    nodes = placeholders(module)
    with module.graph.inserting_before(nodes[-1].next if nodes else None):
        for index, weight in weights.items():
            name = f"{BAKED_PREFIX}{index}"
            module.register_parameter(name, torch.nn.Parameter(weight.detach(), False))
            _torch.mark_as_constant(module, name)
            replace(nodes[index], module.graph.get_attr(name))
        for index, value in numbers.items():
            if isinstance(value, torch.Tensor):  # Dynamo wraps a Python float in one
                for user in [user for user in nodes[index].users if user.target == "item"]:
                    replace(user, value.item())
                if nodes[index].users:
                    value = module.graph.call_function(torch.tensor, (value.item(),), {"dtype": value.dtype})
            replace(nodes[index], value)
    module.recompile()
    return module


def with_more_inputs(module: GraphModule, attributes: Sequence[str]) -> GraphModule:
    """A copy that takes the module's `attributes` as further inputs, in that order."""
    module = copy_graph(module)
    first_step = next(node for node in module.graph.nodes if node.op != "placeholder")
    with module.graph.inserting_before(first_step):
        inputs = {name: module.graph.placeholder(f"state_{name}".replace(".", "_")) for name in attributes}
    for node in list(module.graph.nodes):
        if node.op == "get_attr" and node.target in inputs:
            replace(node, inputs[node.target])
    module.recompile()
    return module


def is_checkpoint(node: Node) -> bool:
    return _torch.operator_name(node.target) in _CHECKPOINTS


def checkpointed_inputs(module: GraphModule) -> set[int]:
    """The positions of the inputs that a checkpointed region takes."""
    return {index for index, node in enumerate(placeholders(module)) if any(map(is_checkpoint, node.users))}


def with_checkpoints(module: GraphModule, run: Callable[..., Any]) -> GraphModule:
    """The graph with `run(region, *args)` in place of each checkpointed region. One without any is not copied."""

    def edit(node: Node) -> None:
        if is_checkpoint(node):
            node.target = run
            node.kwargs = {name: value for name, value in node.kwargs.items() if name not in _CHECKPOINT_OPTIONS}

    return copy_graph(module, edit) if any(map(is_checkpoint, all_nodes(module))) else module


def with_asserts(module: GraphModule, check: Callable[..., None]) -> GraphModule:
    """The graph with `check` in place of each assert. One without any is not copied."""

    def edit(node: Node) -> None:
        if node.target is _torch.assert_async:
            node.target = check

    return copy_graph(module, edit) if any(node.target is _torch.assert_async for node in all_nodes(module)) else module


def replace(node: Node, replacement: Any) -> None:
    """Erase `node`, and give its users another node or a constant in its place."""
    for user in list(node.users):
        map_constants(user, lambda value: replacement if value is node else value)
    node.graph.erase_node(node)
