"""The manifests' `rewrites`, for operators that a runtime gets wrong at the edges, or takes only in some spellings.

Each one that returns NotImplemented keeps its operator as it is.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
REWRITES: dict[Any, Callable[..., Any]] = {}


def _rewrite(*operators: Any) -> Callable[[Any], Any]:
    def add(function: Any) -> Any:
        REWRITES.update(dict.fromkeys(operators, function))
        return function

    return add


def _all_dims(x: Tensor, dims: Any) -> list[int]:
    if not x.dim():
        return []
    return [dims] if isinstance(dims, int) else list(dims or range(x.dim()))


def _along(values: Tensor, dim: int, rank: int) -> Tensor:
    """A vector, as it broadcasts along `dim` of a tensor of that rank."""
    return values.view([-1] + [1] * (rank - 1 - dim % rank))


# Functions of floats.


@_rewrite(aten.sigmoid.default)
def _sigmoid(x: Tensor) -> Tensor:
    """A sigmoid that is exact in its tail. The runtimes' own gives 0 there, whose logarithm is then -inf."""
    small = torch.exp(-x.float().abs())
    return torch.where(x < 0, small, 1.0) / (1 + small)


@_rewrite(aten.log1p.default)
def _log1p(x: Tensor) -> Tensor:
    return torch.where(x.abs() < 0.03, x * (1 - x * (1 / 2 - x * (1 / 3 - x / 4))), torch.log(x + 1.0))


@_rewrite(aten.expm1.default)
def _expm1(x: Tensor) -> Tensor:
    return torch.where(x.abs() < 0.05, x * (1 + x * (1 / 2 + x * (1 / 6 + x / 24))), torch.exp(x) - 1)


@_rewrite(aten.elu.default)
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return torch.where(x > 0, x, alpha * torch.expm1(x.clamp(max=0) * input_scale)) * scale


@_rewrite(aten.hypot.default)
def _hypot(x: Tensor, y: Tensor) -> Tensor:
    larger = x.abs().maximum(y.abs())
    return larger * ((x / larger) ** 2 + (y / larger) ** 2).sqrt()


REWRITES[aten.log2.default] = lambda x: x.log() * (1 / math.log(2))
REWRITES[aten.log10.default] = lambda x: x.log() * (1 / math.log(10))
REWRITES[aten.exp2.default] = lambda x: torch.full((), 2.0) ** x
REWRITES[aten.pow.Scalar] = lambda base, x: torch.full((), base, dtype=torch.result_type(base, x)) ** x
REWRITES[aten.sinh.default] = lambda x: (x.expm1() - (-x).expm1()) / 2
REWRITES[aten.cosh.default] = lambda x: (x.exp() + (-x).exp()) / 2
REWRITES[aten.asinh.default] = lambda x: x.sign() * (x.abs() + x * x / (1 + (1 + x * x).sqrt())).log1p()
REWRITES[aten.acosh.default] = lambda x: (x - 1 + ((x - 1) * (x + 1)).sqrt()).log1p()
REWRITES[aten.atanh.default] = lambda x: (x.log1p() - (-x).log1p()) / 2
REWRITES[aten.logaddexp.default] = lambda x, y: x.maximum(y) + (-(x - y).abs()).exp().log1p()
# A zero divisor declines the call, so eager decides the cases that depend on the sign of a zero.
REWRITES[aten.atan2.default] = lambda y, x: (y / x).atan() + torch.where(x < 0, math.pi, 0.0) * (y / y.abs())
REWRITES[aten.fmax.default] = torch.maximum  # they differ only for NaN, which declines the call
REWRITES[aten.fmin.default] = torch.minimum
REWRITES[aten.trunc.default] = lambda x: torch.where(x < 0, x.ceil(), x.floor())
REWRITES[aten.sign.default] = lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype)
REWRITES[aten.isnan.default] = lambda x: x != x
REWRITES[aten.isinf.default] = lambda x: x.abs() == math.inf
REWRITES[aten.relu.default] = lambda x: NotImplemented if x.is_floating_point() else x.clamp(min=0)


# Arithmetic.


@_rewrite(aten.add.Tensor)
def _add(x: Tensor, y: Any, alpha: Any = 1) -> Any:
    return NotImplemented if alpha == 1 else x + y * alpha


@_rewrite(aten.sub.Tensor)
def _sub(x: Tensor, y: Any, alpha: Any = 1) -> Any:
    return NotImplemented if alpha == 1 else x - y * alpha


@_rewrite(aten.addmm.default)
def _addmm(bias: Tensor, x: Tensor, y: Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    if alpha == beta == 1:
        return NotImplemented
    return x @ y * alpha + bias * beta if beta else x @ y * alpha


@_rewrite(aten.clamp.default, aten.clamp.Tensor)
def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    for bound, choose in ((min, torch.maximum), (max, torch.minimum)):
        if bound is not None:
            x = choose(x, bound if torch.is_tensor(bound) else torch.full((), bound, dtype=torch.result_type(x, bound)))
    return x


@_rewrite(aten.floor_divide.default, aten.div.Tensor_mode, aten.div.Scalar_mode)
def _whole_quotient(x: Tensor, y: Any, rounding_mode: str | None = "floor") -> Any:
    """The quotient of integers. That of their floats may be off by one, which the remainder then shows."""
    dtype = torch.result_type(x, y)
    if rounding_mode is None:
        return x / y
    if dtype.is_floating_point:
        return NotImplemented
    y = y if torch.is_tensor(y) else torch.full((), y, dtype=x.dtype)
    if rounding_mode == "trunc":
        return _whole_quotient(x.abs(), y.abs()) * x.sign() * y.sign()
    guess = (x / y).floor().to(dtype)
    left = (x - guess * y) * y.sign()
    return guess - (left < 0).to(dtype) + (left >= y.abs()).to(dtype)


def _remainder(rounding_mode: str, x: Tensor, y: Any) -> Any:
    quotient = _whole_quotient(x, y, rounding_mode)
    return NotImplemented if quotient is NotImplemented else x - quotient * y


REWRITES |= dict.fromkeys((aten.remainder.Tensor, aten.remainder.Scalar), functools.partial(_remainder, "floor"))
REWRITES |= dict.fromkeys((aten.fmod.Tensor, aten.fmod.Scalar), functools.partial(_remainder, "trunc"))


# Reductions.

REWRITES[aten.max.default] = lambda x: x.reshape(-1).amax(0)
REWRITES[aten.min.default] = lambda x: x.reshape(-1).amin(0)
REWRITES[aten.mean.default] = lambda x, dtype=None: x.reshape(-1).mean(0, dtype=dtype)


@_rewrite(aten.any.default, aten.any.dim, aten.any.dims)
def _any(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    return x != 0 if dim == [] or not x.dim() else (x != 0).float().amax(_all_dims(x, dim), keepdim) > 0


def _first_extreme(reduce: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The greatest or least value and its position. Of equal ones, a runtime need not give the first."""
    if dim is None or not x.dim():
        value, position = _first_extreme(reduce, x.reshape(-1), 0)
        shape = [1] * x.dim() if keepdim else []
        return value.view(shape), position.view(shape)
    places = _along(torch.arange(x.shape[dim]), dim, x.dim())
    return reduce(x, dim, keepdim), torch.where(x == reduce(x, dim, True), places, x.shape[dim]).amin(dim, keepdim)


REWRITES[aten.max.dim] = functools.partial(_first_extreme, torch.amax)
REWRITES[aten.min.dim] = functools.partial(_first_extreme, torch.amin)
REWRITES[aten.argmax.default] = lambda *args, **kwargs: _first_extreme(torch.amax, *args, **kwargs)[1]
REWRITES[aten.argmin.default] = lambda *args, **kwargs: _first_extreme(torch.amin, *args, **kwargs)[1]


@_rewrite(aten.max_pool2d.default)
def _max_pool(x: Tensor, kernel: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil: bool = False) -> Any:
    """Pooling with `ceil_mode`, by repeating the edges. torch's pads with infinity, which a guard would decline."""
    kernel, stride, padding, dilation = map(_pair, (kernel, stride or kernel, padding, dilation))
    if not ceil or dilation != [1, 1]:
        return NotImplemented
    for dim, size, step, before in zip((-2, -1), kernel, stride, padding, strict=True):
        after = min(before + step, size) - 1  # no window starts past the end
        x = torch.cat([*[x.narrow(dim, 0, 1)] * before, x, *[x.narrow(dim, x.shape[dim] - 1, 1)] * after], dim)
    return aten.max_pool2d(x, kernel, stride)


@_rewrite(aten.max_pool1d.default)
def _max_pool1d(
    x: Tensor, kernel: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil: bool = False
) -> Any:
    if not ceil or _pair(dilation) != [1, 1]:
        return NotImplemented
    kernel, stride, padding = (_pair(each)[0] for each in (kernel, stride or kernel, padding))
    return _max_pool(x.unsqueeze(-2), [1, kernel], [1, stride], [0, padding], ceil=True).squeeze(-2)


def _pair(numbers: Any) -> list[int]:
    return [numbers] * 2 if isinstance(numbers, int) else [numbers[0], numbers[-1]]


@_rewrite(aten.var.correction)
def _var(x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Tensor:
    dims = _all_dims(x, dim)
    freedom = math.prod(x.shape[axis] for axis in dims) - (1 if correction is None else correction)
    return (x - x.mean(dims, True)).square().sum(dims, keepdim) / torch.full((), freedom, dtype=x.dtype).relu()


@_rewrite(aten.var_mean.correction)
def _var_mean(x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The variance and the mean in two passes. A runtime's long sums drift, which a normalization magnifies."""
    dims = _all_dims(x, dim)
    rough = x.mean(dims, True)
    centered = x - rough
    mean = rough + centered.mean(dims, True)
    return _var(centered, dim, correction, keepdim), mean if keepdim else mean.squeeze(dims)


@_rewrite(aten.linalg_vector_norm.default)
def _norm(x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    if ord not in (1, 2) or dtype:
        return NotImplemented
    dims = _all_dims(x, dim)
    return x.abs().sum(dims, keepdim) if ord == 1 else (x * x).sum(dims, keepdim).sqrt()


@_rewrite(aten._log_softmax.default)
def _log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    shifted = x - x.amax(dim, True)
    return shifted - shifted.exp().sum(dim, True).log()


# Moving elements.

REWRITES[aten.copy.default] = lambda x, source, non_blocking=False: source.to(x.dtype).expand(x.shape).clone()
REWRITES[aten.full_like.default] = lambda x, value, dtype=None, **_: torch.full(x.shape, value, dtype=dtype or x.dtype)


@_rewrite(aten.cat.default)
def _cat(parts: list[Tensor], dim: int = 0) -> Any:
    kept = [part for part in parts if not any(isinstance(size, int) and size == 0 for size in part.shape)]
    if len(kept) in (0, len(parts)):
        return NotImplemented
    dtype = functools.reduce(torch.promote_types, [part.dtype for part in parts])
    return torch.cat([part.to(dtype) for part in kept], dim)


@_rewrite(aten.slice_scatter.default)
def _slice_scatter(x: Tensor, source: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    whole = torch.arange(x.shape[dim])
    hits = (whole[:, None] == whole[start:end:step]).long()
    picked = source.index_select(dim, (hits * torch.arange(hits.shape[1])).sum(1))
    return torch.where(_along(hits.sum(1) > 0, dim, x.dim()), picked.to(x.dtype), x)


@_rewrite(aten.select_scatter.default)
def _select_scatter(x: Tensor, source: Tensor, dim: int, index: int) -> Tensor:
    is_hit = torch.arange(x.shape[dim]) == (index + x.shape[dim] if index < 0 else index)
    return torch.where(_along(is_hit, dim, x.dim()), source.unsqueeze(dim).to(x.dtype), x)


@_rewrite(aten.squeeze.dims)
def _squeeze(x: Tensor, dims: list[int]) -> Tensor:
    dropped = {dim % x.dim() for dim in dims} if x.dim() else ()
    return x.view([size for dim, size in enumerate(x.shape) if dim not in dropped or size != 1])


@_rewrite(aten.diagonal.default)
def _diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    x = x.movedim((dim1, dim2), (-2, -1))
    row, column = max(-offset, 0), max(offset, 0)
    places = torch.arange(torch.sym_min(x.shape[-2] - row, x.shape[-1] - column))
    return x.flatten(-2).index_select(-1, (places + row) * x.shape[-1] + places + column)


@_rewrite(aten.index_put.default)
def _index_put(x: Tensor, indices: list[Any], values: Tensor, accumulate: bool = False) -> Any:
    *before, index = indices
    if any(each is not None for each in before) or index.dim() != 1 or index.dtype != torch.int64:
        return NotImplemented
    dim = len(before)
    shape = [index.shape[0] if axis == dim else size for axis, size in enumerate(x.shape)]
    index = _along(torch.where(index < 0, index + x.shape[dim], index), dim, x.dim())
    scatter = torch.scatter_add if accumulate else torch.scatter
    return scatter(x, dim, index.expand(shape), values.expand(shape))


@_rewrite(aten.scaled_dot_product_attention.default)
def _attention(query: Tensor, key: Tensor, value: Tensor, mask: Any = None, *others: Any, **options: Any) -> Any:
    """Masked attention of a rank that the runtimes lack. torch's formula compares with -inf, which a guard declines."""
    scale = options.pop("scale", None)
    is_masked = mask is not None and mask.dtype == torch.bool
    is_plain = query.dtype == torch.float32 and not any([*others, *options.values()])
    if query.dim() == 4 or not (is_masked and is_plain and isinstance(query.shape[-1], int)):
        return NotImplemented
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    has_key = mask.any(-1, keepdim=True)
    bias = torch.where(mask | ~has_key, 0.0, -math.inf)
    return torch.where(has_key, (scores + bias).softmax(-1), 0.0) @ value
