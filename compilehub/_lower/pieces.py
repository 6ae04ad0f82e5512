"""Gathering chosen nodes into as few pieces as can be, and making the graph that calls those pieces.

torch's partitioner takes time that grows with the square of a graph. This takes one pass in each direction.
"""

import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, GraphModule, Node

from .. import _torch
from .._graphs import fx
from .._graphs.tensors import dense_order, with_order
from . import nodes

Stages = list[list[Node]]  # they run in turn; the odd ones are the pieces


class Piece(NamedTuple):
    """One stage as a graph of its own, with the nodes of the whole graph that it takes and that it returns."""

    module: GraphModule
    inputs: list[Node]
    results: list[Node]


# It gives what runs a piece: a function, a graph to put in its place, or None to leave its nodes as they are.
PieceCompiler = Callable[[Piece], Callable[..., Any] | GraphModule | None]


def into_stages(graph: Graph, chosen: Collection[Node]) -> Stages:
    """The graph's calls in stages, of which the pieces hold just the `chosen`."""
    calls = [node for node in graph.nodes if node.op == "call_function"]
    stage_of = _earliest_stages(calls, chosen)
    stages: Stages = [[] for _ in range(max(stage_of.values(), default=0) + 1)]
    if not any(_torch.writes(node.target) for node in calls):
        _move_light_nodes_to_users(calls, stage_of)
    for node in calls:
        stages[stage_of[node]].append(node)
    return stages


def _earliest_stages(calls: list[Node], chosen: Collection[Node]) -> dict[Node, int]:
    stage_of: dict[Node, int] = {}
    last = last_write = last_effect = 0
    for node in calls:
        if nodes.is_getitem(node):
            stage_of[node] = stage_of.get(node.all_input_nodes[0], 0)
            continue
        stage = max([last_write, *(stage_of.get(source, 0) for source in node.all_input_nodes)])
        if _torch.writes(node.target):
            stage = last
        elif nodes.has_effects(node):
            stage = max(stage, last_effect)
        if _is_piece(stage) != (node in chosen):
            stage += 1

        stage_of[node] = stage
        last = max(last, stage)
        if _torch.writes(node.target):
            last_write = stage
        if nodes.has_effects(node):
            last_effect = stage
    return stage_of


def _move_light_nodes_to_users(calls: list[Node], stage_of: dict[Node, int]) -> None:
    """Move each view, and each node that reads only inputs, such as a transposed weight, to its first user's stage."""
    for node in reversed(calls):
        if nodes.is_getitem(node) or nodes.has_effects(node):
            continue
        is_light = nodes.is_view(node) or not any(source in stage_of for source in node.all_input_nodes)
        needed = min((stage_of[user] for user in node.users if user in stage_of), default=stage_of[node])
        if is_light and _is_piece(needed) == _is_piece(stage_of[node]):
            stage_of[node] = needed


def _is_piece(stage: int) -> bool:
    return stage % 2 == 1


def with_pieces(
    module: GraphModule, stages: Stages, compile_piece: PieceCompiler, held: Mapping[Node, torch.Tensor]
) -> GraphModule:
    """The graph with what `compile_piece` gives in place of each piece.

    Args:
        held: The values of the inputs that pieces are to hold as their own parameters.
    """
    graph = Graph()
    copies = {node: graph.node_copy(node) for node in module.graph.nodes if node.op in ("placeholder", "get_attr")}
    attributes = {node.target: fx.attribute(node) for node in module.graph.find_nodes(op="get_attr")}
    for number, members in enumerate(stages):
        piece = _cut_out(members, held) if members and _is_piece(number) else None
        compiled = compile_piece(piece) if piece else None
        if piece is None or compiled is None:
            for node in members:
                copies[node] = graph.node_copy(node, copies.__getitem__)
            continue

        inputs = [copies[node] for node in piece.inputs]
        if isinstance(compiled, GraphModule):
            results = _inline(compiled, inputs, graph, attributes)
        else:
            call = graph.call_function(compiled, tuple(inputs))
            results = [graph.call_function(operator.getitem, (call, index)) for index in range(len(piece.results))]
        for node, result in zip(piece.results, results, strict=True):
            copies[node] = _laid_out(result, node)
    graph.node_copy(module.graph.output_node(), copies.__getitem__)
    for node in graph.find_nodes(op="get_attr"):
        if not node.users:
            graph.erase_node(node)
    return GraphModule(attributes, graph)


def _inline(module: GraphModule, inputs: list[Node], graph: Graph, attributes: dict[Any, Any]) -> Any:
    copies = dict(zip(fx.placeholders(module), inputs, strict=True))
    for node in module.graph.find_nodes(op="get_attr"):
        name = f"held_{len(attributes)}"
        attributes[name] = fx.attribute(node)
        copies[node] = graph.create_node("get_attr", name)
    return graph.graph_copy(module.graph, copies)


def _laid_out(result: Node, original: Node) -> Node:
    """A piece's result, laid out as torch would have it, since what comes next was traced for that."""
    value = fx.example(original)
    order = dense_order(value) if torch.is_tensor(value) else None
    only_leaves = all(user.op == "output" for user in original.users)
    is_needless = only_leaves and list(order or ()) == sorted(order or ())  # the commonest case costs no check
    if order and not is_needless and not (result.target is with_order and result.args[1] == order):
        result = result.graph.call_function(with_order, (result, order))
    result.meta["val"] = value
    return result


def boxed(module: GraphModule) -> Callable[[list[Any]], Any]:
    """The graph as a function that takes its inputs out of a list. This uses `module` up."""
    graph = module.graph
    inputs = fx.placeholders(module)
    with graph.inserting_before(next(iter(graph.nodes))):
        box = graph.placeholder("box")
        taken = [graph.call_function(operator.getitem, (box, index)) for index in range(len(inputs))]
        graph.call_method("clear", (box,))
    for node, replacement in zip(inputs, taken, strict=True):
        node.replace_all_uses_with(replacement)
        graph.erase_node(node)
    forward = fx.forget_trace(module).forward
    return lambda box: forward(box)


def _cut_out(members: list[Node], held: Mapping[Node, torch.Tensor]) -> Piece:
    graph = Graph()
    inside = set(members)
    sources = dict.fromkeys(source for node in members for source in node.all_input_nodes if source not in inside)
    inputs = [source for source in sources if source not in held]
    copies = {source: graph.placeholder(source.name) for source in inputs}
    parameters = {}
    for source in sources:
        if source in held:
            parameters[source.name] = torch.nn.Parameter(held[source], requires_grad=False)
            copies[source] = graph.create_node("get_attr", source.name)
    for source, copy in copies.items():
        copy.meta["val"] = fx.example(source)
    for node in members:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    results = [node for node in members if not inside.issuperset(node.users)]
    graph.output(tuple(copies[node] for node in results))
    return Piece(GraphModule(parameters, graph), inputs, results)
