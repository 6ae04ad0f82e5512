"""Spelling out what torch does at the edges, where the runtimes' own ops do otherwise, or else refusing.

A trial would seldom meet these, since they depend on the values.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.fx import Node

aten = torch.ops.aten
_ARITHMETIC = (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor)


def mend(program: torch.export.ExportedProgram) -> None:
    """Rewrite the operators of `program` that the runtimes get wrong at the edges, or raise NotImplementedError."""
    graph = program.graph
    made: dict[tuple[Any, ...], Node] = {}  # layers share their mask, so they can share what is read from it

    def call(op: Callable[..., Any], *args: Any) -> Node:
        if (key := (op, *args)) not in made:
            node = made[key] = graph.call_function(op, args)
            values = torch.fx.map_arg(args, lambda source: source.meta["val"])
            with detect_fake_mode(values):  # type: ignore[union-attr]
                node.meta["val"] = op(*values)
        return made[key]

    def become(node: Node, op: Callable[..., Any], *args: Any) -> None:
        """In place, since the program's signature may name the node."""
        node.target, node.args, node.kwargs = op, args, {}

    def from_the_start(source: Node, dim: int, index: Node | None) -> Node | None:
        if index is None:
            return None
        size = source.meta["val"].shape[dim]
        size = size if isinstance(size, int) else call(aten.sym_size.int, source, dim)
        return call(aten.where.self, call(aten.lt.Scalar, index, 0), call(aten.add.Tensor, index, size), index)

    for node in list(graph.nodes):
        with graph.inserting_before(node):
            if node.target is aten.scaled_dot_product_attention.default:
                # A row that attends to nothing, as under left padding, is 0. A NaN there would spread to real tokens.
                mask = node.args[3] if len(node.args) > 3 else node.kwargs.get("attn_mask")
                if isinstance(mask, Node):
                    seen = mask if mask.meta["val"].dtype == torch.bool else call(aten.ne.Scalar, mask, -torch.inf)
                    blind = call(aten.logical_not.default, call(aten.any.dim, seen, -1, True))
                    become(node, aten.masked_fill.Scalar, graph.node_copy(node), blind, 0.0)
            elif node.target is aten.log_sigmoid.default:  # as log(sigmoid(x)), it underflows
                become(node, aten.neg.default, call(aten.softplus.default, call(aten.neg.default, node.args[0])))
            elif node.target is aten.index.Tensor:  # several indices are flattened into one, negative or not
                source, indices = node.args
                kinds = [index.meta["val"].dtype for index in indices if index is not None]
                if len(kinds) > 1 and set(kinds) <= {torch.int64, torch.int32}:
                    node.args = (source, [from_the_start(source, dim, index) for dim, index in enumerate(indices)])
            elif node.target is aten.scatter_reduce.two and node.args[4] == "mean":
                raise NotImplementedError("scatter_reduce's mean is not converted faithfully")
            elif node.target in _ARITHMETIC and node.meta["val"].dtype in (torch.uint8, torch.int8):
                raise NotImplementedError("8-bit arithmetic must wrap around, and may saturate instead")
    program.graph_module.recompile()
