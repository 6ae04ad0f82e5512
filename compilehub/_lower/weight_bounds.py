"""The bounds on a piece's weights that its guards rely on, so that no guard reads a weight on each call."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Node

from .. import _torch
from .._graphs import fx
from .._graphs.weights import WeightWatcher, borrowed
from .ranges import Range

_GROWTH = 8.0  # weights that are inputs may grow so many times larger before calls are declined
_MOST_MODELS = 256  # that share one graph, as identical blocks do


class _Bound(NamedTuple):
    """An upper bound on a function of some of the weights, which are given by position."""

    function: Callable[..., torch.Tensor]
    positions: list[int]
    most: float


class WeightBounds:
    """Measures a piece's weights: those that it holds, and those of its inputs whose values are given."""

    def __init__(self, piece: GraphModule, inputs: Mapping[Node, torch.Tensor]) -> None:
        self._graph = piece.graph
        self._inputs = list(inputs)
        self._values = {**inputs, **{node: fx.attribute(node) for node in piece.graph.find_nodes(op="get_attr")}}
        self._bounds: list[_Bound] = []

    def has(self, node: Node) -> bool:
        return node in self._values

    def is_free_of_denormals(self, node: Node) -> bool:
        """Whether the node is a weight without denormals. If so, `add_check` requires that it stays so."""
        with _torch.exporting():
            if not self.has(node) or _count_denormals(self._values[node]):
                return False
        if node in self._inputs:
            self._bounds.append(_Bound(_count_denormals, [self._inputs.index(node)], 0))
        return True

    def range_of(self, node: Node) -> Range | None:
        if not self.has(node) or not self._values[node].numel():
            return None
        if node in self._inputs and self._values[node].is_floating_point():
            most = self.measure(_magnitude, node)
            return None if most is None else Range(-most, most)
        with _torch.exporting():
            low, high = map(float, torch.aminmax(self._values[node]))
        if node in self._inputs:
            position = [self._inputs.index(node)]
            self._bounds += [_Bound(torch.max, position, high), _Bound(_negated_least, position, -low)]
        return None if math.isnan(low) else Range(low, high)

    def measure(self, function: Callable[..., torch.Tensor], *weights: Node) -> float | None:
        """A bound on `function` of these weights. None if they are no weights, or it is not finite."""
        inputs = [node for node in weights if node in self._inputs]
        if not all(map(self.has, weights)) or len(inputs) not in (0, len(weights)):
            return None
        with _torch.exporting():
            most = float(function(*(self._values[node] for node in weights)))
        if not math.isfinite(most):
            return None
        if inputs:
            most = _GROWTH * max(most, 1.0)
            self._bounds.append(_Bound(function, list(map(self._inputs.index, inputs)), most))
        return most

    def add_check(self) -> None:
        """Add the node that declines a call whose weights have left their bounds, and pass them through it."""
        if not self._bounds:
            return
        with self._graph.inserting_before(next(node for node in self._graph.nodes if node.op != "placeholder")):
            users = {node: list(node.users) for node in self._inputs}
            check = self._graph.call_function(_WeightCheck(self._bounds), tuple(self._inputs))
            for position, node in enumerate(self._inputs):
                checked = self._graph.call_function(operator.getitem, (check, position))
                checked.meta["val"] = fx.example(node)
                for user in users[node]:
                    user.replace_input_with(node, checked)


class _Checked(NamedTuple):
    watcher: WeightWatcher
    borrowed: list[torch.Tensor] | None  # None where the weights are out of bounds


class _WeightCheck:
    """The check of a piece's weights, which reads them only when they have changed."""

    def __init__(self, bounds: Sequence[_Bound]) -> None:
        self.__name__ = "check_weights"
        self._bounds = bounds
        self._by_first_address: dict[int, _Checked] = {}

    def __call__(self, *weights: torch.Tensor) -> Any:
        key = _torch.storage_address(weights[0])
        known = self._by_first_address.get(key)
        if known is None or not known.watcher.unchanged(weights):
            if len(self._by_first_address) >= _MOST_MODELS:
                self._by_first_address.clear()
            known = self._by_first_address[key] = self._check(weights)
        if known.borrowed is None:
            raise FloatingPointError("a weight is NaN or infinite, or has grown far beyond what it was built for")
        return known.borrowed

    def _check(self, weights: Sequence[torch.Tensor]) -> _Checked:
        watcher = WeightWatcher(weights, in_place=True)
        tensors = [borrowed(weight, keep_alive=False) for weight in weights]
        with _torch.unobserved():
            holds = all(bound.function(*(tensors[i] for i in bound.positions)) <= bound.most for bound in self._bounds)
        return _Checked(watcher, tensors if holds else None)


def _magnitude(weight: torch.Tensor) -> torch.Tensor:
    return torch.stack(torch.aminmax(weight)).abs().max()


def _count_denormals(weight: torch.Tensor) -> torch.Tensor:
    return ((weight != 0) & (weight.abs() < torch.finfo(weight.dtype).tiny)).sum()


def _negated_least(weight: torch.Tensor) -> torch.Tensor:
    return -weight.min().double()
