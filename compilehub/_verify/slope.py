"""Checking a random graph's gradients against the slope of the same build's outputs, with the same draws.

That finds a backward which uses other masks than its forward did. Its gradients look like any other draw's.
"""

import contextlib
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


class GradientStep(contextlib.ExitStack):
    """One side of a finite difference: a run whose small inputs are moved along their gradients, with no backward.

    It is passed among the run's modes, and the function that makes the run calls `move` and `keep_outputs`.

    Attributes:
        expected_change: How much the weighted outputs should change, by those gradients.
        outputs: Those of the run that require gradients, by position.
    """

    def __init__(self, results: Results, direction: int) -> None:
        super().__init__()
        self._results = results
        self._direction = direction
        self.expected_change = 0.0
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
        if steepness > 0 and values.is_contiguous() and values.device == gradient.device:
            length = _STEP * max(float(values.norm()), _LEAST_TYPICAL_SIZE * leaf.numel() ** 0.5)
            leaf.data = values.clone().add_(gradient, alpha=self._direction * length / steepness)
            self.callback(setattr, leaf, "data", values)
            self.expected_change += length * steepness

    def keep_outputs(self, outputs: Sequence[Any]) -> None:
        with _torch.without_dispatch_modes():
            roots = {index: each for index, each in enumerate(outputs) if getattr(each, "requires_grad", False)}
            self.outputs = {index: root.detach().clone() for index, root in roots.items()}


def slope_error(results: Results, run: Callable[[GradientStep], object]) -> float:
    """By what share the slope of the outputs differs from what the gradients in `results` say.

    Args:
        run: Makes the call of `results` again, with the same draws.
    """
    up, down = GradientStep(results, 1), GradientStep(results, -1)
    run(up)
    if not up.expected_change:
        return 0.0
    run(down)
    weights = dict(zip(up.outputs, cotangents(up.outputs), strict=True))
    changes = [(up.outputs[index] - down.outputs[index]).mul_(weight.conj()).sum() for index, weight in weights.items()]
    return abs(sum(float(change.real) for change in changes) / (2 * up.expected_change) - 1)
