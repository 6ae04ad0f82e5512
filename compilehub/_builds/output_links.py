"""Autograd edges between a compiled graph's outputs, where eager computes one from another.

A link carries nothing unless a hook, `retain_grad` or `autograd.grad` reads the earlier output's gradient. Then it
adds the later one's share just above that output, and takes it away again just below, since the compiled backward
counts that share itself.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _torch
from .._graphs.graph import Graph
from .observed_outputs import Observer

Between = Callable[[int, torch.Tensor, Sequence[int]], Sequence[Any]]  # an output, its gradient, and the earlier ones


def link_outputs(graph: Graph, outputs: Sequence[Any], between: Between) -> Sequence[Any]:
    """The outputs, with those of `graph.links` in new tensors that have the edges. A changed input stays itself."""
    if not graph.links:
        return outputs
    below = list(outputs)
    above = list(outputs)
    observers: dict[int, Observer] = {}
    sources = frozenset().union(*graph.links.values())
    linked: dict[int, int] = {}  # by the id of each output so far, its position
    for index, earlier in graph.links.items():
        output = outputs[index]
        base = linked.get(id(_torch.base_of(output)))
        ends = [end[other] for other in earlier for end in (above, below)]
        shares = functools.partial(_shares, between, index, {other: observers[other] for other in earlier})
        is_input = index >= len(outputs) - len(graph.changed)
        if base is not None and not is_input:  # it stays a view, so that a change in place reaches both
            below[index] = above[index] = above[base].as_strided(output.shape, output.stride(), output.storage_offset())
        elif earlier:
            below[index] = above[index] = (_LinkInPlace if is_input else _Link).apply(shares, output, *ends)
        if index in sources:
            if is_input:
                below[index] = _Link.apply(None, output)
                _LinkInPlace.apply(None, output)
            elif _torch.base_of(below[index]) is below[index]:
                above[index] = _Link.apply(None, below[index])
            else:
                above[index] = below[index].view_as(output)
            observers[index] = Observer(above[index])
        linked[id(output)] = index
    return tuple(above)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _shares(between: Between, index: int, observers: dict[int, Observer], gradient: Any) -> list[Any]:
    """For each earlier output, the gradients of the ends above and below it."""
    observed = [other for other, observer in observers.items() if gradient is not None and observer.is_observed()]
    found = dict(zip(observed, between(index, gradient, observed), strict=True)) if observed else {}
    shares = [found.get(other) for other in observers]
    return [end for share in shares for end in (share, None if share is None else -share)]


class _Link(torch.autograd.Function):
    """The identity on one tensor, whose backward also gives `shares` of its gradient to others."""

    @staticmethod
    def forward(ctx: Any, shares: Any, tensor: torch.Tensor, *ends: torch.Tensor) -> torch.Tensor:
        ctx.set_materialize_grads(False)
        ctx.shares = shares
        return tensor.detach()  # the tensor itself would come back as a view that may not be changed in place

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        return None, gradient, *(ctx.shares(gradient) if ctx.shares else ())


class _LinkInPlace(_Link):
    """The same, after which the tensor itself has the edges."""

    @staticmethod
    def forward(ctx: Any, shares: Any, tensor: torch.Tensor, *ends: torch.Tensor) -> torch.Tensor:
        ctx.shares = shares
        ctx.mark_dirty(tensor)
        return tensor
