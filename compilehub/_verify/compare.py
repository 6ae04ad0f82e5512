"""Judging a backend's results against eager's.

Rounding differs between correct backends, so a mismatch alone proves nothing. A result is wrong only when it is
clearly further from a higher-precision run than eager is, and than eager gets when its inputs move by a few ulps.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy
import torch

Results = Mapping[str, Any]  # by a label such as "output 0"; tensors are on the CPU

# Relative differences: one that is plain rounding, and one that is wrong where no further run can be made.
_TOLERANCES = {
    torch.float64: (1e-9, 1e-8),
    torch.float32: (5e-5, 1e-4),
    torch.float16: (4e-3, 1e-2),
    torch.bfloat16: (3e-2, 5e-2),
}
NUDGES = 4
_CLEARLY = 5  # how many times eager's own error counts as clearly further
_FILL = 1e6  # how many times a typical element counts as a mask's fill
_CHUNK = 1 << 18
_NOISE = 65_521  # how many numbers are drawn for a tensor: a prime, so that rows differ


@dataclass(frozen=True)
class Verdict:
    """What a comparison found. It may be neither `verified` nor `wrong`."""

    reason: str
    verified: bool = False
    wrong: bool = False
    error_size: float | None = None  # where a value is wrong
    lasting: bool = True  # False where the machine's state, such as its free memory, kept it from being verified
    output_orders: Mapping[int, Sequence[int]] = field(default_factory=dict)  # eager's, where the layouts differ


def plain_tolerance(dtype: torch.dtype) -> float:
    """The relative difference that is allowed where no further run can tell rounding from a fault."""
    return _TOLERANCES.get(dtype, _TOLERANCES[torch.float32])[1]


def coarsest(dtypes: Iterable[torch.dtype]) -> torch.dtype | None:
    """The least precise floating-point type among `dtypes`. Nothing is computed in 8-bit floats; they only store."""
    floats = [dtype for dtype in dtypes if dtype.is_floating_point and dtype.itemsize > 1]
    return max(floats, key=lambda dtype: torch.finfo(dtype).eps, default=None)


def nudge(number: int, precision: torch.dtype | None) -> Callable[[Any], Any]:
    """A function that moves floats by a few ulps. Nudges come in opposite pairs, so one of them tips each near tie."""
    ulps = {torch.float64: 64, torch.float32: 16}.get(precision or torch.float32, 1)
    step, generator = ulps * torch.finfo(precision or torch.float32).eps * (-1) ** number, torch.Generator()
    generator.manual_seed(number // 2)

    def move(value: Any) -> Any:
        if not (isinstance(value, torch.Tensor) and value.is_floating_point()):
            return value
        noise = torch.randn(min(value.numel(), _NOISE), generator=generator, device="cpu").to(value.device, value.dtype)
        noise = noise.repeat(value.numel() // _NOISE + 1)[: value.numel()].view(value.shape)
        return torch.where(value.isfinite(), value + value * noise * step, value)

    return move


def judge(
    got: Results,
    eager: Results,
    precision: torch.dtype | None,
    reference: Callable[[], Results | None],
    nudged: Callable[[], Sequence[Results]],
) -> Verdict:
    """Judge `got`. `precision` is the coarsest type computed in. The further runs are asked for after a mismatch."""
    if problem := structural_difference(got, eager):
        return Verdict(problem, wrong=True)
    suspects = [label for label in eager if not _close(got[label], eager[label], precision)]
    if not suspects:
        return Verdict("it matches eager", verified=True)

    precise = reference() or {}
    truths = {
        label: precise[label] if _same_shape(precise.get(label), eager[label]) else eager[label] for label in suspects
    }

    def outlier(label: str, runs: Sequence[Results]) -> tuple[float, str] | None:
        peers = [run[label] for run in runs if _same_shape(run.get(label), eager[label])]
        values = [got[label], eager[label], truths[label], *peers]
        found = _outlier(values, precision)
        return found or ((rest := _without_fills(values)) and _outlier(rest, precision)) or None

    suspects = [label for label in suspects if outlier(label, [eager])]
    if not suspects:
        return Verdict("it is as close to a higher-precision run as eager is", verified=True)
    for label in suspects:
        if found := outlier(label, [eager, *nudged()]):
            return Verdict(f"{label} {found[1]}", wrong=True, error_size=found[0])
    return Verdict(f"{suspects[0]} differs from eager's, but only as a near tie or rounding explains")


def structural_difference(got: Results, eager: Results) -> str | None:
    """How the results differ in anything but their numbers, or None."""
    for label in got.keys() - eager.keys():
        return f"it gives {label}, and eager does not"
    for label, want in eager.items():
        if label not in got:
            return f"{label} is missing"
        value = got[label]
        if isinstance(value, torch.Tensor) != isinstance(want, torch.Tensor):
            return f"{label} is a {type(value).__name__}, and eager's is a {type(want).__name__}"
        if isinstance(want, torch.Tensor):
            for name in ("shape", "dtype"):
                if getattr(value, name) != getattr(want, name):
                    return f"{label} has {name} {getattr(value, name)}, and eager's has {getattr(want, name)}"
        elif not isinstance(want, int | float) and value != want:
            return f"{label} is {value!r}, and eager's is {want!r}"
    return None


def identical(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether two tensors are equal, with NaN equal to NaN."""
    if first.shape != second.shape:
        return False
    if first.layout == torch.strided and first.dtype.itemsize > 1 and torch.equal(first, second):
        return True
    return all(bool(_equal(a, b).all()) for a, b in _chunks(first, second))


def _same_shape(value: Any, other: Any) -> bool:
    return value is not None and getattr(value, "shape", ()) == getattr(other, "shape", ())


def _numbers(value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None, device="cpu")
    if value.is_quantized:
        return value.int_repr()
    value = value if value.layout == torch.strided else value.to_dense()
    return torch.view_as_real(value.resolve_conj()) if value.is_complex() else value


def _chunks(*values: Any) -> Iterator[tuple[torch.Tensor, ...]]:
    """Flat slices, so that comparing a large tensor needs little memory."""
    for pieces in zip(*(_numbers(value).reshape(-1).split(_CHUNK) for value in values), strict=True):
        yield tuple(piece.double() if piece.is_floating_point() else piece for piece in pieces)


def _equal(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    return (first == second) | ((first != first) & (second != second))


def _slack(value: Any, precision: torch.dtype | None) -> Callable[[torch.Tensor], torch.Tensor]:
    """The difference from an element of `value` that is plain rounding."""
    numbers = _numbers(value)
    tolerance = max(_TOLERANCES.get(dtype, (0.25,))[0] for dtype in (numbers.dtype, precision or numbers.dtype))
    typical = _typical(numbers)
    floor = torch.finfo(numbers.dtype).tiny  # backends may flush denormals
    return lambda elements: tolerance * (elements.abs() + typical) + floor


def _typical(numbers: torch.Tensor) -> float:
    """The median size of an element. A mask's fill is left out, even where it is the commonest value."""
    sample = numbers.reshape(-1)[:: max(1, numbers.numel() // 4099) | 1].double().abs()
    if not (sample := sample[sample.isfinite() & (sample > 0)]).numel():
        return 0.0
    ordinary = sample[sample * _FILL < sample.max()]
    return float((ordinary if ordinary.numel() and sample.median() == sample.max() else sample).median())


def _without_fills(values: Sequence[Any]) -> list[torch.Tensor] | None:
    """The values with zeros where eager's, the second, are huge. Rounding there would excuse errors elsewhere."""
    eager = _numbers(values[1])
    if not (eager.is_floating_point() and (huge := eager.double().abs() > _FILL * _typical(eager)).any()):
        return None
    return [_numbers(value).double().masked_fill(huge, 0).to(_numbers(value).dtype) for value in values]


def _close(got: Any, want: Any, precision: torch.dtype | None) -> bool:
    if not isinstance(want, torch.Tensor | int | float):
        return True
    if not _numbers(want).is_floating_point():
        return identical(_numbers(got), _numbers(want))
    slack = _slack(want, precision)
    return all(bool((((a - b).abs() < slack(b)) | _equal(a, b)).all()) for a, b in _chunks(got, want))


def _outlier(values: Sequence[Any], precision: Any) -> tuple[float, str] | None:
    """The size and place of the error, if `got` is clearly further from `truth` than its `peers` are."""
    got, eager, truth, *peers = values
    exact = not _numbers(eager).is_floating_point()
    slack = None if exact else _slack(eager, precision)
    peer_error, peer_misses, misses, worst, place, offset = 0.0, 0, 0, 0.0, 0, 0
    for value, best, *others in _chunks(got, truth, *peers):
        excused = _equal(value, best)
        for other in others:
            excused |= _equal(value, other)
            peer_misses += int((other != best).sum())
            peer_error = max(peer_error, float((other.double() - best.double()).abs().nan_to_num(0.0, 0.0).max()))
        error = (value.double() - best.double()).abs()
        error = error.clamp(min=1) if slack is None else error - slack(best)
        error = error.nan_to_num(torch.inf, torch.inf).masked_fill(excused, 0)
        misses += int((error > 0).sum())
        if float(error.max()) > worst:
            worst, place = float(error.max()), offset + int(error.argmax())
        offset += value.numel()
    numbers = _numbers(got)
    found, wanted = (_numbers(value).reshape(-1)[place].item() for value in (got, eager))
    is_near = worst <= _CLEARLY * peer_error
    if exact:  # a near tie moves a count by one, and swaps positions, which may lie far apart
        is_swap = peer_error > 1 and bool((_numbers(eager) == found).any())
        is_near = misses <= _CLEARLY * peer_misses and (is_near or is_swap)
    if is_near:
        return None

    index = [int(i) for i in numpy.unravel_index(place, numbers.shape)]
    return abs(found - wanted), (
        f"is off by {abs(found - wanted):.3g} at index {index}: {found:.7g} where eager has {wanted:.7g} "
        f"({misses} of {numbers.numel()} elements differ)"
    )
