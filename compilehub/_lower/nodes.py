"""What kind of node of an ATen graph this is, and what it is given."""

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node

from .. import _torch
from .._graphs import fx, own_operators

STRICT_VIEWS = (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default)  # unlike `reshape`, they never copy
_DIVISIONS = {"div", "floor_divide", "remainder", "fmod"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_COMPUTED_IN_OPERANDS_TYPE = {"argmax", "argmin", "isnan", "isinf"}


def name_of(node: Node) -> str | None:
    """The full name of the node's operator. None for bookkeeping, such as `getitem` and arithmetic on sizes."""
    parts = _torch.operator_name(node.target)
    if parts is None or parts[1].startswith(("sym_", "_assert_")):
        return None
    return ".".join(parts) if parts[0] == "higher_order" else str(node.target)


def names_of(members: Iterable[Node]) -> list[str]:
    """The full names of these nodes' operators, without the bookkeeping."""
    return list(filter(None, map(name_of, members)))


def short_name(node: Node) -> str:
    """The name of an ATen operator without its overload, such as "add". For any other node, ""."""
    namespace, name = _torch.operator_name(node.target) or ("", "")
    return name if namespace == "aten" else ""


def is_getitem(node: Node) -> bool:
    return node.target is operator.getitem


def is_view(node: Node) -> bool:
    call = node.all_input_nodes[0] if is_getitem(node) else node
    return bool(getattr(call.target, "is_view", False))


def is_pointwise(node: Node) -> bool:
    return torch.Tag.pointwise in getattr(node.target, "tags", ()) or short_name(node) == "_to_copy"


def is_random(node: Node) -> bool:
    return isinstance(node.target, _torch.Operator) and _torch.draws_numbers(node.target, arguments(node))


def is_torchs_own(node: Node) -> bool:
    return getattr(node.target, "namespace", None) in ("aten", "prims")


def is_hubs_own(node: Node) -> bool:
    return getattr(node.target, "namespace", None) == own_operators.NAMESPACE


def is_custom(node: Node) -> bool:
    return name_of(node) is not None and not (is_torchs_own(node) or is_hubs_own(node))


def has_effects(node: Node) -> bool:
    """Whether the node must stay in order with others of its kind: random draws, collectives and custom ops."""
    return is_custom(node) or is_random(node)


def arguments(node: Node) -> dict[str, Any]:
    """An operator's arguments by name, defaults included."""
    return _torch.named_arguments(node.target, node.args, node.kwargs)


def nodes_in(argument: Any) -> list[Node]:
    return [leaf for leaf in _torch.leaves(argument) if isinstance(leaf, Node)]


def values_of(*nodes: Node) -> list[Any]:
    """The fake tensors and the numbers that these nodes gave while tracing."""
    return [value for value in _torch.leaves(list(map(fx.example, nodes))) if value is not None]


def dtype_of(node: Node) -> torch.dtype | None:
    """The type of the node's first result, if that is a tensor."""
    return next((getattr(value, "dtype", None) for value in values_of(node)), None)


def is_float(node: Node) -> bool:
    dtype = dtype_of(node)
    return dtype is not None and dtype.is_floating_point


def is_integer(node: Node) -> bool:
    dtype = dtype_of(node)
    return dtype not in (None, torch.bool) and not (dtype and dtype.to_real().is_floating_point)


def is_integer_division(node: Node) -> bool:
    return short_name(node) in _DIVISIONS and is_integer(node)


def working_dtype(node: Node) -> torch.dtype | None:
    """The type that the node's operands are brought to."""
    if short_name(node) in _COMPARISONS:
        return torch.result_type(*map(fx.example, node.args))
    return dtype_of(node.all_input_nodes[0] if short_name(node) in _COMPUTED_IN_OPERANDS_TYPE else node)


def used_results(node: Node) -> list[int]:
    """The positions that are read, of a node that has several results."""
    return sorted(int(user.args[1]) for user in node.users if is_getitem(user))  # type: ignore[arg-type]
