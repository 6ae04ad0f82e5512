"""Which operands of an ATen operator are positions in a tensor, and what they must lie within."""

from typing import Any, NamedTuple

from torch.fx import Node

from .._graphs import fx
from . import nodes

# An integer tensor is taken for positions, unless its argument has one of these names.
_DATA_ARGUMENTS = {
    *("self", "input", "other", "tensor", "tensors", "tensor1", "tensor2", "a", "b", "x", "x1", "x2", "A", "B"),
    *("value", "values", "src", "source", "weight", "bias", "mat", "mat1", "mat2", "vec", "vec2", "batch1", "batch2"),
    *("min", "max", "end", "exponent", "condition", "elements", "test_elements", "boundaries", "sorted_sequence"),
    *("prepend", "append"),
}
_ALONG_A_DIM = {"gather", "index_select", "scatter", "scatter_add", "scatter_reduce", "index_add", "index_copy"}
_LISTED = {"index", "index_put", "_unsafe_index", "_unsafe_index_put"}


class Index(NamedTuple):
    """An operand that holds positions along one dimension of a tensor."""

    node: Node
    tensor: Node
    dim: int
    may_be_negative: bool = False

    @property
    def size(self) -> Any:
        indexed = fx.example(self.tensor)
        return indexed.shape[self.dim] if indexed.dim() else 1


def takes_positions(node: Node) -> bool:
    """Whether a bad value in an integer operand of the ATen operator makes eager raise."""
    if not nodes.short_name(node):
        return False
    operands = [value for name, value in nodes.arguments(node).items() if name not in _DATA_ARGUMENTS]
    return nodes.short_name(node) == "one_hot" or any(map(nodes.is_integer, nodes.nodes_in(operands)))


def can_guard(node: Node) -> bool:
    """Whether `indices_of` knows all the positions that the node takes."""
    if nodes.short_name(node) in _LISTED:
        return all(map(nodes.is_integer, nodes.nodes_in(node.args[1])))  # a mask takes up several dimensions
    return bool(indices_of(node)) or not takes_positions(node)


def indices_of(node: Any) -> list[Index]:
    name = nodes.short_name(node)
    if name == "embedding":
        return [Index(node.args[1], node.args[0], 0)]
    if name in _ALONG_A_DIM:
        return [Index(node.args[2], node.args[0], node.args[1])]
    if name in _LISTED:
        return [Index(index, node.args[0], dim, True) for dim, index in enumerate(node.args[1]) if index is not None]
    return []


def with_index(node: Any, old: Index, new: Node) -> None:
    """Give `node` another operand in place of one of its indices."""
    name = nodes.short_name(node)
    if name in _LISTED:
        node.update_arg(1, [new if dim == old.dim else index for dim, index in enumerate(node.args[1])])
    else:
        node.update_arg(1 if name == "embedding" else 2, new)
