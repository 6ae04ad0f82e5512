"""Which nodes a runtime is trusted with: operators.toml, and the limits on arguments that a table cannot hold."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomli
import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
LARGEST_INTEGER = 1 << 24  # OpenVINO computes integers in 32 bits, and some of them as floats

_TYPES = {
    "any_type": {torch.float32, torch.int64, torch.int32, torch.bool},
    "numbers": {torch.float32, torch.int64, torch.int32},
    "floats": {torch.float32},
    "integers": {torch.int64, torch.int32},
    "booleans": {torch.bool},
}
_COMPARISONS = {aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge}
_OF_THE_OPERAND = {aten.argmax, aten.argmin, aten.isnan, aten.isinf}


class Table:
    """One runtime's lists of operators."""

    def __init__(self, runtime: str) -> None:
        tables = tomli.loads(Path(__file__).with_name("operators.toml").read_text())
        both, own = tables["both"], tables[runtime]
        self._lists = {key: {*both.get(key, ()), *own.get(key, ())} for key in (*both, *own)}

    def lists(self, key: str, operator: Any) -> bool:
        """Whether the list `key` has the operator, or this overload of it."""
        name = str(operator).removeprefix("aten.")
        return not self._lists[key].isdisjoint((name, name.partition(".")[0]))

    def types_of(self, operator: Any) -> set[torch.dtype]:
        """The types that the runtime may run `operator` in."""
        found = (types for key, types in _TYPES.items() if self.lists(key, operator))
        return set() if self.lists("eager", operator) else next(found, set())

    def why_not(self, node: Node) -> str | None:
        """The reason that the runtime is not given `node`, or None. This is the manifest's `check`."""
        if not (types := self.types_of(node.target)):
            return "not known to be right"
        tensors = [v for v in tree_leaves([value_of(node), *map(value_of, node.all_input_nodes)]) if torch.is_tensor(v)]
        if working_type(node) not in types or any(tensor.dtype not in _TYPES["any_type"] for tensor in tensors):
            return "not in this dtype"
        named = arguments(node)
        limits = {
            "an empty tensor": any(isinstance(n, int) and n == 0 for t in tensors[:1] + tensors[-1:] for n in t.shape),
            "a dimension of a scalar": ("dim" in named or "dims" in named)
            and node.target is not aten.unsqueeze.default
            and any(tensor.dim() == 0 for tensor in tree_leaves(named.get("self", ()))),
            "a large integer": not working_type(node).is_floating_point
            and node.target not in (aten.slice.Tensor, aten.slice_scatter.default)
            and any(type(v) in (int, float) and not abs(v) < LARGEST_INTEGER for v in tree_leaves(named)),
            "only its first result": node.target.overloadpacket in _ONLY_FIRST  # type: ignore[union-attr]
            and any(user.args[1] != 0 for user in node.users),
            "these arguments": not _TAKES.get(node.target.overloadpacket, lambda **_: True)(**named),  # type: ignore[union-attr]
        }
        return next((reason for reason, applies in limits.items() if applies), None)


table_of = functools.cache(Table)


def value_of(argument: Any) -> Any:
    """An argument, with each node's fake value in its place."""
    return torch.fx.map_arg(argument, lambda node: node.meta.get("val"))


def arguments(node: Any) -> dict[str, Any]:
    """The values of the node's arguments by name, defaults included."""
    named = {argument.name: argument.default_value for argument in node.target._schema.arguments}
    return {**named, **dict(zip(named, value_of(node.args), strict=False)), **value_of(node.kwargs)}


def working_type(node: Any) -> torch.dtype:
    """The type that the node's operands are brought to."""
    if node.target.overloadpacket in _COMPARISONS:
        return torch.result_type(*value_of(node.args))
    dtype: torch.dtype = tree_leaves(value_of(node.args[0] if node.target.overloadpacket in _OF_THE_OPERAND else node))[
        0
    ].dtype
    return dtype


def _plain_pooling(self: Any, ceil_mode: bool, divisor_override: Any = None, dilation: Any = (1,), **_: Any) -> bool:
    return self.dim() == 4 and not ceil_mode and divisor_override is None and set(dilation) == {1}


def _plain_attention(query: Any, key: Any, value: Any, dropout_p: float, **_: Any) -> bool:
    return dropout_p == 0 and query.dim() == key.dim() == value.dim() == 4


def _adjacent_integers(indices: list[Any], **_: Any) -> bool:
    places = [place for place, index in enumerate(indices) if index is not None]
    return places[-1] - places[0] < len(places) and all(indices[place].dtype != torch.bool for place in places)


_ONLY_FIRST = {
    *(aten.native_layer_norm, aten.native_group_norm, aten._native_batch_norm_legit_no_training),
    *(aten.topk, aten.sort, aten.max_pool2d_with_indices, aten._scaled_dot_product_flash_attention_for_cpu),
}
_TAKES: dict[Any, Callable[..., bool]] = {
    **dict.fromkeys((aten.max_pool2d, aten.max_pool2d_with_indices, aten.avg_pool2d), _plain_pooling),
    **dict.fromkeys(
        (aten.scaled_dot_product_attention, aten._scaled_dot_product_flash_attention_for_cpu), _plain_attention
    ),
    aten.index_put: lambda indices, **_: (
        all(index is None for index in indices[:-1]) and indices[-1].dim() == 1 and indices[-1].dtype == torch.int64
    ),
    aten.index: _adjacent_integers,
    aten.convolution: lambda weight, stride, padding, dilation, transposed, output_padding, **_: (
        len(stride) == len(padding) == len(dilation) == weight.dim() - 2 and not (transposed and any(output_padding))
    ),
    aten.constant_pad_nd: lambda pad, **_: bool(pad) and all(isinstance(n, int) and n >= 0 for n in pad),
    aten.linalg_vector_norm: lambda ord, **_: ord in (1, 2),
    aten.linear: lambda input, weight, **_: input.dim() > 1 and weight.dim() == 2,
    aten.elu: lambda scale, input_scale, **_: scale == input_scale == 1,
    aten.arange: lambda start, end, step, dtype, **_: (
        not any(isinstance(value, float) for value in (start, end, step))
        or (dtype in (None, torch.float32) and not any(isinstance(value, torch.SymInt) for value in (start, end, step)))
    ),
    aten.upsample_bilinear2d: lambda output_size, **_: output_size is not None and 1 not in output_size,
}
