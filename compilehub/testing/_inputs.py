"""Describing input tensors, and making one example of them."""

import copy
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .._errors import BadInput, unknown
from .._fuzz.values import LAYOUTS, random_source
from .._verify.arguments import walk
from ._sizes import Size

ABSENT = "absent"  # the layout of an optional input that is None


def require_whole(name: str, value: Any, *, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise BadInput(f"{name} must be a whole number, {least} or more, not {value!r}")


def require_tolerances(rtol: Any, atol: Any) -> None:
    for name, tolerance in {"rtol": rtol, "atol": atol}.items():
        if tolerance is not None and not (isinstance(tolerance, int | float) and tolerance >= 0):
            raise BadInput(f"{name} must be a number, 0 or more, not {tolerance!r}")


class Input:
    """A tensor whose sizes are named.

    Args:
        shape: Names, sizes and expressions, such as "batch past+t 64". "" is a 0-dim tensor. Inputs share their names.
        dtype: One dtype, or a list to draw from.
        low, high: Values are uniform in [low, high). By default floats are normal, and integers are in [0, 10).
            A bound may be a size, such as "t".
        layouts: Which of "contiguous", "transposed", "sliced", "expanded" and "channels_last" to draw from, or "all".
        transform: Applied to the finished tensor, for example to shard it.
        optional: It is sometimes None.
    """

    # With no `__dict__`, a walk over the arguments does not look inside.
    __slots__ = ("_dtypes", "_has_named_bounds", "_high", "_layouts", "_low", "_names", "_shape", "_transform")

    def __init__(
        self,
        shape: str,
        dtype: torch.dtype | Sequence[torch.dtype] = torch.float32,
        *,
        low: float | str | None = None,
        high: float | str | None = None,
        layouts: str | Sequence[str] = "contiguous",
        transform: Callable[[torch.Tensor], Any] | None = None,
        optional: bool = False,
    ) -> None:
        if not isinstance(shape, str):
            raise BadInput(f'the shape {shape!r} is malformed; write a string such as "batch seq 64"')
        words = re.sub(r"\s+([-+*]|//)\s+", r"\1", shape).split()
        self._shape = tuple(Size(word, f"the shape {shape!r}") for word in words)
        self._dtypes = tuple(dtype) if isinstance(dtype, list | tuple) else (dtype,)
        if not self._dtypes or not all(isinstance(dtype, torch.dtype) for dtype in self._dtypes):
            raise BadInput(f"dtype must be a torch.dtype or a non-empty list of them, not {dtype!r}")
        self._layouts = tuple(LAYOUTS if layouts == "all" else (layouts,) if isinstance(layouts, str) else layouts)
        for layout in self._layouts or (None,):
            if layout not in LAYOUTS:
                raise BadInput(unknown("layout", layout, LAYOUTS))
        self._layouts += (ABSENT,) if optional else ()
        self._low, self._high = (
            Size(end, f"the bound {end!r}") if isinstance(end, str) else end for end in (low, high)
        )
        self._transform = transform
        ends = [end for end in (self._low, self._high) if isinstance(end, Size)]
        self._names, self._has_named_bounds = (
            [name for size in (*self._shape, *ends) for name in size.names],
            bool(ends),
        )
        for kind in () if ends else self._dtypes:
            self._bounds(kind, {})

    def __repr__(self) -> str:
        ends = {"low": self._low, "high": self._high}
        extras = "".join(f", {key}={getattr(end, 'text', end)!r}" for key, end in ends.items() if end is not None)
        return f"Input({' '.join(size.text for size in self._shape)!r}, {list(self._dtypes)}{extras})"

    def _bounds(self, dtype: torch.dtype, sizes: Mapping[str, int]) -> tuple[Any, Any] | None:
        low, high = (end.value(sizes) if isinstance(end, Size) else end for end in (self._low, self._high))
        whole = not (dtype.is_floating_point or dtype.is_complex)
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

    def _source(self, sizes: Mapping[str, int], dtype: torch.dtype, seed: int, device: Any) -> str:
        """Source text for one example, before its layout and its transform."""
        shape = [size.value(sizes) for size in self._shape]
        for size, value in zip(self._shape, shape, strict=True):
            if value < 0:
                raise BadInput(f"the size {size.text!r} is {value} at {dict(sizes)}; narrow dims")
        bounds = self._bounds(dtype, sizes) if all(shape) or not self._has_named_bounds else (0, 1)
        return random_source(shape, dtype, bounds, seed, device)


def inputs_in(value: Any) -> list[Input]:
    """The `Input`s inside `value`, in the order in which `substitute` meets them."""
    return [leaf for _, leaf in walk(value) if isinstance(leaf, Input)]


def substitute(value: Any, made: Iterator[Any]) -> Any:
    """A copy of `value` with the next of `made` in place of each `Input`, inside containers and dataclasses too."""
    if isinstance(value, Input):
        return next(made)
    if not inputs_in(value):
        return value
    if isinstance(value, tuple | list):
        parts = [substitute(part, made) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    result = copy.copy(value)
    if isinstance(value, Mapping):
        for key, part in value.items():
            result[key] = substitute(part, made)
    else:
        for name in dict.fromkeys([*getattr(value, "__dict__", ()), *getattr(value, "__dataclass_fields__", ())]):
            object.__setattr__(result, name, substitute(getattr(value, name), made))
    return result
