"""Splitting an ATen graph: handing a backend the runs of operators that it declares, and leaving the rest to eager."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .._errors import CompilehubError, is_out_of_memory, summarize
from .._graphs import fx
from .._graphs.declines import may_decline
from .._records.coverage import Coverage
from . import nodes, pieces, prepare
from .decompose import Decomposer
from .pieces import Piece, Stages
from .runner import require_tensors
from .support import UNDECLARED, Support

aten = torch.ops.aten
Compiler = Callable[[GraphModule, list[Any]], Callable[..., Any]]


class NoOperators(CompilehubError):
    """The backend can run nothing of the graph. That is no fault of its own."""


class Splitter:
    """One build of a graph in pieces. A subclass says how a piece is compiled.

    Args:
        restartable: Eager can take over a declined call from its start. If not, it answers for the one piece.
    """

    refusals: type[Exception] = NotImplementedError  # what a backend may raise to leave one piece to eager

    def __init__(self, support: Support, restartable: bool) -> None:
        self.support = support
        self.coverage = Coverage()
        self._decomposer = Decomposer(support)
        self._restartable = restartable
        self._first_refusal: Exception | None = None

    def split(self, module: GraphModule, held: Mapping[Node, torch.Tensor], is_backward: bool = False) -> GraphModule:
        """The graph with calls of the backend's builds in place of its pieces. This edits `module`.

        Args:
            held: The values of the inputs that the pieces are to hold as constants.
        """
        aliases: set[Node] = set()
        chosen: set[Node] = set()
        if self.support.can.training or not is_backward:
            aliases = prepare.separate_aliases(module.graph)
            self._decomposer.decompose(node for node in module.graph.nodes if node not in aliases)
            prepare.hoist_sizes(module.graph)
            chosen = self._choose([node for node in module.graph.nodes if node not in aliases])
        stages = pieces.into_stages(module.graph, chosen)
        self._dissolve_small_pieces(stages)
        for stage in stages[::2]:
            self.coverage.count_left(nodes.names_of(node for node in stage if node not in aliases), is_backward)

        result = pieces.with_pieces(module, stages, lambda piece: self._run_for(piece, is_backward), held)
        for node in result.graph.nodes:
            if node.target in nodes.STRICT_VIEWS:
                node.target = aten.reshape.default  # a piece's result may have other strides than torch's would
            elif node.target is aten.sym_size.int:
                node.target = torch.Tensor.size  # it skips the dispatcher
        result.recompile()
        return result

    def require_pieces(self) -> None:
        """Raise if the backend runs nothing of the graph."""
        refusal, self._first_refusal = self._first_refusal, None
        if self.coverage.pieces:
            return
        if refusal:
            raise refusal
        missing = self.coverage.describe(self.coverage.left) or "only views"
        raise NoOperators(f"it can run none of the graph's operators: {missing}")

    def compile_piece(self, piece: Piece) -> Callable[..., Any] | GraphModule:
        """What runs `piece`. Its graph may be edited."""
        raise NotImplementedError

    def _choose(self, candidates: list[Node]) -> set[Node]:
        chosen = set()
        for node in candidates:
            reason = self.support.why_not(node)
            if reason is None:
                chosen.add(node)
            elif reason != UNDECLARED:
                self.coverage.why_left[str(node.target)] = reason
        return chosen

    def _dissolve_small_pieces(self, stages: Stages) -> None:
        for number in range(1, len(stages), 2):
            names = nodes.names_of(stages[number])
            if len(names) < self.support.operators.min_piece:
                self.coverage.why_left.update(dict.fromkeys(names, "in a piece smaller than min_piece"))
                stages[number - 1] += stages[number]
                stages[number] = []

    def _run_for(self, piece: Piece, is_backward: bool) -> Callable[..., Any] | GraphModule | None:
        """What runs `piece`, or None where the backend refuses it."""
        names = nodes.names_of(piece.module.graph.nodes)
        eager = None if self._restartable else fx.without_trace(piece.module).forward
        try:
            compiled = self.compile_piece(piece)
        except self.refusals as error:
            if is_out_of_memory(error) or isinstance(error, OSError):  # it says nothing of this piece
                raise
            self._first_refusal = self._first_refusal or error
            self.coverage.count_refused(names, summarize(error, 200), is_backward)
            return None
        self.coverage.pieces += 1
        self.coverage.served.update(names)
        if eager is None:
            return compiled
        return may_decline(fx.forget_trace(compiled).forward if isinstance(compiled, GraphModule) else compiled, eager)


class CompileSplitter(Splitter):
    """The splitter for a backend with a compile function."""

    def __init__(self, support: Support, restartable: bool, compiler: Compiler) -> None:
        super().__init__(support, restartable)
        self._compiler = compiler

    def compile_piece(self, piece: Piece) -> Callable[..., Any]:
        compiled = self._compiler(piece.module, list(map(fx.example, fx.placeholders(piece.module))))
        is_boxed = getattr(compiled, "_boxed_call", False)
        count = len(piece.results)

        def call_piece(*args: Any) -> Any:
            outputs = compiled(list(args)) if is_boxed else compiled(*args)
            require_tensors(outputs, count)
            return outputs

        return call_piece
