"""Compiling a graph in pieces: lowering it to ATen, and handing a backend the runs of operators that it declares."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .. import _torch
from .._errors import CompilehubError
from .._graphs import fx
from .._graphs.declines import may_decline
from .._graphs.graph import Graph
from .._graphs.tensors import dense_order, with_orders
from .._records.coverage import Coverage
from . import nodes, pieces, prepare
from .decompose import Decomposer
from .off_device import PartlyOnCpu, may_compute
from .support import UNDECLARED, Support

aten = torch.ops.aten
Compiler = Callable[[GraphModule, list[Any]], Callable[..., Any]]


class NoOperators(CompilehubError):
    """The backend can run nothing of the graph. That is no fault of its own."""


class Split:
    """One build of a graph in pieces. With no backend, it is eager with only what the device lacks moved to the CPU."""

    def __init__(self, graph: Graph, backend: tuple[Compiler, Support] | None = None) -> None:
        self.coverage = Coverage()
        self._graph, self._backend = graph, backend
        self._decomposer = backend and Decomposer(backend[1])
        self._weights: list[torch.Tensor] = []  # those that are to be baked in

    def compile(self, module: GraphModule, examples: Sequence[Any], bakes: bool = False) -> Callable[..., Any]:
        """A callable for the whole graph."""
        self._weights = list(module.parameters()) if bakes else []
        run: Callable[..., Any] = _torch.lower(module, examples, self._compile_pass)
        if self._backend and not self.coverage.pieces:
            missing = self.coverage.describe(self.coverage.left) or "only views"
            raise NoOperators(f"it can run none of the graph's operators: {missing}")
        if self._backend and self._graph.facts.restartable:
            return may_decline(run, fx.without_trace(module).forward)
        return run

    def _compile_pass(self, module: GraphModule, is_backward: bool) -> _torch.Boxed:
        module = fx.copy_graph(module)  # torch keeps the backward's graph, for compiled autograd
        graph, facts = module.graph, self._graph.facts
        stages, aliases = self._assign(module, is_backward)
        for node in (node for stage in stages[::2] for node in stage):
            if (name := nodes.name_of(node)) and node not in aliases:
                self.coverage.left[name] += 1
                self.coverage.left_in_forward.update(() if is_backward else [name])
            if node.target in (aten.view.default, aten._unsafe_view.default) and self._backend:
                node.target = aten.reshape.default  # a piece's result may have other strides than torch's would
        inputs = graph.find_nodes(op="placeholder")  # the module's own weights come first, unless effects' tokens do
        weights = dict(zip(inputs, self._weights, strict=False)) if not facts.opaque else {}
        module = pieces.with_pieces(module, stages, self._compile_piece, weights)
        if not facts.movable or self._graph.device == "meta":
            return pieces.boxed(module)
        if not facts.repeatable:
            self.coverage.computes_on_device |= may_compute(module, self._graph.device.type)
        return PartlyOnCpu(module, self.coverage, facts.needs_grad)

    def _assign(self, module: GraphModule, is_backward: bool) -> tuple[list[list[Node]], set[Node]]:
        """The stages, of which the odd ones are the backend's, and the nodes that only make aliases of outputs."""
        graph, chosen = module.graph, set()
        if not (self._backend and self._decomposer) or (is_backward and not self._backend[1].can.training):
            return pieces.into_stages(graph, ()), set()
        support, aliases = self._backend[1], prepare.separate_aliases(graph)
        self._decomposer.decompose(graph, keep=aliases)
        prepare.hoist_sizes(graph)
        for node in graph.nodes:
            if (name := nodes.name_of(node)) and node not in aliases:
                if (reason := support.why_not(node)) is None:
                    chosen.add(node)
                elif reason != UNDECLARED:
                    self.coverage.why_left[name] = reason
        stages = pieces.into_stages(graph, chosen)
        for number in range(1, len(stages), 2):
            names = list(filter(None, map(nodes.name_of, stages[number])))
            if len(names) < support.operators.min_piece:
                self.coverage.why_left |= dict.fromkeys(names, "in a piece smaller than min_piece")
                stages[number - 1], stages[number] = stages[number - 1] + stages[number], []
        return stages, aliases

    def _compile_piece(self, piece: GraphModule, results: list[Node]) -> Callable[..., Any]:
        assert self._backend
        self.coverage.pieces += 1
        self.coverage.served.update(filter(None, map(nodes.name_of, piece.graph.nodes)))
        # What runs next was traced for torch's layouts. A result that only leaves the graph costs no check.
        inner = [(i, fx.example(n)) for i, n in enumerate(results) if any(user.op != "output" for user in n.users)]
        orders = {i: order for i, value in inner if torch.is_tensor(value) and (order := dense_order(value))}
        examples, count = list(map(fx.example, fx.placeholders(piece))), len(results)
        compiled = self._backend[0](piece if self._graph.facts.restartable else fx.copy_graph(piece), examples)
        run = (lambda *args: compiled(list(args))) if getattr(compiled, "_boxed_call", False) else compiled
        if not self._graph.facts.restartable:
            run = may_decline(run, fx.without_trace(piece).forward)

        def call_piece(*args: Any) -> Any:
            outputs = run(*args)
            if not isinstance(outputs, tuple | list) or len(outputs) != count:
                raise CompilehubError(f"a piece must return a tuple of {count} result(s), not {type(outputs).__name__}")
            if outputs and not isinstance(outputs[0], torch.Tensor):
                raise CompilehubError(f"a piece must return tensors, not {type(outputs[0]).__name__}")
            return with_orders(outputs, orders) if orders else outputs

        return call_piece
