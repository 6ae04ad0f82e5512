"""A made-up input for a saved build, to tell whether it computes the same on another machine, and as a given model."""

import contextlib
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._errors import summarize
from .._graphs.tensors import name_of_dtype
from .._verify.compare import coarsest, plain_tolerance
from .._verify.verdict import Verdict
from .arguments import is_from_library
from .examples import Example
from .flat_call import FlatCall
from .operations import checksum_of_call, checksum_with_libraries
from .reads import Instructions, record_call
from .trees import NotCovered
from .watcher import ModelWatcher

Answers = Sequence[Sequence[float]]  # some of each output's numbers

_MOST_VALUES = 256  # of each output
_LARGEST_INPUT = 1 << 30
_MOST_COLUMNS = 64  # of an integer tensor, that get ranges of their own
_LEAST_TOLERANCE = 1e-3
_ROUGH_TOLERANCE = 1e-2  # for a less precise build, or where TF32 may be used


def made_for(flat: FlatCall, example: Example) -> dict[str, Any]:
    """A made-up call like `example`, and the plain model's answers to it."""
    recipes = list(map(_recipe_for, example.tensors))
    dtypes = [tensor.dtype for tensor in (*example.tensors, *flat.model.parameters())]
    precision = name_of_dtype(coarsest(dtypes) or torch.float32)
    answers = try_answers(flat, recipes)
    stored = {"inputs": recipes, "arguments": example.template, "eager": answers, "dtype": precision}
    if answers is not None:
        stored["operations"] = checksum_of_call(flat, list(map(made_up, recipes)))
        stored["all_operations"] = checksum_with_libraries(flat, list(map(made_up, recipes)))
        stored["libraries"] = _libraries_run_by(lambda: _answers(flat, recipes))
    return stored


def _libraries_run_by(call: Callable[[], object]) -> dict[str, str]:
    """The release of each model library whose code a call runs."""
    modules = {str(namespace.get("__name__")) for _, namespace in record_call(call).code.with_globals()}
    packages = {module.partition(".")[0] for module in modules if is_from_library(module)}
    return {package: _release_of(package) for package in sorted(packages)}


def _release_of(package: str) -> str:
    return str(getattr(sys.modules.get(package), "__version__", "of no known release"))


def judge(run: Callable[..., Any], stored: Mapping[str, Any], is_exact: bool) -> Verdict:
    """Judge a loaded build by the answers that it gave when it was saved."""
    check: Any = "full" if is_exact else "none"  # as it was found when it was tuned
    if not stored["outputs"]:
        return Verdict("it has no replay", check)
    difference = _difference(_answers(run, stored["inputs"]), stored["outputs"], stored, is_exact)
    if difference:
        return Verdict(f"{difference}; tune the model on this machine", wrong=True)
    return Verdict("its replay agrees", check)


def why_other_model(
    flat: FlatCall, stored: Mapping[str, Any], watcher: ModelWatcher, branches: Instructions
) -> str | None:
    """How the model answers the made-up call otherwise than the tuned one did.

    `watcher` learns what the call reads, and `branches` gets the instructions that it runs.
    """
    got: list[Answers] = []
    try:
        _answers(flat, stored["inputs"])  # a library may set something up the first time
        scratch = flat.signature.scratch_buffers(flat.model)
        reads = record_call(lambda: got.append(_answers(flat, stored["inputs"])), scratch)
        watcher.add(reads, flat.code_of_arguments())
    except NotCovered as reason:
        return str(reason)
    except Exception as error:
        return f"it raises {summarize(error, 150)} for an input that the saved one took"
    branches.update(reads.instructions)
    if list(map(len, got[0])) != list(map(len, stored["eager"])):
        return "its outputs have other sizes"
    return _difference(got[0], stored["eager"], stored, is_exact=True)


def why_other_operations(flat: FlatCall, stored: Mapping[str, Any]) -> str | None:
    """Why the model's operations for the made-up call are not those of the tuned one, or None."""
    saved = stored.get("operations")
    if not saved:
        return None
    checksums = checksum_of_call(flat, list(map(made_up, stored["inputs"])))
    if any(saved.get(name, checksum) != checksum for name, checksum in checksums.items()):
        return "its call runs other operations, or gives them other numbers"
    return None


def why_other_libraries(flat: FlatCall, stored: Mapping[str, Any]) -> str | None:
    """Why torch's layers or a model library may compute otherwise than when the model was tuned, or None.

    A library's new release may branch at any size, so one call cannot vouch for it. Format 1 has no such record.
    """
    remedy = "tune and save the model again"
    for package, release in stored.get("libraries", {}).items():
        if release != _release_of(package):
            return f"it was saved with {package} {release}, and this is {package} {_release_of(package)}; {remedy}"
    saved = stored.get("all_operations")
    if saved and saved != checksum_with_libraries(flat, list(map(made_up, stored["inputs"]))):
        return f"torch's layers or a model library run other operations than when it was saved; {remedy}"
    return None


def try_answers(run: Callable[..., Any], recipes: Sequence[Any]) -> Answers | None:
    """What `run` gives for the made-up input, or None where it refuses that."""
    with contextlib.suppress(Exception):
        return _answers(run, recipes)
    return None


def _answers(run: Callable[..., Any], recipes: Sequence[Any]) -> Answers:
    outputs = [output.detach().flatten() for output in run(*map(made_up, recipes))]
    samples = [each[:: max(1, math.ceil(len(each) / _MOST_VALUES))] for each in outputs]
    return [each.cpu().double().nan_to_num(0, 0, 0).tolist() for each in samples]


def _difference(got: Answers, saved: Answers, stored: Mapping[str, Any], is_exact: bool) -> str | None:
    """How the answers differ by more than another processor's rounding explains, or None."""
    names = [stored.get("dtype", "float32"), *(recipe["dtype"] for recipe in stored["inputs"])]
    precision = coarsest(getattr(torch, name) for name in names) or torch.float32
    may_use_tf32 = any(recipe["device"] != "cpu" for recipe in stored["inputs"])
    tolerance = max(plain_tolerance(precision), _LEAST_TOLERANCE if is_exact and not may_use_tf32 else _ROUGH_TOLERANCE)
    for here, there in zip(got, saved, strict=True):
        distance = math.dist(here, there)
        scale = math.hypot(*there)
        if distance > tolerance * scale + 1e-12:
            return f"it computes otherwise here than when it was saved (off by {distance / (scale or 1):.2g})"
    return None


def _recipe_for(tensor: torch.Tensor) -> dict[str, Any]:
    """A recipe for an input like this. It tells only the shape, and the range to one digit, rounded inward."""
    values = tensor.cpu().double().nan_to_num(0, 0, 0) if tensor.numel() else torch.zeros(1)
    kind = name_of_dtype(tensor.dtype)
    recipe = {"shape": list(tensor.shape), "dtype": kind, "device": str(tensor.device), "range": _range_of(values)}
    if values.dim() > 1 and not tensor.is_floating_point() and values.shape[-1] <= _MOST_COLUMNS:
        recipe["columns"] = list(map(_range_of, values.unbind(-1)))  # each may index a table of its own
    return recipe


def _range_of(values: torch.Tensor) -> list[float]:
    return [_to_one_digit(float(end)) for end in values.aminmax()]


def _to_one_digit(number: float) -> float:
    unit = 10 ** math.floor(math.log10(abs(number))) if number else 1
    return float(math.trunc(number / unit) * unit)


def made_up(recipe: Mapping[str, Any]) -> torch.Tensor:
    """The tensor that a recipe describes."""
    dtype = getattr(torch, recipe["dtype"])
    count = math.prod(recipe["shape"])
    if count > _LARGEST_INPUT:
        raise ValueError("the stored input is too large")
    low, high = torch.tensor(recipe.get("columns", recipe["range"]), dtype=torch.float64, device="cpu").unbind(-1)
    shares = (torch.arange(count, device="cpu") * 7919 + 3001) % 1009 / 1008  # the same in every release of torch
    values = low + shares.double().view(recipe["shape"]) * (high - low)
    return (values if dtype.is_floating_point else values.round()).to(dtype).to(recipe["device"])
