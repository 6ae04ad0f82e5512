"""Deciding, over several draws, whether a random graph's gradients miss the slope of its outputs."""

import contextlib
import math
from dataclasses import dataclass

from .compare import Results, is_close
from .randomness import PrivateRandom
from .reference import Reference, Runner
from .slope import has_few_gradients, slope_error

_DRAWS_FOR_SLOPES = 5
_EAGERS_SLOPE_ERROR = 0.004  # beyond this, a step, a detach or rounding makes slopes no evidence
_WRONG_SLOPE_ERROR = 0.015
# In a random direction an error may be small by chance, and a kink may give a large one. So most draws must miss.
_DRAWS_AT_RANDOM = 9
_MISSES_TO_FAIL = 6
_LEAST_MISS = 0.004
_MISS_OVER_EAGERS = 3  # times eager's largest error
_CHANGE_AT_LONGER_STEP = 0.25  # of a real error. Rounding and kinks change with the step's length.


@dataclass
class SlopeCheck:
    """The check of one build's gradients.

    Attributes:
        got: The build's results, with the draws of `random`.
    """

    got: Results
    eager: Reference
    random: PrivateRandom
    build: Runner

    def fails(self) -> bool:
        """Whether the build's gradients miss the slope of its own outputs, where eager's do not."""
        if not self.got.gradients:
            return False
        with contextlib.suppress(Exception):  # the program may not take the moved values
            return self._misses_along_gradients() or self._misses_at_random()
        return False

    def _misses_along_gradients(self) -> bool:
        # On an accelerator eager goes first, since only there can a bad index be kept from the device.
        if not (self._is_on_cpu() or self._eagers_error(self.random, at_random=False) <= _EAGERS_SLOPE_ERROR):
            return False
        error = self._builds_error(self.random, at_random=False, results=self.got)
        if not (abs(error) > _WRONG_SLOPE_ERROR and self._repeats_its_draws()):
            return False
        others = [self.random.with_seed(seed) for seed in range(1, _DRAWS_FOR_SLOPES)]
        if not all(self._eagers_error(each, at_random=False) < _EAGERS_SLOPE_ERROR for each in others):
            return False
        return all(abs(self._builds_error(each, at_random=False)) > _WRONG_SLOPE_ERROR for each in others)

    def _misses_at_random(self) -> bool:
        """A backward that ignores its mask gives the mean gradient, whose error does not show along that gradient."""
        if not has_few_gradients(self.got):
            return False
        if not (self._is_on_cpu() or math.isfinite(self._eagers_error(self.random, at_random=True))):
            return False
        draws = [self.random.with_seed(seed) for seed in range(1, 1 + _DRAWS_AT_RANDOM)]
        misses = []
        for index, each in enumerate(draws):
            error = self._builds_error(each, at_random=True)
            if abs(error) > _LEAST_MISS:
                misses.append((each, error))
            if len(misses) + len(draws[index + 1 :]) < _MISSES_TO_FAIL:
                return False
        bound = _MISS_OVER_EAGERS * max(self._eagers_error(each, at_random=True) for each in draws)
        misses = [(each, error) for each, error in misses if abs(error) > bound and self._is_lasting(each, error)]
        return len(misses) >= _MISSES_TO_FAIL and self._repeats_its_draws()

    def _is_on_cpu(self) -> bool:
        return self.eager.device.type == "cpu"

    def _builds_error(
        self, random: PrivateRandom, *, at_random: bool, steps: int = 1, results: Results | None = None
    ) -> float:
        results = results or self.build([random.again().active()])
        return slope_error(results, lambda step: self.build([random.again().active(), step]), at_random, steps)

    def _eagers_error(self, random: PrivateRandom, *, at_random: bool) -> float:
        results = self.eager.run([random.again().active()])
        return abs(slope_error(results, lambda step: self.eager.rerun(step, random), at_random))

    def _is_lasting(self, random: PrivateRandom, error: float) -> bool:
        at_longer_step = self._builds_error(random, at_random=True, steps=2)
        return abs(at_longer_step - error) < _CHANGE_AT_LONGER_STEP * abs(error)

    def _repeats_its_draws(self) -> bool:
        """A build with a generator of its own does not."""
        again = self.build([self.random.again().active()])
        return all(is_close(again[label], self.got[label]) for label in self.got if label not in self.got.gradients)
