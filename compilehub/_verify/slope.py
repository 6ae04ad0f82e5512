"""Checking a random graph's gradients against the slope of the same build's outputs, with the same draws.

That finds a backward which uses other masks than its forward did. Its gradients look like any other draw's.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _torch
from .compare import Results
from .gradients import cotangents

_STEP = 1e-3  # of a tensor's norm
_LEAST_TYPICAL_SIZE = 0.01  # so that a bias of zeros moves too
_MOST_ELEMENTS = 1 << 18  # of a tensor that is moved


class Step(contextlib.ExitStack):
    """A mode of one run: its small inputs move along their gradients, and its outputs are kept in place of a backward.

    Attributes:
        rise: How much the weighted outputs should change, by those gradients.
        outputs: Those of the run that require gradients, by position.
    """

    def __init__(self, results: Results, direction: int) -> None:
        super().__init__()
        self._results = results
        self._direction = direction
        self.rise = 0.0
        self.outputs: dict[int, torch.Tensor] = {}

    @staticmethod
    def among(modes: Sequence[Any]) -> "Step | None":
        return next((mode for mode in modes if isinstance(mode, Step)), None)

    def move(self, name: str, leaf: torch.Tensor) -> None:
        """Give `leaf` other memory with moved values, until the run ends."""
        gradient = self._results.get(f"the gradient of {name}")
        is_plain = type(leaf) in (torch.Tensor, torch.nn.Parameter) and leaf.dtype in (torch.float32, torch.float64)
        if gradient is None or not is_plain or gradient.layout != torch.strided or leaf.numel() >= _MOST_ELEMENTS:
            return
        values = leaf.detach()
        steepness = float(gradient.norm())
        if steepness > 0 and values.is_contiguous() and values.device == gradient.device:
            length = _STEP * max(float(values.norm()), _LEAST_TYPICAL_SIZE * leaf.numel() ** 0.5)
            leaf.data = values.clone().add_(gradient, alpha=self._direction * length / steepness)
            self.callback(setattr, leaf, "data", values)
            self.rise += length * steepness

    def keep(self, outputs: Sequence[Any]) -> None:
        with _torch.without_dispatch_modes():
            roots = {index: each for index, each in enumerate(outputs) if getattr(each, "requires_grad", False)}
            self.outputs = {index: root.detach().clone() for index, root in roots.items()}


def slope_error(results: Results, run: Callable[[Step], object]) -> float:
    """By what share the slope of the outputs differs from what the gradients in `results` say.

    Args:
        run: It makes the call of `results` again, with the same draws.
    """
    up, down = Step(results, 1), Step(results, -1)
    run(up)
    if not up.rise:
        return 0.0
    run(down)
    weights = dict(zip(up.outputs, cotangents(up.outputs), strict=True))
    rises = [(up.outputs[index] - down.outputs[index]).mul_(weight.conj()).sum() for index, weight in weights.items()]
    return abs(sum(float(rise.real) for rise in rises) / (2 * up.rise) - 1)
