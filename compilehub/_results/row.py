"""One model's result on one configuration at one revision."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

UNKNOWN = "unknown"
_PASSING = ("pass", "eager_variation", "pass_due_to_skip")
_FAILING = ("fail", "eager_", "model_fail", "timeout", "oom", "infra_error", "skip", "0.0000")  # by how they begin


class Configuration(NamedTuple):
    """The labels that results are grouped by."""

    device: str
    arch: str
    suite: str
    mode: str
    dtype: str
    backend: str
    machine: str = UNKNOWN  # its CPU, cores, threads and GPUs


@dataclass(slots=True)
class Row:
    """One model's accuracy and metrics."""

    configuration: Configuration
    model: str
    revision: str = ""  # the commit, else the time or the folder of the run
    timestamp: float | None = None
    run: str = ""  # tells one of our runs from another at the same revision
    accuracy: str | None = None
    reason: str = ""
    served_by: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    spread: float | None = None  # of the speed-up, as a share of it

    def measure(self, name: str, values: Sequence[float]) -> None:
        if values := [value for value in values if math.isfinite(value)]:
            self.metrics[name] = middle = statistics.median(values)
            if name == "speedup" and len(values) > 1 and middle > 0:
                low, _, high = statistics.quantiles(values, method="inclusive")
                self.spread = (high - low) / 2 / middle

    @property
    def has_unknown_accuracy(self) -> bool:
        return bool(self.accuracy and self.accuracy not in _PASSING and not self.accuracy.lower().startswith(_FAILING))

    @property
    def passed(self) -> bool | None:
        """Whether it passed, by PyTorch's rule. None where the file says nothing about it."""
        speedup = self.metrics.get("speedup")
        if self.accuracy is None:
            return None if speedup is None else speedup > 0
        return self.accuracy in _PASSING and (speedup != 0 or self.accuracy == "pass_due_to_skip")

    def figure(self, name: str) -> float | None:
        """PyTorch's runner writes 0 for what it did not measure, and a failed model's figures mean nothing."""
        return None if self.passed is False else self.metrics.get(name) or None
