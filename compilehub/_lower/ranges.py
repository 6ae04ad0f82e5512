"""Interval arithmetic on ATen operators: the range of a result, given the ranges of the operands.

A range holds no NaN. None stands for any value, NaN included, and is what an operator without a rule here gives.
"""

import math
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .._graphs import fx
from . import nodes

_LONGEST = 1e9  # a size that varies is taken to be at most this


class Range(NamedTuple):
    """The least and the most that an element can be. Either may be infinite."""

    low: float
    high: float

    @property
    def magnitude(self) -> float:
        return max(abs(self.low), abs(self.high))

    def within(self, low: float, high: float) -> "Range":
        """The part of it that lies from `low` to `high`."""
        return Range(min(max(self.low, low), high), max(min(self.high, high), low))


ANY_NUMBER = Range(-math.inf, math.inf)
# It applies a function to the weights that some nodes are, and gives a bound on that. None if they are no weights.
Measure = Callable[..., float | None]


def up_to(magnitude: float) -> Range:
    return Range(-magnitude, magnitude)


def is_within(found: Range | None, magnitude: float) -> bool:
    return found is not None and found.magnitude <= magnitude


class _Unknown(Exception):
    """A result may be NaN."""


class _Operands:
    """What a rule asks of a node."""

    def __init__(self, node: Node, ranges: Mapping[Node, Range | None], measure: Measure) -> None:
        self.node = node
        self.arguments = nodes.arguments(node)
        self.measure = measure
        self._ranges = ranges

    def __getitem__(self, name: str) -> Range:
        """The range of an argument that is a tensor, a number or a list of tensors."""
        value = self.arguments[name]
        return _hull(map(self._range_of, value)) if isinstance(value, list | tuple) else self._range_of(value)

    def finite(self, name: str, if_absent: float = 0.0) -> Range:
        found = Range(if_absent, if_absent) if self.arguments.get(name) is None else self[name]
        if found.magnitude == math.inf:
            raise _Unknown
        return found

    def size(self, name: str, dims: Iterable[int] | None = None) -> float:
        """The most elements that an argument has along `dims`, or in all."""
        shape = fx.example(self.arguments[name]).shape
        sizes = [shape[dim] for dim in dims] if dims and shape else shape
        return min(_LONGEST, math.prod(size if isinstance(size, int) else _LONGEST for size in sizes))

    def convolution_before(self, name: str) -> "_Operands | None":
        """The operands of the convolution that made an argument, if it is a plain one and their ranges are known."""
        source = self.arguments[name]
        if nodes.short_name(source) != "convolution":
            return None
        before = _Operands(source, self._ranges, self.measure)
        is_known = all(is_within(self._ranges.get(each), sys.float_info.max) for each in source.all_input_nodes)
        return before if is_known and not before.arguments["transposed"] else None

    def _range_of(self, value: Any) -> Range:
        found = self._ranges.get(value) if isinstance(value, Node) else Range(float(value), float(value))
        if found is None or math.isnan(found.low):
            raise _Unknown
        return found


def result_range(node: Node, ranges: Mapping[Node, Range | None], measure: Measure) -> Range | None:
    """The range of the node's first result, where its operands have these ranges."""
    dtype = nodes.dtype_of(node)
    if dtype == torch.bool:
        return Range(0, 1)
    rule = _RULES.get(nodes.short_name(node))
    if rule is None or dtype is None or dtype.is_complex:
        return None
    try:
        low, high = rule(_Operands(node, ranges, measure))
    except (_Unknown, ArithmeticError, ValueError, KeyError):  # outside a domain, or an overload with other arguments
        return None
    if math.isnan(low) or math.isnan(high):
        return None
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        return Range(_floor(low), -_floor(-high)) if limits.min <= low and high <= limits.max else None
    largest = torch.finfo(dtype).max * 1.0001  # a mask's fill plus a moderate number rounds to the fill
    return Range(-math.inf if low < -largest else low, math.inf if high > largest else high)


def _floor(number: float) -> float:
    return float(math.floor(number)) if math.isfinite(number) else number


def _hull(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges, strict=True)
    return Range(min(lows), max(highs))


def _sum(first: Range, second: Range) -> Range:
    if math.isnan(first.low + second.high) or math.isnan(first.high + second.low):  # infinities may cancel
        raise _Unknown
    return Range(first.low + second.low, first.high + second.high)


def _product(first: Range, second: Range) -> Range:
    if math.inf in (first.magnitude, second.magnitude):  # it may meet a zero
        raise _Unknown
    corners = [a * b for a in first for b in second]
    return Range(min(corners), max(corners))


def _negated(found: Range) -> Range:
    return Range(-found.high, -found.low)


def _absolute(found: Range) -> Range:
    return Range(max(0.0, found.low, -found.high), found.magnitude)


def _reciprocal(found: Range) -> Range:
    if found.low <= 0 <= found.high:
        raise _Unknown
    return Range(1 / found.high, 1 / found.low)


def _choosing(*names: str, zero: bool = False) -> Callable[[_Operands], Range]:
    """The rule of an operator whose result lies among the values of these arguments, and perhaps 0."""

    def rule(call: _Operands) -> Range:
        found = [call[name] for name in names if call.arguments.get(name) is not None]
        return _hull([*found, Range(0, 0)] if zero else found)

    return rule


def _rising(function: Callable[[float], float]) -> Callable[[_Operands], Range]:
    return lambda call: Range(*map(function, call.finite("self")))


def _saturating(low: float, high: float) -> Callable[[_Operands], Range]:
    def rule(call: _Operands) -> Range:
        call.finite("self")
        return Range(low, high)

    return rule


def _scaled(call: _Operands) -> Range:
    alpha = call.arguments.get("alpha", 1)
    return call["other"] if alpha == 1 else _product(call["other"], call["alpha"])


def _mul(call: _Operands) -> Range:
    first, second = call.arguments["self"], call.arguments["other"]
    length = _length_normalized(first, second) or _length_normalized(second, first)
    product = _product(call["self"], call["other"])
    if length:
        return product.within(-math.sqrt(length), math.sqrt(length))
    return product.within(0, math.inf) if first is second else product


def _length_normalized(x: Any, scale: Any) -> float | None:
    """The length of a row, where `scale` is `rsqrt(mean(x ** 2, -1) + eps)`, as in an RMS norm."""
    for name in ("rsqrt", "add", "mean", "pow"):
        if not isinstance(scale, Node) or nodes.short_name(scale) != name:
            return None
        if name == "mean" and list(scale.args[1:]) != [[-1], True]:
            return None
        if name == "add" and not (isinstance(scale.args[1], float) and scale.args[1] > 0):
            return None
        squares, scale = scale, scale.args[0]
    length = fx.example(x).shape[-1] if squares.args == (x, 2) else None
    return length if isinstance(length, int) else None


def _pow(call: _Operands) -> Range:
    base, exponent = call.finite("self"), call.arguments["exponent"]
    if not isinstance(exponent, int | float):
        raise _Unknown
    if exponent % 2 == 0:
        base = _absolute(base)
    if exponent < 0 and base.low <= 0:
        raise _Unknown
    return Range(*sorted(math.pow(end, exponent) for end in base))


def _total(call: _Operands) -> Range:
    dims = call.arguments.get("dim")
    count = call.size("self", [dims] if isinstance(dims, int) else dims)
    return _product(call.finite("self"), Range(0, count))


def _matrix_product(left: str, right: str, bias: str = "") -> Callable[[_Operands], Range]:
    def rule(call: _Operands) -> Range:
        terms = call.finite(left).magnitude * call.finite(right).magnitude * call.size(left, [-1])
        scale = max(call.finite("alpha", 1).magnitude, call.finite("beta", 1).magnitude)
        return up_to(scale * (terms + call.finite(bias).magnitude))

    return rule


def _convolution(call: _Operands) -> Range:
    gain = call.finite("weight").magnitude * call.size("weight")
    if not call.arguments["transposed"]:
        gain = call.measure(_largest_filter, call.arguments["weight"]) or gain
    return up_to(call.finite("input").magnitude * gain + call.finite("bias").magnitude)


def _largest_filter(weight: torch.Tensor) -> torch.Tensor:
    return _filter_sums(weight).max()


def _filter_sums(weight: torch.Tensor) -> torch.Tensor:
    return weight.abs().flatten(1).sum(1)


def _batch_norm(call: _Operands) -> Range:
    def scales(variance: torch.Tensor, weight: Any = 1.0) -> Any:
        return (weight * (variance + eps).rsqrt()).abs()

    def largest_scaled_filter(filters: torch.Tensor, *scaling: torch.Tensor) -> Any:
        return (_filter_sums(filters) * scales(*scaling)).max()

    eps = call.arguments["eps"]
    weights = list(filter(None, [call.arguments["running_var"], call.arguments["weight"]]))
    scale = call.measure(lambda *scaling: scales(*scaling).max(), *weights)
    if scale is None:
        raise _Unknown
    scaled = call.finite("input").magnitude * scale
    before = call.convolution_before("input")
    if before:
        # A channel with a large scale has a small filter, so the two are bounded together.
        gain = call.measure(largest_scaled_filter, before.arguments["weight"], *weights)
        if gain is not None:
            scaled = min(scaled, before.finite("input").magnitude * gain + before.finite("bias").magnitude * scale)
    return up_to(scaled + call.finite("running_mean").magnitude * scale + call.finite("bias").magnitude)


def _normalization(call: _Operands) -> Range:
    call.finite("input")
    if call.arguments["eps"] <= 0:
        raise _Unknown
    shape = call.arguments.get("normalized_shape")
    is_fixed = shape is not None and all(isinstance(size, int) for size in shape)
    length = math.prod(call.arguments["normalized_shape"]) if is_fixed else call.size("input")
    return up_to(math.sqrt(length) * call.finite("weight", 1).magnitude + call.finite("bias").magnitude)


def _attention(call: _Operands) -> Range:
    scores = call.finite("query").magnitude * call.finite("key").magnitude * call.size("query", [-1])
    mask = call["attn_mask"] if call.arguments["attn_mask"] is not None else Range(0, 0)
    if scores + mask.high > torch.finfo(fx.example(call.arguments["query"]).dtype).max:
        raise _Unknown
    return _hull([call.finite("value"), Range(0, 0)])


def _quotient(call: _Operands) -> Range:
    quotient = _product(call.finite("self"), _reciprocal(call.finite("other")))
    return up_to(quotient.magnitude + 1) if call.arguments.get("rounding_mode") else quotient


def _activation(call: _Operands) -> Range:
    return up_to(call.finite("self").magnitude * max(1.0, call.finite("negative_slope").magnitude))


_MOVING = """
    view _unsafe_view reshape permute transpose t expand unsqueeze squeeze slice select split split_with_sizes unbind
    alias detach clone repeat flip _to_copy gather index_select index amax amin max min sort topk diagonal
    max_pool2d max_pool2d_with_indices
"""
_RULES: dict[str, Callable[[_Operands], Range]] = {
    **dict.fromkeys(_MOVING.split(), _choosing("self", "other")),
    "cat": _choosing("tensors"),
    "embedding": _choosing("weight"),
    "where": _choosing("self", "other"),
    "constant_pad_nd": _choosing("self", "value"),
    "full": _choosing("fill_value"),
    "scalar_tensor": _choosing("s"),
    "arange": _choosing("start", "end", zero=True),
    "maximum": lambda call: Range(*map(max, call["self"], call["other"])),
    "minimum": lambda call: Range(*map(min, call["self"], call["other"])),
    "relu": lambda call: call["self"].within(0, math.inf),
    "hardtanh": lambda call: call["self"].within(call["min_val"].low, call["max_val"].high),
    "neg": lambda call: _negated(call["self"]),
    "abs": lambda call: _absolute(call["self"]),
    "add": lambda call: _sum(call["self"], _scaled(call)),
    "sub": lambda call: _sum(call["self"], _negated(_scaled(call))),
    "mul": _mul,
    "div": _quotient,
    "reciprocal": lambda call: _reciprocal(call.finite("self")),
    "pow": _pow,
    "sqrt": _rising(math.sqrt),
    "rsqrt": lambda call: _reciprocal(_rising(math.sqrt)(call)),
    "exp": _rising(math.exp),
    "log": _rising(math.log),
    **dict.fromkeys(("floor", "ceil", "round"), lambda call: _sum(call["self"], up_to(1))),
    **dict.fromkeys(("sin", "cos", "tanh", "erf"), _saturating(-1, 1)),
    **dict.fromkeys(("sigmoid", "_softmax"), _saturating(0, 1)),
    "atan": _saturating(-2, 2),
    **dict.fromkeys(("gelu", "silu", "leaky_relu"), _activation),
    "mean": lambda call: call.finite("self"),
    "upsample_bilinear2d": lambda call: call.finite("input"),
    "avg_pool2d": lambda call: _hull([call.finite("self"), Range(0, 0)]),
    **dict.fromkeys(("sum", "cumsum"), _total),
    **dict.fromkeys(("mm", "bmm"), _matrix_product("self", "mat2")),
    "addmm": _matrix_product("mat1", "mat2", "self"),
    "linear": _matrix_product("input", "weight", "bias"),
    "convolution": _convolution,
    "_native_batch_norm_legit_no_training": _batch_norm,
    **dict.fromkeys(("native_layer_norm", "native_group_norm"), _normalization),
    **dict.fromkeys(("scaled_dot_product_attention", "_scaled_dot_product_flash_attention_for_cpu"), _attention),
}


def has_rule(node: Node) -> bool:
    return nodes.short_name(node) in _RULES
