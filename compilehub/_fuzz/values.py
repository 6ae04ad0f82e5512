"""Tensors as source text, so that what a test used and what it prints are one and the same."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

Bounds = tuple[float, float]  # the lower one is included, and the upper one is not


class _Layout(NamedTuple):
    least_dims: int
    template: str


LAYOUTS = {
    "contiguous": _Layout(0, "{}"),
    "transposed": _Layout(2, "{}.mT.contiguous().mT"),
    # This one has gaps and an offset.
    "sliced": _Layout(0, "(lambda t: torch.stack([t.detach().logical_not().to(t), t], -1)[..., 1])({})"),
    "expanded": _Layout(1, "{}[:1].expand({shape})"),
    "channels_last": _Layout(3, "{}.movedim(1, -1).contiguous().movedim(-1, 1)"),
}
_MOST_LISTED = 256  # a tensor with more elements is written as bytes


def eval_source(source: str, **names: Any) -> Any:
    """The value of source text that this package wrote."""
    return eval(source, {"torch": torch, "F": torch.nn.functional, **names})


def random_source(
    shape: Sequence[int], dtype: torch.dtype, bounds: Bounds | None, seed: int, device: torch.device | str = "cpu"
) -> str:
    """Source text for a seeded tensor: uniform in `bounds`, or else normal."""
    shape = tuple(shape)
    generator = f"generator=torch.Generator().manual_seed({seed})"
    if bounds is None:
        drawn_dtype = torch.promote_types(dtype, torch.float32)
        dtype_argument = "" if drawn_dtype == torch.float32 else f"dtype={drawn_dtype}, "
        source = f"torch.randn({shape}, {dtype_argument}{generator})"
    elif dtype.is_floating_point or dtype.is_complex:
        drawn_dtype = torch.float64
        low, high = map(float, bounds)
        source = f"(torch.rand({shape}, dtype={drawn_dtype}, {generator}) * {high - low} + {low})"
        if dtype.itemsize > 1:
            source += _clamp_source(low, high, dtype)
    else:
        drawn_dtype = torch.int64
        source = f"torch.randint({bounds[0]}, {bounds[1]}, {shape}, {generator})"
    if drawn_dtype != dtype:
        source += f".to({dtype})"
    return source + move_source(device)


def _clamp_source(low: float, high: float, dtype: torch.dtype) -> str:
    """A call of `clamp` that keeps values in [low, high), which rounding to `dtype` could make them leave."""
    rounded = torch.tensor([low, high], dtype=dtype.to_real(), device="cpu")
    above_low, below_high = rounded.nextafter(rounded.flip(0)).tolist()
    least = low if rounded[0].item() >= low else above_low
    return f".clamp({least}, {below_high})"


def layout_source(source: str, shape: Sequence[int], layout: str) -> str:
    """Source text for a tensor in that layout, where its shape allows it. "expanded" repeats the first row."""
    least_dims, template = LAYOUTS[layout]
    if len(shape) < least_dims:
        return source
    return template.format(source, shape=tuple(shape))


def laid_out(tensor: torch.Tensor, layout: str) -> torch.Tensor:
    """`tensor` in that layout."""
    result: torch.Tensor = eval_source(layout_source("tensor", tensor.shape, layout), tensor=tensor)
    return result


def exact_source(tensor: torch.Tensor) -> str:
    """Source text for this very tensor, with its strides."""
    shape = tuple(tensor.shape)
    last_offset = sum((size - 1) * stride for size, stride in zip(shape, tensor.stride(), strict=True))
    span = last_offset + 1 if tensor.numel() else 0
    flat = tensor.detach().as_strided([span], [1]).cpu().resolve_conj().clone()
    if flat.numel() <= _MOST_LISTED and not flat.is_complex() and all(map(math.isfinite, flat.tolist())):
        source = f"torch.tensor({flat.tolist()}, dtype={flat.dtype})"
    else:
        digits = flat.view(torch.uint8).numpy().tobytes().hex()
        source = f"torch.frombuffer(bytearray.fromhex('{digits}'), dtype={flat.dtype})"
    view = f".view({shape})" if tensor.is_contiguous() else f".as_strided({shape}, {tensor.stride()})"
    return source + move_source(tensor.device) + view


def move_source(device: torch.device | str) -> str:
    """The call that moves a tensor from the CPU to `device`, if it takes one."""
    return "" if str(device) == "cpu" else f".to({str(device)!r})"
