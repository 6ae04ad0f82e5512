"""Copying and editing FX graphs."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .. import _torch

# These tie a graph to the trace that it came from, and would keep that trace alive.
_TRACE_KEYS = ("example_value", "val", "grapharg", "unbacked_bindings")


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
    result = copy_graph(module)
    for node in result.graph.nodes:
        for key in _TRACE_KEYS:
            node.meta.pop(key, None)
    return result


def all_nodes(module: GraphModule) -> Iterator[Node]:
    for part in module.modules():
        if isinstance(part, GraphModule):
            yield from part.graph.nodes


def placeholders(module: GraphModule) -> list[Node]:
    return [node for node in module.graph.nodes if node.op == "placeholder"]


def example(node: Any) -> Any:
    """What the node gave while tracing."""
    return node.meta.get("example_value", node.meta.get("val")) if isinstance(node, Node) else node


def map_constants(node: Node, change: Callable[[Any], Any]) -> None:
    node.args = torch.fx.node.map_aggregate(node.args, change)
    node.kwargs = torch.fx.node.map_aggregate(node.kwargs, change)


def replace_input(placeholder: Node, replacement: Any) -> None:
    for user in list(placeholder.users):
        map_constants(user, lambda value: replacement if value is placeholder else value)
    placeholder.graph.erase_node(placeholder)
