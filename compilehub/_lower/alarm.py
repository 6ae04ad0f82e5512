"""The alarm of one piece: a sum that its guards add to, and that declines the call unless it stays below 1."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from .._graphs import declines, fx
from . import nodes
from .tracing import Call


class Choice(NamedTuple):
    """A `where`, and the one of its branches through which alone some value is used."""

    where: Node
    if_true: bool


class Alarm:
    """Adds guards to a graph, as ordinary ATen nodes at its point of insertion.

    Attributes:
        added: Those nodes.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known = set(graph.nodes)
        self._traces: dict[Any, Graph] = {}
        self._terms: list[Node] = []

    @property
    def added(self) -> list[Node]:
        return [node for node in self._graph.nodes if node not in self._known]

    def compute(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Add the nodes of a function of tensors, and return those of its results."""
        call = Call(function, args, kwargs)
        key = call.key
        if key not in self._traces:
            self._traces[key] = call.trace()
        return call.inline(self._traces[key], self._graph)

    def require(self, holds: Node, choice: Choice | None = None) -> None:
        """Sound the alarm unless all of `holds` is true. With a `choice`, only the elements that it takes count."""
        if choice is None:
            self._terms.append(self.compute(_count_misses, holds))
            return
        with self._graph.inserting_before(choice.where):
            self._terms.append(self.compute(_count_chosen_misses, holds, choice.where.args[0], choice.if_true))

    def require_small(self, value: Node, limit: float) -> None:
        """Sound the alarm unless the value's 2-norm is below `limit`. That takes fewer passes than a comparison."""
        self._terms.append(self.compute(_sum_of_squares, value, limit))

    def finish(self) -> None:
        if self._terms:
            with self._graph.inserting_before(self._graph.output_node()):
                total = self._terms[0] if len(self._terms) == 1 else self.compute(_total, self._terms)
                self._graph.call_function(declines.require_no_alarm, (total,))


def choice_of(node: Node) -> Choice | None:
    """The `where` whose one branch is all that `node` goes into, element by element, or None."""
    while True:
        users = [user for user in node.users if not isinstance(fx.example(user), torch.SymInt)]
        if len(users) != 1 or not nodes.is_pointwise(users[0]):
            return None
        (user,) = users
        if nodes.short_name(user) == "where" and user.args.count(node) == 1 and user.args[0] is not node:
            return Choice(user, user.args[1] is node)
        node = user


def _sum(values: torch.Tensor) -> torch.Tensor:
    return values.sum(list(range(values.dim()))).view(1) if values.dim() else values.view(1)


def _count_misses(holds: torch.Tensor) -> torch.Tensor:
    return _sum(torch.logical_not(holds).to(torch.float32))


def _count_chosen_misses(holds: torch.Tensor, condition: torch.Tensor, if_true: bool) -> torch.Tensor:
    return _count_misses(torch.logical_or(holds, torch.logical_not(condition) if if_true else condition))


def _sum_of_squares(values: torch.Tensor, limit: float) -> torch.Tensor:
    values = values if values.dtype == torch.float64 else values.float()
    return (_sum(values * values) * limit**-2).float()


def _total(terms: list[torch.Tensor]) -> torch.Tensor:
    return torch.cat(terms).sum(0, keepdim=True)
