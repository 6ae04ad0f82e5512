"""Making an exported program of one piece: tensors in, tensors out, and sizes of its own."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node

from .. import _torch
from .._graphs import fx
from .._graphs.capture import varies
from .._graphs.declines import CARRIER_OFFSET, carrier
from .._graphs.sizes import Sizes, read_sizes
from .._graphs.tensors import dense_order
from . import nodes
from .prepare import read_size
from .support import ExportSupport

aten = torch.ops.aten
_DEPENDING_ON_DATA = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


def with_only_tensor_inputs(piece: GraphModule) -> tuple[Graph, list[Node]]:
    """Edit `piece` so that it takes no sizes. Returns the start of a graph from its old inputs, and the new ones there.

    A sum or a product of the tensors' sizes is computed inside. Any other number comes as the length of a further
    tensor, since a runtime need not divide or round as Python does.
    """
    graph = piece.graph
    outer = Graph()
    given = {node: outer.node_copy(node) for node in fx.placeholders(piece)}
    sizes = [node for node in given if not torch.is_tensor(fx.example(node))]
    inputs = [given[node] for node in given if node not in sizes]
    first_call = next(node for node in graph.nodes if node.op != "placeholder")

    places: dict[Any, tuple[Node, int]] = {}
    for node in reversed([node for node in given if node not in sizes]):
        for dim, size in enumerate(fx.example(node).shape):
            if varies(size):
                places[_torch.expression_of(size)] = node, dim
    with graph.inserting_before(first_call):
        readers = {key: read_size(*place) for key, place in places.items()}

    for node in sizes:
        size = fx.example(node)
        if not varies(size):
            fx.replace(node, int(size))
            continue
        is_sum_or_product = _torch.is_polynomial(size) and _torch.can_compute_size(size, readers)
        if _torch.expression_of(size) in readers or is_sum_or_product:
            with graph.inserting_before(first_call):
                fx.replace(node, _torch.compute_size(graph, size, readers))
            continue
        sign = -1 if _torch.hint(size) < 0 else 1
        number = given[node] if sign == 1 else outer.call_function(operator.neg, (given[node],))
        inputs.append(outer.call_function(carrier, (number,)))
        with graph.inserting_after(fx.placeholders(piece)[-1]):
            carried = graph.placeholder(f"{node.name}_as_length")
        carried.meta["val"] = _torch.fake_like(size, [sign * size + CARRIER_OFFSET], torch.bool)
        with graph.inserting_before(first_call):
            length = read_size(carried, 0)
            operands = (length, CARRIER_OFFSET) if sign == 1 else (CARRIER_OFFSET, length)
            fx.replace(node, graph.call_function(operator.sub, operands))
    for reader in readers.values():
        if not reader.users:
            graph.erase_node(reader)
    piece.recompile()
    return outer, inputs


def views_that_may_need_a_copy(candidates: Sequence[Node]) -> set[Node]:
    """The views of a tensor that is contiguous only by an earlier one's strides, which a piece's input loses."""
    uncertain: set[Node] = set()
    found = set()
    for node in candidates:
        value = fx.example(node)
        if not torch.is_tensor(value):
            continue
        sources = uncertain.intersection(node.all_input_nodes)
        is_contiguous = dense_order(value) == tuple(range(value.dim()))
        if sources and node.target in nodes.STRICT_VIEWS and is_contiguous:
            found.add(node)
        elif not is_contiguous or (sources and (nodes.is_view(node) or nodes.is_pointwise(node))):
            uncertain.add(node)
    return found


class PieceProgram:
    """The program of a piece that takes only tensors, and the conditions that its converter adds.

    Args:
        held: The names of the piece's own tensors that the program holds. It takes the others as its first inputs.
    """

    def __init__(self, piece: GraphModule, held: Mapping[str, torch.Tensor], support: ExportSupport) -> None:
        self._support = support
        self._fakes = _torch.FreshFakes()
        self._values: dict[Any, Any] = {}  # layers repeat, and computing with symbolic sizes is slow
        attributes = [node for node in piece.graph.nodes if node.op == "get_attr"]
        own = [node for node in attributes if node.target in held]
        taken = [*(node for node in attributes if node not in own), *fx.placeholders(piece)]

        graph = Graph()
        copies = {node: self._add_input(graph, node, f"p_{index}") for index, node in enumerate(own)}
        copies |= {node: self._add_input(graph, node, f"x_{index}") for index, node in enumerate(taken)}
        for node in piece.graph.nodes:
            if node.op == "call_function":
                copies[node] = self._add_call(graph, node, copies)
        graph.output(tuple(copies[node] for node in piece.graph.output_node().all_input_nodes))

        self._inputs = [fx.example(copies[node]) for node in taken]
        self._traced = [list(map(_torch.expression_of, fake.shape)) for fake in self._inputs]
        self._varied = [varies(size) for node in taken for size in fx.example(node).shape]
        self._guards_before = self._fakes.guard_count
        self.examples = tuple(map(_zeros_like, self._inputs))
        weights = {copies[node].name: held[str(node.target)] for node in own}
        ranges = self._fakes.ranges(self._inputs)
        self.program: ExportedProgram = _torch.program_of(GraphModule({}, graph), weights, self.examples, ranges)

    def read_sizes(self) -> Sizes | None:
        """The sizes that a conversion holds for. None if those are all that the piece's graph does."""
        largest = self._support.values.largest_size
        sizes = read_sizes(self._inputs, self._traced, since=self._guards_before, largest=largest)
        formulas = [size for shape in sizes.shapes for size in shape]
        has_fixed_one = any(varied and isinstance(now, int) for varied, now in zip(self._varied, formulas, strict=True))
        return sizes if sizes.conditions or has_fixed_one else None

    def _add_input(self, graph: Graph, original: Node, name: str) -> Node:
        largest = self._support.values.largest_size
        fake = fx.example(original)
        for size in filter(varies, fake.shape):
            if largest is not None and _torch.hint(size) > largest:
                raise NotImplementedError(f"a size is {_torch.hint(size)}, and its largest_size is {largest}")
        node = graph.placeholder(name)
        node.meta["val"] = self._fakes.like(fake, largest)
        return node

    def _add_call(self, graph: Graph, original: Any, copies: Mapping[Node, Node]) -> Node:
        args, kwargs = torch.fx.map_arg((original.args, original.kwargs), copies.__getitem__)
        try:
            return self._call(graph, original.target, args, kwargs)
        except (RuntimeError, ValueError):
            # The inputs are contiguous now, and the view was traced for other strides.
            is_view = original.target in nodes.STRICT_VIEWS
            if not (is_view and self._support.operators.declares(str(aten.clone.default))):
                raise
        dense = self._call(graph, aten.clone.default, args[:1], {"memory_format": torch.contiguous_format})
        return self._call(graph, original.target, (dense, *args[1:]), kwargs)

    def _call(self, graph: Graph, target: Any, args: Any, kwargs: Any) -> Node:
        fake_args, fake_kwargs = torch.fx.map_arg((args, kwargs), fx.example)
        key = target, *torch.fx.node.map_aggregate((fake_args, tuple(fake_kwargs.items())), _summary_of)
        value = self._values.get(key)
        if value is None:
            with self._fakes.computing():
                value = target(*fake_args, **fake_kwargs)
            if getattr(target, "namespace", None) == "aten" and _DEPENDING_ON_DATA.isdisjoint(target.tags):
                self._values[key] = value
        node = graph.call_function(target, args, kwargs)
        node.meta["val"] = value
        return node


def _summary_of(value: Any) -> Any:
    """All of an argument that the sizes of a result can depend on."""
    if torch.is_tensor(value):
        layout = (*value.shape, *value.stride(), value.storage_offset())
        return value.dtype, value.device, tuple(map(_torch.expression_of, layout))
    return _torch.expression_of(value) if isinstance(value, torch.SymInt) else repr(value)


def _zeros_like(fake: torch.Tensor) -> torch.Tensor:
    """A real tensor with the sizes that `fake` had in the traced call."""
    return torch.zeros(list(map(_torch.hint, fake.shape)), dtype=fake.dtype, device=fake.device)
