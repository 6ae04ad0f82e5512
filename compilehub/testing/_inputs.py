"""Describing input tensors, and putting real tensors in their place."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .._errors import BadInput, unknown
from .._fuzz.values import LAYOUTS, Bounds, random_source
from .._util.containers import replace_leaves, walk
from ._sizes import SizeExpression

ABSENT = "absent"  # the layout of an optional input that is None


def require_whole(name: str, value: object, *, least: int) -> None:
    """Raise unless the argument `name` is a whole number of at least `least`."""
    if not isinstance(value, int) or value < least:
        raise BadInput(f"{name} must be a whole number, {least} or more, not {value!r}")


def require_tolerances(rtol: object, atol: object) -> None:
    """Raise unless each tolerance is None, or a number of at least 0."""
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
        self._shape = _read_shape(shape)
        self._dtypes = _read_dtypes(dtype)
        self._layouts = _read_layouts(layouts)
        if optional:
            self._layouts += (ABSENT,)
        self._low = _read_bound(low)
        self._high = _read_bound(high)
        self._transform = transform
        named_bounds = [bound for bound in (self._low, self._high) if isinstance(bound, SizeExpression)]
        self._has_named_bounds = bool(named_bounds)
        self._names = [name for size in (*self._shape, *named_bounds) for name in size.names]
        if not named_bounds:  # so a bad range can be refused at once
            for each in self._dtypes:
                self._bounds(each, {})

    def __repr__(self) -> str:
        parts = [repr(" ".join(size.text for size in self._shape)), str(list(self._dtypes))]
        for key, bound in {"low": self._low, "high": self._high}.items():
            if bound is not None:
                given = bound.text if isinstance(bound, SizeExpression) else bound
                parts.append(f"{key}={given!r}")
        return f"Input({', '.join(parts)})"

    def _shape_at(self, sizes: Mapping[str, int]) -> list[int]:
        """The shape, given the size of each name."""
        return [size.value(sizes) for size in self._shape]

    def _bounds(self, dtype: torch.dtype, sizes: Mapping[str, int]) -> Bounds | None:
        """The range of the values, or None for normal floats."""
        low = self._low.value(sizes) if isinstance(self._low, SizeExpression) else self._low
        high = self._high.value(sizes) if isinstance(self._high, SizeExpression) else self._high
        if low is None and high is None and not _is_integral(dtype):
            return None
        return _checked_bounds(*_with_default_bounds(low, high, dtype), dtype)

    def _source(self, sizes: Mapping[str, int], dtype: torch.dtype, seed: int, device: torch.device | str) -> str:
        """Source text for one tensor, before its layout and its transform."""
        shape = self._shape_at(sizes)
        for size, value in zip(self._shape, shape, strict=True):
            if value < 0:
                raise BadInput(f"the size {size.text!r} is {value} at {dict(sizes)}; narrow dims")
        if 0 in shape and self._has_named_bounds:  # the range may be empty too, and no value is drawn from it
            return random_source(shape, dtype, (0, 1), seed, device)
        return random_source(shape, dtype, self._bounds(dtype, sizes), seed, device)


def _read_shape(shape: object) -> tuple[SizeExpression, ...]:
    if not isinstance(shape, str):
        raise BadInput(f'the shape {shape!r} is malformed; write a string such as "batch seq 64"')
    words = re.sub(r"\s+([-+*]|//)\s+", r"\1", shape).split()  # "a + b" is one size
    return tuple(SizeExpression(word, f"the shape {shape!r}") for word in words)


def _read_dtypes(given: Any) -> tuple[torch.dtype, ...]:
    dtypes = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not dtypes or not all(isinstance(dtype, torch.dtype) for dtype in dtypes):
        raise BadInput(f"dtype must be a torch.dtype or a non-empty list of them, not {given!r}")
    return dtypes


def _read_layouts(given: str | Sequence[str]) -> tuple[str, ...]:
    if given == "all":
        return tuple(LAYOUTS)
    layouts = (given,) if isinstance(given, str) else tuple(given)
    if not layouts:
        raise BadInput(unknown("layout", None, LAYOUTS))
    for layout in layouts:
        if layout not in LAYOUTS:
            raise BadInput(unknown("layout", layout, LAYOUTS))
    return layouts


def _read_bound(bound: float | str | None) -> float | SizeExpression | None:
    return SizeExpression(bound, f"the bound {bound!r}") if isinstance(bound, str) else bound


def _is_integral(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def _with_default_bounds(low: float | None, high: float | None, dtype: torch.dtype) -> Bounds:
    """The bounds, with a default for each that is missing. A range starts at 0 where it can."""
    width = 1
    if dtype == torch.bool:
        width = 2
    elif _is_integral(dtype):
        width = 10
    if low is None:
        low = 0 if high is None or high > 0 else high - width
    if high is None:
        high = 2 if dtype == torch.bool else low + width
    return low, high


def _checked_bounds(low: float, high: float, dtype: torch.dtype) -> Bounds:
    """The bounds, as whole numbers for an integral type. Raises where no tensor of `dtype` can be drawn from them."""
    if not (math.isfinite(low) and math.isfinite(high)):
        raise BadInput(f"low={low} and high={high} must be finite")
    if _is_integral(dtype):
        low = math.ceil(low)
        high = math.ceil(high)
    if low >= high:
        raise BadInput(f"the range low={low}, high={high} is empty; high is excluded, so it must exceed low")
    if _is_integral(dtype):
        least, most = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        if low < least or high - 1 > most:
            raise BadInput(f"the range low={low}, high={high} does not fit in {dtype}")
    return low, high


def inputs_in(value: Any) -> list[Input]:
    """The `Input`s inside `value`, in the order in which `substitute` meets them."""
    return [leaf for _, leaf in walk(value) if isinstance(leaf, Input)]


def substitute(value: Any, made: Iterator[Any]) -> Any:
    """A copy of `value` with the next of `made` in place of each `Input`, inside containers and dataclasses too."""
    return replace_leaves(value, Input, lambda _: next(made))
