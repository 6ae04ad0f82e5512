"""Bringing an exported program down to what a runtime is trusted with, or else refusing it."""

import functools
import math
import operator
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from .arrays import as_array
from .editing import Editor
from .guards import add_guards, is_moderate
from .rewrites import REWRITES
from .table import Table, arguments, value_of, working_type

aten = torch.ops.aten
_FLASH = aten._scaled_dot_product_flash_attention_for_cpu.default
_NORMS = {aten._native_batch_norm_legit_no_training: 1, aten.native_group_norm: 1, aten.native_layer_norm: 2}
_REDUCTIONS = (aten.sum, aten.mean, aten.amax, aten.amin, aten.cumsum)
_UNARY_WITH_NUMBERS = (aten.pow, aten.hardtanh, aten.leaky_relu, aten.gelu, aten.clone)
_LOGICAL = {getattr(aten, f"bitwise_{name}"): getattr(aten, f"logical_{name}") for name in ("and", "or", "xor", "not")}


def lower(
    program: ExportedProgram, table: Table, moderate_inputs: Callable[[ExportedProgram], Collection[int]]
) -> ExportedProgram:
    """A functional copy of `program` in the table's operators, whose last output is the alarm of guards.py.

    Args:
        moderate_inputs: It gives the positions, among the copy's placeholders, of those that need no guard.

    Raises:
        NotImplementedError: Where an operator is left that the runtime is not trusted with.
    """
    editor = Editor(program := program.run_decompositions(dict(_decompositions(table))))
    for node in [node for node in program.graph.nodes if "_assert_" in str(node.target)]:
        program.graph.erase_node(node)
    program.graph.eliminate_dead_code()
    nodes = [node for node in program.graph.nodes if _is_operator(node)]
    if refused := {str(node.target): reason for node in nodes if (reason := table.why_not(node))}:
        raise NotImplementedError(", ".join(f"{name} ({why})" for name, why in refused.items()) + " must run in eager")
    for node in editor.visit(nodes):
        _spell_out(editor, node)
    add_guards(editor, table, moderate_inputs(program))
    for node in editor.visit(n for n in program.graph.nodes if n.target is aten.scaled_dot_product_attention.default):
        _clear_blind_rows(editor, node)
    program.graph_module.recompile()
    return program


def lower_whole(program: ExportedProgram, table: Table) -> ExportedProgram:
    """The same, for a program that holds its weights. The copy shares their memory, through tensors of its own."""

    def moderate(lowered: ExportedProgram) -> set[int]:
        held, specs = {**lowered.state_dict, **lowered.constants}, lowered.graph_signature.input_specs
        return {index for index, spec in enumerate(specs) if spec.target and is_moderate(held[spec.target])}

    lowered = lower(program, table, moderate)
    # A converter calls `.numpy()`, which would forbid resizing the user's weights.
    for name in ("_state_dict", "_constants"):
        setattr(lowered, name, {key: _alias(value) for key, value in getattr(lowered, name).items()})
    return lowered


def _alias(weight: torch.Tensor) -> torch.Tensor:
    alias = torch.from_numpy(as_array(weight))
    return torch.nn.Parameter(alias, False) if isinstance(weight, torch.nn.Parameter) else alias


@functools.cache
def _decompositions(table: Table) -> dict[Any, Any]:
    usual = torch.export.default_decompositions().materialize()
    return {op: function for op, function in usual.items() if not table.types_of(op)} | REWRITES


def _is_operator(node: Node) -> bool:
    """Whether the node is a call, other than `getitem` or one on sizes."""
    is_of_sizes = isinstance(value_of(node), int | torch.SymInt | torch.SymFloat) and "scalar" not in str(node.target)
    return node.op == "call_function" and node.target is not operator.getitem and not is_of_sizes


def _spell_out(editor: Editor, node: Any) -> None:
    """Leave a converter nothing to work out: no promotion of types, and no default that stands for every dimension."""
    name, dtype, args = node.target.overloadpacket, working_type(node), node.args
    if name is aten.view:  # these edits change strides, which mean nothing to a runtime
        editor.become(node, aten.reshape.default, *args)
    elif name is aten._to_copy and dtype == torch.bool:
        editor.become(node, aten.clone.default, editor.cast(args[0], dtype))
    elif name is aten._to_copy:
        editor.become(node, node.target, args[0], dtype=dtype)
    elif name is aten.full:
        editor.become(node, aten.expand.default, editor.cast(args[1], dtype), args[0])
    elif name is aten.scalar_tensor:
        editor.become(node, aten.clone.default, editor.cast(args[0], dtype))
    elif name is aten.arange and any(isinstance(value, float) for value in args):
        counted = editor.cast(editor.call(node.target, 0, len(value_of(node)), dtype=torch.int64), dtype)
        steps = editor.call(aten.mul.Tensor, counted, editor.cast([*args, 1][2], dtype))
        editor.become(node, aten.add.Tensor, steps, editor.cast(args[0], dtype))
    elif name is aten.arange:
        counted = editor.call(node.target, *args, dtype=torch.int64)
        editor.become(node, aten.clone.default, editor.cast(counted, dtype))
    elif name is aten.cat:
        parts = [editor.cast(part, dtype) for part in args[0] if not _is_empty(part)]
        editor.become(node, node.target, parts, [*args, 0][1] % value_of(node).dim())
    elif name is aten.where:
        node.args = (args[0], *(editor.cast(value, dtype) for value in args[1:]))
    elif name in _REDUCTIONS:
        rank = value_of(args[0]).dim()
        dims = args[1] % rank if name is aten.cumsum else [d % rank for d in [*args, None][1] or range(rank)]
        editor.become(node, node.target, editor.cast(args[0], dtype), dims, *args[2:])
    elif name is aten.abs:  # OpenVINO moves its own into a concatenation, though others may read that too
        editor.become(node, aten.maximum.default, args[0], editor.call(aten.neg.default, args[0]))
    elif name is aten.erf:  # near 0, OpenVINO's own has few correct digits
        x, call = editor.cast(args[0], dtype), editor.call
        is_small = call(aten.lt.Tensor, editor.square(x), editor.cast(0.02**2, dtype))
        series = call(
            aten.sub.Tensor, x, call(aten.div.Tensor, call(aten.pow.Tensor_Scalar, x, 3), editor.cast(3, dtype))
        )
        near = call(aten.mul.Tensor, series, editor.cast(2 / math.sqrt(math.pi), dtype))
        editor.become(node, aten.where.self, is_small, near, call(aten.erf.default, x))
    elif node.target is aten.pow.Tensor_Tensor:
        node.args = tuple(editor.cast(value, dtype) for value in args)
    elif name in _UNARY_WITH_NUMBERS:
        node.update_arg(0, editor.cast(args[0], dtype))
    elif torch.Tag.pointwise in node.target.tags:
        target = _LOGICAL[name].default if name in _LOGICAL else getattr(name, "Tensor", node.target)
        editor.become(node, target, *(editor.cast(value, dtype) for value in args[:2]))
    elif name in _NORMS:  # a converter may take the statistics for the weight or the bias that is left out
        at = _NORMS[name]
        shape = args[1] if name is aten.native_layer_norm else [editor.size(args[0], 1)]
        for position, value in ((at, 1), (at + 1, 0)):
            if args[position] is None:
                node.update_arg(position, editor.call(aten.expand.default, editor.cast(value, dtype), shape))
    elif node.target is _FLASH:
        (query, key, value), is_causal = args[:3], arguments(node)["is_causal"]
        options: dict[str, Any] = {"enable_gqa": True} if value_of(query).shape[1] != value_of(key).shape[1] else {}
        options |= {"scale": scale} if (scale := node.kwargs.get("scale")) is not None else {}
        attention = (query, key, value, node.kwargs.get("attn_mask"), 0.0, is_causal)
        made = editor.call(aten.scaled_dot_product_attention.default, *attention, **options)
        for user in list(node.users):
            editor.become(user, aten.clone.default, made)
        editor.graph.erase_node(node)


def _is_empty(node: Node) -> bool:
    return any(isinstance(size, int) and size == 0 for size in value_of(node).shape)


def _clear_blind_rows(editor: Editor, node: Any) -> None:
    """Make a row that attends to nothing, as under left padding, 0. A NaN there would spread to real tokens."""
    if isinstance(mask := [*node.args, None][3], Node):
        zero = editor.cast(0, torch.float32)
        if value_of(mask).dtype != torch.bool:
            mask = editor.call(aten.gt.Tensor, mask, editor.cast(-torch.inf, torch.float32))
        seen = editor.call(aten.amax.default, editor.cast(mask, torch.float32), [-1], True)
        editor.become(
            node, aten.where.self, editor.call(aten.gt.Tensor, seen, zero), editor.graph.node_copy(node), zero
        )
