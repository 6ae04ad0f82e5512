"""Computing a bfloat16 model in float32, for a backend that lacks bfloat16. The two have the same range."""

from collections.abc import Collection

import torch
from torch.fx import GraphModule, Node

from .. import _torch
from .._graphs import fx
from .._graphs.tensors import alias_groups
from . import nodes

aten = torch.ops.aten
_STEPWISE = ("floor", "ceil", "round", "trunc", "sign", "frac", "remainder", "fmod", "floor_divide")


def can_widen(module: GraphModule) -> bool:
    """Whether `widen` would change only rounding. It would break a view as another type, or outputs that alias."""
    calls = [node for node in module.graph.nodes if node.op in ("call_function", "get_attr")]
    if any(node.op == "get_attr" or node.target is aten.view.dtype or nodes.is_custom(node) for node in calls):
        return False
    ends = list(map(fx.example, [*fx.placeholders(module), *module.graph.output_node().all_input_nodes]))
    outputs = set(range(len(fx.placeholders(module)), len(ends)))
    return not any(len(group) > 1 and outputs.intersection(group) for group in alias_groups(ends))


def widen(module: GraphModule, weights: Collection[Node]) -> dict[Node, Node]:
    """Edit the graph to take these weights in float32, and to compute in it. Returns the cast of each other input."""
    graph = module.graph
    narrow = {node for node in graph.nodes if nodes.dtype_of(node) == torch.bfloat16}
    calls = [node for node in graph.nodes if node.op == "call_function"]
    returned = graph.output_node().all_input_nodes
    from_integers = list(filter(_rounds_integers, calls))
    discontinuous = [node for node in calls if _is_discontinuous(node) and not narrow.isdisjoint(node.all_input_nodes)]
    casts = {}
    for node in [node for node in fx.placeholders(module) if node in narrow]:
        if node in weights:
            node.meta["val"] = _torch.call_on_fakes(
                aten._to_copy.default, (fx.example(node),), {"dtype": torch.float32}
            )
        else:
            with graph.inserting_before(calls[0]):
                casts[node] = _cast(node, torch.float32)
            node.replace_all_uses_with(casts[node], lambda user: user in calls)
    for node in calls:
        fx.map_constants(node, lambda value: torch.float32 if value is torch.bfloat16 else value)
        if node in narrow or not narrow.isdisjoint(node.all_input_nodes):
            _find_value(node)
    # Here rounding is no small matter: 257 becomes 256, and 2.999 becomes 3. Eager runs these, as the backend cannot.
    for node in from_integers:
        _give_users(node, torch.bfloat16, torch.float32)
    for node in discontinuous:
        _compute_in_bfloat16(node)
    output = graph.output_node()
    with graph.inserting_before(output):
        for node, original in zip(output.all_input_nodes, returned, strict=True):
            if original in narrow and original not in casts:
                output.replace_input_with(node, _cast(node, torch.bfloat16))
    return casts


def _is_cast(node: Node) -> bool:
    return nodes.short_name(node) in ("_to_copy", "to", "type_as")


def _rounds_integers(node: Node) -> bool:
    has_integers = nodes.short_name(node) == "arange" or (_is_cast(node) and nodes.is_integer(node.all_input_nodes[0]))
    return has_integers and nodes.dtype_of(node) == torch.bfloat16


def _is_discontinuous(node: Node) -> bool:
    """Whether a slight change of an operand may change the node's one result by much."""
    is_tensor = nodes.name_of(node) is not None and torch.is_tensor(fx.example(node))
    takes_only_narrow = all(
        nodes.dtype_of(each) == torch.bfloat16 for each in filter(nodes.is_float, node.all_input_nodes)
    )
    is_stepwise = not nodes.is_float(node) or nodes.short_name(node) in _STEPWISE
    return is_tensor and takes_only_narrow and is_stepwise and not nodes.short_name(node).startswith("new_")


def _compute_in_bfloat16(node: Node) -> None:
    with node.graph.inserting_before(node):
        for operand in filter(nodes.is_float, node.all_input_nodes):
            node.replace_input_with(operand, _cast(operand, torch.bfloat16))
    _find_value(node)
    if nodes.is_float(node):
        _give_users(node, torch.float32)


def _give_users(node: Node, *dtypes: torch.dtype) -> None:
    """Have the node's users read it after a cast to each of these types in turn."""
    users = list(node.users)
    cast = node
    with node.graph.inserting_before(node.next):
        for dtype in dtypes:
            cast = _cast(cast, dtype)
    for user in users:
        user.replace_input_with(node, cast)


def _cast(source: Node, dtype: torch.dtype) -> Node:
    node = source.graph.call_function(aten._to_copy.default, (source,), {"dtype": dtype})
    _find_value(node)
    return node


def _find_value(node: Node) -> None:
    args, kwargs = torch.fx.map_arg((node.args, node.kwargs), fx.example)
    node.meta["val"] = _torch.call_on_fakes(node.target, args, kwargs, like=fx.example(node))
