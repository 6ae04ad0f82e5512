"""Cutting a failing call down to the fewest operators that still fail.

The cuts are made in Dynamo's graph, which is what a backend sees. torch's own minifier has no time limit, prints as it
goes, and cannot keep to one kind of failure.
"""

import inspect
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, GraphModule, Node

from .. import _torch
from .._graphs import fx
from .._graphs.tensors import copy_aliased
from .._verify import observation
from .program import Program, assemble, main_operator
from .subject import Subject
from .values import exact_source, random_source

_MOST_SPELLED = 24  # a larger input is first tried as a seeded one, which prints in a line
_INDENT = " " * 4


class Smallest(NamedTuple):
    """The smallest failing program that a search has found."""

    program: Program
    is_minimal: bool  # the search has run to its end


def minimize(
    model: Any, args: Sequence[Any], kwargs: Mapping[str, Any], fails: Callable[[Program], bool], seconds: float
) -> Smallest | None:
    """The smallest part of one of the call's graphs that `fails`, as far as `seconds` allow. None where none does."""
    deadline = time.monotonic() + seconds
    for trace in _record_graphs(model, args, kwargs):
        smallest = _Minimizer(trace, fails, deadline).run()
        if smallest is not None:
            return smallest
    return None


def minimize_graph(
    module: GraphModule, inputs: Sequence[Any], fails: Callable[[Program], bool], seconds: float
) -> Smallest | None:
    """The smallest part of one graph that `fails`, as far as `seconds` allow. None where the graph does not."""
    trace = _Trace(module)
    trace.run(*inputs)
    return _Minimizer(trace, fails, time.monotonic() + seconds).run()


class _Cut(NamedTuple):
    """Some nodes of a graph as a program."""

    program: Program
    nodes: Sequence[Node]
    input_count: int


class _Trace(torch.fx.Interpreter):
    """One eager run of a graph, with each node's operator, and its operands as they were when it ran."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.operands: dict[Node, dict[Node, Any]] = {}
        self.operators: dict[Node, str | None] = {}
        self._copies: dict[tuple[object, ...], torch.Tensor] = {}

    def run_node(self, node: Node) -> Any:
        if not node.op.startswith("call"):
            return super().run_node(node)
        self.operands[node] = {source: self._copy(source, self.env[source]) for source in node.all_input_nodes}
        dispatched: list[Any] = []
        with _torch.listing_ops(dispatched):
            result = super().run_node(node)
        is_aten = isinstance(node.target, _torch.Operator)
        self.operators[node] = str(node.target) if is_aten else main_operator(dispatched)
        return result

    def _copy(self, source: Node, value: Any) -> Any:
        """A copy of what `source` gave. A tensor is copied once for each of its versions."""
        if isinstance(value, tuple | list):
            return [self._copy(source, part) for part in value]
        if not isinstance(value, torch.Tensor):
            return value
        key = (source, id(value), _torch.version(value))
        if key not in self._copies:
            (self._copies[key],) = copy_aliased([value])
        return self._copies[key]

    def cut(self, nodes: Sequence[Node], seeded: Collection[int]) -> _Cut:
        """The program of `nodes`, which are in the graph's order. Inputs at the positions `seeded` get new values."""
        kept = set(nodes)
        graph = Graph()
        copies: dict[Node, Any] = {}
        inputs: dict[str, str] = {}

        def as_input(value: Any) -> Any:
            if isinstance(value, list):
                return tuple(map(as_input, value))
            if not isinstance(value, torch.Tensor):
                return value
            position = len(inputs)
            placeholder = graph.placeholder(f"x{position}")
            is_seeded = position in seeded and value.is_floating_point() and value.numel() > _MOST_SPELLED
            inputs[placeholder.name] = _seeded_like(value, position) if is_seeded else exact_source(value)
            return placeholder

        for node in nodes:
            for source, value in self.operands[node].items():
                if source not in kept and source not in copies:
                    copies[source] = as_input(value)
        for node in nodes:
            copy = graph.node_copy(node, copies.__getitem__)
            copy.meta = {}
            copy.type = None
            copies[node] = copy

        outputs = [copies[node].name for node in nodes if self._is_output(node, kept)]
        lines, imports = _source_of(graph)
        steps = zip(lines, map(self.operators.get, nodes), strict=True)
        return _Cut(assemble(inputs, steps, outputs or ["None"], imports), nodes, len(inputs))

    def _is_output(self, node: Node, kept: set[Node]) -> bool:
        """Whether a node's value leaves the cut, or is computed and never used."""
        if node.users:
            return not kept.issuperset(node.users)
        return self.operators[node] is not None


class _Minimizer:
    """The search for the smallest failing cut of one graph."""

    def __init__(self, trace: _Trace, fails: Callable[[Program], bool], deadline: float) -> None:
        self._trace = trace
        self._fails = fails
        self._deadline = deadline

    def run(self) -> Smallest | None:
        """The smallest failing program, or None where the whole graph does not fail."""
        whole = self._failing_cut(list(self._trace.operands))
        if whole is None:
            return None
        cut = self._drop_nodes(whole)
        is_minimal = self._has_time() or len(cut.nodes) == 1
        return Smallest(self._seed_inputs(cut).program, is_minimal)

    def _drop_nodes(self, cut: _Cut) -> _Cut:
        """Drop ever shorter runs of nodes, until no single node can go."""
        length = len(cut.nodes)
        while cut.nodes and self._has_time():
            length = (min(length, len(cut.nodes)) + 1) // 2
            smaller = self._drop_runs(cut, length)
            if length == 1 and smaller is cut:
                break
            cut = smaller
        return cut

    def _drop_runs(self, cut: _Cut, length: int) -> _Cut:
        """One pass over the runs of `length` nodes."""
        start = 0
        while max(start, length) < len(cut.nodes) and self._has_time():
            run = cut.nodes[start : start + length]
            others = [*cut.nodes[:start], *cut.nodes[start + length :]]
            # The run alone comes first, as most faults lie in one place.
            smaller = self._failing_cut(run) or self._failing_cut(others)
            if smaller:
                cut = smaller
            else:
                start += length
        return cut

    def _seed_inputs(self, cut: _Cut) -> _Cut:
        """Give seeded values to the inputs whose own do not matter: to all at once, or else to each in turn."""
        positions = range(cut.input_count)
        seeded: list[int] = []
        for more in [positions, *([position] for position in positions)]:
            if len(seeded) == len(positions) or not self._has_time():
                break
            simpler = self._failing_cut(cut.nodes, [*seeded, *more])
            if simpler:
                seeded += more
                cut = simpler
        return cut

    def _failing_cut(self, nodes: Sequence[Node], seeded: Collection[int] = ()) -> _Cut | None:
        restore_modes = _torch.thread_modes("cpu")  # a cut may enter autocast, and never leave it
        try:
            cut = self._trace.cut(nodes, seeded)
            return cut if self._fails(cut.program) else None
        except Exception:  # it is no valid program, as where it would need a subgraph
            return None
        finally:
            restore_modes()

    def _has_time(self) -> bool:
        return time.monotonic() < self._deadline


def _record_graphs(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[_Trace]:
    """A trace of the first run of each graph that Dynamo captures in the call."""
    traces: dict[GraphModule, _Trace] = {}

    def recording_backend(module: GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
        module = fx.without_trace(module)

        def run(*inputs: Any) -> Any:
            if module in traces:
                return module(*inputs)
            traces[module] = _Trace(module)
            return traces[module].run(*inputs)

        return run

    subject = Subject(model, recording_backend, keywords={"dynamic": False})
    subject.compile()
    observation.observe(subject.compiled, subject.plain, observation.fixed_arguments(args, kwargs), gradients=False)
    return list(traces.values())


def _source_of(graph: Graph) -> tuple[list[str], list[str]]:
    """A line of Python for each of the graph's calls, and the imports that those lines need."""
    code = graph.python_code("self")
    lines = []
    for line in code.src.splitlines():
        if line.startswith(_INDENT) and line.strip():
            # fx frees each value after its last use, which only clutters a script.
            lines.append(re.sub(r";  [\w =]+ = None$", "", line.removeprefix(_INDENT)))
    words = set(re.findall(r"(?<![\w.'])\w+", "\n".join(lines)))
    names = sorted(words.intersection(code.globals) - {"torch"})
    return lines, [_import_statement(name, code.globals[name]) for name in names]


def _seeded_like(value: torch.Tensor, seed: int) -> str:
    """Source text for a seeded tensor of about the same scale."""
    source = random_source(value.shape, value.dtype, None, seed, value.device)
    root_mean_square = value.float().square().mean().sqrt().nan_to_num(1, 1)
    scale = float(f"{root_mean_square:.1g}")
    return source if 0.5 <= scale <= 2 else f"{source} * {scale}"


def _import_statement(name: str, value: Any) -> str:
    if isinstance(value, float):
        return f"{name} = float('{value}')"
    if inspect.ismodule(value):
        return f"import {value.__name__} as {name}"
    return f"from {value.__module__} import {value.__name__} as {name}"
