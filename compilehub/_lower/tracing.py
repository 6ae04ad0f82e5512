"""Adding a Python function of tensors to an ATen graph, by tracing it on the fake values of that graph's nodes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph

from .. import _torch
from .._graphs import fx
from . import nodes


class Call:
    """A function and its arguments, among which are nodes."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._function = function
        self._arguments: Any = (tuple(args), dict(kwargs))
        self.operands = list(dict.fromkeys(nodes.nodes_in(self._arguments)))

    @property
    def key(self) -> tuple[Any, str]:
        """A value that is equal for calls with the same trace. Layers repeat, so most calls have been traced before."""
        values = nodes.values_of(*self.operands)
        layouts = [(v.dtype, v.device, v.shape, v.stride()) if torch.is_tensor(v) else v for v in values]
        arguments = torch.fx.map_arg(self._arguments, lambda node: f"%{self.operands.index(node)}")
        return self._function, repr((arguments, layouts))

    def trace(self, finish: Callable[[Any], Any] = lambda result: result, like: Any = None) -> Graph:
        """The functional ATen graph of the call, from its operands to `finish` of its result.

        Args:
            like: A fake tensor of the graph that it is for, in case the call has no operand.
        """

        def compute(*values: Any) -> Any:
            given = dict(zip(self.operands, values, strict=True))
            args, kwargs = torch.fx.map_arg(self._arguments, given.__getitem__)
            return finish(self._function(*args, **kwargs))

        return _torch.trace(compute, list(map(fx.example, self.operands)), like).graph

    def inline(self, traced: Graph, graph: Graph) -> Any:
        """Copy the call's trace into `graph`, at its point of insertion, and return the nodes of its results."""
        inputs = traced.find_nodes(op="placeholder")
        return graph.graph_copy(traced, dict(zip(inputs, self.operands, strict=True)))
