"""What one call of a whole model did, and whether two such calls agree. The test kits compare with this."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from .. import _torch
from .arguments import copy_arguments, walk
from .compare import NUDGES, Results, Verdict, coarsest, judge, nudge, plain_tolerance, structural_difference
from .isolation import modules_of, state_kept
from .sample import cotangents

# Makes one call's arguments afresh. The function that it is given is applied to each tensor's values.
Arguments = Callable[[Callable[[torch.Tensor], torch.Tensor]], tuple[Sequence[Any], Mapping[str, Any]]]
Tolerance = tuple[float | None, float | None]  # relative and absolute


def fixed_arguments(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
    """The maker of copies of one call's arguments."""

    def make(edit: Callable[[torch.Tensor], torch.Tensor]) -> tuple[Sequence[Any], Mapping[str, Any]]:
        def edit_in_layout(tensor: torch.Tensor) -> torch.Tensor:
            repeated = tuple(slice(None if step else 1) for step in tensor.stride())  # as after expand()
            if (edited := edit(core := tensor.detach()[repeated])) is core:
                return tensor.requires_grad_(False) if tensor.is_leaf else tensor.detach()
            if edited.stride() != core.stride():
                edited = edited.new_empty_strided(core.shape, core.stride()).copy_(edited)
            return edited if core.shape == tensor.shape else edited.expand(tensor.shape)

        made = copy_arguments({**dict(enumerate(args)), **kwargs}, edit_in_layout)
        return [made.pop(index) for index in range(len(args))], made

    return make


def flatten(value: Any, label: str) -> Iterator[tuple[str, Any]]:
    """The tensors and plain values inside `value`, each with its path after `label`."""
    for path, leaf in walk(value, label):
        if isinstance(leaf, torch.Tensor | int | float | str | torch.dtype | None):
            yield path, leaf
        elif hasattr(leaf, "__array__"):
            yield path, torch.as_tensor(leaf)


def snapshot(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, with copies of the tensors, on the CPU. Of a DTensor, this rank's part."""
    tensors = {k: v.detach() for k, v in values.items() if isinstance(v, torch.Tensor)}
    tensors = {k: (v.to_local() if hasattr(v, "to_local") else v).clone() for k, v in tensors.items()}
    return {**values, **dict(zip(tensors, _torch.to_cpu(list(tensors.values())), strict=True))}


def observe(
    call: Callable[..., Any],
    model: Any,
    arguments: Arguments,
    gradients: bool,
    edit: Callable[[torch.Tensor], torch.Tensor] = lambda values: values,
) -> Results:
    """Outputs, inputs, buffers and gradients after one call. `model`, which `call` runs, is left as it was."""
    leaves: list[torch.Tensor] = []

    def prepare(values: torch.Tensor) -> torch.Tensor:
        if not values.is_floating_point():
            return values
        if not gradients:
            return edit(values)
        leaves.append(edit(values).requires_grad_())
        return leaves[-1].clone()  # a leaf may not be changed in place

    with state_kept(model, attributes=True), torch.set_grad_enabled(gradients):
        owners = [model] if isinstance(model, nn.Module) else modules_of(model)[:1]
        parameters = {name: p for owner in owners for name, p in owner.named_parameters() if p.requires_grad}
        for parameter in parameters.values():
            parameter.grad = None
        args, kwargs = arguments(prepare)
        outputs = dict(flatten(call(*args, **kwargs), "output"))
        after = {**dict(flatten(args, "afterwards, args")), **dict(flatten(kwargs, "afterwards, kwargs"))}
        after |= {f"the buffer {name}": buffer for owner in owners for name, buffer in owner.named_buffers()}
        for path, module in (part for owner in owners for part in owner.named_modules()):
            held = {name: value for name, value in vars(module).items() if type(value) is torch.Tensor}
            after |= {f"the attribute {path}{'.' * bool(path)}{name}": value for name, value in held.items()}
        results = snapshot(outputs | after)
        if gradients:
            tensors = [v.to_local() if hasattr(v, "to_local") else v for v in outputs.values()]
            roots = {i: value for i, value in enumerate(tensors) if getattr(value, "requires_grad", False)}
            if roots:
                torch.autograd.backward(list(roots.values()), cotangents(roots))
            sources = {f"floating-point input {i}": leaf for i, leaf in enumerate(leaves)} | parameters
            found = {name: torch.zeros_like(v) if v.grad is None else v.grad for name, v in sources.items()}
            results |= snapshot({f"the gradient of {name}": gradient for name, gradient in found.items()})
    return results


def precision_of(model: Any, results: Sequence[torch.Tensor]) -> torch.dtype:
    """The coarsest type among `results`, the model's weights and autocast's."""
    weights = [weight for module in modules_of(model) for weight in module.parameters(False)]
    casts = [torch.get_autocast_dtype(name) for name in ("cpu", "cuda") if torch.is_autocast_enabled(name)]
    return coarsest([*(tensor.dtype for tensor in (*results, *weights)), *casts]) or torch.float32


def difference(got: Results, eager: Results, model: Any, arguments: Arguments, gradients: bool) -> str | None:
    """How `got` differs from `eager`, or None. As in the trial, rounding is no difference."""
    precision = precision_of(model, [value for value in eager.values() if isinstance(value, torch.Tensor)])

    def rerun(edit: Callable[[torch.Tensor], torch.Tensor]) -> Results:
        with contextlib.suppress(Exception):
            twin = copy.deepcopy(model) if isinstance(model, nn.Module) else model
            for tensor in (*twin.parameters(), *twin.buffers()) if twin is not model else ():
                tensor.data = edit(tensor.data) if tensor.is_floating_point() else tensor.data
            return observe(twin, twin, arguments, gradients, edit)
        return {}

    def judge_at(precision: torch.dtype) -> Verdict:
        nudged = functools.cache(lambda: [rerun(nudge(number, precision)) for number in range(NUDGES)])
        return judge(got, eager, precision, lambda: rerun(torch.Tensor.double), nudged)

    if (verdict := judge_at(precision)).wrong:  # a coarser type may be in use inside the model alone
        with _torch.listing_ops([], dtypes := [precision]):
            rerun(lambda values: values)
        if (inner := coarsest(dtypes) or precision) != precision:
            verdict = judge_at(inner)
    return verdict.reason if verdict.wrong else None


def difference_beyond(got: Results, eager: Results, tolerance: Tolerance) -> str | None:
    """How `got` differs from `eager` beyond plain tolerances, or None. A tolerance of None follows dtype and scale."""
    if problem := structural_difference(got, eager):
        return problem
    for label, want in eager.items():
        if isinstance(want, torch.Tensor | int | float):
            want, (rtol, atol) = torch.as_tensor(want), tolerance
            usual = plain_tolerance(want.dtype) if want.is_floating_point() else 0.0
            scale = float(want.abs().nanmedian().nan_to_num(0, 0)) if usual and want.numel() else 0.0
            rtol, atol = usual if rtol is None else rtol, usual * max(scale, 0.01) if atol is None else atol
            try:
                torch.testing.assert_close(torch.as_tensor(got[label]), want, rtol=rtol, atol=atol, equal_nan=True)
            except AssertionError as error:
                return f"{label}: {' '.join(str(error).split())}"
    return None
