"""One model's result on one configuration at one revision."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .._errors import CompilehubError

UNKNOWN = "unknown"
_PASSING = ("pass", "eager_variation", "pass_due_to_skip")
_FAILING_PREFIXES = ("fail", "eager_", "model_fail", "timeout", "oom", "infra_error", "skip", "0.0000")


class NotResults(CompilehubError):
    """A file holds something other than benchmark results."""


class Configuration(NamedTuple):
    """The labels that results are grouped by."""

    device: str
    arch: str
    suite: str
    mode: str
    dtype: str
    backend: str
    machine: str = UNKNOWN  # its CPU, cores, threads and GPUs

    @property
    def hardware(self) -> tuple[str, str, str]:
        """What two results must share to be averaged."""
        return self.device, self.arch, self.machine


@dataclass(slots=True)
class Row:
    """One model's accuracy and metrics."""

    configuration: Configuration
    model: str
    revision: str = ""  # the commit, else the time or the folder of the run
    timestamp: float | None = None
    first_measured: float = 0  # when any case was first measured at its revision
    run: str = ""  # tells one of our runs from another at the same revision
    accuracy: str | None = None
    reason: str = ""
    served_by: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    spread: float | None = None  # half the speed-up's interquartile range, over its median

    def add_metric(self, name: str, samples: Sequence[float]) -> None:
        """Store the median of the finite samples, and for the speed-up their spread too."""
        finite = [sample for sample in samples if math.isfinite(sample)]
        if not finite:
            return
        median = statistics.median(finite)
        self.metrics[name] = median
        if name == "speedup" and len(finite) > 1 and median > 0:
            lower_quartile, _, upper_quartile = statistics.quantiles(finite, method="inclusive")
            self.spread = (upper_quartile - lower_quartile) / 2 / median

    @property
    def has_unknown_accuracy(self) -> bool:
        """Whether the accuracy is a word that PyTorch's runner does not write."""
        if not self.accuracy or self.accuracy in _PASSING:
            return False
        return not self.accuracy.lower().startswith(_FAILING_PREFIXES)

    @property
    def passed(self) -> bool | None:
        """Whether the model passed, by PyTorch's rule. None where the file says nothing about it."""
        speedup = self.metrics.get("speedup")
        if self.accuracy is None:
            return None if speedup is None else speedup > 0
        if self.accuracy == "pass_due_to_skip":
            return True
        return self.accuracy in _PASSING and speedup != 0

    def valid_metric(self, name: str) -> float | None:
        """A metric's value, or None where it is missing or means nothing, as for a model that failed."""
        if self.passed is False:
            return None
        return self.metrics.get(name) or None  # PyTorch's runner writes 0 for what it did not measure
