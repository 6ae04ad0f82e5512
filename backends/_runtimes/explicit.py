"""Leaving a converter nothing to work out: no promotion of types, and no default that stands for every dimension."""

from collections.abc import Callable
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from .editing import Editor, arguments, value_of

aten = torch.ops.aten
_COMPARISONS = (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge)
_LOGICAL = {getattr(aten, f"bitwise_{name}"): getattr(aten, f"logical_{name}") for name in ("and", "or", "xor", "not")}
_WEIGHT_AT = {aten._native_batch_norm_legit_no_training: 1, aten.native_group_norm: 1, aten.native_layer_norm: 2}


def make_explicit(program: ExportedProgram) -> None:
    editor = Editor(program)
    for node in editor.visit():
        edit = _EDITS.get(node.target.overloadpacket)
        if edit:
            edit(editor, node)
        elif torch.Tag.pointwise in node.target.tags:
            _pointwise(editor, node)
    program.graph_module.recompile()


def _dtype_of(node: Any) -> torch.dtype:
    """The type that the node's operands are brought to."""
    if node.target.overloadpacket in _COMPARISONS:
        return torch.result_type(*value_of(node.args))
    value = value_of(node)
    dtype: torch.dtype = value.dtype if torch.is_tensor(value) else value[0].dtype
    return dtype


def _pointwise(editor: Editor, node: Any) -> None:
    name = node.target.overloadpacket
    target = _LOGICAL[name].default if name in _LOGICAL else getattr(name, "Tensor", node.target)
    editor.become(node, target, *(editor.cast(value, _dtype_of(node)) for value in node.args[:2]))


def _with_numbers(editor: Editor, node: Any) -> None:
    """Cast the tensor operands of an operator whose further arguments must stay numbers."""
    if node.target is aten.pow.Tensor_Tensor:
        node.update_arg(1, editor.cast(node.args[1], _dtype_of(node)))
    node.update_arg(0, editor.cast(node.args[0], _dtype_of(node)))


def _view(editor: Editor, node: Any) -> None:
    editor.become(node, aten.reshape.default, *node.args)  # these edits change strides, which mean nothing to a runtime


def _cast(editor: Editor, node: Any) -> None:
    editor.become(node, aten.clone.default, editor.cast(node.args[0], _dtype_of(node)))


def _full(editor: Editor, node: Any) -> None:
    editor.become(node, aten.expand.default, editor.cast(node.args[1], _dtype_of(node)), node.args[0])


def _arange(editor: Editor, node: Any) -> None:
    dtype = _dtype_of(node)
    if not any(isinstance(value, float) for value in node.args):
        counted = editor.call(node.target, *node.args, dtype=torch.int64)
        editor.become(node, aten.clone.default, editor.cast(counted, dtype))
        return
    counted = editor.cast(editor.call(node.target, 0, len(value_of(node)), dtype=torch.int64), dtype)
    steps = editor.call(aten.mul.Tensor, counted, editor.cast(arguments(node)["step"], dtype))
    editor.become(node, aten.add.Tensor, steps, editor.cast(node.args[0], dtype))


def _cat(editor: Editor, node: Any) -> None:
    parts = [editor.cast(part, _dtype_of(node)) for part in node.args[0]]
    editor.become(node, node.target, parts, arguments(node)["dim"] % value_of(node).dim())


def _where(editor: Editor, node: Any) -> None:
    node.args = (node.args[0], *(editor.cast(value, _dtype_of(node)) for value in node.args[1:]))


def _reduction(editor: Editor, node: Any) -> None:
    rank = value_of(node.args[0]).dim()
    dims = arguments(node)["dim"]
    dims = dims % rank if isinstance(dims, int) else [dim % rank for dim in dims or range(rank)]
    editor.become(node, node.target, editor.cast(node.args[0], _dtype_of(node)), dims, *node.args[2:])


def _normalization(editor: Editor, node: Any) -> None:
    """Fill in a weight or a bias that is left out, since a converter may take the statistics in its place."""
    name = node.target.overloadpacket
    shape = node.args[1] if name is aten.native_layer_norm else [editor.size(node.args[0], 1)]
    for position, value in ((_WEIGHT_AT[name], 1), (_WEIGHT_AT[name] + 1, 0)):
        if node.args[position] is None:
            node.update_arg(position, editor.call(aten.expand.default, editor.cast(value, _dtype_of(node)), shape))


def _attention(editor: Editor, node: Any) -> None:
    """Zero each row that attends to nothing, as under left padding. A NaN there would spread to real tokens."""
    mask = arguments(node)["attn_mask"]
    if not isinstance(mask, Node):
        return
    zero = editor.cast(0, torch.float32)
    if value_of(mask).dtype != torch.bool:
        mask = editor.call(aten.gt.Tensor, mask, editor.cast(-torch.inf, torch.float32))
    seen = editor.call(aten.amax.default, editor.cast(mask, torch.float32), [-1], True)
    editor.become(node, aten.where.self, editor.call(aten.gt.Tensor, seen, zero), editor.graph.node_copy(node), zero)


_EDITS: dict[Any, Callable[[Editor, Any], None]] = {
    **dict.fromkeys((aten.pow, aten.hardtanh, aten.leaky_relu, aten.gelu, aten.clone), _with_numbers),
    **dict.fromkeys((aten.sum, aten.mean, aten.amax, aten.amin, aten.cumsum), _reduction),
    **dict.fromkeys((aten._to_copy, aten.scalar_tensor), _cast),
    **dict.fromkeys(_WEIGHT_AT, _normalization),
    aten.view: _view,
    aten.full: _full,
    aten.arange: _arange,
    aten.cat: _cat,
    aten.where: _where,
    aten.scaled_dot_product_attention: _attention,
}
