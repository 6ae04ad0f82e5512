"""What one call of a whole model did, and whether two such calls agree. The test kits compare with this."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy
import torch
from torch import nn

from .. import _torch
from .._graphs.tensors import storage_key, unexpanded
from .._util.containers import walk
from .arguments import copy_arguments
from .carried import Carried
from .compare import Results, coarsest, local, plain_tolerance, structural_difference
from .gradients import cotangents, gradient_label
from .judge import judge
from .reach import modules_of
from .reference import Modes, Reference
from .slope import GradientStep
from .state import Snapshot, random_state_kept

Edit = Callable[[torch.Tensor], torch.Tensor]
# Makes one call's arguments afresh. The function that it is given is applied to each tensor's values.
Arguments = Callable[..., tuple[Sequence[Any], Mapping[str, Any]]]
Tolerance = tuple[float | None, float | None]  # relative and absolute


def fixed_arguments(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
    """The maker of copies of one call's arguments. It may also be given what earlier calls left in them.

    Where some of the tensors require gradients, only those are edited.
    """
    has_marks = any(tensor.requires_grad for tensor in _torch.tensors_in((args, kwargs)))

    def make(edit: Edit, carried: Carried | None = None) -> tuple[Sequence[Any], Mapping[str, Any]]:
        def edit_in_layout(tensor: torch.Tensor) -> torch.Tensor:
            if has_marks and not tensor.requires_grad:
                return tensor
            core = tensor.detach()[unexpanded(tensor)]
            edited = edit(core)
            if edited is core:
                return tensor.requires_grad_(False) if tensor.is_leaf else tensor.detach()
            if edited.stride() != core.stride():
                edited = edited.new_empty_strided(core.shape, core.stride()).copy_(edited)
            return edited if core.shape == tensor.shape else edited.expand(tensor.shape)

        copy = carried.copy_arguments if carried else copy_arguments
        made = copy({**dict(enumerate(args)), **kwargs}, edit_in_layout)
        return [made.pop(index) for index in range(len(args))], made

    return make


def flatten(value: Any, label: str) -> Iterator[tuple[str, Any]]:
    """The tensors and plain values inside `value`, each with its path after `label`."""
    for path, leaf in walk(value, label):
        if isinstance(leaf, torch.Tensor | int | float | str | torch.dtype | None):
            yield path, leaf
        elif hasattr(leaf, "__array__"):
            yield path, torch.as_tensor(leaf)


def snapshot(values: Mapping[str, Any]) -> Results:
    """`values`, with copies of the tensors."""
    results = Results()
    results.add(values, copy=True)
    return results


def observe(call: Callable[..., Any], model: Any, arguments: Arguments, gradients: bool, modes: Modes = ()) -> Results:
    """Outputs, inputs, state and gradients after one call. `model`, which `call` runs, is left as it was."""
    before = Snapshot(model)
    with random_state_kept(before):
        try:
            return observe_from(before, call, model, arguments, gradients, modes)[0]
        finally:
            before.restore()


def observe_from(
    before: Snapshot, call: Callable[..., Any], model: Any, arguments: Arguments, gradients: bool, modes: Modes
) -> tuple[Results, Snapshot]:
    """The results of one call of `model`, which is in the state `before`, and the state that the call leaves it in."""
    leaves: list[torch.Tensor] = []
    weights = {path: each for path, each in before.tensors.items() if each.is_leaf and each.requires_grad}
    step = GradientStep.among(modes)

    def prepare(values: torch.Tensor) -> torch.Tensor:
        if not (gradients and values.is_floating_point()):
            return values
        if step:
            step.move(f"floating-point input {len(leaves)}", values)
        leaves.append(values.requires_grad_())
        return values.clone()  # a leaf may not be changed in place

    with torch.set_grad_enabled(gradients), contextlib.ExitStack() as stack:
        args, kwargs = arguments(prepare)
        given = snapshot(_flatten_arguments(args, kwargs))
        for mode in modes:
            stack.enter_context(mode)
        if step:
            for path, weight in weights.items():
                step.move(path, weight)
        returned = call(*args, **kwargs)
        with _torch.without_dispatch_modes():
            outputs = dict(flatten(returned, "output"))
            results = snapshot(outputs | _flatten_arguments(args, kwargs))
            results.before.update({label: value for label, value in given.items() if torch.is_tensor(value)})
            after = Snapshot(model, weights=before.has_weights, like=before)
            _add_state(results, before, after)
        if step:
            step.keep_outputs(list(outputs.values()))
        elif gradients:
            sources = {f"floating-point input {number}": leaf for number, leaf in enumerate(leaves)}
            found = _backward(list(outputs.values()), sources | weights)
            stack.close()
            results.add(found, copy=True)
            results.gradients.update(found)
    return results, after


def _flatten_arguments(args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {**dict(flatten(args, "afterwards, args")), **dict(flatten(kwargs, "afterwards, kwargs"))}


def _add_state(results: Results, before: Snapshot, after: Snapshot) -> None:
    """Add each tensor that the model holds after a call, and each number or array that the call has changed."""
    for path, value in after.numbers.items():
        is_array = isinstance(value, numpy.ndarray)
        if is_array and value.dtype.kind not in "biuf":
            continue
        if not _is_same_number(value, before.numbers.get(path)):
            results.add({f"the attribute {path}": torch.from_numpy(value.copy()) if is_array else value})
    buffers = {id(buffer) for module in after.modules for buffer in module.buffers(recurse=False)}
    for path, tensor in after.tensors.items():
        values = after.value_of(tensor)
        if values is None:
            continue
        kind = "weight" if isinstance(tensor, nn.Parameter) else "buffer" if id(tensor) in buffers else "attribute"
        label = f"the {kind} {path}"
        results[label] = values
        results.storages[label] = storage_key(local(tensor))
        earlier = before.value_of(before.tensors[path]) if path in before.tensors else None
        if earlier is not None:
            results.before[label] = earlier


def _is_same_number(now: Any, earlier: Any) -> bool:
    if isinstance(now, numpy.ndarray) and isinstance(earlier, numpy.ndarray):
        return bool(now.tobytes() == earlier.tobytes())
    return repr(now) == repr(earlier)  # which holds for NaN too


def _backward(outputs: Sequence[Any], sources: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The gradient of each source, by label. It goes through `.grad`, as DDP's and FSDP's hooks need."""
    tensors = [value.to_local() if hasattr(value, "to_local") else value for value in outputs]
    roots = {index: value for index, value in enumerate(tensors) if getattr(value, "requires_grad", False)}
    if roots:
        for source in sources.values():
            source.grad = None
        with torch.autograd.set_multithreading_enabled(False):
            torch.autograd.backward(list(roots.values()), cotangents(roots))
    found = {name: torch.zeros_like(each) if each.grad is None else each.grad for name, each in sources.items()}
    return {gradient_label(name): gradient for name, gradient in found.items()}


def precision_of(model: Any, results: Sequence[torch.Tensor]) -> torch.dtype:
    """The coarsest type among `results`, the model's weights and autocast's."""
    weights = [weight for module in modules_of(model) for weight in module.parameters(False)]
    casts = [torch.get_autocast_dtype(name) for name in ("cpu", "cuda") if torch.is_autocast_enabled(name)]
    return coarsest([*(tensor.dtype for tensor in (*results, *weights)), *casts]) or torch.float32


def difference(got: Results, eager: Results, model: Any, arguments: Arguments, gradients: bool) -> str | None:
    """How `got` differs from `eager`, or None. As in the trial, rounding is no difference."""
    verdict = judge(got, Reference(eager, lambda modes: observe(model, model, arguments, gradients, modes)))
    return verdict.reason if verdict.rejects else None


def difference_beyond(got: Mapping[str, Any], eager: Mapping[str, Any], tolerance: Tolerance) -> str | None:
    """How `got` differs from `eager` beyond plain tolerances, or None. A tolerance of None follows dtype and scale."""
    problem = structural_difference(got, eager)
    if problem:
        return problem
    for label, want in eager.items():
        if isinstance(want, torch.Tensor | int | float) and want is not got[label]:
            want = torch.as_tensor(want)
            rtol, atol = _with_defaults(tolerance, want)
            try:
                torch.testing.assert_close(torch.as_tensor(got[label]), want, rtol=rtol, atol=atol, equal_nan=True)
            except AssertionError as error:
                return f"{label}: {' '.join(str(error).split())}"
    return None


def _with_defaults(tolerance: Tolerance, want: torch.Tensor) -> tuple[float, float]:
    rtol, atol = tolerance
    usual = plain_tolerance(want.dtype) if want.is_floating_point() else 0.0
    if rtol is None:
        rtol = usual
    if atol is None:
        scale = float(want.abs().nanmedian().nan_to_num(0, 0)) if usual and want.numel() else 0.0
        atol = usual * max(scale, 0.01)
    return rtol, atol
