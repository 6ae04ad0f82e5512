"""The steps of a generated program, and the eager runs that tell whether a new step is fit to test with."""

import contextlib
import functools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .. import _torch
from .._graphs.tensors import copy_aliased, storage_key
from .._verify.compare import coarsest
from .._verify.gradients import cotangents
from .templates import MOST_ELEMENTS
from .values import eval_source

_MOST_DIMS = 5
_LARGEST_FLOAT = 1e4
_LARGEST_INTEGER = 1 << 30

_input_value = functools.lru_cache(maxsize=256)(eval_source)


class Step(NamedTuple):
    """One line of a generated program. Inputs are named x0, x1 and so on, and the steps' results v0, v1 and so on."""

    source: str
    operator: str
    template: str
    operand: str
    is_output: bool | None  # None: unless a later step uses it

    @property
    def is_in_place(self) -> bool:
        return "_(" in self.source


class EagerRun:
    """A run of some steps in eager.

    Args:
        inputs: The source text of each input, by name.
        noise: The relative amount by which each input and result is moved, as rounding might move it.

    Attributes:
        values: The inputs and results, by name.
        dispatched: The operators that the last step ran.
    """

    def __init__(self, inputs: Mapping[str, str], steps: Sequence[Step], noise: float = 0.0) -> None:
        self._inputs = inputs
        self._steps = steps
        self._noise = noise
        self._generator = torch.Generator().manual_seed(0)
        self._leaves = {name: self._make_leaf(source) for name, source in inputs.items()}
        self.values = dict(self._leaves)
        self.dispatched: list[Any] = []
        for index, step in enumerate(steps):
            lists_operators = index == len(steps) - 1 and not noise
            with _torch.listing_ops(self.dispatched) if lists_operators else contextlib.nullcontext():
                value = eval_source(step.source, **self.values)
            is_alias = storage_key(value) in map(storage_key, self.values.values())
            self.values[f"v{index}"] = value if is_alias else self._perturb(value)

    def _make_leaf(self, source: str) -> torch.Tensor:
        (copy,) = copy_aliased([_input_value(source)])
        leaf = self._perturb(copy)
        return leaf.requires_grad_(leaf.is_floating_point())

    def _perturb(self, value: torch.Tensor) -> torch.Tensor:
        if not (self._noise and value.is_floating_point()):
            return value
        factors = 1 + self._noise * torch.randn(value.shape, generator=self._generator)
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype).copy_(value * factors)

    def is_sound(self, dtypes: Collection[torch.dtype]) -> bool:
        """Whether the last step is defined, leaves the inputs alone, and gives what no rounding could much change."""
        *_, last = self.values.values()
        if last.dtype not in (*dtypes, torch.int64, torch.bool):
            return False
        if not 0 < last.numel() <= MOST_ELEMENTS or last.dim() > _MOST_DIMS:
            return False
        if self._steps[-1].is_in_place and not self._is_safe_to_write(last):
            return False
        return self._is_well_conditioned()

    def _is_safe_to_write(self, target: torch.Tensor) -> bool:
        """Whether the tensor that the last step writes to overlaps no input, no other operand, and not itself."""
        storage = storage_key(target)
        operands = set(re.findall(r"\b[vx]\d+\b", self._steps[-1].source))
        aliases = [name for name in operands if storage_key(self.values[name]) == storage]
        if len(aliases) > 1 or _overlaps_itself(target):
            return False
        return storage not in map(storage_key, self._leaves.values())

    def _is_well_conditioned(self) -> bool:
        """Whether the results and gradients are moderate, and hardly move under noise of the size of rounding."""
        results = self._results_and_gradients()
        if not all(map(_is_moderate, results)):
            return False
        precision = coarsest(value.dtype for value in self.values.values()) or torch.float32
        noise = max(1e-5, 2 * torch.finfo(precision).eps)
        tolerance = min(1000 * noise, 0.2)
        for signed_noise in (noise, -noise):
            perturbed = EagerRun(self._inputs, self._steps, signed_noise)._results_and_gradients()
            if not all(_is_near(*pair, tolerance) for pair in zip(results, perturbed, strict=True)):
                return False
        return True

    def _results_and_gradients(self) -> list[torch.Tensor]:
        results = [value for name, value in self.values.items() if name not in self._leaves]
        roots = {index: value for index, value in enumerate(results) if value.requires_grad}
        if roots:
            leaves = [leaf for leaf in self._leaves.values() if leaf.requires_grad]
            results += torch.autograd.grad(list(roots.values()), leaves, cotangents(roots), materialize_grads=True)
        return [value.detach() for value in results]


def _is_moderate(value: torch.Tensor) -> bool:
    limit = _LARGEST_FLOAT if value.is_floating_point() else _LARGEST_INTEGER
    return bool(value.double().abs().max() < limit)


def _is_near(value: torch.Tensor, perturbed: torch.Tensor, tolerance: float) -> bool:
    """Whether floats differ by at most `tolerance` of the largest, and other values not at all."""
    error = (value.double() - perturbed.double()).abs().max()
    allowed = tolerance * value.double().abs().max() if value.is_floating_point() else 0
    return bool(error <= allowed)


def _overlaps_itself(tensor: torch.Tensor) -> bool:
    offsets = torch.arange(tensor.untyped_storage().nbytes()).as_strided(tensor.shape, tensor.stride())
    return len(offsets.unique()) < tensor.numel()
