"""The accuracy budget: whether a less precise build stays within the user's tolerance on unseen examples."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from .._errors import CompilehubError, summarize

_Item = TypeVar("_Item")
FEWEST_EXAMPLES = 16
_MOST_TO_CALIBRATE = 16
_STANDARD_ERRORS = 1.75  # Student's t, one-sided at 95%, for about as few examples as may be judged


class BadMetric(CompilehubError):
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
        if metric is not None and not callable(metric):
            raise CompilehubError(f"metric must be a function (got, want) -> float, not {metric!r}")
        if metric and (isinstance(tolerance, bool) or not (isinstance(tolerance, int | float) and tolerance >= 0)):
            raise CompilehubError(f"tolerance must be a number, 0 or more, not {tolerance!r}")
        return metric and Budget(tolerance, metric)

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


def split(examples: Sequence[_Item]) -> tuple[list[_Item], list[_Item]]:
    """The examples to calibrate on, which are spread over all, and those to judge on."""
    step = max(3, len(examples) // _MOST_TO_CALIBRATE)
    return list(examples[::step]), [example for index, example in enumerate(examples) if index % step]
