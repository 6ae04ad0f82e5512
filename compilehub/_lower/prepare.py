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
    readers = graph.find_nodes(op="call_function", target=aten.sym_size.int)
    readers += graph.find_nodes(op="call_function", target=aten.sym_numel.default)
    if not readers:
        return
    known = input_sizes(graph)
    for node in readers:
        size = fx.example(node)
        if not isinstance(size, torch.SymInt):
            fx.replace(node, size)
        elif _torch.can_compute_size(size, known):
            with graph.inserting_before(node):
                fx.replace(node, _torch.compute_size(graph, size, known))
    for node in known.values():
        if node.op == "call_function" and not node.users:
            graph.erase_node(node)


def input_sizes(graph: Graph) -> dict[Any, Node]:
    """A node for each size of the graph's inputs that varies, by its expression. Those that are missing are added."""
    inputs = graph.find_nodes(op="placeholder")
    known = {_torch.expression_of(fx.example(n)): n for n in inputs if isinstance(fx.example(n), torch.SymInt)}
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        for node in inputs:
            for dim, size in enumerate(getattr(fx.example(node), "shape", ())):
                if isinstance(size, torch.SymInt) and _torch.expression_of(size) not in known:
                    known[_torch.expression_of(size)] = read_size(node, dim)
    return known


def read_size(tensor: Node, dim: int) -> Node:
    """Add a node that reads one size of `tensor`, at its graph's point of insertion."""
    node = tensor.graph.call_function(aten.sym_size.int, (tensor, dim))
    node.meta["val"] = fx.example(tensor).shape[dim]
    return node


def separate_aliases(graph: Graph) -> set[Node]:
    """Make anew each view that shows where memory lies, and return the nodes that do so.

    Those are the outputs that are views of an input or of another output, and the views that `as_strided` reads.
    They are for torch to run, since a backend need not share memory as torch does.
    """
    output = graph.output_node()
    holders = [*graph.find_nodes(op="placeholder"), *output.all_input_nodes]
    memory = {node: storage_key(fx.example(node)) for node in holders if torch.is_tensor(fx.example(node))}
    holder_counts = Counter(memory.values())
    originals: set[Node] = set()
    copies: set[Node] = set()

    def view_anew(node: Node, made: dict[Node, Node]) -> Node:
        if nodes.is_view(node) and node not in made and node not in copies:
            base = node.all_input_nodes[0]
            new_base = view_anew(base, made)
            made[node] = graph.node_copy(node, lambda source: new_base if source is base else source)
            originals.add(node)
            copies.add(made[node])
        return made.get(node, node)

    for node in [node for node in graph.nodes if nodes.short_name(node).startswith("as_strided")]:
        with graph.inserting_before(node):
            node.update_arg(0, view_anew(node.all_input_nodes[0], {}))
    with graph.inserting_before(output):
        made: dict[Node, Node] = {}
        for node in output.all_input_nodes:
            if node in memory and holder_counts[memory[node]] > 1:
                output.replace_input_with(node, view_anew(node, made))
    for node in reversed(graph.nodes):
        if node in originals and not node.users:
            graph.erase_node(node)
    return copies
