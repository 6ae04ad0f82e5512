"""Comparing two runs' results element by element, on the device that holds them.

This finds the elements that differ by more than plain rounding. Whether they are wrong is for `judge` to say.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from .. import _torch
from .._graphs.tensors import storage_key


class _Tolerances(NamedTuple):
    rounding: float  # a relative difference that needs no explanation
    plain: float  # one that is allowed where no further run can be made


_TOLERANCES = {
    torch.float64: _Tolerances(1e-9, 1e-8),
    torch.float32: _Tolerances(5e-5, 1e-4),
    torch.float16: _Tolerances(4e-3, 1e-2),
    torch.bfloat16: _Tolerances(3e-2, 5e-2),
}
_ROUNDING_IN_8_BITS = 3e-2  # less than one step, so that each other value needs a near tie
_UPDATE_ULPS = 2  # what storing an updated value may cost, however small the update is
_LEAST_FILL = 1e3  # masks are filled with values of this size or more
_LEAST_MILD_FILL = 64  # such as Swin's -100, which counts where a tenth of the elements are far smaller
_MOST_COLUMNS = 128  # of more, each is a feature like any other
_LEAST_IN_A_COLUMN = 8
_SAMPLE_SIZE = 4099
# Other devices may lack the operators of a comparison, or compile anew for each one.
_COMPARING_DEVICES = {"cpu", "cuda", "xpu", "mps"}


class Results(dict[str, Any]):
    """What one run gave, by a label such as "output 0".

    Attributes:
        before: The earlier value of each result that the run updated, such as a weight or a cache.
        storages: The key of the memory that each tensor had in the run.
        gradients: The labels of the gradients.
    """

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.before: dict[str, torch.Tensor] = {}
        self.storages: dict[str, int] = {}
        self.gradients: set[str] = set()
        self.add(values or {})

    def add(self, values: Mapping[str, Any], *, copy: bool = False) -> None:
        """Add `values`. With `copy`, later changes of the tensors do not show here. Of a DTensor, this rank's part."""
        tensors = {label: local(value) for label, value in values.items() if isinstance(value, torch.Tensor)}
        self.storages.update({label: storage_key(tensor) for label, tensor in tensors.items()})
        if copy:
            tensors = {label: tensor.clone() for label, tensor in tensors.items()}
        moving = [label for label, tensor in tensors.items() if not (compares_on(tensor.device) or tensor.is_meta)]
        moved = _torch.to_cpu([tensors[label] for label in moving])
        self.update({**values, **tensors, **dict(zip(moving, moved, strict=True))})

    def merge(self, other: "Results") -> None:
        """Add all of `other`."""
        self.update(other)
        self.before.update(other.before)
        self.storages.update(other.storages)
        self.gradients.update(other.gradients)

    def copy(self) -> "Results":
        results = Results()
        results.merge(self)
        return results


def local(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor detached, or of a DTensor this rank's part."""
    tensor = tensor.detach()
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def compares_on(device: torch.device) -> bool:
    """Whether results are compared on `device`. Otherwise they move to the CPU."""
    return device.type in _COMPARING_DEVICES


def rounding_tolerance(dtype: torch.dtype) -> float:
    """The relative difference that is plain rounding in `dtype`."""
    return _TOLERANCES[dtype].rounding if dtype in _TOLERANCES else _ROUNDING_IN_8_BITS


def plain_tolerance(dtype: torch.dtype) -> float:
    """The relative difference that is allowed where no further run can tell rounding from a fault."""
    return _TOLERANCES.get(dtype, _TOLERANCES[torch.float32]).plain


def coarsest(dtypes: Iterable[torch.dtype]) -> torch.dtype | None:
    """The least precise floating-point type among `dtypes`. Nothing is computed in 8-bit floats; they only store."""
    floats = [dtype for dtype in dtypes if dtype.is_floating_point and dtype.itemsize > 1]
    return max(floats, key=lambda dtype: torch.finfo(dtype).eps, default=None)


def is_numeric(value: Any) -> bool:
    """Whether `value` is a number, or a tensor that holds some."""
    return not value.is_meta if isinstance(value, torch.Tensor) else isinstance(value, int | float)


def shape_of(value: Any) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ()))


def structural_difference(got: Mapping[str, Any], eager: Mapping[str, Any], any_size: Iterable[str] = ()) -> str | None:
    """How the results differ in anything but their numbers, or None. Those in `any_size` may differ in shape."""
    for label in got:
        if label not in eager:
            return f"it gives {label}, and eager does not"
    any_size = set(any_size)
    for label, want in eager.items():
        if label not in got:
            return f"{label} is missing"
        value = got[label]
        if isinstance(value, torch.Tensor) != isinstance(want, torch.Tensor) or is_numeric(value) != is_numeric(want):
            return f"{label} is a {type(value).__name__}, and eager's is a {type(want).__name__}"
        if isinstance(want, torch.Tensor):
            if value.shape != want.shape and not (label in any_size and value.dim() == want.dim()):
                return f"{label} has shape {value.shape}, and eager's has {want.shape}"
            if value.dtype != want.dtype:
                return f"{label} has dtype {value.dtype}, and eager's has {want.dtype}"
            if want.layout not in (torch.strided, value.layout):  # SparseAdam refuses a dense gradient
                return f"{label} has layout {value.layout}, and eager's has {want.layout}"
        elif not is_numeric(want) and value != want:
            return f"{label} is {value!r}, and eager's is {want!r}"
    return None


def identical(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether two tensors are equal, with NaN equal to NaN."""
    if first.shape != second.shape:
        return False
    if first.layout == torch.strided and first.dtype.itemsize > 1 and torch.equal(first, second):
        return True
    return all(bool(equal(mine, theirs).all()) for mine, theirs in chunks(first, second))


def equal(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Which elements are equal, with NaN equal to NaN."""
    return (first == second) | ((first != first) & (second != second))


def numbers_of(value: Any) -> torch.Tensor:
    """A number, or a tensor of any kind, as a dense tensor of real numbers."""
    if not isinstance(value, torch.Tensor):
        return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None, device="cpu")
    if value.is_quantized:
        return value.int_repr()
    if value.layout != torch.strided:
        value = value.to_dense()
    return torch.view_as_real(value.resolve_conj()) if value.is_complex() else value


def for_arithmetic(numbers: torch.Tensor) -> torch.Tensor:
    """`numbers` in a type that every device can subtract in: float32 or float64, or else int64."""
    if not numbers.is_floating_point():
        return numbers.long()
    return numbers if numbers.dtype == torch.float64 else numbers.float()


def chunks(*values: Any) -> Iterator[tuple[torch.Tensor, ...]]:
    """Flat slices of values of one shape, so that comparing a large tensor needs little memory."""
    flat = [numbers_of(value).reshape(-1) for value in values]
    for pieces in zip(*(each.split(chunk_size(flat[0])) for each in flat), strict=True):
        yield tuple(for_arithmetic(piece.to(flat[0].device)) for piece in pieces)


def chunk_size(tensor: torch.Tensor) -> int:
    """The number of elements to work on at once. An accelerator is waited for once a chunk, so its are larger."""
    return 1 << 18 if tensor.is_cpu else 1 << 23


def typical_size(numbers: torch.Tensor) -> float:
    """The median size of an element that is not zero. A mask's fill is left out, even where it is the commonest."""
    sample = _sample(numbers).abs()
    sample = sample[sample.isfinite() & (sample > 0)]
    if not sample.numel():
        return 0.0
    median = float(sample.median())
    unmasked = sample[sample < median / 100]
    is_masked = median >= _LEAST_FILL or (median >= _LEAST_MILD_FILL and 10 * len(unmasked) > len(sample))
    return float(unmasked.median()) if is_masked and unmasked.numel() else median


def is_denormal(value: Any) -> bool:
    """Whether a result's typical element is so small that flushing it to 0 passes for rounding."""
    if not (isinstance(value, torch.Tensor) and is_numeric(value) and value.is_floating_point()):
        return False
    return value.dtype != torch.float16 and 0 < typical_size(numbers_of(value)) < torch.finfo(value.dtype).tiny


def _sample(numbers: torch.Tensor) -> torch.Tensor:
    step = max(1, numbers.numel() // _SAMPLE_SIZE) | 1  # odd, so that it does not keep to one column
    sample = for_arithmetic(numbers.reshape(-1)[::step])
    return sample if sample.is_floating_point() else sample.float()


class Comparison:
    """One result beside eager's, with the difference that is plain rounding for each element.

    Args:
        precision: The coarsest type that the result was computed in, if that is known.
        before: Its value before an update in place. A small update is then held to its own size, not the value's.
    """

    def __init__(
        self, got: Any, want: Any, precision: torch.dtype | None = None, before: torch.Tensor | None = None
    ) -> None:
        self.want = numbers_of(want)
        self.got = numbers_of(got).to(self.want.device)
        self._before: torch.Tensor | None = None
        self._tolerance = 0.0
        if self.want.is_floating_point():
            self._tolerance = max(map(rounding_tolerance, (self.want.dtype, precision or self.want.dtype)))
            self._typical = typical_size(self.want)
            if before is not None and numbers_of(before).shape == self.want.shape:
                self._before = numbers_of(before).to(self.want.device)
                self._typical_update = typical_size(_sample(self.want) - _sample(self._before))

    def differences(self) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
        """For each chunk: which elements differ by more than rounding, the errors, and what rounding allows."""
        before = self.want if self._before is None else self._before
        is_coarse = self._tolerance >= rounding_tolerance(torch.float16) and self.want.dtype.itemsize > 1
        floors = _floors(self.want, self._typical) if is_coarse else None
        for want, got, was, *floor in chunks(self.want, self.got, before, *([] if floors is None else [floors])):
            error = (got - want).abs()
            slack = self._slack(want, was, *floor)
            yield ~is_within(got, want, slack), error, slack

    def mask(self) -> torch.Tensor:
        """Which elements differ by more than rounding, in the result's shape."""
        return torch.cat([differs for differs, _, _ in self.differences()]).view(self.want.shape)

    def _slack(self, want: torch.Tensor, before: torch.Tensor, floor: torch.Tensor | None = None) -> torch.Tensor:
        if not want.is_floating_point():
            return torch.zeros_like(want)
        limits = torch.finfo(self.want.dtype)
        slack = self._tolerance * (want.abs() + (self._typical if floor is None else floor))
        if self._before is not None:
            of_update = self._tolerance * ((want - before).abs() + self._typical_update)
            slack = torch.fmin(slack, of_update + _UPDATE_ULPS * limits.eps * want.abs())
        # Backends may flush denormals, but not those of float16, which are ordinary numbers in float32.
        least = 2 * limits.tiny * limits.eps if self.want.dtype == torch.float16 else limits.tiny
        return slack.nan_to_num(0.0, 0.0) + least


def _floors(numbers: torch.Tensor, typical: float) -> torch.Tensor | None:
    """For each element, the size that its rounding is measured by. None where that is `typical` for all.

    A column of scores beside columns of pixels has its own scale, which a coarse type's rounding would swallow.
    """
    for dim, size in reversed(list(enumerate(numbers.shape))):
        if 1 < size <= _MOST_COLUMNS and numbers.numel() >= _LEAST_IN_A_COLUMN * size:
            others = [other for other in range(numbers.dim()) if other != dim]
            largest = torch.maximum(numbers.amax(others, keepdim=True), -numbers.amin(others, keepdim=True)).float()
            is_small = (largest > 0) & (largest < typical / 8)
            if is_small.any():
                return torch.where(is_small, largest.clamp(min=typical / 512), typical).expand(numbers.shape)
    return None


def is_close(got: Any, want: Any, precision: torch.dtype | None = None, before: torch.Tensor | None = None) -> bool:
    """Whether `got` has the shape of `want`, and its numbers up to plain rounding. The rest is as for `Comparison`."""
    if got is want or not is_numeric(want):
        return True
    if not is_numeric(got) or shape_of(got) != shape_of(want):
        return False
    return not any(bool(differs.any()) for differs, _, _ in Comparison(got, want, precision, before).differences())


def is_within(first: torch.Tensor, second: torch.Tensor, slack: torch.Tensor) -> torch.Tensor:
    """Which elements are equal, or for floats no further apart than `slack`."""
    if not first.is_floating_point():
        return first == second
    return ((first - second).abs() <= slack) | equal(first, second)
