"""The limits on arguments that a manifest's `[[operators.limits]]` cannot state."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from .editing import arguments, value_of

aten = torch.ops.aten


def why_not(node: Any) -> str | None:
    """The manifests' `check`: the reason that a runtime is not given `node`, or None."""
    named = value_of(arguments(node))
    takes_dimension = ("dim" in named or "dims" in named) and node.target is not aten.unsqueeze.default
    if takes_dimension and isinstance(arguments(node).get("self"), Node) and named["self"].dim() == 0:
        return "a dimension of a scalar"
    takes = _TAKES.get(node.target.overloadpacket)
    return "these arguments" if takes and not takes(**named) else None


def _pooling(self: Any, **_: Any) -> bool:
    return bool(self.dim() == 4)


def _attention(query: Any, key: Any, value: Any, attn_mask: Any, is_causal: bool, **_: Any) -> bool:
    return bool(query.dim() == key.dim() == value.dim() == 4) and not (is_causal and attn_mask is not None)


def _index(indices: list[Any], **_: Any) -> bool:
    places = [place for place, index in enumerate(indices) if index is not None]
    return places[-1] - places[0] < len(places)  # they are adjacent


def _convolution(weight: Any, stride: Any, padding: Any, dilation: Any, output_padding: Any, **_: Any) -> bool:
    return len(stride) == len(padding) == len(dilation) == weight.dim() - 2 and not any(output_padding)


def _arange(start: Any, end: Any, step: Any, dtype: Any, **_: Any) -> bool:
    if any(isinstance(value, bool) for value in (start, end, step)):
        return False
    if not any(isinstance(value, float) for value in (start, end, step)):
        return True
    return dtype in (None, torch.float32) and not any(isinstance(value, torch.SymInt) for value in (start, end, step))


_TAKES: dict[Any, Callable[..., bool]] = {
    **dict.fromkeys((aten.max_pool2d, aten.max_pool2d_with_indices, aten.avg_pool2d), _pooling),
    aten.scaled_dot_product_attention: _attention,
    aten.index: _index,
    aten.convolution: _convolution,
    aten.arange: _arange,
    aten.repeat: lambda repeats, **_: 1 <= len(repeats) <= 4,  # otherwise, OpenVINO leaves results unwritten
    aten.constant_pad_nd: lambda pad, **_: bool(pad),
    aten.linear: lambda input, weight, **_: input.dim() > 1 and weight.dim() == 2,
    aten.upsample_bilinear2d: lambda output_size, **_: output_size is not None and 1 not in output_size,
}
