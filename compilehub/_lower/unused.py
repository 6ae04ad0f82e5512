"""Keeping an operator whose result is unused, where eager raises for some values of the call's inputs."""

from collections.abc import Collection

import torch
from torch.fx import GraphModule, Node

from .._graphs import fx
from . import indices, nodes

aten = torch.ops.aten
_SHAPE_ONLY = ("sym_", "new_", "_assert_")


def keep_raising_nodes(module: GraphModule, inputs: Collection[str]) -> None:
    """Keep each unused node that may raise from being erased, by making an assert that always holds depend on it.

    Args:
        inputs: The names of the placeholders that are no weights.
    """
    graph = module.graph
    varying: set[Node] = set()
    for node in graph.nodes:
        reads_values = not nodes.short_name(node).startswith(_SHAPE_ONLY)
        if node.name in inputs or (reads_values and not varying.isdisjoint(node.all_input_nodes)):
            varying.add(node)

    used: set[Node] = set()
    for node in reversed(graph.nodes):
        is_used = node in used or (node.is_impure() and nodes.short_name(node) != "_assert_tensor_metadata")
        if not is_used and _may_raise(node, varying):
            is_used = True
            with graph.inserting_before(node.next):
                count = graph.call_function(aten.count_nonzero.default, (node,))
                holds = graph.call_function(aten.ge.Scalar, (count, 0))
                graph.call_function(aten._assert_async.msg, (holds, "an unused result"))
        if is_used:
            used.update(node.all_input_nodes)
    module.recompile()


def _may_raise(node: Node, varying: set[Node]) -> bool:
    if not torch.is_tensor(fx.example(node)) or node not in varying:
        return False
    name = nodes.short_name(node)
    if name == "one_hot" or name.startswith(("linalg_", "binary_cross_entropy")):
        return True
    later_operands = [each for each in nodes.nodes_in(node.args[1:]) if each in varying and nodes.is_integer(each)]
    return bool(later_operands) and (nodes.is_integer_division(node) or indices.takes_positions(node))
