"""The elements of one result that differ from eager's, and the values that further eager runs give for each."""

import math
from typing import Any

import numpy
import torch

from .compare import Comparison, chunk_size, for_arithmetic, is_numeric, is_within, numbers_of, typical_size

_MOST_EXAMINED = 1 << 20  # of more, those that are furthest off
_MOST_JUMPING = 1 << 16  # of the elements that jump, the values of so many are remembered
_LEAST_JUMP = 0.1  # of the result's typical size
_RUNS_FOR_JUMPS = 40
_RECENT_RUNS = 8
_ULPS = 4
_TOTAL_MARGIN = 100  # a total has changed if it is off by so many times its rounding


class Suspects:
    """The elements of a result that are further from eager's than plain rounding.

    An element is explained by what other runs of eager give for that very element. Where they give only two values, as
    at a tie, it must be one of those. Where they give more, it may lie outside their range by that range's width.

    A wide range, as from a tie among many choices, would excuse nearly anything. So of such elements, the backend may
    have only about as many new values as one more run of eager has.
    """

    def __init__(self, comparison: Comparison) -> None:
        self._shape = comparison.want.shape
        self._places, self._slack, self.count = _find(comparison)
        self._got = self._at_places(comparison.got)
        self._want = self._at_places(comparison.want)
        self._low = self._high = self._want
        self._has_many_values = torch.zeros_like(self._places, dtype=torch.bool)
        self._is_open = torch.ones_like(self._has_many_values)  # no run of eager has this value, or a range around it
        self._is_new = torch.ones_like(self._has_many_values)  # no run of eager has given it this value
        self._is_defined = torch.ones_like(self._has_many_values)
        self._seen = [self._want[:_MOST_JUMPING]]
        is_float = comparison.want.is_floating_point()
        self._least_jump = _LEAST_JUMP * typical_size(comparison.want) if is_float else 0
        is_computed = is_float and comparison.want.dtype.itemsize > 1  # 8 bits only store
        self._ulps = _ULPS * torch.finfo(comparison.want.dtype).eps if is_computed else 0

    @property
    def are_explained(self) -> bool:
        return not bool(self._unexplained().any())

    def _unexplained(self) -> torch.Tensor:
        """A mask of the elements that nothing explains yet."""
        if self._is_open.any():
            return self._is_open
        jumps = self._high - self._low > self._least_jump
        is_doubtful = (jumps & self._is_new & self._is_defined)[:_MOST_JUMPING]
        if not is_doubtful.any():
            return self._is_open
        if len(self._seen) > _RUNS_FOR_JUMPS:
            recent = range(len(self._seen) - _RECENT_RUNS, len(self._seen))
            most_new = max(int((self._new_in_run(number) & jumps[:_MOST_JUMPING]).sum()) for number in recent)
            if int(is_doubtful.sum()) <= 1.5 * most_new + 0.02 * len(is_doubtful):
                return self._is_open
        return jumps & self._is_new

    def _new_in_run(self, number: int) -> torch.Tensor:
        """A mask of the remembered elements to which that run gave a value that no earlier one did."""
        earlier = torch.stack(self._seen[:number])
        return ~is_within(earlier, self._seen[number], self._slack[:_MOST_JUMPING]).any(0)

    @property
    def are_in_range(self) -> bool:
        """Whether each element lies where eager's runs do, though some may have values that none of them gave."""
        return not bool(self._is_open.any())

    @property
    def breaks_total(self) -> bool:
        """Whether eager's runs all share out one total, as of a maximum's gradient, and the backend has another."""
        if self.count != len(self._seen[0]) or not self._is_defined.all():
            return False
        changes = torch.stack(self._seen) - self._want
        rounding = self._slack.sum()
        is_shared_out = changes.abs().sum(1).max() > _TOTAL_MARGIN * rounding and changes.sum(1).abs().max() <= rounding
        return bool(is_shared_out and (self._got - self._want).sum().abs() > _TOTAL_MARGIN * rounding)

    @property
    def are_all_examined(self) -> bool:
        return len(self._places) == self.count

    @property
    def has_steady_element(self) -> bool:
        """Whether an unexplained element was eager's own in every run so far."""
        return bool((self._is_open & is_within(self._low, self._high, self._slack)).any())

    def drop_undefined(self, mask: torch.Tensor) -> None:
        """Excuse the elements that uninitialized memory decides."""
        if self._fits(mask):
            self._is_defined = self._at_places(mask) == 0
            self._is_open &= self._is_defined

    def add_run(self, result: Any) -> None:
        """Excuse the elements that `result`, from another run of eager, explains together with the earlier ones."""
        if not self._fits(result):
            return
        value = self._at_places(result).to(self._want.dtype)
        # Where eager has overflowed or vanished, its value says nothing of the rounding that is due.
        own_rounding = (self._ulps * value.abs()).nan_to_num(0, 0)
        self._is_new &= ~is_within(self._got, value, torch.maximum(self._slack, own_rounding))
        self._is_open &= self._is_new
        self._seen.append(value[:_MOST_JUMPING].clone())

        value = torch.where(value.isfinite(), value, self._low)
        low, high = (torch.where(end.isfinite(), end, value) for end in (self._low, self._high))
        is_third = ~(
            is_within(value, low, self._slack) | is_within(value, high, self._slack) | is_within(low, high, self._slack)
        )
        self._has_many_values |= is_third
        self._low, self._high = torch.minimum(low, value), torch.maximum(high, value)

        margin = self._high - self._low + self._slack
        is_in_range = (self._got >= self._low - margin) & (self._got <= self._high + margin) & self._got.isfinite()
        self._is_open &= ~(self._has_many_values & is_in_range)

    def count_beyond(self, error: float) -> int:
        """How many elements are further from eager's than `error`, uninitialized ones apart."""
        is_near = (self._got - self._want).abs() <= self._slack + error
        return int((self._is_defined & ~is_near).sum())

    def describe(self) -> str:
        """The worst unexplained element, and how many there are."""
        error = (self._got - self._want).abs().float().nan_to_num(math.inf, math.inf)
        unexplained = self._unexplained()
        worst = int(error.masked_fill(~unexplained, -1).argmax())
        got, want = self._got[worst].item(), self._want[worst].item()
        index = [int(each) for each in numpy.unravel_index(int(self._places[worst]), self._shape)]
        count = int(unexplained.sum()) + self.count - len(self._places)
        digits = "" if isinstance(want, int) else ".7g"
        return (
            f"is off by {abs(got - want):.3g} at index {index}: {got:{digits}} where eager has {want:{digits}} "
            f"({count} of {self._shape.numel()} elements differ)"
        )

    def _fits(self, result: Any) -> bool:
        return is_numeric(result) and numbers_of(result).shape == self._shape

    def _at_places(self, result: Any) -> torch.Tensor:
        return for_arithmetic(numbers_of(result).to(self._places.device).reshape(-1).index_select(0, self._places))


def _find(comparison: Comparison) -> tuple[torch.Tensor, torch.Tensor, int]:
    """The flat positions of the elements to examine, the rounding that each is allowed, and how many differ in all."""
    size = chunk_size(comparison.want)
    quota = max(1, _MOST_EXAMINED // max(1, math.ceil(comparison.want.numel() / size)))
    places, slacks, count = [], [], 0
    for number, (differs, error, slack) in enumerate(comparison.differences()):
        found = differs.nonzero().flatten()
        count += len(found)
        if len(found) > quota:
            found = found[error[found].float().nan_to_num(math.inf, math.inf).topk(quota).indices]
        places.append(found + number * size)
        slacks.append(slack[found])
    return torch.cat(places), torch.cat(slacks), count
