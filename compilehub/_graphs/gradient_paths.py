"""Which inputs and which other outputs each output's gradient reaches, as eager's autograd graph has it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd.function import BackwardCFunction

from .. import _torch
from .tensors import storage_key

Edge = tuple[Any, int]  # an autograd node, and which of its results; for a leaf, its id

# The nodes that only move or add gradients, and so turn zeros into zeros whatever the forward computed.
_LINEAR = """
    Alias AsStrided Cat Clone Expand Permute Reshape ReshapeAlias Select Slice Split SplitWithSizes Squeeze Stack T
    ToCopy Transpose Unbind UnsafeView Unsqueeze View Add Sub Neg Sum Mean
"""


class GradientPath(NamedTuple):
    """What the gradient of one output passes through. Inputs and outputs are named by their position."""

    inputs: frozenset[int]
    outputs: frozenset[int]
    nonlinear_nodes: frozenset[int]
    function_nodes: frozenset[int]  # those of them that are an `autograd.Function`'s


def input_edges(inputs: Sequence[Any]) -> dict[Edge, int]:
    """The position of each input that requires gradients, by its edge. Take them before a change in place."""
    wanted = {index: value for index, value in enumerate(inputs) if torch.is_tensor(value) and value.requires_grad}
    return {_edge_of(value): index for index, value in wanted.items()}


def gradient_paths(inputs: Mapping[Edge, int], outputs: Sequence[Any]) -> dict[int, GradientPath]:
    """The path of each output that has one, from a run of the graph in eager."""
    edges = {index: _edge_of(value) for index, value in enumerate(outputs) if getattr(value, "grad_fn", None)}
    numbers: dict[Any, int] = {}
    paths = {}
    for index, start in edges.items():
        reached = _edges_from(start, inputs)
        nodes = {node for node, _ in reached.difference(inputs) if not _is_linear(node)}
        functions = {node for node in nodes if isinstance(node, BackwardCFunction)}
        paths[index] = GradientPath(
            inputs=frozenset(inputs[edge] for edge in reached.intersection(inputs)),
            outputs=frozenset(other for other, edge in edges.items() if edge != start and edge in reached),
            nonlinear_nodes=frozenset(numbers.setdefault(node, len(numbers)) for node in nodes),
            function_nodes=frozenset(numbers[node] for node in functions),
        )
    return paths


def saved_storages(inputs: Mapping[Edge, int], outputs: Sequence[Any], *, with_results: bool) -> set[int]:
    """The memory of the operands, and perhaps the results, that eager has saved for the backward of these outputs."""
    starts = [_edge_of(value) for value in outputs if getattr(value, "grad_fn", None)]
    nodes = {edge[0] for start in starts for edge in _edges_from(start, inputs).difference(inputs)}
    return {storage_key(tensor) for node in nodes for tensor in _torch.saved_by(node, with_results=with_results)}


def links_between(
    paths: Mapping[int, GradientPath], inputs: Sequence[Any], outputs: Sequence[Any], changed: Sequence[Any]
) -> dict[int, list[int]]:
    """`Graph.links`. No new tensor can take the place of an input, or of memory that is viewed as two dtypes.

    An input that the graph has `changed` is linked in place, unless an output is a view of it.
    """
    returned = [index for index in paths if index < len(outputs)]
    given = {storage_key(value) for value in inputs if torch.is_tensor(value)}
    dtypes = Counter(key for key, _ in {(storage_key(outputs[index]), outputs[index].dtype) for index in returned})
    linkable = {index for index in returned if dtypes[storage_key(outputs[index])] == 1}
    linkable -= {index for index in returned if any(outputs[index] is value for value in inputs)}
    views = {index for index in linkable if storage_key(outputs[index]) in given}
    viewed = {storage_key(outputs[index]) for index in views}
    linkable |= {index for index, value in enumerate(changed, len(outputs)) if storage_key(value) not in viewed}
    earlier = {index: [] if index in views else sorted(paths[index].outputs & linkable) for index in linkable}
    linked = [index for index in linkable if earlier[index] or any(index in each for each in earlier.values())]
    return {index: earlier[index] for index in sorted(linked, key=lambda index: len(earlier[index]))}


def next_edges(node: Any, among: Sequence[Any] | None = None) -> list[Edge]:
    """The edges that a node's gradients go to, or those for some of its `next_functions`."""
    following = [(each, slot) for each, slot in among or getattr(node, "next_functions", ()) if each is not None]
    return [_edge_of(each.variable) if hasattr(each, "variable") else (each, slot) for each, slot in following]


def _edge_of(tensor: torch.Tensor) -> Edge:
    # torch's own function makes a view of a leaf, for which a device may have no kernel.
    return (id(tensor), 0) if tensor.grad_fn is None else (tensor.grad_fn, tensor.output_nr)


def _edges_from(start: Edge, inputs: Mapping[Edge, int]) -> set[Edge]:
    reached = {start}
    pending = [start]
    while pending:
        edge = pending.pop()
        if edge not in inputs:
            new = set(_edges_after(edge)) - reached
            reached |= new
            pending += new
    return reached


def _edges_after(edge: Edge) -> list[Edge]:
    """The edges that one result's gradient goes to. A foreach operator's results each have their own operands."""
    node, slot = edge
    if not hasattr(node, "next_functions") or not node.name().startswith("Foreach"):
        return next_edges(node)
    count = _torch.count_results(node)
    in_lists = len(node.next_functions) - len(node.next_functions) % count
    return next_edges(node, [*node.next_functions[slot:in_lists:count], *node.next_functions[in_lists:]])


def _is_linear(node: Any) -> bool:
    return type(node).__name__.partition("Backward")[0] in _LINEAR.split()
