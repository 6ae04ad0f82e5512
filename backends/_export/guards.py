"""Guards: nodes that raise an alarm where a call meets values that a runtime would get wrong.

The runtimes turn NaN into ordinary numbers, wrap large integers and answer a bad index. A trial seldom meets those.
So a value is *wild* if it may be NaN, infinite or huge, and is looked at before an operator that is not faithful takes
it. Weights, and what most layers make of moderate values, are not wild, so a real model needs only a few guards.
"""

import operator
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from .editing import Editor
from .table import LARGEST_INTEGER, Table, value_of

aten = torch.ops.aten
MODERATE = 1e6  # even its sixth power is finite
_ATTENTION = aten.scaled_dot_product_attention.default
_INDEX_AT = {aten.embedding: 1, aten.gather: 2, aten.index_select: 2, aten.scatter: 2, aten.scatter_add: 2}


def is_moderate(tensor: torch.Tensor) -> bool:
    if not tensor.is_floating_point() or not tensor.numel():
        return True
    least, most = torch.aminmax(tensor.detach())
    return bool(least > -MODERATE and most < MODERATE)


def add_guards(editor: Editor, table: Table, moderate_inputs: Collection[int]) -> None:
    """Give the program one more output, the alarm, which is not 0 for a call that eager must answer."""
    guards, inputs = _Guards(editor, table), editor.graph.find_nodes(op="placeholder")
    guards.wild = {node for index, node in enumerate(inputs) if index not in moderate_inputs and _is_float(node)}
    for node in editor.visit(editor.graph.nodes):
        if isinstance(node.target, torch._ops.OpOverload) and "sym_" not in str(node.target):
            guards.guard_operands(node)
            guards.guard_indices(node)
        elif node.target is operator.getitem and node.args[0] in guards.wild:
            guards.wild.add(node)
        elif node.op == "output":
            editor.add_output(guards.alarm())


class _Guards:
    def __init__(self, editor: Editor, table: Table) -> None:
        self._editor, self._call, self._table = editor, editor.call, table
        self.wild: set[Node] = set()
        self._misses: dict[Node, None] = {}  # counts of elements

    def guard_operands(self, node: Any) -> None:
        lists, call = self._table.lists, self._call
        if node.target is aten._to_copy.default and _is_float(node.args[0]) and not _is_float(node):
            return self._require_small(node.args[0], LARGEST_INTEGER)
        if not _is_float(node) and lists("growing", node.target):  # an integer could wrap, and a float cannot
            as_floats = [
                self._editor.cast(v, torch.float32) if _is_data(node, i) else v for i, v in enumerate(node.args)
            ]
            return self._require_small(call(node.target, *as_floats), LARGEST_INTEGER)

        wild = [source for source in node.all_input_nodes if source in self.wild]
        if lists("faithful", node.target):
            if wild or any(isinstance(v, float) and not abs(v) < MODERATE for v in tree_leaves(node.args)):
                self.wild.add(node)
            return None
        for source in wild:
            if node.target is aten._softmax.default:
                self._require_small(call(aten.amax.default, source, [node.args[1]], True), MODERATE)
            if node.target is aten._softmax.default or (node.target is _ATTENTION and source in node.args[3:]):
                self._require(call(aten.lt.Tensor, source, self._float(MODERATE)))  # a mask may be as low as it likes
            elif not (node.target is _ATTENTION and source is not node.args[0] and _is_cache(source)):
                self._require_small(source, MODERATE)
                self.wild.remove(source)
        if lists("unbounded", node.target) and not _is_harmless(node):
            self.wild.add(node)
            self._guard_domain(node)
        return None

    def _guard_domain(self, node: Any) -> None:
        """Outside its domain, a runtime's function need not give NaN."""
        name, x, call = node.target.overloadpacket, node.args[0], self._call
        if name is aten.exp:
            self._require(call(aten.lt.Tensor, x, self._float(80)))
        elif node.target is aten.pow.Tensor_Tensor:
            self._require(call(aten.gt.Tensor, x, self._float(1e-30)))
            self._require_small(call(aten.mul.Tensor, call(aten.log.default, x), node.args[1]), 80)
        elif name in (aten.asin, aten.acos):
            self._require(call(aten.le.Tensor, self._editor.square(x), self._float(1)))
        elif name is aten.sqrt or (name is aten.pow and node.args[1] > 0 and node.args[1] % 1):
            self._require(call(aten.ge.Tensor, x, self._float(0)))
        elif name in (aten.log, aten.rsqrt) or (name is aten.pow and node.args[1] % 1):
            self._require(call(aten.gt.Tensor, x, self._float(1e-30)))
        elif name in (aten.div, aten.reciprocal) or (name is aten.pow and node.args[1] < 0):
            self._require(call(aten.gt.Tensor, self._editor.square(node.args[name is aten.div]), self._float(1e-36)))

    def guard_indices(self, node: Any) -> None:
        """Keep indices within the tensor, and raise the alarm where one was not, so that eager raises."""
        editor, call, name = self._editor, self._call, node.target.overloadpacket

        def inside(index: Node, dim: int, from_the_end: bool) -> Node:
            index = editor.cast(index, torch.int64)
            size, zero = (editor.cast(v, torch.int64) for v in (editor.size(node.args[0], dim), 0))
            if from_the_end:  # several indices are flattened into one, negative or not
                index = call(
                    aten.where.self, call(aten.lt.Tensor, index, zero), call(aten.add.Tensor, index, size), index
                )
            is_inside = call(
                aten.logical_and.default, call(aten.ge.Tensor, index, zero), call(aten.lt.Tensor, index, size)
            )
            self._require(is_inside)
            return call(aten.where.self, is_inside, index, zero)

        if name is aten.index:
            node.update_arg(1, [index and inside(index, dim, True) for dim, index in enumerate(node.args[1])])
        elif at := _INDEX_AT.get(name):
            node.update_arg(at, inside(node.args[at], 0 if name is aten.embedding else node.args[1], False))

    def alarm(self) -> Node:
        counts = [self._call(aten.reshape.default, count, [1]) for count in self._misses]
        if not counts:
            return self._call(aten.full.default, [1], 0.0, dtype=torch.float32)
        return self._call(aten.sum.dim_IntList, self._call(aten.cat.default, counts), [0], True)

    def _require_small(self, value: Node, limit: float) -> None:
        self._require(self._call(aten.lt.Tensor, self._editor.square(value), self._float(limit**2)))

    def _require(self, holds: Node) -> None:
        misses = self._call(aten.where.self, holds, self._float(0), self._float(1))
        self._misses[self._call(aten.sum.dim_IntList, self._call(aten.reshape.default, misses, [-1]), [0])] = None

    def _float(self, number: float) -> Node:
        return self._editor.cast(number, torch.float32)


def _is_float(node: Any) -> bool:
    value = tree_leaves(value_of(node))[0]
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _is_data(node: Any, position: int) -> bool:
    return isinstance(value_of(node.args[position]), torch.Tensor) and position != _INDEX_AT.get(
        node.target.overloadpacket
    )


def _is_cache(node: Any) -> bool:
    """Whether keys or values are earlier ones with new ones appended. To read them all would slow each token down."""
    while node.op == "call_function" and (node.target.is_view or node.target is aten.clone.default):
        node = node.args[0] if node.args[0].target is not operator.getitem else node.args[0].args[0]
    return bool(node.target is aten.cat.default and node.args[0][0].op == "placeholder" and len(node.args[0]) == 2)


def _is_harmless(node: Any) -> bool:
    """Whether an unbounded operator is known to stay moderate here, as in GELU's cube or an RMS norm."""

    def constant(value: Any) -> float:
        is_constant = getattr(value, "target", None) is aten.scalar_tensor.default and not value.all_input_nodes
        return float(value.args[0]) if is_constant else 0.0

    name, x = node.target.overloadpacket, node.args[0]
    if name is aten.rsqrt and x.target is aten.add.Tensor and x.args[0].target is aten.mean.dim:
        squared = x.args[0].args[0]
        return bool(squared.target is aten.pow.Tensor_Scalar and squared.args[1] == 2 and constant(x.args[1]) > 1e-13)
    return node.args[1] in (1, 2, 3) if name is aten.pow else name is aten.div and abs(constant(node.args[1])) > 1e-3
