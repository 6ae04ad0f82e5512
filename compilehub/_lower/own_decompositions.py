"""The hub's decompositions, for where torch's lead nowhere, need more operators than they must, or are not exact."""

from collections.abc import Callable
from typing import Any

import torch

from .. import _torch
from .._graphs.capture import varies

aten = torch.ops.aten


def _one_hot(classes: torch.Tensor, num_classes: int = -1) -> Any:
    """`one_hot` with its check of the classes, which a trace of torch's own leaves out."""
    if num_classes < 0:
        return NotImplemented
    _torch.assert_all((classes >= 0) & (classes < num_classes), "Class values must be smaller than num_classes.")
    return (classes[..., None] == torch.arange(num_classes, device=classes.device)).long()


def _addmm(bias: torch.Tensor, first: torch.Tensor, second: torch.Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    """`addmm` without the multiplication by an alpha of 1 that torch's decomposition has."""
    if alpha == 1 and beta == 1:
        return first.mm(second) + bias
    return _torch.decomposition_of(aten.addmm.default)(bias, first, second, beta=beta, alpha=alpha)  # type: ignore[misc]


def _transpose(x: torch.Tensor, first: int, second: int) -> Any:
    order = list(range(x.dim()))
    if order:
        order[first], order[second] = order[second], order[first]
    return x.permute(order)


def _repeat_pixels(x: torch.Tensor, output_size: Any, *scales: Any) -> Any:
    """Nearest upsampling by whole factors. torch's own rounds products down, where the last bit picks the pixel."""
    factors = [scale for scale in _torch.leaves(scales) if scale is not None]
    if not factors and not any(map(varies, (*output_size, *x.shape[2:]))):
        factors = [size / own for size, own in zip(output_size, x.shape[2:], strict=True)]
    if len(factors) != x.dim() - 2 or any(factor % 1 for factor in factors):
        return NotImplemented
    for dim, factor in enumerate(map(int, factors), start=2):
        sizes = [*x.shape[: dim + 1], factor, *x.shape[dim + 1 :]]
        x = x.unsqueeze(dim + 1).expand(sizes).flatten(dim, dim + 1)
    return x


_NEAREST = [
    getattr(aten, f"{name}{rank}d") for name in ("upsample_nearest", "_upsample_nearest_exact") for rank in (1, 2, 3)
]

OWN_DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(aten, name).Scalar: getattr(aten, name).Tensor for name in ("add", "sub", "mul", "div")},
    aten._unsafe_view.default: aten.view.default,
    aten._unsafe_index.Tensor: aten.index.Tensor,
    aten.one_hot.default: _one_hot,
    aten.addmm.default: _addmm,
    **{overload: _repeat_pixels for each in _NEAREST for overload in (each.vec, each.default)},
    aten.transpose.int: _transpose,
    aten.t.default: lambda x: _transpose(x, 0, -1),
}
