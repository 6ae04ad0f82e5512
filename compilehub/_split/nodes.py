"""What kind of node of an ATen graph this is."""

import operator
from typing import Any

from torch.fx import Node

from .. import _torch
from .._graphs import fx


def name_of(node: Node) -> str | None:
    """The full name of the node's operator. None for bookkeeping, such as `getitem` and arithmetic on sizes."""
    parts = _torch.operator_name(node.target)
    if parts is None or parts[1].startswith(("sym_", "_assert_")):
        return None
    return ".".join(parts) if parts[0] == "higher_order" else str(node.target)


def is_getitem(node: Node) -> bool:
    return node.target is operator.getitem


def is_view(node: Any) -> bool:
    return bool(getattr((node.args[0] if is_getitem(node) else node).target, "is_view", False))


def is_random(node: Node) -> bool:
    if not isinstance(node.target, _torch.Operator):
        return False
    return _torch.draws_numbers(node.target, _torch.named_arguments(node.target, node.args, node.kwargs))


def is_torchs_own(node: Node) -> bool:
    return getattr(node.target, "namespace", None) in ("aten", "prims")


def keeps_its_turn(node: Node) -> bool:
    """Whether the node must stay in order with others of its kind: random draws, collectives and custom ops."""
    return name_of(node) is not None and (is_random(node) or not is_torchs_own(node))


def values_of(*nodes: Node) -> list[Any]:
    """The fake tensors and the numbers that these nodes gave while tracing."""
    return [value for value in _torch.leaves(list(map(fx.example, nodes))) if value is not None]
