"""The checks that eager's kernels make on values, as asserts in a graph.

Inductor loses them: it leaves some out of its decompositions, and computes no element that the results do not use.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, guard_or_true, statically_known_true

aten = torch.ops.aten
Conditions = Iterator[torch.Tensor]  # each must be true in all its elements

_UNPOOLING = (aten.max_unpool2d, aten.max_unpool3d)
_FILL_VALUE_AT = {
    **dict.fromkeys((aten.full, aten.full_like, aten.fill), 1),
    **dict.fromkeys((aten.masked_fill, aten.new_full, aten.constant_pad_nd), 2),
    **dict.fromkeys((aten.index_fill, aten.scatter), 3),
}


def with_checks(maybe_decompose: Any) -> Any:
    """torch's function that decomposes each traced operator, made to add that operator's asserts first."""

    def decompose(mode: Any, operator: Any, args: Any, kwargs: Any) -> Any:
        packet = getattr(operator, "overloadpacket", None)
        if packet in _FILL_VALUE_AT:
            _guard_fill_value(args, kwargs.get("dtype"), _FILL_VALUE_AT[packet])
        if not mode.decomp_layers:
            _check_sizes_from_data(operator, args)
        # Inside a decomposition an index may rightly be negative: `index_fill` passes its own on to `index_copy`.
        if packet not in _CONDITIONS or mode.decomp_layers or not _needs_checks(args):
            return maybe_decompose(mode, operator, args, kwargs)
        mode.decomp_layers += 1
        try:
            with mode:
                for condition in _CONDITIONS[packet](*args, **kwargs):
                    aten._assert_async.msg(condition.all(), f"{packet} was given a value that is out of range")
                if packet in _UNPOOLING:  # its kernel checks no bounds, and may run before the assert
                    args = (args[0], args[1].clamp(0, math.prod(args[2]) - 1), *args[2:])
                return operator(*args, **kwargs)
        finally:
            mode.decomp_layers -= 1

    return decompose


def check_classes_of_one_hot(module: torch.fx.GraphModule) -> None:
    """Assert before each `one_hot` of Dynamo's graph. Before torch 2.13 it is decomposed early, and without asserts."""
    for node in module.graph.find_nodes(op="call_function", target=torch.nn.functional.one_hot):
        with module.graph.inserting_before(node):
            module.graph.call_function(_assert_classes, node.args, node.kwargs)
        module.recompile()


def _assert_classes(input: torch.Tensor, num_classes: Any = -1) -> None:
    if not statically_known_true(num_classes == -1):
        aten._assert_async.msg(_within(input, num_classes).all(), "one_hot was given a class that is out of range")


def _guard_fill_value(args: Any, dtype: torch.dtype | None, position: int) -> None:
    """Have a varying integer that does not fit the dtype, for which eager raises, get a graph and a trial anew."""
    value = args[position] if position < len(args) else None
    dtype = dtype or getattr(args[0], "dtype", None)
    if isinstance(value, torch.SymInt) and dtype in (torch.float16, torch.uint8, torch.int8, torch.int16, torch.int32):
        limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
        guard_or_true(value >= int(limits.min))
        guard_or_true(value <= int(limits.max))


def _check_sizes_from_data(operator: Any, args: Any) -> None:
    """Have the call check a position or a size that came from a tensor's values, as by `item` or a mask."""
    if operator is aten.select.int:
        tensor, dim, position = args
        if free_unbacked_symbols(position):
            torch._check(position >= -tensor.shape[dim])
            torch._check(position < tensor.shape[dim])
    elif operator in (aten.max.default, aten.min.default) and free_unbacked_symbols(args[0]):
        torch._check(args[0].numel() > 0)


def _needs_checks(args: Any) -> bool:
    """Eager checks nothing for an empty tensor, and a backward has the values that its forward checked."""
    tensors = list(filter(torch.is_tensor, torch.utils._pytree.tree_leaves(args)))
    if not all(statically_known_true(tensor.numel() > 0) for tensor in tensors):
        return False
    # The functions of flex_attention are traced on single elements, and may hold no reduction.
    is_nested = getattr(torch.fx.experimental.proxy_tensor._CURRENT_MAKE_FX_TRACER, "parent_tracer", None) is not None
    if is_nested and any(tensor.dim() == 0 for tensor in tensors):
        return False
    return bool(torch._C._current_graph_task_id() == -1)


def _within(index: torch.Tensor, size: Any, *, may_be_negative: bool = False) -> torch.Tensor:
    for dim, stride in enumerate(index.stride()):
        if statically_known_true(stride == 0):  # it is expanded
            index = index.narrow(dim, 0, 1)
    index = index.long()  # the size may not fit in its own type
    least = -size if may_be_negative else 0
    return index.ge(least) & index.lt(size)


def _size(tensor: torch.Tensor, dim: int) -> Any:
    return tensor.shape[dim] if tensor.dim() else 1


def _embedding(weight: Any, index: Any, *others: Any) -> Conditions:
    yield _within(index, _size(weight, 0))


def _embedding_bag(weight: Any, index: Any, *others: Any) -> Conditions:
    include_last_offset = len(others) > 5 and others[5]
    if not include_last_offset:  # or indices past that offset are not read
        yield _within(index, _size(weight, 0))


def _along_a_dim(tensor: Any, dim: int, index: Any, *others: Any, **keywords: Any) -> Conditions:
    yield _within(index, _size(tensor, dim))


def _index_fill(tensor: Any, dim: int, index: Any, value: Any) -> Conditions:
    yield _within(index, _size(tensor, dim), may_be_negative=True)


def _listed(tensor: Any, indices: Any, *others: Any) -> Conditions:
    if any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in indices):
        return  # a mask may select nothing, and then no index is read
    for dim, index in enumerate(indices):
        if index is not None:
            yield _within(index, _size(tensor, dim), may_be_negative=True)


def _flat(tensor: Any, index: Any, *others: Any) -> Conditions:
    yield _within(index, tensor.numel(), may_be_negative=True)


def _unpooling(tensor: Any, index: Any, output_size: Any, *others: Any) -> Conditions:
    yield _within(index, math.prod(output_size))


def _nll_loss(scores: Any, target: Any, weight: Any, reduction: int, ignore_index: int) -> Conditions:
    classes = _size(scores, 1 if scores.dim() > 1 else 0)
    yield _within(target, classes) | (target.long() == ignore_index)


def _margin_loss(scores: Any, target: Any, *others: Any) -> Conditions:
    yield _within(target, _size(scores, -1))


def _division(dividend: Any, divisor: Any, *, rounding_mode: str | None = "floor") -> Conditions:
    if not (rounding_mode and torch.is_tensor(divisor) and divisor.is_cpu):  # a GPU divides by 0 without an error
        return
    dtype = torch.result_type(dividend, divisor)
    if not (dtype.is_floating_point or dtype.is_complex) and getattr(dividend, "is_cpu", True):
        yield divisor != 0


def _is_probability(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor >= 0) & (tensor <= 1)


def _binary_cross_entropy(probabilities: Any, target: Any, *others: Any) -> Conditions:
    yield _is_probability(probabilities) & _is_probability(target)


def _bernoulli(tensor: Any, p: Any = None, **keywords: Any) -> Conditions:
    probabilities = tensor if p is None else p
    if torch.is_tensor(probabilities):
        yield _is_probability(probabilities)


def _normal(mean: Any, std: Any = 1, *others: Any, **keywords: Any) -> Conditions:
    if torch.is_tensor(std):
        yield std >= 0


def _repeat_interleave(repeats: Any, *, output_size: Any = None) -> Conditions:
    yield repeats >= 0
    if output_size is not None:
        yield repeats.sum() == output_size


_CONDITIONS: dict[Any, Callable[..., Conditions]] = {
    aten.embedding: _embedding,
    **dict.fromkeys((aten._embedding_bag, aten._embedding_bag_forward_only), _embedding_bag),
    **dict.fromkeys((aten.gather, aten.scatter, aten.scatter_add, aten.scatter_reduce), _along_a_dim),
    **dict.fromkeys((aten.index_select, aten.index_add, aten.index_copy, aten.index_reduce), _along_a_dim),
    aten.index_fill: _index_fill,
    **dict.fromkeys((aten.index, aten.index_put), _listed),
    **dict.fromkeys((aten.take, aten.put), _flat),
    **dict.fromkeys(_UNPOOLING, _unpooling),
    **dict.fromkeys((aten.nll_loss_forward, aten.nll_loss2d_forward), _nll_loss),
    aten.multi_margin_loss: _margin_loss,
    aten.div: functools.partial(_division, rounding_mode=None),
    **dict.fromkeys((aten.floor_divide, aten.remainder, aten.fmod), _division),
    aten.binary_cross_entropy: _binary_cross_entropy,
    aten.bernoulli: _bernoulli,
    aten.normal: _normal,
    aten.repeat_interleave: _repeat_interleave,
}
