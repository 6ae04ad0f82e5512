"""A made-up input for a saved build, to tell whether it computes the same on another machine, and as a given model."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from . import trees
from .examples import Example

_MOST_VALUES = 256  # of each output
_LARGEST_INPUT = 1 << 30


def made_for(flat: Callable[..., Any], example: Example) -> dict[str, Any]:
    """A made-up call like `example`, and the answers of the `flat` call of the plain model."""
    recipes = _bounds_of(example.tensors)
    return {"inputs": recipes, "arguments": example.template, "eager": try_answers(flat, recipes)}


def why_other_model(model: torch.nn.Module, convention: Any, stored: Mapping[str, Any], find: Any) -> str | None:
    """How `model` answers the made-up call otherwise than the tuned model did. None too if it cannot be asked."""
    from .export import FlatCall  # only here, as a load without a model is to start quickly

    with contextlib.suppress(Exception), torch.no_grad():
        named = trees.rebuild(stored["arguments"], list(map(_made_up, stored["inputs"])), find=find)
        got = answers(FlatCall(model, convention, Example.of(named)), stored["inputs"])
        if list(map(len, got)) != list(map(len, stored["eager"])):
            return "its outputs have other sizes"
        return why_different(got, stored["eager"], is_exact=True)
    return None


def _bounds_of(tensors: Sequence[torch.Tensor]) -> list[dict[str, Any]]:
    """A recipe for inputs like these. It tells only their shapes, and their ranges to one digit, rounded inward."""
    recipes = []
    for tensor in tensors:
        values = tensor.double().nan_to_num(0, 0, 0) if tensor.numel() else torch.zeros(1)
        low, high = (_to_one_digit(float(end)) for end in (values.min(), values.max()))
        kind = str(tensor.dtype).removeprefix("torch.")
        recipes.append({"shape": list(tensor.shape), "dtype": kind, "device": str(tensor.device), "range": [low, high]})
    return recipes


def answers(run: Callable[..., Any], recipes: Sequence[Any]) -> list[list[float]]:
    """Some of the numbers that a build gives for the made-up input."""
    outputs = [output.detach().flatten() for output in run(*map(_made_up, recipes))]
    return [
        each[:: max(1, math.ceil(len(each) / _MOST_VALUES))].double().nan_to_num(0, 0, 0).tolist() for each in outputs
    ]


def try_answers(run: Callable[..., Any], recipes: Sequence[Any]) -> list[list[float]] | None:
    """The same, or None where the build refuses that input."""
    with contextlib.suppress(Exception):
        return answers(run, recipes)
    return None


def why_different(got: Sequence[Sequence[float]], stored: Sequence[Sequence[float]], is_exact: bool) -> str | None:
    """How the answers differ by more than another processor's rounding explains, or None."""
    for here, there in zip(got, stored, strict=True):
        distance, scale = math.dist(here, there), math.hypot(*there)
        if distance > (1e-3 if is_exact else 1e-2) * scale + 1e-12:
            return f"it computes otherwise here than when it was saved (off by {distance / (scale or 1):.2g})"
    return None


def _to_one_digit(number: float) -> float:
    unit = 10 ** math.floor(math.log10(abs(number))) if number else 1
    return float(math.trunc(number / unit) * unit)


def _made_up(recipe: Any) -> Any:
    dtype, (low, high), count = getattr(torch, recipe["dtype"]), recipe["range"], math.prod(recipe["shape"])
    if count > _LARGEST_INPUT:
        raise ValueError("the stored input is too large")
    shares = (torch.arange(count, device="cpu") * 7919 + 3001) % 1009 / 1008  # the same in every release of torch
    values = low + shares.double() * (high - low)
    return (values if dtype.is_floating_point else values.round()).to(recipe["device"], dtype).view(recipe["shape"])
