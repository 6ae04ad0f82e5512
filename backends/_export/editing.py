"""Editing an exported program in place."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.export.graph_signature import OutputKind, OutputSpec, TensorArgument
from torch.fx import Node
from torch.utils._pytree import tree_structure

from .table import value_of

aten = torch.ops.aten


class Editor:
    """Adds nodes before the one being visited. Layers share their mask, so equal nodes are made once."""

    def __init__(self, program: torch.export.ExportedProgram) -> None:
        self.program, self.graph = program, program.graph
        self._mode: Any = detect_fake_mode([node.meta.get("val") for node in self.graph.nodes])
        self._made: dict[str, Node] = {}

    def visit(self, nodes: Iterable[Node]) -> Iterator[Any]:
        """Each of `nodes`, which are in the graph's order, with new nodes going in before it."""
        self._made = {}
        for node in list(nodes):
            with self.graph.inserting_before(node):
                yield node

    def call(self, operator: Any, *args: Any, **kwargs: Any) -> Node:
        if (key := repr((operator, args, kwargs))) not in self._made:
            node = self._made[key] = self.graph.call_function(operator, args, kwargs)
            with self._mode:
                node.meta["val"] = operator(*value_of(args), **kwargs)
        return self._made[key]

    def cast(self, value: Any, dtype: torch.dtype) -> Node:
        """A tensor or a number, as a tensor of that type."""
        if not isinstance(fake := value_of(value), torch.Tensor):
            number = value if isinstance(value, Node) else torch.tensor(value, device="cpu").to(dtype).item()
            return self.call(aten.scalar_tensor.default, number, dtype=dtype)
        if fake.dtype != dtype and dtype == torch.bool:
            return self.call(aten.ne.Tensor, value, self.cast(0, fake.dtype))
        return value if fake.dtype == dtype else self.call(aten._to_copy.default, value, dtype=dtype)

    def square(self, value: Node) -> Node:
        return self.call(aten.mul.Tensor, value, value)

    def size(self, tensor: Node, dim: int) -> int | Node:
        size = value_of(tensor).shape[dim]
        return size if isinstance(size, int) else self.call(aten.sym_size.int, tensor, dim % value_of(tensor).dim())

    @staticmethod
    def become(node: Node, operator: Any, *args: Any, **kwargs: Any) -> None:
        """Change a node in place, since the program's signature may name it."""
        node.target, node.args, node.kwargs = operator, args, kwargs

    def add_output(self, node: Node) -> None:
        output = self.graph.output_node()
        output.args = (results := (*output.args[0], node),)
        self.program.graph_signature.output_specs.append(
            OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(node.name), None)
        )
        self.program.module_call_graph[0].signature.out_spec = tree_structure((0,) * len(results))
