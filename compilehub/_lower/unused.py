"""Keeping an operator whose result is unused, where eager raises for some values of the call's inputs."""

import re
from collections.abc import Callable, Collection

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .._graphs import fx
from .._graphs.handlers import RAISING
from . import indices, nodes

aten = torch.ops.aten
_SHAPE_ONLY = ("sym_", "new_", "_assert_")
_IN_PLACE = re.compile(r"\w*[a-z]_|setitem|i(add|sub|mul|truediv|floordiv|mod|pow|and|or|xor)")
_DIVISIONS = {"floordiv", "floor_divide", "div", "mod", "fmod", "remainder"}
_CHECKING_INTEGERS = re.compile(
    "getitem|embedding|gather|index|scatter|take|put|unpool|one_hot|loss|cross_entropy|searchsorted|repeat_interleave"
)


def keep_raising_nodes(module: GraphModule, inputs: Collection[str]) -> None:
    """Keep each unused node of an ATen graph that may raise.

    Args:
        inputs: The names of the placeholders that are no weights.
    """
    varying: set[Node] = set()
    for node in module.graph.nodes:
        reads_values = not nodes.short_name(node).startswith(_SHAPE_ONLY)
        if node.name in inputs or (reads_values and not varying.isdisjoint(node.all_input_nodes)):
            varying.add(node)
    _keep_unused(module, lambda node: _may_raise(node, varying), _has_effect)


def keep_raising_calls(module: GraphModule) -> None:
    """Keep each unused call of one of Dynamo's graphs that may raise for some values."""
    _keep_unused(module, _call_may_raise, _may_have_effect)


def _keep_unused(module: GraphModule, may_raise: Callable[[Node], bool], has_effect: Callable[[Node], bool]) -> None:
    """Make an assert that always holds depend on each unused node that may raise, so that no pass erases it."""
    graph = module.graph
    has_vmap = any(_name_of_call(node) == "_vmap_increment_nesting" for node in graph.nodes)
    used: set[Node] = set()
    for node in reversed(graph.nodes):
        is_used = node in used or has_effect(node)
        if not is_used and may_raise(node):
            is_used = True
            with graph.inserting_before(node.next):
                count = graph.call_function(aten.count_nonzero.default, (node,))
                holds = graph.call_function(aten.ge.Scalar, (count, 0))
                if has_vmap:  # an assert takes no batched tensor
                    holds = graph.call_function(aten._is_all_true.default, (holds,))
                graph.call_function(aten._assert_async.msg, (holds, "an unused result"))
            module.recompile()
        if is_used:
            used.update(node.all_input_nodes)


def _has_effect(node: Node) -> bool:
    return node.is_impure() and nodes.short_name(node) != "_assert_tensor_metadata"


def _name_of_call(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def _may_have_effect(node: Node) -> bool:
    name = _name_of_call(node)
    is_in_place = bool(_IN_PLACE.fullmatch(name)) or "out" in node.kwargs
    has_result = torch.is_tensor(fx.example(node)) or name == "size"
    is_impure = node.is_impure() and not RAISING.search(name)  # a draw counts as impure, but backends drop it
    return is_impure or is_in_place or not has_result


def _call_may_raise(node: Node) -> bool:
    if not (node.op.startswith("call") and torch.is_tensor(fx.example(node))):
        return False
    name = _name_of_call(node)
    if any(map(_depends_on_data, node.all_input_nodes)):  # so tracing could not check it
        return True
    if name == "getitem":
        return any(map(nodes.is_integer, node.all_input_nodes[1:]))
    if name in _DIVISIONS:
        divisors = nodes.nodes_in(node.args[1:])  # a constant one has raised while tracing
        return bool(divisors) and nodes.is_integer(node)
    has_integers = any(map(nodes.is_integer, node.all_input_nodes))
    return bool(RAISING.search(name) or (has_integers and _CHECKING_INTEGERS.search(name)))


def _depends_on_data(node: Node) -> bool:
    """Whether the node is a number, or has a size, that only a tensor's values tell."""
    value = fx.example(node)
    return isinstance(value, torch.Tensor | torch.SymInt) and bool(free_unbacked_symbols(value))


def _may_raise(node: Node, varying: set[Node]) -> bool:
    if not torch.is_tensor(fx.example(node)) or node not in varying:
        return False
    name = nodes.short_name(node)
    if name == "one_hot" or name.startswith(("linalg_", "binary_cross_entropy")):
        return True
    later_operands = [each for each in nodes.nodes_in(node.args[1:]) if each in varying and nodes.is_integer(each)]
    return bool(later_operands) and (nodes.is_integer_division(node) or indices.takes_positions(node))
