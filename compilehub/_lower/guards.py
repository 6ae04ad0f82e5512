"""Guards: nodes that decline a call with values that a runtime would get wrong, by its manifest's `[values]`.

A trial seldom meets NaN, a huge integer or a bad index. So the range of each value is worked out from those of the
inputs and the weights, and a value is looked at only where its range does not prove it harmless. Normalization keeps
ranges small, so a real model needs few guards.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .._catalog.operators import Values, matches
from .._graphs import declines, fx
from . import indices, nodes
from .alarm import Alarm, Choice, choice_of
from .decompose import REARRANGED
from .ranges import ANY_NUMBER, Range, has_rule, is_within, result_range, up_to
from .weight_bounds import WeightBounds

_FINITE = 1e30  # a sum of many such numbers is still finite in float32
_MODERATE = 1e8  # what a guard holds an operand to
_LARGE = 1e15  # what a guard holds a result to
_LEAST = 1e-30  # of the operand of a logarithm or a root
_LEAST_DIVISOR = 1e-18
# Operators that square an operand inside, or that lose digits as it grows.
_LARGEST_OPERAND = {
    **dict.fromkeys(("native_layer_norm", "native_group_norm"), _LARGE),
    **dict.fromkeys(("gelu", "scaled_dot_product_attention", "_scaled_dot_product_flash_attention_for_cpu"), 1e12),
    **dict.fromkeys(("sin", "cos", "tan"), 1e6),
}
_ACCUMULATING = {"sum", "cumsum", "mm", "bmm", "addmm", "dot", "mv", "convolution", "scatter_add", "index_add", "trace"}
_KEEPING_ELEMENTS = {"view", "_unsafe_view", "unsqueeze", "squeeze", "expand", "clone", "alias", "permute", "t"}
# Their weights only add to sums, where a denormal is lost anyway. Trained ones have many, in channels that have died.
_LAYERS = {"convolution", "conv1d", "conv2d", "conv3d", "_native_batch_norm_legit_no_training"}
_SIZES_AS_VALUES = ("self", "other", "start", "end", "s", "fill_value", "value")


def add_guards(piece: GraphModule, values: Values, weights: WeightBounds) -> list[Node]:
    """Add the guards to a piece, all of whose nodes the runtime is to run. Returns the new nodes."""
    return _Guards(piece, values, weights).add()


def is_faithful(node: Node, values: Values) -> bool:
    """Whether the runtime gives eager's result for the node whatever floats it is given."""
    if node.meta.get(REARRANGED) and "*" not in values.non_finite:
        return False
    return matches(str(node.target), values.non_finite)


class _Guards:
    def __init__(self, piece: GraphModule, values: Values, weights: WeightBounds) -> None:
        self._graph = piece.graph
        self._values = values
        self._weights = weights
        self._alarm = Alarm(piece.graph)
        self._ranges: dict[Node, Range | None] = {}
        self._needs_floats = "*" not in values.non_finite or values.largest_integer is not None
        self._checked_sizes: set[Node] = set()

    def add(self) -> list[Node]:
        calls = [node for node in self._graph.nodes if node.op == "call_function"]
        inputs = [node for node in self._graph.nodes if node.op in ("placeholder", "get_attr")]
        with self._graph.inserting_before(calls[0]):
            index_ranges = {} if self._values.checks_indices else _ranges_of_index_inputs(calls)
            for node in inputs:
                self._guard_input(node, index_ranges.get(node))
        for node in calls:
            with self._graph.inserting_before(node):
                self._guard(node)
        self._alarm.finish()
        return self._alarm.added

    def _guard_input(self, node: Node, index_range: Range | None) -> None:
        """Find an input's range. Integers are looked at in eager, since a runtime may cut them short on the way in."""
        largest = self._values.largest_integer
        found = None
        if nodes.dtype_of(node) == torch.bool:
            found = Range(0, 1)
        elif nodes.is_integer(node) or (nodes.is_float(node) and self._needs_floats):
            found = self._weights.range_of(node)

        if nodes.is_integer(node) and (largest or index_range):
            allowed = (index_range or ANY_NUMBER).within(-(largest or math.inf), largest or math.inf)
            if found is None or found != found.within(*allowed):
                found = allowed
                self._in_eager(declines.require_between, node, int(allowed.low), int(allowed.high))
        is_layers_weight = self._weights.has(node) and all(nodes.short_name(each) in _LAYERS for each in node.users)
        may_be_flushed = nodes.is_float(node) and not self._values.tiny_numbers and not is_layers_weight
        if may_be_flushed and not self._weights.is_free_of_denormals(node):
            self._in_eager(declines.require_no_denormal, node)
        self._ranges[node] = found

    def _in_eager(self, check: Callable[..., None], *args: Any) -> None:
        """Add a check that runs before the piece does."""
        self._graph.call_function(check, args)

    def _guard(self, node: Node) -> None:
        if nodes.is_getitem(node):
            if node.args[1] == 0 or nodes.is_view(node):
                self._ranges[node] = self._ranges.get(node.all_input_nodes[0])
            elif nodes.is_integer(node):  # the positions that `max` or `sort` gives
                self._ranges[node] = self._guard_positions(node.all_input_nodes[0])
            return
        if nodes.name_of(node) is None:
            return
        self._guard_sizes(node)
        if not self._values.checks_indices:
            self._guard_indices(node)
            self._guard_divisor(node)
        if nodes.short_name(node) == "exp" and not self._values.tiny_numbers:
            limits = torch.finfo(fx.example(node).dtype)  # `exp` of what lies between these is a denormal
            ends = math.log(limits.tiny) + math.log(limits.eps) - 1, math.log(limits.tiny) + 1
            self._require(_is_outside, node.all_input_nodes[0], *ends, choice=choice_of(node))

        involves_floats = any(map(nodes.is_float, [node, *node.all_input_nodes]))
        if involves_floats and (not is_faithful(node, self._values) or _is_cast_to_integer(node)):
            found = self._guard_floats(node)
        else:
            if involves_floats and not self._values.tiny_numbers:  # these would make much of a denormal taken for 0
                self._guard_domain(node, dict(self._ranges), choice_of(node))
            found = result_range(node, self._ranges, self._weights.measure)
        self._ranges[node] = self._guard_integers(node, found) if nodes.is_integer(node) else found

    def _range_of_sizes(self) -> Range | None:
        largest = self._values.largest_integer
        return None if largest is None else Range(0, largest // 4)  # so that a sum of a few needs no guard

    def _guard_positions(self, node: Node) -> Range | None:
        """The range of the positions in its operand that an operator such as `argmax` gives."""
        most = self._range_of_sizes()
        operand = node.all_input_nodes[0]
        dim = nodes.arguments(node).get("dim")
        shape = fx.example(operand).shape
        dims = [dim % len(shape)] if isinstance(dim, int) and shape else range(len(shape))
        count = math.prod(shape[each] for each in dims)
        if most is None or (isinstance(count, int) and count <= (self._values.largest_integer or 0)):
            return Range(0, count) if isinstance(count, int) else None
        with self._graph.inserting_before(node):
            if len(dims) == 1:
                size = self._graph.call_function(torch.ops.aten.sym_size.int, (operand, dims[0]))
            else:
                size = self._graph.call_function(torch.ops.aten.sym_numel.default, (operand,))
            size.meta["val"] = count
            self._in_eager(declines.require_small_size, size, int(most.high))
        return most

    def _guard_sizes(self, node: Node) -> None:
        """Find the range of each size that the node takes as a value."""
        most = self._range_of_sizes()
        for size in nodes.nodes_in([nodes.arguments(node).get(name) for name in _SIZES_AS_VALUES]):
            if isinstance(fx.example(size), torch.SymInt) and size not in self._checked_sizes:
                self._checked_sizes.add(size)
                self._ranges[size] = up_to(most.high if most else 2**62)
                if most:
                    self._in_eager(declines.require_small_size, size, int(most.high))

    def _guard_indices(self, node: Node) -> None:
        """Keep indices within the tensor, and sound the alarm where one was not, so that eager raises."""
        for index in indices.indices_of(node):
            found = self._ranges.get(index.node)
            is_proven = found is not None and isinstance(index.size, int) and found.low >= 0 and found.high < index.size
            if not (is_proven or _counts_up_to(index.node, index.size)):
                safe, holds = self._alarm.compute(_kept_inside, *index)
                self._alarm.require(holds)
                self._ranges[safe] = self._range_of_sizes()
                indices.with_index(node, index, safe)

    def _guard_divisor(self, node: Node) -> None:
        """Keep an integer divisor from zero, which would end the process, and sound the alarm where it was zero."""
        if not nodes.is_integer_division(node):
            return
        divisor = node.args[1]
        if isinstance(divisor, Node) and torch.is_tensor(fx.example(divisor)):
            safe, holds = self._alarm.compute(_kept_from_zero, divisor)
            self._alarm.require(holds)
            node.update_arg(1, safe)

    def _guard_floats(self, node: Node) -> Range | None:
        """Hold the operands to where the runtime computes as eager does, and return the range of the result."""
        if not self._needs_floats:
            return None
        choice = choice_of(node) if nodes.is_pointwise(node) else None
        # A guard on only the chosen elements says nothing to an operand's other users.
        ranges = dict(self._ranges) if choice else self._ranges
        operands = [source for source in node.all_input_nodes if nodes.is_float(source)]
        mask = _mask_of(node)
        if mask in operands:
            operands.remove(mask)
            self._guard_mask(node, mask)

        largest = self._largest_operand(node)
        for source in operands:
            if not is_within(ranges.get(source), largest):
                ranges[source] = self._confine(source, ranges.get(source), min(largest, _MODERATE), choice)
        self._guard_domain(node, ranges, choice)
        if nodes.short_name(node) == "_softmax":
            return Range(0, 1)

        found = result_range(node, ranges, self._weights.measure)
        if found is not None and not is_within(found, _FINITE):
            for source in [source for source in operands if not is_within(ranges[source], _MODERATE)]:
                ranges[source] = self._confine(source, ranges[source], _MODERATE, choice)
            found = result_range(node, ranges, self._weights.measure)
        if nodes.is_float(node) and torch.is_tensor(fx.example(node)) and not is_within(found, _FINITE):
            with self._graph.inserting_before(node.next):
                found = self._confine(node, found, _LARGE, choice)
        return found

    def _largest_operand(self, node: Node) -> float:
        if _is_cast_to_integer(node):
            return self._values.largest_integer or _MODERATE
        return _LARGEST_OPERAND.get(nodes.short_name(node), _FINITE if has_rule(node) else _MODERATE)

    def _guard_mask(self, node: Node, mask: Node) -> None:
        """Bound attention's mask, or a softmax's operand, from above only. A very low value merely gets no weight."""
        found = self._ranges.get(mask) or self._bound_masked_scores(mask)
        if found is None or found.high > _FINITE:
            self._require(torch.lt, mask, _LARGE)
            found = self._ranges[mask] = (found or ANY_NUMBER).within(-math.inf, _LARGE)
        if nodes.short_name(node) == "_softmax" and found.low == -math.inf:
            self._require(_has_finite_element, mask, node.args[1])

    def _bound_masked_scores(self, masked: Node) -> Range | None:
        """The range of unknown scores plus a known mask. Confining the scores takes fewer passes than the sum would."""
        total = _source_of(masked)
        if nodes.short_name(total) != "add" or len(total.all_input_nodes) != 2:
            return None
        scores, mask = total.all_input_nodes
        if self._ranges.get(scores) is None and self._ranges.get(mask) is not None:
            self._ranges[scores] = self._confine(scores, None, _MODERATE, None)
            self._ranges[masked] = result_range(total, self._ranges, self._weights.measure)
        return self._ranges.get(masked)

    def _guard_domain(self, node: Any, ranges: dict[Node, Range | None], choice: Choice | None) -> None:
        """Sound the alarm outside the operator's domain, where a runtime need not give eager's NaN or infinity."""
        name = nodes.short_name(node)
        if name in ("div", "reciprocal") or (name == "pow" and _is_negative_integer(node.args[1])):
            divisor = node.args[1] if name == "div" else node.args[0]
            found = ranges.get(divisor) if isinstance(divisor, Node) else Range(divisor, divisor)
            if found is not None and (found.low >= _LEAST or found.high <= -_LEAST):
                return
            if isinstance(divisor, Node) and torch.is_tensor(fx.example(divisor)):
                self._require(_is_outside, divisor, -_LEAST_DIVISOR, _LEAST_DIVISOR, choice=choice)
            return
        domain = _domain_of(node)
        operand = node.args[0] if domain else None
        if domain and isinstance(operand, Node):
            found = ranges.get(operand) or ANY_NUMBER
            if found != found.within(*domain):
                self._require(_is_between, operand, *domain, choice=choice)
                ranges[operand] = found.within(*domain)

    def _guard_integers(self, node: Any, found: Range | None) -> Range | None:
        """Sound the alarm where an integer result would be too large. Computed in floats, it cannot wrap."""
        largest = self._values.largest_integer
        if largest is None or is_within(found, largest) or not torch.is_tensor(fx.example(node)):
            return found
        if nodes.short_name(node).startswith("arg"):
            return self._guard_positions(node)
        positions = [index.node for index in indices.indices_of(node)]
        data = [each for each in node.all_input_nodes if nodes.dtype_of(each) and each not in positions]
        if nodes.short_name(node) in _ACCUMULATING:  # a partial sum may be larger than the whole
            floats = {each: self._alarm.compute(_magnitude, each) for each in data}
        else:
            floats = {each: self._alarm.compute(_as_float, each) for each in data if nodes.is_integer(each)}
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lambda each: floats.get(each, each))
        shadow = self._alarm.compute(node.target, *args, **{key: kwargs[key] for key in kwargs if key != "dtype"})
        self._require(_is_between, shadow, 1 - largest, largest - 1, choice=choice_of(node))
        return (found or ANY_NUMBER).within(-largest, largest)

    def _confine(self, node: Node, found: Range | None, limit: float, choice: Choice | None) -> Range:
        """Sound the alarm where the node's value is NaN or beyond `limit`, and return its range otherwise."""
        if choice or limit < _MODERATE:
            self._require(_is_between, node, -limit, limit, choice=choice)
        else:
            self._alarm.require_small(node, limit)
        return (found or ANY_NUMBER).within(-limit, limit)

    def _require(self, test: Callable[..., torch.Tensor], *args: Any, choice: Choice | None = None) -> None:
        self._alarm.require(self._alarm.compute(test, *args), choice)


def _ranges_of_index_inputs(calls: list[Node]) -> dict[Node, Range]:
    """For the inputs that are indices as they come, such as tokens: what they must lie within."""
    found: dict[Node, Range] = {}
    for index in (index for node in calls for index in indices.indices_of(node)):
        source = _source_of(index.node)
        if source.op == "placeholder" and isinstance(index.size, int) and not index.may_be_negative:
            found[source] = found.get(source, ANY_NUMBER).within(0, index.size - 1)
    return found


def _source_of(node: Node) -> Node:
    """The earliest node that has just the elements of this one."""
    while nodes.short_name(node) in _KEEPING_ELEMENTS or (nodes.short_name(node) == "add" and node.args[1] == 0):
        node = node.all_input_nodes[0]
    return node


def _counts_up_to(index: Node, size: Any) -> bool:
    source = _source_of(index)
    if nodes.short_name(source) != "arange":
        return False
    counting = nodes.arguments(source)
    is_from_zero = counting.get("start", 0) == 0 and counting.get("step", 1) == 1
    return is_from_zero and str(fx.example(counting["end"])) == str(size)


def _is_cast_to_integer(node: Node) -> bool:
    return nodes.short_name(node) == "_to_copy" and nodes.is_integer(node) and nodes.is_float(node.all_input_nodes[0])


def _mask_of(node: Node) -> Any:
    return node.args[0] if nodes.short_name(node) == "_softmax" else nodes.arguments(node).get("attn_mask")


def _is_negative_integer(exponent: Any) -> bool:
    return isinstance(exponent, int | float) and exponent < 0 and exponent % 1 == 0


def _domain_of(node: Any) -> Range | None:
    """What the first operand must lie within, if not any finite number."""
    name = nodes.short_name(node)
    if name == "pow":
        exponent = node.args[1]
        if isinstance(exponent, Node) or exponent < 0:
            return Range(_LEAST, math.inf)
        return Range(0, math.inf) if exponent % 1 else None
    return _DOMAINS.get(name)


_DOMAINS = {
    **dict.fromkeys(("log", "log2", "log10", "rsqrt"), Range(_LEAST, math.inf)),
    **dict.fromkeys(("asin", "acos"), Range(-1, 1)),
    "log1p": Range(-1 + 1e-7, math.inf),
    "atanh": Range(-1 + 1e-7, 1 - 1e-7),
    "acosh": Range(1, math.inf),
    "sqrt": Range(0, math.inf),
    "exp": Range(-math.inf, 34),
}


def _as_float(values: torch.Tensor) -> torch.Tensor:
    return values.float()


def _magnitude(values: torch.Tensor) -> torch.Tensor:
    return values.float().abs()


def _is_between(values: torch.Tensor, low: float, high: float) -> torch.Tensor:
    if low == -math.inf or high == math.inf:
        return values <= high if low == -math.inf else values >= low
    return torch.logical_and(values >= low, values <= high)


def _is_outside(values: torch.Tensor, low: float, high: float) -> torch.Tensor:
    return torch.logical_or(values < low, values > high)


def _has_finite_element(values: torch.Tensor, dim: int) -> torch.Tensor:
    return (values > -math.inf).float().sum(dim, keepdim=True) > 0


def _kept_inside(index: torch.Tensor, tensor: torch.Tensor, dim: int, may_be_negative: bool) -> tuple[Any, Any]:
    size = tensor.shape[dim] if tensor.dim() else 1
    if may_be_negative:  # a runtime may flatten several indices into one, negative or not
        index = torch.where(index < 0, index + size, index)
    holds = torch.logical_and(index >= 0, index < size)
    return torch.where(holds, index, 0), holds


def _kept_from_zero(divisor: torch.Tensor) -> tuple[Any, Any]:
    holds = divisor != 0
    return torch.where(holds, divisor, 1), holds
