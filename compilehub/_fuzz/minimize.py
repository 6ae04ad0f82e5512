"""Cutting a failing call down to the fewest operators that still fail.

The cuts are made in Dynamo's graph, which is what a backend sees. torch's own minifier has no time limit, prints as it
goes, and cannot keep to one kind of failure.
"""

import functools
import inspect
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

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


class _Trace(torch.fx.Interpreter):
    """One eager run of a graph, with each node's operator, and its operands as they were when it ran."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.operands: dict[Node, dict[Node, Any]] = {}
        self.operators: dict[Node, str | None] = {}
        self._copies: dict[Any, torch.Tensor] = {}

    def run_node(self, node: Node) -> Any:
        if not node.op.startswith("call"):
            return super().run_node(node)
        self.operands[node] = {source: self._copy(source, self.env[source]) for source in node.all_input_nodes}
        with _torch.listing_ops(dispatched := list[Any]()):
            result = super().run_node(node)
        self.operators[node] = main_operator(dispatched)
        return result

    def _copy(self, source: Node, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [self._copy(source, part) for part in value]
        if isinstance(value, torch.Tensor) and (key := (source, id(value), _torch.version(value))):
            return self._copies[key] if key in self._copies else self._copies.setdefault(key, copy_aliased([value])[0])
        return value

    def cut(self, kept: Collection[Node], seeded: Collection[int]) -> tuple[Program, int]:
        """The program of the `kept` nodes, and its number of inputs. Those at the positions `seeded` get new values."""
        graph, copies, inputs = Graph(), dict[Node, Any](), dict[str, str]()

        def as_input(value: Any) -> Any:
            if isinstance(value, list):
                return tuple(map(as_input, value))
            if not isinstance(value, torch.Tensor):
                return value
            node = graph.placeholder(f"x{len(inputs)}")
            is_seeded = len(inputs) in seeded and value.is_floating_point() and value.numel() > _MOST_SPELLED
            inputs[node.name] = _seeded_like(value, len(inputs)) if is_seeded else exact_source(value)
            return node

        nodes = [node for node in self.operands if node in kept]
        for node in nodes:
            for source, value in self.operands[node].items():
                if source not in kept and source not in copies:
                    copies[source] = as_input(value)
        for node in nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta, copies[node].type = {}, None
        is_inner = {node: bool(node.users) and set(node.users) <= set(nodes) for node in nodes}
        outputs = [copies[n].name for n in nodes if not is_inner[n] and (self.operators[n] or n.users)]
        code = graph.python_code("self")
        lines = [re.sub(r";  [\w =]+ = None$", "", line[4:]) for line in code.src.splitlines() if line[:4] == " " * 4]
        lines = [line for line in lines if line.strip()]
        named = {name for name in re.findall(r"(?<![\w.'])\w+", "\n".join(lines)) if name in code.globals} - {"torch"}
        imports = [_import(name, code.globals[name]) for name in sorted(named)]
        steps = zip(lines, map(self.operators.get, nodes), strict=True)
        return assemble(inputs, steps, outputs or ["None"], imports), len(inputs)


def minimize(
    model: Any, args: Sequence[Any], kwargs: Mapping[str, Any], fails: Callable[[Program], bool], seconds: float
) -> Program | None:
    """The smallest part of one of the call's graphs that `fails`, as far as `seconds` allow. None where none does."""
    deadline = time.monotonic() + seconds
    for trace in _traces(model, args, kwargs):
        attempt = functools.partial(_failing_cut, trace, fails)
        kept = list(trace.operands)
        if (best := attempt(kept, ())) is None:
            continue
        size = len(kept)
        while (size := (min(size, len(kept)) + 1) // 2) and time.monotonic() < deadline:
            before, start = len(kept), 0
            while start < len(kept) > size and time.monotonic() < deadline:
                # The part alone first, as most faults lie in one place. Then all but the part.
                options = kept[start : start + size], kept[:start] + kept[start + size :]
                found = next(((nodes, cut) for nodes in options if (cut := attempt(nodes, ()))), None)
                kept, best = found or (kept, best)
                start += 0 if found else size
            if size == 1 and len(kept) == before:
                break
        seeded: list[int] = []
        for more in (range(best[1]), *([index] for index in range(best[1]))):
            if len(seeded) < best[1] and time.monotonic() < deadline and (cut := attempt(kept, [*seeded, *more])):
                seeded, best = [*seeded, *more], cut
        return best[0]
    return None


def _failing_cut(
    trace: _Trace, fails: Callable[[Program], bool], kept: Sequence[Node], seeded: Any
) -> tuple[Program, int] | None:
    restore_modes = _torch.thread_modes("cpu")  # a cut may enter autocast, and never leave it
    try:
        cut = trace.cut(set(kept), seeded)
        return cut if fails(cut[0]) else None
    except Exception:  # it is no valid program, as where it would need a subgraph
        return None
    finally:
        restore_modes()


def _traces(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[_Trace]:
    """A trace of the first run of each graph that Dynamo captures in the call."""
    traces: dict[GraphModule, _Trace] = {}

    def record(module: GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
        module = fx.without_trace(module)
        return lambda *inputs: (
            module(*inputs) if module in traces else traces.setdefault(module, _Trace(module)).run(*inputs)
        )

    subject = Subject(model, record, None, {"dynamic": False})
    observation.observe(subject.compile(), subject.plain, observation.fixed_arguments(args, kwargs), gradients=False)
    return list(traces.values())


def _seeded_like(value: torch.Tensor, seed: int) -> str:
    source = random_source(value.shape, value.dtype, None, seed, value.device)
    scale = float(f"{value.float().square().mean().sqrt().nan_to_num(1, 1):.1g}")
    return source if 0.5 <= scale <= 2 else f"{source} * {scale}"


def _import(name: str, value: Any) -> str:
    if isinstance(value, float):
        return f"{name} = float('{value}')"
    if inspect.ismodule(value):
        return f"import {value.__name__} as {name}"
    return f"from {value.__module__} import {value.__name__} as {name}"
