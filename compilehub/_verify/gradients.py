"""Running a backward of our own, whose gradients reach neither the user's `.grad` nor their hooks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .. import _torch
from .compare import compares_on

_MOST_DRAWN = 65_521  # a prime, so that rows differ where the numbers repeat
_FOLD_FROM = 1 << 18
_RUN_LENGTH = 32


def cotangents(roots: Mapping[int, torch.Tensor]) -> list[torch.Tensor]:
    """Random weights for the outputs, since under a plain sum many gradients vanish. They are exact in every type."""
    with _torch.without_dispatch_modes():
        return [_cotangent(seed, root) for seed, root in roots.items()]


def _cotangent(seed: int, root: torch.Tensor) -> torch.Tensor:
    count = root.numel()
    generator = torch.Generator().manual_seed(seed)
    drawn = torch.randint(-16, 17, (min(count, _MOST_DRAWN),), generator=generator, dtype=torch.int8, device="cpu")
    weights = drawn.to(root.dtype).add_(0.5).div_(16)
    if count == 1:  # a loss's own gradient is 1, so a backward that assumes its sign would pass with a positive one
        weights = weights * -1 if drawn.item() >= 0 else weights
    if root.is_complex():
        weights = weights + 1j * weights.flip(0)
    if count > _MOST_DRAWN:
        weights = weights.to(root.device if compares_on(root.device) else "cpu")
        weights = weights.repeat(math.ceil(count / _MOST_DRAWN))[:count]
    return weights.view(root.shape).to(root.device)


def gradients_of(outputs: Sequence[Any], leaves: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """The gradient of each leaf, for random weights of the outputs."""
    roots = {i: value for i, value in enumerate(outputs) if isinstance(value, torch.Tensor) and value.requires_grad}
    if not roots:
        return [torch.zeros_like(leaf) for leaf in leaves]
    with _torch.private_backward():
        return torch.autograd.grad([*roots.values()], leaves, cotangents(roots), materialize_grads=True)


def gradient_label(name: str) -> str:
    """The label, among a run's results, of the gradient of the input or weight `name`."""
    return f"the gradient of {name}"


def folded(label: str, gradient: torch.Tensor) -> dict[str, torch.Tensor]:
    """A large gradient as signed sums of its runs, so that a trial does not hold two sets of gradients at once."""
    if gradient.numel() < _FOLD_FROM or gradient.numel() % _RUN_LENGTH or gradient.layout != torch.strided:
        return {label: gradient}
    signs = _cotangent(0, gradient.new_empty(_RUN_LENGTH)).sgn()  # plain sums would cancel, as after a softmax
    with _torch.private_backward():
        runs = gradient.reshape(-1, _RUN_LENGTH)
        sums = runs @ signs
        not_finite = gradient.new_zeros((), dtype=torch.int64)
        if not sums.isfinite().all():  # one such element would hide the rest of its run
            sums = runs.nan_to_num(0, 0, 0) @ signs
            not_finite = runs.isfinite().logical_not().sum()
    return {
        f"{label}, summed in runs of {_RUN_LENGTH},": sums,
        f"the number of NaN and infinite elements in {label}": not_finite,
    }


class NotALeaf(torch.autograd.Function):
    """The identity, whose result may be changed in place."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient
