"""Tensors as source text, so that what a test used and what it prints are one and the same."""

import math
from collections.abc import Sequence
from typing import Any

import torch

LAYOUTS = {  # each with the fewest dimensions that it takes
    "contiguous": (0, "{}"),
    "transposed": (2, "{}.mT.contiguous().mT"),
    "sliced": (0, "(lambda t: torch.stack([t.detach().logical_not().to(t), t], -1)[..., 1])({})"),  # gaps, an offset
    "expanded": (1, "{}[:1].expand({shape})"),
    "channels_last": (3, "{}.movedim(1, -1).contiguous().movedim(-1, 1)"),
}
_MOST_LISTED = 256


def evaluate(source: str, **names: Any) -> Any:
    """The value of source text that this package wrote."""
    return eval(source, {"torch": torch, "F": torch.nn.functional, **names})


def random_source(shape: Sequence[int], dtype: torch.dtype, bounds: Any, seed: int, device: Any = "cpu") -> str:
    """Source text for a seeded tensor: uniform in `bounds`, which exclude the upper one, or else normal."""
    shape, seeded = tuple(shape), f"generator=torch.Generator().manual_seed({seed})"
    if bounds is None:
        kind = torch.promote_types(dtype, torch.float32)
        text = f"torch.randn({shape}, {'' if kind == torch.float32 else f'dtype={kind}, '}{seeded})"
    elif dtype.is_floating_point or dtype.is_complex:
        (low, high), kind = map(float, bounds), torch.float64
        text = f"(torch.rand({shape}, dtype={kind}, {seeded}) * {high - low} + {low})"
        if dtype.itemsize > 1:  # rounding may leave the range
            ends = torch.tensor([low, high], dtype=dtype.to_real(), device="cpu")
            inward = ends.nextafter(ends.flip(0)).tolist()
            text += f".clamp({low if ends[0].item() >= low else inward[0]}, {inward[1]})"
    else:
        kind, text = torch.int64, f"torch.randint({bounds[0]}, {bounds[1]}, {shape}, {seeded})"
    return text + ("" if kind == dtype else f".to({dtype})") + _moved(device)


def layout_source(source: str, shape: Sequence[int], layout: str) -> str:
    """Source text for a tensor in that layout, where its shape allows it. "expanded" repeats the first row."""
    least_dims, form = LAYOUTS[layout]
    return form.format(source, shape=tuple(shape)) if len(shape) >= least_dims else source


def laid_out(tensor: torch.Tensor, layout: str) -> Any:
    """`tensor` in that layout."""
    return evaluate(layout_source("tensor", tensor.shape, layout), tensor=tensor)


def exact_source(tensor: torch.Tensor) -> str:
    """Source text for this very tensor, with its strides."""
    size = 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    flat = tensor.detach().as_strided([size if tensor.numel() else 0], [1]).cpu().resolve_conj().clone()
    if flat.numel() <= _MOST_LISTED and not flat.is_complex() and all(map(math.isfinite, flat.tolist())):
        text = f"torch.tensor({flat.tolist()}, dtype={flat.dtype})"
    else:
        digits = flat.view(torch.uint8).numpy().tobytes().hex()
        text = f"torch.frombuffer(bytearray.fromhex('{digits}'), dtype={flat.dtype})"
    shape = tuple(tensor.shape)
    layout = f".view({shape})" if tensor.is_contiguous() else f".as_strided({shape}, {tensor.stride()})"
    return text + _moved(tensor.device) + layout


def _moved(device: Any) -> str:
    return "" if str(device) == "cpu" else f".to({str(device)!r})"
