"""Replacing an operator that a backend lacks with operators that it has, where torch knows how."""

from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Graph, Node

from .. import _torch
from .._graphs import fx
from . import nodes
from .support import Support

aten = torch.ops.aten
_IDENTITIES = (aten.detach.default, aten.alias.default, aten.lift_fresh_copy.default)
_DEEPEST = 6
# Other names for one computation, which torch's own decompositions do not lead to.
_SYNONYMS = {
    **{getattr(aten, name).Scalar: getattr(aten, name).Tensor for name in ("add", "sub", "mul", "div")},
    aten._unsafe_view.default: aten.view.default,
}


class Decomposer:
    """Decomposes graphs toward one backend's operators. Layers repeat, so it remembers each kind of node."""

    def __init__(self, support: Support) -> None:
        self._support = support
        self._known: dict[str, Graph | None] = {}

    def decompose(self, graph: Graph, within: tuple[Any, ...] = (), keep: Collection[Node] = ()) -> bool:
        """Replace the nodes that can be. `within` the decomposition of some operators, a dead end gives False."""
        for node in [node for node in graph.nodes if node not in keep]:
            if node.op == "get_attr" and within:
                return False
            if nodes.name_of(node) and not (self._takes(node, within) or self._replace(node, within)) and within:
                return False
        return True

    def _takes(self, node: Node, within: tuple[Any, ...]) -> bool:
        # A list of exceptions to ATen is not meant to admit the primitive behind each of them.
        is_loophole = within and self._support.operators.supported is None and str(node.target).startswith("prims.")
        return not is_loophole and self._support.why_not(node) is None

    def _replace(self, node: Node, within: tuple[Any, ...]) -> bool:
        is_output = any(user.op == "output" for user in node.users) and not within
        if node.target in _IDENTITIES and not is_output:
            node.replace_all_uses_with(node.all_input_nodes[0])
            node.graph.erase_node(node)
            return True
        if node.target in within or len(within) > _DEEPEST or self._support.why_incapable(node):
            return False
        if (key := _signature(node)) in self._known:
            parts = self._known[key]
        else:
            parts = _trace(node)
            parts = parts if parts and self.decompose(parts, (*within, node.target)) else None
            if parts or not within:  # a dead end further in may be one only on this way to it
                self._known[key] = parts
        return parts is not None and _inline(node, parts, is_output)


def _layout(value: Any) -> Any:
    """What a later view depends on. The stride of a dimension of size 1 means nothing."""
    sizes, strides = (list(map(_torch.hint, numbers)) for numbers in (value.shape, value.stride()))
    return value.dtype, sizes, [stride for size, stride in zip(sizes, strides, strict=True) if size != 1]


def _signature(node: Node) -> str:
    places = {source: index for index, source in enumerate(node.all_input_nodes)}
    operands = [(v.dtype, v.shape, v.stride()) if torch.is_tensor(v) else v for v in nodes.values_of(*places)]
    used = sorted(user.args[1] for user in node.users if nodes.is_getitem(user))  # type: ignore[type-var]
    return repr((node.target, torch.fx.map_arg((node.args, node.kwargs), lambda n: f"%{places[n]}"), operands, used))


def _trace(node: Node) -> Graph | None:
    """The graph of the node's decomposition, with the node's own result types and layouts. None where there is none."""
    function: Any = _SYNONYMS.get(node.target) or _torch.decomposition_of(node.target)
    wanted, used = fx.example(node), {user.args[1] for user in node.users if nodes.is_getitem(user)}

    def fitted(got: torch.Tensor, want: torch.Tensor) -> torch.Tensor:
        got = got.contiguous() if want.is_contiguous() else got
        if _layout(got) != _layout(want):
            raise ValueError("a later view would fail")
        return got

    def compute(*values: Any) -> Any:
        given = dict(zip(node.all_input_nodes, values, strict=True))
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), given.__getitem__)
        result = function(*args, **kwargs)
        if isinstance(wanted, torch.Tensor):
            return fitted(result, wanted)
        return [fitted(result[index], want) if index in used else None for index, want in enumerate(wanted)]

    try:
        return _torch.trace(compute, list(map(fx.example, node.all_input_nodes))).graph if function else None
    except Exception:  # many decompositions take only some arguments
        return None


def _inline(node: Node, parts: Graph, is_output: bool) -> bool:
    graph, (result,) = node.graph, parts.output_node().args
    if is_output and not nodes.is_view(node) and getattr(result, "op", None) == "placeholder":
        return False  # the caller would get its own tensor back, where it is due a copy
    with graph.inserting_before(node):
        results: Any = graph.graph_copy(parts, dict(zip(parts.find_nodes(op="placeholder"), node.all_input_nodes)))  # noqa: B905
    for user in [] if isinstance(results, Node) else list(node.users):
        user.replace_all_uses_with(results[user.args[1]])
        graph.erase_node(user)
    node.replace_all_uses_with(results) if isinstance(results, Node) else None
    graph.erase_node(node)
    return True
