"""Gathering chosen nodes into as few pieces as can be, and making the graph that calls those pieces.

torch's partitioner takes time that grows with the square of a graph. This takes one pass in each direction.
"""

import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from .. import _torch
from .._graphs import fx
from . import nodes


def into_stages(graph: Graph, chosen: Collection[Node]) -> list[list[Node]]:
    """The graph's calls in stages that can run in turn. The odd stages are the pieces, and hold just the `chosen`."""
    calls = [node for node in graph.nodes if node.op == "call_function"]
    stage: dict[Node, int] = {}
    last = last_write = last_turn = 0
    for node in calls:  # each as early as it can be
        earliest = max(last_write, *(stage.get(source, 0) for source in node.all_input_nodes), 0)
        if nodes.is_getitem(node):
            stage[node] = stage.get(node.all_input_nodes[0], 0)
            continue
        earliest = last if _torch.writes(node.target) else max(earliest, last_turn * nodes.keeps_its_turn(node))
        stage[node] = earliest + (earliest % 2 != (node in chosen))
        last = max(last, stage[node])
        last_write = stage[node] if _torch.writes(node.target) else last_write
        last_turn = stage[node] if nodes.keeps_its_turn(node) else last_turn

    # But a view, or what is made of inputs alone, such as a transposed weight, belongs with its first user.
    for node in () if any(_torch.writes(node.target) for node in calls) else reversed(calls):
        is_light = nodes.is_view(node) or not any(source in stage for source in node.all_input_nodes)
        needed = min((stage[user] for user in node.users if user in stage), default=stage[node])
        if is_light and (needed - stage[node]) % 2 == 0 and not (nodes.is_getitem(node) or nodes.keeps_its_turn(node)):
            stage[node] = needed

    stages: list[list[Node]] = [[] for _ in range(last + 1)]
    for node in calls:
        stages[stage[node]].append(node)
    return stages


def with_pieces(
    module: GraphModule,
    stages: list[list[Node]],
    compile_piece: Callable[[GraphModule, list[Node]], Callable[..., Any]],
    weights: Mapping[Node, torch.Tensor],
) -> GraphModule:
    """The graph with one call in place of each odd stage.

    Args:
        compile_piece: It gets a piece, and the nodes of `module` that the piece returns.
        weights: The values of the inputs that pieces are to hold as their own parameters.
    """
    graph = Graph()
    copies = {node: graph.node_copy(node) for node in module.graph.nodes if node.op in ("placeholder", "get_attr")}
    for number, members in enumerate(stages):
        if number % 2 == 0 or not members:
            for node in members:
                copies[node] = graph.node_copy(node, copies.__getitem__)
            continue
        piece, inputs, results = _cut_out(members, weights)
        call = graph.call_function(compile_piece(piece, results), tuple(copies[node] for node in inputs))
        for index, node in enumerate(results):
            copies[node] = graph.call_function(operator.getitem, (call, index))
            copies[node].meta["val"] = fx.example(node)
    graph.node_copy(module.graph.output_node(), copies.__getitem__)
    return GraphModule(module, graph)


def boxed(module: GraphModule) -> _torch.Boxed:
    """The graph as a function that takes its inputs out of a list. This uses `module` up."""
    graph, inputs = module.graph, fx.placeholders(module)
    with graph.inserting_before(next(iter(graph.nodes))):
        box = graph.placeholder("box")
        taken = [graph.call_function(operator.getitem, (box, index)) for index in range(len(inputs))]
        graph.call_method("clear", (box,))
    for node, replacement in zip(inputs, taken, strict=True):
        node.replace_all_uses_with(replacement)
        graph.erase_node(node)
    for node in graph.nodes:
        node.meta = {}  # it would keep the trace alive
    module.recompile()
    forward = module.forward
    return lambda box: forward(box)


def _cut_out(members: list[Node], weights: Mapping[Node, torch.Tensor]) -> tuple[GraphModule, list[Node], list[Node]]:
    """The members as a graph of their own, with the nodes that it takes and those that it returns."""
    graph, inside = Graph(), set(members)
    sources = list({source: None for node in members for source in node.all_input_nodes if source not in inside})
    inputs = [source for source in sources if source not in weights]
    held = {source.name: torch.nn.Parameter(weights[source], False) for source in sources if source in weights}
    copies = {source: graph.placeholder(source.name) for source in inputs}
    copies |= {source: graph.get_attr(source.name) for source in sources if source in weights}
    for source, copy in copies.items():
        copy.meta["val"] = fx.example(source)
    for node in members:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    results = [node for node in members if not inside.issuperset(node.users)]
    graph.output(tuple(copies[node] for node in results))
    return GraphModule(held, graph), inputs, results
