"""The CPU route: inputs move to the CPU, a CPU server runs the graph, and results and changes move back."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .. import _torch
from .._graphs.graph import Graph
from .._graphs.tensors import alias_groups, byte_span

# By the device's storage, so that a copy dies with its weight: {(offset, shape, strides, dtype): (version, copy)}.
_weight_copies: weakref.WeakKeyDictionary[Any, dict[Any, tuple[int, torch.Tensor]]] = weakref.WeakKeyDictionary()


def through_cpu(graph: Graph, serve_on_cpu: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any) -> Any:
        moved = move_to_cpu(graph, args)
        try:
            outputs = serve_on_cpu(*moved)
        finally:  # eager, too, keeps the changes made before an error
            for index in graph.mutated:
                if moved[index] is not args[index]:
                    with torch.set_grad_enabled(
                        torch.is_grad_enabled() and not moved[index].is_leaf and not _is_parameter(args[index])
                    ):
                        args[index].copy_(moved[index])
        originals = {id(copy): original for copy, original in zip(moved, args, strict=True)}
        return tuple(
            value if device is None else originals[id(value)] if id(value) in originals else value.to(device)
            for value, device in zip(outputs, graph.output_devices, strict=True)
        )

    return run


def move_to_cpu(graph: Graph, args: Sequence[Any]) -> list[Any]:
    moved = list(args)
    for group in alias_groups(args) if graph.mutated else ():
        # Aliasing can be seen only through a change.
        if len(group) > 1 and not graph.mutated.isdisjoint(group) and not args[group[0]].is_cpu:
            for index, copy in zip(group, _move_aliased([args[index] for index in group]), strict=True):
                moved[index] = copy
    if graph.facts.needs_grad:
        _weight_copies.clear()  # a step follows, which may write through .data
    reusable = () if graph.facts.needs_grad else set(graph.weights)
    for index, value in enumerate(moved):
        if isinstance(value, torch.Tensor) and not value.is_cpu:
            moved[index] = _weight_on_cpu(value) if index in reusable else _move(value)
    return moved


def _is_parameter(tensor: torch.Tensor) -> bool:
    return tensor.is_leaf and tensor.requires_grad


def _move(tensor: torch.Tensor) -> torch.Tensor:
    copy = tensor.to("cpu")
    if 0 in tensor.stride() or copy.stride() == tensor.stride():
        return copy if copy.stride() == tensor.stride() else copy.contiguous()
    # The graph was traced for these strides, gaps included.
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu").copy_(copy)


def _move_aliased(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    end = byte_span(tensors)[1]
    memory = torch.empty(end + -end % 16, dtype=torch.uint8, device="cpu").untyped_storage()
    bases = {dtype: torch.empty(0, dtype=dtype, device="cpu").set_(memory) for dtype in {t.dtype for t in tensors}}
    views = []
    for tensor in tensors:
        layout = (tensor.shape, tensor.stride(), tensor.storage_offset())
        bases[tensor.dtype].as_strided(*layout).copy_(tensor.to("cpu"))
        views.append((bases[tensor.dtype], layout))
    return [base.as_strided(*layout) for base, layout in views]


def _weight_on_cpu(weight: torch.Tensor) -> torch.Tensor:
    version = _torch.version(weight)
    # Normalization layers update their vectors of statistics without counting it.
    if version is None or (weight.dim() <= 1 and not isinstance(weight, torch.nn.Parameter)):
        return _move(weight)
    _forget_at_each_step()
    copies = _weight_copies.setdefault(weight.untyped_storage(), {})
    key = (weight.storage_offset(), weight.shape, weight.stride(), weight.dtype)
    entry = copies.get(key)
    if entry is None or entry[0] != version:
        with torch.inference_mode(False):
            entry = copies[key] = (version, _move(weight.detach()))
    return entry[1]


@functools.cache
def _forget_at_each_step() -> None:
    # Fused optimizers do not count their changes either.
    register_optimizer_step_post_hook(lambda *_: _weight_copies.clear())
