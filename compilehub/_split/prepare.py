"""Edits that let a graph be cut at any operator, into few pieces."""

from collections import Counter
from typing import Any

import torch
from torch.fx import Graph, Node

from .. import _torch
from .._graphs import fx
from .._graphs.tensors import storage_key
from . import nodes

aten = torch.ops.aten


def hoist_sizes(graph: Graph) -> None:
    """Compute sizes from the graph's inputs. Reading one from a result would end the piece that makes that result."""
    symbols: dict[Any, Node] = {}
    inputs = graph.find_nodes(op="placeholder")
    readers = graph.find_nodes(op="call_function", target=aten.sym_size.int)
    readers += graph.find_nodes(op="call_function", target=aten.sym_numel.default)
    with graph.inserting_before(inputs[-1].next if inputs else None):
        for node in inputs if readers else ():
            if isinstance(value := fx.example(node), torch.SymInt):
                symbols[value.node.expr] = node
        for node in inputs if readers else ():
            for dim, size in enumerate(getattr(fx.example(node), "shape", ())):
                if isinstance(size, torch.SymInt) and size.node.expr not in symbols:
                    symbols[size.node.expr] = graph.call_function(aten.sym_size.int, (node, dim))
                    symbols[size.node.expr].meta["val"] = size
    for node in readers:
        if isinstance(size := fx.example(node), torch.SymInt) and size.node.expr.free_symbols <= symbols.keys():
            with graph.inserting_before(node):
                computed = _torch.size_from_symbols(graph, size, symbols)
            if isinstance(computed, Node):
                computed.meta["val"] = size
            fx.replace(node, computed)


def separate_aliases(graph: Graph) -> set[Node]:
    """Make anew each output that is a view of an input or of another output, and return the nodes that do so.

    They are for torch to run, since a backend need not share memory as torch does.
    """
    output = graph.output_node()
    holders = [*graph.find_nodes(op="placeholder"), *output.all_input_nodes]
    memory = {node: storage_key(value) for node in holders if torch.is_tensor(value := fx.example(node))}
    counts, copies = Counter(memory.values()), dict[Node, Node]()

    def again(node: Node) -> Node:
        if nodes.is_view(node) and node not in copies:
            source = again(node.all_input_nodes[0])
            copies[node] = graph.node_copy(node, lambda each: source if each is node.all_input_nodes[0] else each)
        return copies.get(node, node)

    with graph.inserting_before(output):
        output.args = torch.fx.map_arg(
            output.args, lambda node: again(node) if counts[memory.get(node, 0)] > 1 else node
        )
    for node in reversed(copies):
        if not node.users:
            graph.erase_node(node)
    return set(copies.values())
