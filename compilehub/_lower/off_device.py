"""Running on the CPU just those operators that a device lacks."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_aggregate

from .. import _torch
from .._errors import is_out_of_memory
from .._graphs import fx, moves
from .._records.coverage import Coverage
from . import nodes, pieces


class PartlyOnCpu:
    """An ATen graph whose first run finds out what the device lacks. Later runs move those neighbours together.

    Only running an operator tells: a kernel may be registered, and yet refuse a dtype or call one that is missing.
    """

    def __init__(self, module: GraphModule, coverage: Coverage) -> None:
        self._module = module
        self._coverage = coverage
        self._settled: Callable[[list[Any]], Any] | None = None

    def __call__(self, box: list[Any]) -> Any:
        if self._settled:
            return self._settled(box)
        survey = _Survey(self._module)
        outputs = survey.boxed_run(box)
        self._settle(survey.lacking)
        return outputs

    def _settle(self, lacking: set[Node]) -> None:
        graph = self._module.graph
        self._coverage.moved.update(str(nodes.name_of(node)) for node in graph.nodes if node in lacking)
        if any(node not in lacking and _computes_on_device(node) for node in graph.nodes):
            self._coverage.computes_on_device = True
        for node in reversed(graph.nodes):  # a view goes where its users are, so that a weight is known as one there
            if nodes.is_view(node) and not nodes.is_getitem(node) and node.users and lacking.issuperset(node.users):
                lacking.add(node)
        stages = pieces.into_stages(graph, lacking)
        self._settled = pieces.boxed(pieces.with_pieces(self._module, stages, _moved, {}))


def _moved(piece: pieces.Piece) -> Callable[..., Any]:
    """A function that runs the piece on the CPU."""
    for node in piece.module.graph.nodes:
        fx.map_constants(node, _on_cpu)
    piece.module.recompile()
    forward = piece.module.forward
    devices = [getattr(fx.example(node), "device", None) for node in piece.results]

    def on_cpu(*args: Any) -> Any:
        outputs = forward(*(moves.to_cpu(value, isinstance(value, torch.nn.Parameter)) for value in args))
        return list(map(_back, outputs, devices))

    return on_cpu


def may_compute(module: GraphModule, device_type: str) -> bool:
    """Whether the device seems to have a kernel for any of the graph's computations, told without running them."""
    computing = {n.target for n in module.graph.nodes if nodes.is_torchs_own(n) and _computes_on_device(n)}
    return any(_torch.has_own_kernel(operator, device_type) for operator in computing)


class _Survey(torch.fx.Interpreter):
    """One run, in which an operator that raises on the device runs on the CPU. The graph is functional, so it may."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.lacking: set[Node] = set()

    def run_node(self, node: Any) -> Any:
        try:
            return super().run_node(node)
        except Exception as error:
            may_repeat = nodes.is_torchs_own(node) or isinstance(error, NotImplementedError)
            is_operator = isinstance(node.target, _torch.Operator) and not _torch.writes(node.target)
            if is_out_of_memory(error) or not (is_operator and may_repeat):
                raise
        args, kwargs = map_aggregate(self.fetch_args_kwargs_from_env(node), _on_cpu)
        result = node.target(*args, **kwargs)
        self.lacking.add(node)
        fakes = fx.example(node)
        if isinstance(result, tuple | list):
            return [_back(value, getattr(fake, "device", None)) for value, fake in zip(result, fakes, strict=True)]
        return _back(result, getattr(fakes, "device", None))


def _computes_on_device(node: Node) -> bool:
    """Whether it does more there than to view, copy or allocate, as even a device with no kernels can."""
    name = nodes.name_of(node)
    if name is None or nodes.is_view(node) or any(word in name for word in ("copy", "clone", "empty", "view")):
        return False
    return any(torch.is_tensor(value) and not value.is_cpu for value in nodes.values_of(node))


def _on_cpu(value: Any) -> Any:
    return torch.device("cpu") if isinstance(value, torch.device) else moves.to_cpu(value)


def _back(value: Any, device: torch.device | None) -> Any:
    return value.to(device) if isinstance(value, torch.Tensor) else value
