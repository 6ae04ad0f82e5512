"""Editing an exported program in place."""

from collections.abc import Iterator
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.fx import Node

aten = torch.ops.aten


def value_of(argument: Any) -> Any:
    """An argument, with each node's fake value in its place."""
    return torch.fx.map_arg(argument, lambda node: node.meta.get("val"))


def arguments(node: Any) -> dict[str, Any]:
    """The node's arguments by name, defaults included."""
    named = {argument.name: argument.default_value for argument in node.target._schema.arguments}
    return {**named, **dict(zip(named, node.args, strict=False)), **node.kwargs}


class Editor:
    """Adds nodes before the one being visited. Layers share their mask, so equal nodes are made once."""

    def __init__(self, program: torch.export.ExportedProgram) -> None:
        self.graph = program.graph
        self._mode: Any = detect_fake_mode([node.meta.get("val") for node in self.graph.nodes])
        self._made: dict[str, Node] = {}

    def visit(self) -> Iterator[Any]:
        """Each call of an ATen operator, with new nodes going in before it."""
        self._made = {}
        for node in list(self.graph.nodes):
            if getattr(node.target, "namespace", None) == "aten":
                with self.graph.inserting_before(node):
                    yield node

    def call(self, operator: Any, *args: Any, **kwargs: Any) -> Node:
        key = repr((operator, args, kwargs))
        if key not in self._made:
            node = self._made[key] = self.graph.call_function(operator, args, kwargs)
            with self._mode:
                node.meta["val"] = operator(*value_of(args), **kwargs)
        return self._made[key]

    def cast(self, value: Any, dtype: torch.dtype) -> Node:
        """A tensor or a number, as a tensor of that type."""
        fake = value_of(value)
        if not isinstance(fake, torch.Tensor):
            number = value if isinstance(value, Node) else torch.tensor(value, device="cpu").to(dtype).item()
            return self.call(aten.scalar_tensor.default, number, dtype=dtype)
        if fake.dtype != dtype and dtype == torch.bool:
            return self.call(aten.ne.Tensor, value, self.cast(0, fake.dtype))
        return value if fake.dtype == dtype else self.call(aten._to_copy.default, value, dtype=dtype)

    def size(self, tensor: Node, dim: int) -> int | Node:
        size = value_of(tensor).shape[dim]
        return size if isinstance(size, int) else self.call(aten.sym_size.int, tensor, dim % value_of(tensor).dim())

    @staticmethod
    def become(node: Node, operator: Any, *args: Any, **kwargs: Any) -> None:
        """Change a node in place, since the program's signature may name it."""
        node.target = operator
        node.args = args
        node.kwargs = kwargs
