"""Direct calls of ATen operators, and the graph that makes several of them."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch.fx import Graph, GraphModule, Node

from .. import _torch
from .._graphs.tensors import copy_aliased

# "unusual" ones are large, small or equal numbers, or long rows.
Values = Literal["ordinary", "unusual", "non_finite", "large_integers", "tiny_numbers"]


class AtenCall(NamedTuple):
    """One call of an overload, such as "aten.add.Tensor". It can be pickled."""

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    values: Values = "ordinary"  # the kind of numbers that its tensors hold
    is_first_result_only: bool = False

    @property
    def operator(self) -> Any:
        return overload_named(self.name)

    @property
    def arguments(self) -> dict[str, Any]:
        """Each argument by name, defaults included."""
        return _torch.named_arguments(self.operator, self.args, self.kwargs)

    @property
    def tensors(self) -> list[torch.Tensor]:
        return _torch.tensors_in((self.args, self.kwargs))

    @property
    def can_be_guarded(self) -> bool:
        """Whether a key of a manifest's `[values]` could keep this call from a runtime."""
        return self.values not in ("ordinary", "unusual")

    def run(self) -> Any:
        return self.operator(*self.args, **self.kwargs)

    def with_arguments(self, **changes: Any) -> "AtenCall":
        call = _torch.OperatorCall(self.operator, self.args, self.kwargs).replace(**changes)
        return self._replace(args=tuple(call.args), kwargs=dict(call.kwargs))

    def with_tensors(self, tensors: Sequence[torch.Tensor]) -> "AtenCall":
        remaining = iter(tensors)
        args, kwargs = _torch.map_tensors(lambda tensor: next(remaining), (self.args, self.kwargs))
        return self._replace(args=args, kwargs=kwargs)

    def as_node(self) -> Node:
        """Its node in a graph, with real values in place of fake ones."""
        return _add_call(Graph(), self, self.run())[0]


def overload_named(name: str) -> Any:
    return operator.attrgetter(name)(torch.ops)


def graph_of(calls: Sequence[AtenCall], device: str) -> tuple[GraphModule, list[torch.Tensor]]:
    """A graph that makes the calls on `device`, and its inputs."""
    graph = Graph()
    outputs = []
    inputs = []
    for call in calls:
        moved = call.with_arguments(device=torch.device(device)) if "device" in call.arguments else call
        node, results = _add_call(graph, moved, call.run())
        if node.target.is_view:  # type: ignore[union-attr]
            results = [graph.call_method("clone", (each,)) for each in results]  # or torch itself would make them
        outputs += results
        inputs += [copy_aliased([tensor])[0].to(device) for tensor in call.tensors]
    graph.output(tuple(outputs))
    return GraphModule({}, graph), inputs


def _add_call(graph: Graph, call: AtenCall, returned: Any) -> tuple[Node, list[Node]]:
    """Add a call's inputs and its node. Returns that node, and one for each result that is used."""

    def add_input(tensor: torch.Tensor) -> Node:
        placeholder = graph.placeholder(f"x{len(graph.nodes)}")
        placeholder.meta["val"] = tensor
        return placeholder

    args, kwargs = _torch.map_tensors(add_input, (call.args, call.kwargs))
    node = graph.call_function(call.operator, args, kwargs)
    node.meta["val"] = returned
    if torch.is_tensor(returned):
        return node, [node]
    used = [index for index, result in enumerate(returned) if result is not None]
    if call.is_first_result_only:
        used = used[:1]
    return node, [graph.call_function(operator.getitem, (node, index)) for index in used]
