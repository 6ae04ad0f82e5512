"""Judging results that depend on random numbers of the backend's own, by eager's spread over several draws.

Each result is reduced to a few statistics. A backend is wrong if one of them lies well outside the range that eager's
draws give, and stays outside when the backend draws again.
"""

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from statistics import fmean, stdev
from typing import Any

import torch

from .compare import Results, chunks, numbers_of, rounding_tolerance, typical_size
from .reference import Reference, Runner
from .variations import Perturbed
from .verdict import Verdict

# A margin is how far a statistic may lie outside the range of eager's draws, in widths of that range.
_EAGER_DRAWS = 24
_MARGIN = 0.5
# A large graph may pass sooner. By the number of eager's draws, the margin: few draws give too narrow a range.
_EARLY_MARGINS = {4: 6.0, 5: 5.5, 6: 5.0, 7: 4.5, 8: 4.0, 10: 3.5, 12: 3.0, 16: 2.0}
_LARGE = 1 << 20  # elements; for fewer, draws are cheap
_PLAIN_DRAWS_FIRST = 7  # of a large graph. A draw with other rounding takes ten times as long.
_LEAST_FOR_A_PATTERN = 256  # elements
_MOST_IN_A_PATTERN = 1 << 16
_BUILD_DRAWS = 5
_FAR_MARGIN = 1.0
_DRAWS_FOR_FREQUENCY = 24  # of the build
_DRAWS_FOR_RARE_EVENTS = 72  # of eager
_DRAWS_FOR_SAMENESS = 10
_TYPICAL_SIZE = "typical size"
# By the number of the build's draws: how far its mean size must be from eager's for the next stage, or to be wrong.
_STANDARD_ERRORS = {3: 2.0, 12: 3.5, 48: 7.0}
_MOST_VARIATION = 0.25  # of eager's size. One that varies more may be all rounding error, which differs by backend.
# A build that may not be run again has only its real call to be judged on, which a rare event must not fail.
_SINGLE_DRAW_MARGIN = 10.0
_SINGLE_DRAW_LEAST_ELEMENTS = 256
_SINGLE_DRAW_STATISTICS = ("mean", _TYPICAL_SIZE, "likeness to eager's")
_ELEMENTS = "number of elements"
_NON_FINITE_ELEMENTS = "number of NaN and infinite elements"

Key = tuple[str, str]  # a result's label and a statistic's name
Statistics = dict[Key, float]
Outliers = dict[Key, str]  # "above" or "below"


def judge_by_spread(
    got: Results, eager: Reference, labels: Sequence[str], build: Runner | None, has_drawn: bool
) -> Verdict:
    """Judge the results with these labels.

    Args:
        build: Runs the build again, where that is allowed.
        has_drawn: The build has taken numbers from torch's generator.
    """
    assert eager.random
    undefined = eager.undefined_elements(labels)
    if undefined:  # where the draws decide which elements are written, no two draws can be compared
        other = eager.undefined_elements(undefined, eager.random.with_seed(1))
        varying = [label for label, mask in undefined.items() if label not in other or not mask.equal(other[label])]
        labels = [label for label in labels if label not in varying]
    is_large = are_large(eager.results, labels)
    spread = _Spread(eager, labels, undefined, _PLAIN_DRAWS_FIRST if is_large else 0)
    mine = spread.measure(got)
    random = eager.random

    @functools.cache
    def drawn_again(seed: int) -> Statistics:
        assert build
        return spread.measure(build([random.with_seed(-seed).active()]))

    def lasting_outliers(margin: float, draws: int) -> Outliers:
        """The statistics that are outliers in each of so many draws of the build."""
        outliers = spread.outliers(mine, margin)
        for seed in range(1, draws if build else 1):
            if outliers:
                again = spread.outliers(drawn_again(seed), margin)
                outliers = {key: side for key, side in outliers.items() if key in again}
        return outliers

    def passes_early() -> bool:
        for count, margin in _EARLY_MARGINS.items():
            spread.draw_up_to(count)
            if not lasting_outliers(margin, draws=2):
                return True
        return False

    has_passed = is_large and passes_early()
    if not has_passed:
        spread.draw_up_to(_EAGER_DRAWS)

    # A further run of a large graph is worth its time only if the build drew nothing, or may be replaying a record.
    is_known_to_draw = is_large and has_drawn and eager.device.type == "cpu"
    for label in spread.never_repeated() if build and not is_known_to_draw else ():
        first = _values_of(mine, label)
        if all(_values_of(drawn_again(seed), label) == first for seed in range(1, _DRAWS_FOR_SAMENESS)):
            return Verdict(f"{label} is the same on every call, where each of eager's draws gives another", wrong=True)

    if build is None:
        outliers = spread.outliers(mine, _SINGLE_DRAW_MARGIN)
        outliers = {key: side for key, side in outliers.items() if spread.decides_alone(key)}
    elif has_passed:
        outliers = {}
    else:
        outliers = lasting_outliers(_MARGIN, _BUILD_DRAWS)
        if not (outliers or is_large):
            outliers = _frequent_outliers(spread, mine, drawn_again)
        if not (outliers or is_large):
            for label in _scaled_results(spread, mine, drawn_again):
                return Verdict(f"{label} is of another size than eager's, on average over many draws", wrong=True)

    for (label, name), side in outliers.items():
        reason = f"the {name} of {label} is far {side} that of each of {spread.count} random draws of eager's"
        return Verdict(reason, wrong=True)
    reason = f"it draws random numbers of its own, and its results lie within eager's spread over {spread.count} draws"
    return Verdict(reason, "spread")


def are_large(results: Results, labels: Sequence[str]) -> bool:
    """Whether these results are of a graph whose draws are costly."""
    return sum(numbers_of(results[label]).numel() for label in labels) >= _LARGE


def _frequent_outliers(spread: "_Spread", first: Statistics, drawn_again: Callable[[int], Statistics]) -> Outliers:
    """The statistics that are far outside eager's range in many of the build's draws, though not in all."""
    if not any(spread.outliers(each, _FAR_MARGIN) for each in (first, drawn_again(1), drawn_again(2))):
        return {}
    spread.draw_up_to(_DRAWS_FOR_RARE_EVENTS)
    draws = map(drawn_again, range(1, _DRAWS_FOR_FREQUENCY))
    counts = Counter(item for each in draws for item in spread.outliers(each, _FAR_MARGIN).items())
    return dict(item for item, count in counts.items() if count >= _DRAWS_FOR_FREQUENCY // 3)


def _scaled_results(spread: "_Spread", first: Statistics, drawn_again: Callable[[int], Statistics]) -> list[str]:
    """The labels of the results whose mean size differs from eager's, though single draws lie within its range."""
    keys = [key for key in first if key[1] == _TYPICAL_SIZE]
    for count, least_errors in _STANDARD_ERRORS.items():
        if keys:
            spread.draw_up_to(count)
            draws = [first, *map(drawn_again, range(1, count))]
            keys = [key for key in keys if spread.mean_differs(key, draws, least_errors)]
    return [label for label, _ in keys]


class _Spread:
    """The range of each statistic over eager's draws. Likeness and distance are measured from the first draw."""

    def __init__(
        self, eager: Reference, labels: Sequence[str], undefined: Mapping[str, torch.Tensor], plain_draws: int
    ) -> None:
        self._plain_draws = plain_draws
        self._eager = eager
        self._undefined = undefined
        self._anchors = {label: self._defined(eager.results, label) for label in labels}
        self._scales = {label: typical_size(anchor) or 1.0 for label, anchor in self._anchors.items()}
        self._ranges: dict[Key, tuple[float, float]] = {}
        self._drawn: list[Statistics] = []
        self.count = 0

    def draw_up_to(self, count: int) -> None:
        while self.count < count:
            self.count += 1
            self._drawn.append(self.measure(self._draw(self.count)))
            for key, value in self._drawn[-1].items():
                low, high = self._ranges.get(key, (value, value))
                self._ranges[key] = min(low, value), max(high, value)

    def never_repeated(self) -> list[str]:
        """The labels of the results of which no two draws were alike."""
        return [label for label in self._scales if len({_values_of(each, label) for each in self._drawn}) == self.count]

    def _draw(self, seed: int) -> Results:
        """One more draw. Some round otherwise, since a result that is all rounding error differs by backend."""
        assert self._eager.random
        random = self._eager.random.with_seed(seed)
        if seed <= self._plain_draws:
            return self._eager.run([random.active()])
        mode: AbstractContextManager[Any] | None = None
        if seed % 4 == 0:
            mode = Perturbed(seed // 2)
        elif seed % 8 == 6 and self._eager.has_room_to_widen():
            mode = self._eager.widened()
        if mode:
            with contextlib.suppress(Exception):
                return self._eager.rerun(mode, random)
        return self._eager.run([random.active()])

    def measure(self, results: Results) -> Statistics:
        found = {}
        for label, scale in self._scales.items():
            statistics = _statistics(self._defined(results, label), self._anchors[label], scale)
            found.update({(label, name): value for name, value in statistics.items()})
        zeros = {label: _zeros_in(self._defined(results, label)) for label in self._scales}
        for label, mask in zeros.items():
            if mask is not None:
                # These show a mask that is drawn once for all rows, or anew for the backward.
                in_common = _share(mask[1:] & mask[:-1]) / (_share(mask) or 1.0)
                found[label, "share of zeros that two rows have in common"] = in_common
                first = next(other for other in zeros.values() if other is not None and other.shape == mask.shape)
                found[label, "share of zeros in common with the first such result"] = _share(mask & first)
        return found

    def _defined(self, results: Results, label: str) -> torch.Tensor:
        """A result's numbers, without those that uninitialized memory decides."""
        numbers, mask = numbers_of(results[label]), self._undefined.get(label)
        return numbers if mask is None or mask.shape != numbers.shape else numbers[~mask.to(numbers.device)]

    def outliers(self, statistics: Statistics, margin: float) -> Outliers:
        """The statistics that lie outside eager's range by more than `margin` times its width, and on which side."""
        found = {}
        for key, value in statistics.items():
            low, high = self._ranges.get(key, (-math.inf, math.inf))
            allowance = margin * (high - low) + self._rounding(*key)
            if value < low - allowance:
                found[key] = "below"
            elif value > high + allowance:
                found[key] = "above"
        return found

    def mean_differs(self, key: Key, draws: Sequence[Statistics], least_errors: float) -> bool:
        """Whether the statistic's mean over `draws` is so many standard errors from its mean over eager's."""
        ours = [each.get(key, 0.0) for each in draws]
        eagers = [each.get(key, 0.0) for each in self._drawn]
        if stdev(eagers) > _MOST_VARIATION * fmean(eagers):
            return False
        deviation = max(stdev(ours), stdev(eagers))
        error = deviation * math.sqrt(1 / len(ours) + 1 / len(eagers))
        return abs(fmean(ours) - fmean(eagers)) > least_errors * error + self._rounding(*key)

    def decides_alone(self, key: Key) -> bool:
        """Whether one draw of the statistic is evidence enough: it averages many elements, and is known to vary."""
        label, name = key
        low, high = self._ranges[key]
        is_long = numbers_of(self._eager.results[label]).numel() >= _SINGLE_DRAW_LEAST_ELEMENTS
        return is_long and name in _SINGLE_DRAW_STATISTICS and low < high

    def _rounding(self, label: str, name: str) -> float:
        if name in (_ELEMENTS, _NON_FINITE_ELEMENTS):
            return 0.0
        return 2 * rounding_tolerance(self._eager.origins[label].precision or torch.float32)


def _values_of(statistics: Statistics, label: str) -> tuple[float, ...]:
    return tuple(value for (own, _), value in statistics.items() if own == label)


def _zeros_in(result: torch.Tensor) -> torch.Tensor | None:
    """Which elements of a result's first rows are zero. None for one that is too small for a pattern to show."""
    if result.dim() < 2 or result.numel() < _LEAST_FOR_A_PATTERN:
        return None
    rows = result.flatten(0, -2)
    return rows[: max(2, _MOST_IN_A_PATTERN // rows.shape[1])] == 0 if len(rows) > 1 else None


def _share(mask: torch.Tensor) -> float:
    return float(mask.float().mean())


def _statistics(result: torch.Tensor, anchor: torch.Tensor, scale: float) -> Mapping[str, float]:
    """The statistics of one result. Values are compressed by asinh, so that a few huge ones hide no others."""
    count = result.numel()
    if not count:
        return {_ELEMENTS: 0.0}
    has_anchor = result.shape == anchor.shape
    sums, peaks = [], []
    for values, anchors in chunks(result, anchor if has_anchor else result):
        finite = values.isfinite()
        values, anchors = ((each / scale).nan_to_num(0.0, 0.0, 0.0).asinh().float() for each in (values, anchors))
        distance = (values - anchors).abs()
        terms = (~finite, values.abs() < 1e-3, values, values.abs(), values * anchors.tanh(), distance)
        sums.append(torch.stack([term.sum(dtype=torch.float32) for term in terms]))
        peaks.append(torch.stack([values.max(), -values.min(), distance.max()]))
    not_finite, zeros, total, size, likeness, distances = torch.stack(sums).sum(0).tolist()
    largest, negated_least, furthest = torch.stack(peaks).amax(0).tolist()
    statistics = {
        _ELEMENTS: float(count),
        _NON_FINITE_ELEMENTS: not_finite,
        _TYPICAL_SIZE: size / count,
        "mean": total / count,
        "share of zeros": zeros / count,
        "largest element": largest,
        "least element": -negated_least,
    }
    if result.dtype == torch.int64 and result.dim() and result.shape[-1] > 1:
        statistics["share of repeats in a row"] = _share(result.sort().values.diff() == 0)
    if has_anchor:
        statistics["likeness to eager's"] = likeness / count
        statistics["mean distance from eager's"] = distances / count
        statistics["largest distance from eager's"] = furthest
    return statistics
