"""Describing input tensors, and making one example of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._errors import BadInput, unknown
from .._verify.layouts import LAYOUTS, laid_out


def require_whole(name: str, value: Any, *, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise BadInput(f"{name} must be a whole number, {least} or more, not {value!r}")


class Input:
    """A tensor whose sizes are named.

    Args:
        shape: Names and fixed sizes, such as "batch seq 64". "" is a 0-dim tensor. Inputs share their names.
        dtype: One dtype, or a list to draw from.
        low, high: Values are uniform in [low, high). By default floats are normal, and integers are in [0, 10).
        layouts: Which of "contiguous", "transposed", "sliced", "expanded" and "channels_last" to draw from, or "all".
        transform: Applied to the finished tensor, for example to shard it.
    """

    def __init__(
        self,
        shape: str,
        dtype: torch.dtype | Sequence[torch.dtype] = torch.float32,
        *,
        low: float | None = None,
        high: float | None = None,
        layouts: str | Sequence[str] = "contiguous",
        transform: Callable[[torch.Tensor], Any] | None = None,
    ) -> None:
        words = shape.split() if isinstance(shape, str) else [None]
        for word in words:
            if word is None or not (word.isidentifier() or (word.isascii() and word.isdigit() and len(word) < 19)):
                raise BadInput(
                    f"the shape {shape!r} is malformed{f' at {word!r}' if word else ''}; "
                    'write names and whole numbers with spaces between them, such as "batch seq 64"'
                )
        self._shape = tuple(int(word) if word.isdigit() else word for word in shape.split())
        self._dtypes = tuple(dtype) if isinstance(dtype, list | tuple) else (dtype,)
        if not self._dtypes or not all(isinstance(dtype, torch.dtype) for dtype in self._dtypes):
            raise BadInput(f"dtype must be a torch.dtype or a non-empty list of them, not {dtype!r}")
        self._layouts = LAYOUTS if layouts == "all" else (layouts,) if isinstance(layouts, str) else tuple(layouts)
        for layout in self._layouts or (None,):
            if layout not in LAYOUTS:
                raise BadInput(unknown("layout", layout, LAYOUTS))
        self._low, self._high, self._transform = low, high, transform
        for kind in self._dtypes:
            self._bounds(kind)

    def __repr__(self) -> str:
        extras = "".join(f", {k}={v!r}" for k, v in {"low": self._low, "high": self._high}.items() if v is not None)
        return f"Input({' '.join(map(str, self._shape))!r}, {list(self._dtypes)}{extras})"

    def _bounds(self, dtype: torch.dtype) -> tuple[Any, Any] | None:
        low, high, whole = self._low, self._high, not (dtype.is_floating_point or dtype.is_complex)
        if low is None and high is None and not whole:
            return None
        width = 2 if dtype == torch.bool else 10 if whole else 1
        low = low if low is not None else 0 if high is None or high > 0 else high - width
        high = high if high is not None else 2 if dtype == torch.bool else low + width
        if not (math.isfinite(low) and math.isfinite(high)):
            raise BadInput(f"low={low} and high={high} must be finite")
        low, high = (math.ceil(low), math.ceil(high)) if whole else (low, high)
        if low >= high:
            raise BadInput(f"the range low={low}, high={high} is empty; high is excluded, so it must exceed low")
        if whole:
            least, most = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
            if low < least or high - 1 > most:
                raise BadInput(f"the range low={low}, high={high} does not fit in {dtype}")
        return low, high

    def _make(
        self,
        shape: Sequence[int],
        dtype: torch.dtype,
        layout: str,
        seed: int,
        device: Any,
        edit: Callable[[torch.Tensor], torch.Tensor],
    ) -> Any:
        where: dict[str, Any] = {"generator": torch.Generator().manual_seed(seed), "device": "cpu"}
        bounds = self._bounds(dtype)
        if bounds is None:
            values = torch.randn(shape, dtype=torch.promote_types(dtype, torch.float32), **where)
        elif dtype.is_floating_point or dtype.is_complex:
            values = torch.rand(shape, dtype=torch.float64, **where) * (bounds[1] - bounds[0]) + bounds[0]
            rounded = values.to(dtype.to_real()).double()  # rounding may leave the range
            values = values.where((bounds[0] <= rounded) & (rounded < bounds[1]), sum(bounds) / 2)
        else:
            values = torch.randint(*bounds, tuple(shape), **where)
        tensor = laid_out(edit(values.to(dtype).to(device)), layout)
        if self._transform is None:
            return tensor
        return self._transform(tensor)
