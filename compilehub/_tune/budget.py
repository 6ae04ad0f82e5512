"""The accuracy budget: whether a less precise build stays within the user's tolerance on unseen examples."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch

from .._errors import BadInput, CompilehubError, summarize
from .._graphs.sizes import Sizes
from .examples import Example

_Item = TypeVar("_Item")
FEWEST_EXAMPLES = 16
_MOST_TO_CALIBRATE = 16
_BATCH_ROWS = 32
_NOISE = 1.25  # a batch's error may be so many times that of its rows by chance
_STANDARD_ERRORS = 1.75  # Student's t, one-sided at 95%, for about as few examples as may be judged


class BadMetric(BadInput):
    """The user's metric raised, or gave no number."""


@dataclass(frozen=True)
class Budget:
    """The most that the mean of `metric(got, want)` may be."""

    tolerance: float
    metric: Callable[[Any, Any], float]

    @staticmethod
    def of(tolerance: Any, metric: Any) -> "Budget | None":
        """The budget for the arguments of `tune`, or None for exact results."""
        if (tolerance is None) != (metric is None):
            raise CompilehubError("tolerance and metric go together: pass both, or neither for exact results")
        if metric is None:
            return None
        if not callable(metric):
            raise CompilehubError(f"metric must be a function (got, want) -> float, not {metric!r}")
        if isinstance(tolerance, bool) or not (isinstance(tolerance, int | float) and tolerance >= 0):
            raise CompilehubError(f"tolerance must be a number, 0 or more, not {tolerance!r}")
        return Budget(tolerance, metric)

    def measure(self, got: Any, want: Any) -> float:
        try:
            return float(self.metric(got, want))
        except Exception as error:
            remedy = "it gets the model's own outputs, (got, want), and must return one number"
            raise BadMetric(f"the metric failed with {summarize(error)}; {remedy}") from error

    def judge(self, errors: Iterable[float]) -> tuple[float, str | None]:
        """The mean error, and the reason that it is over the budget, or None."""
        errors = list(errors)
        if not all(map(math.isfinite, errors)):
            return math.nan, "the metric gave NaN or infinity"
        mean = statistics.fmean(errors)
        bound = mean + _STANDARD_ERRORS * statistics.stdev(errors) / math.sqrt(len(errors))
        if bound <= self.tolerance:
            return mean, None
        doubt = f", which on only {len(errors)} examples may be {bound:.3g}" if mean <= self.tolerance else ""
        return mean, f"its error is {mean:.3g}{doubt}, and the tolerance is {self.tolerance:g}"

    def holds_in_a_batch(self, together: float, alone: Sequence[float]) -> bool:
        """Whether the error of one large batch leaves room for a larger one, given the errors of its rows alone."""
        has_grown = together > _NOISE * statistics.fmean(alone)
        return together <= (self.tolerance / 2 if has_grown else self.tolerance)


def as_one_batch(sizes: Sizes, examples: Sequence[Example]) -> Example:
    """The examples, at the sizes of the first, joined along each first dimension that varies."""
    first = examples[0]
    count = max(2, _BATCH_ROWS // max(len(tensor) for tensor in first.tensors if tensor.dim()))
    columns = zip(*(example.with_shapes(first.shapes).tensors for example in examples[:count]), strict=True)
    varies = [bool(shape) and not isinstance(shape[0], int) for shape in sizes.shapes]
    tensors = [torch.cat(column) if is_batch else column[0] for column, is_batch in zip(columns, varies, strict=True)]
    return first._replace(tensors=tuple(tensors))


def up_to_largest_batch(sizes: Sizes, examples: Sequence[Example]) -> Sizes:
    """The same sizes, with no first dimension larger than in these examples."""
    largest = {
        number: max(example.shapes[index][0] for example in examples)
        for number, (index, dim) in enumerate(sizes.free)
        if dim == 0
    }
    bounds = [("LessThan", ("size", number), most) for number, most in largest.items()]
    small = [tried for tried in sizes.small if all(tried[number] <= most for number, most in largest.items())]
    return replace(sizes, conditions=(*sizes.conditions, *bounds), small=tuple(small))


def split(examples: Sequence[_Item]) -> tuple[list[_Item], list[_Item]]:
    """The examples to calibrate on, which are spread over all, and those to judge on."""
    step = max(3, len(examples) // _MOST_TO_CALIBRATE)
    return list(examples[::step]), [example for index, example in enumerate(examples) if index % step]
