"""Checking a random graph's gradients against the slope of the same build's outputs, with the same draws.

That finds a backward which uses other masks than its forward did, or none. Its gradients look like any other draw's.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _torch
from .._graphs.tensors import PLAIN_TENSORS
from .compare import Results
from .gradients import cotangents, gradient_label

_STEP = 1e-3  # of a tensor's norm
_LEAST_TYPICAL_SIZE = 0.01  # so that a bias of zeros moves too
_MOST_ELEMENTS = 1 << 18  # of a tensor that is moved
_FIRST_SEED = 1000  # of the random directions, which must differ from the outputs' weights


class GradientStep(contextlib.ExitStack):
    """One side of a finite difference: a run whose small inputs are moved a little, with no backward.

    It is passed among the run's modes, and the function that makes the run calls `move` and `keep_outputs`.

    Args:
        steps: How many steps it goes. The two sides have opposite signs.
        at_random: Move each input in a random direction, and not along its gradient.

    Attributes:
        expected_change: How much the weighted outputs should change, by the gradients in `results`.
        typical_change: The size that `expected_change` has on average, which is the unit of an error.
        outputs: Those of the run that require gradients, by position.
    """

    def __init__(self, results: Results, steps: int, at_random: bool) -> None:
        super().__init__()
        self._results = results
        self._steps = steps
        self._at_random = at_random
        self._seed = _FIRST_SEED
        self.expected_change = 0.0
        self.typical_change = 0.0
        self.outputs: dict[int, torch.Tensor] = {}

    @staticmethod
    def among(modes: Sequence[Any]) -> "GradientStep | None":
        return next((mode for mode in modes if isinstance(mode, GradientStep)), None)

    def move(self, name: str, leaf: torch.Tensor) -> None:
        """Give `leaf` other memory with moved values, until the run ends."""
        gradient = self._results.get(gradient_label(name))
        is_plain = type(leaf) in PLAIN_TENSORS and leaf.dtype in (torch.float32, torch.float64)
        if gradient is None or not is_plain or gradient.layout != torch.strided or leaf.numel() >= _MOST_ELEMENTS:
            return
        values = leaf.detach()
        steepness = float(gradient.norm())
        if not (steepness > 0 and values.is_contiguous() and values.device == gradient.device):
            return
        length = _STEP * abs(self._steps) * max(float(values.norm()), _LEAST_TYPICAL_SIZE * leaf.numel() ** 0.5)
        if self._at_random:
            self._seed += 1
            (direction,) = cotangents({self._seed: values})
            self.typical_change = math.hypot(self.typical_change, length * steepness / leaf.numel() ** 0.5)
        else:
            direction = gradient
            self.typical_change += length * steepness
        shift = direction * (length / float(direction.norm()))
        self.expected_change += float((gradient * shift).sum())
        leaf.data = values.clone().add_(shift, alpha=math.copysign(1, self._steps))
        self.callback(setattr, leaf, "data", values)

    def keep_outputs(self, outputs: Sequence[Any]) -> None:
        with _torch.without_dispatch_modes():
            roots = {index: each for index, each in enumerate(outputs) if getattr(each, "requires_grad", False)}
            self.outputs = {index: root.detach().clone() for index, root in roots.items()}


def has_few_gradients(results: Results) -> bool:
    """Whether a move in a random direction changes the outputs by enough to stand out from rounding."""
    return sum(results[label].numel() for label in results.gradients) < _MOST_ELEMENTS


def slope_error(results: Results, run: Callable[[GradientStep], object], at_random: bool, steps: int = 1) -> float:
    """By what share the slope of the outputs exceeds what the gradients in `results` say. It may be negative.

    Args:
        run: Makes the call of `results` again, with the same draws.
    """
    up, down = GradientStep(results, steps, at_random), GradientStep(results, -steps, at_random)
    run(up)
    if not up.typical_change:
        return 0.0
    run(down)
    weights = dict(zip(up.outputs, cotangents(up.outputs), strict=True))
    changes = [(up.outputs[index] - down.outputs[index]).mul_(weight.conj()).sum() for index, weight in weights.items()]
    change = sum(float(each.real) for each in changes) / 2
    return (change - up.expected_change) / up.typical_change
