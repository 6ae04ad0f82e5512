"""Replacing an operator with those that a backend has: by the backend's own rewrite, or else by torch's."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.fx import Graph, Node

from .. import _torch
from .._graphs import fx
from .._graphs.tensors import dense_order
from . import nodes
from .own_decompositions import OWN_DECOMPOSITIONS
from .support import Support, leave_to_eager
from .tracing import Call

aten = torch.ops.aten
Outer = tuple[Any, ...]  # the operators whose decompositions a node is inside of

_IDENTITIES = (aten.detach.default, aten.alias.default, aten.lift_fresh_copy.default)
_DEEPEST = 8
_ARITHMETIC = ("add", "sub", "mul", "sum")
REARRANGED = "compilehub_rearranged"  # the key in a node of a formula that may give NaN where eager's gives infinity


class _NotApplicable(Exception):
    """A rewrite returned NotImplemented, to keep its operator as it is."""


class Decomposer:
    """Decomposes graphs toward one backend's operators."""

    def __init__(self, support: Support) -> None:
        self._support = support
        self._known: dict[Any, Graph | None] = {}
        self._not_applicable: set[Any] = set()

    def decompose(self, candidates: Iterable[Node]) -> None:
        """Replace each of the nodes whose decomposition ends in operators that the backend takes."""
        for node in list(candidates):
            if nodes.name_of(node) and not self._lower(node, ()):
                self._open_composite(node)

    def _lower(self, node: Node, outer: Outer) -> bool:
        """Replace `node` as far as is needed, and say whether the backend takes all that stands for it now."""
        rewrite = self._support.rewrites.get(node.target)
        if rewrite and not self._support.why_incapable(node):
            with contextlib.suppress(_NotApplicable):
                is_replaced = self._replace(node, rewrite, outer)
                if not is_replaced:
                    leave_to_eager(node, "its rewrite needs operators that it does not take")
                return is_replaced
        if self._takes(node, outer):
            return True
        if node.target in _IDENTITIES and (outer or not _is_output(node)):
            node.replace_all_uses_with(node.all_input_nodes[0])
            node.graph.erase_node(node)
            return True
        decomposition = self._decomposition_of(node)
        if decomposition is None or node.target in outer or self._support.why_incapable(node):
            return False
        with contextlib.suppress(_NotApplicable):
            return self._replace(node, decomposition, outer)
        return False

    def _takes(self, node: Node, outer: Outer) -> bool:
        # A list of exceptions to ATen is not meant to admit the primitive behind each of them.
        if outer and self._support.operators.supported is None and str(node.target).startswith("prims."):
            return False
        return self._support.why_not(node) is None

    def _decomposition_of(self, node: Node) -> Callable[..., Any] | None:
        if not (isinstance(node.target, _torch.Operator) and self._support.may_decompose(node)):
            return None
        return OWN_DECOMPOSITIONS.get(node.target) or _torch.decomposition_of(node.target)

    def _replace(self, node: Node, function: Callable[..., Any], outer: Outer) -> bool:
        """Put the trace of `function` in the node's place, if the backend takes all of it."""
        call = Call(function, node.args, node.kwargs)
        key = call.key, tuple(nodes.used_results(node))
        if key in self._not_applicable:
            raise _NotApplicable
        if key in self._known:
            parts = self._known[key]
        else:
            try:
                parts = _trace(call, node) if len(outer) < _DEEPEST else None
            except _NotApplicable:
                self._not_applicable.add(key)
                raise
            if parts and not self._lower_all(parts, (*outer, node.target)):
                parts = None
            if parts:
                _mark_if_rearranged(parts, node)
            if parts or not outer:  # a dead end further in may be one only on this way to it
                self._known[key] = parts
        return parts is not None and _inline(call, parts, node, is_output=not outer and _is_output(node))

    def _lower_all(self, parts: Graph, outer: Outer) -> bool:
        if parts.find_nodes(op="get_attr"):
            return False
        return all(self._lower(node, outer) for node in list(parts.nodes) if nodes.name_of(node))

    def _open_composite(self, node: Node) -> None:
        """Put a composite's parts in its place, if the backend takes some of the work, as of `linear` its `addmm`."""
        if not isinstance(node.target, _torch.Operator) or not _torch.has_composite_kernel(node.target):
            return
        if node.target in OWN_DECOMPOSITIONS or self._support.why_incapable(node):
            return
        call = Call(node.target.decompose, node.args, node.kwargs)
        parts = _trace(call, node)
        if parts is None or parts.find_nodes(op="get_attr"):
            return
        self.decompose(parts.nodes)
        _mark_if_rearranged(parts, node)
        if any(not nodes.is_view(part) and self._support.why_not(part) is None for part in parts.nodes):
            _inline(call, parts, node, _is_output(node))


def replace_by(node: Node, call: Call, traces: dict[Any, Graph | None]) -> bool:
    """Put a call's trace in the node's place, if it can be traced. `traces` are those of earlier calls."""
    key = call.key
    if key not in traces:
        traces[key] = _trace(call, node)
    parts = traces[key]
    return parts is not None and _inline(call, parts, node, _is_output(node))


def _mark_if_rearranged(parts: Graph, node: Node) -> None:
    steps = [part for part in parts.nodes if nodes.short_name(part) in _ARITHMETIC]
    if len(steps) > 1 and not _torch.is_eagers_decomposition(node.target):
        for step in steps:
            step.meta[REARRANGED] = True


def _is_output(node: Node) -> bool:
    return any(user.op == "output" for user in node.users)


def _trace(call: Call, node: Node) -> Graph | None:
    """The graph of `call`, with the node's own result types and layouts. None where there is none."""
    try:
        return call.trace(functools.partial(_as_results_of, node), like=fx.example(node))
    except _NotApplicable:
        raise
    except Exception:  # many decompositions take only some arguments
        return None


def _as_results_of(node: Node, result: Any) -> Any:
    if result is NotImplemented:
        raise _NotApplicable
    wanted = fx.example(node)
    if isinstance(wanted, torch.Tensor):
        return _laid_out_as(result, wanted)
    used = nodes.used_results(node)
    return [_laid_out_as(result[index], want) if index in used else None for index, want in enumerate(wanted)]


def _laid_out_as(got: torch.Tensor, want: torch.Tensor) -> torch.Tensor:
    """`got` with the strides that later views were traced for."""
    order = dense_order(want)
    if _layout(got) != _layout(want) and want.is_contiguous():
        got = got.contiguous()
    elif _layout(got) != _layout(want) and order:
        got = got.permute(order).contiguous().permute([order.index(dim) for dim in range(want.dim())])
    if _layout(got) != _layout(want):
        raise ValueError("a later view would fail")
    return got


def _layout(value: torch.Tensor) -> Any:
    """What a later view depends on. The stride of a dimension of size 1 means nothing."""
    sizes = list(map(_torch.hint, value.shape))
    strides = map(_torch.hint, value.stride())
    return value.dtype, sizes, [stride for size, stride in zip(sizes, strides, strict=True) if size != 1]


def _inline(call: Call, parts: Graph, node: Node, is_output: bool) -> bool:
    graph = node.graph
    (result,) = parts.output_node().args
    if is_output and not nodes.is_view(node) and _is_view_of_input(result):
        return False  # the caller would get its own tensor back, where it is due a copy
    with graph.inserting_before(node):
        results = call.inline(parts, graph)
    if isinstance(results, Node):
        node.replace_all_uses_with(results)
    for user in list(node.users):
        user.replace_all_uses_with(results[user.args[1]])
        graph.erase_node(user)
    graph.erase_node(node)
    return True


def _is_view_of_input(result: Any) -> bool:
    while isinstance(result, Node) and nodes.is_view(result):
        result = result.all_input_nodes[0]
    return isinstance(result, Node) and result.op == "placeholder"
