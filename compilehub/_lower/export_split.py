"""Compiling pieces for an `[export]` backend: guarding each, making a program of it, and having that built."""

import contextlib
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .. import _torch
from .._catalog.registry import Backend
from .._graphs import fx
from .._graphs.sizes import Sizes
from .._util.device import Device
from .._util.scratch import Scratch
from . import conversions, nodes, pieces, prepare
from .guards import add_guards, is_faithful
from .pieces import Piece
from .programs import PieceProgram, views_that_may_need_a_copy, with_only_tensor_inputs
from .runner import Runner, claim_runtime, require_callable
from .split import Splitter
from .support import ExportSupport
from .weight_bounds import WeightBounds

Values = Mapping[Node, Any]  # real values of some of a graph's nodes


class ExportSplitter(Splitter):
    """The splitter for a backend that takes exported programs.

    Args:
        keywords: The `mode` and `options` to build with.

    Attributes:
        weight_inputs: The values of those inputs of the graph that are weights, and that pieces do not hold.
        examples: The values of the graph's inputs in some real calls. Without any, a backend is shown zeros.
        programs: Programs by their code, for several variants to share. With None, pieces go through the cache.
    """

    support: ExportSupport
    refusals = Exception  # a converter has no way to tell what it lacks from any other failure

    def __init__(self, backend: Backend, device: Device, keywords: Mapping[str, Any], restartable: bool) -> None:
        super().__init__(ExportSupport(backend, device), restartable)
        assert backend._manifest.export
        self._backend = backend
        self._device = device
        self._export = backend._manifest.export
        self._keywords = keywords
        self.weight_inputs: Values = {}
        self.examples: Sequence[Values] = ()
        self.programs: dict[str, PieceProgram] | None = None

    def split(self, module: GraphModule, held: Mapping[Node, torch.Tensor], is_backward: bool = False) -> GraphModule:
        held = {**held, **_own_tensors(module)}
        self.support.exclude_large_integers({**held, **self.weight_inputs})
        return super().split(module, held, is_backward)

    def _choose(self, candidates: list[Node]) -> set[Node]:
        chosen = super()._choose(candidates)
        if self.support.operators.declares(str(torch.ops.aten.clone.default)):
            return chosen
        return chosen - views_that_may_need_a_copy(candidates)

    def compile_piece(self, piece: Piece) -> GraphModule:
        """A graph that checks the piece's inputs, runs the backend's build of it, and looks at the alarm."""
        module = piece.module
        inputs = dict(zip(fx.placeholders(module), piece.inputs, strict=True))
        examples = [dict(zip(inputs, _compute(piece.inputs, each), strict=True)) for each in self.examples]
        weights = {node: self.weight_inputs[source] for node, source in inputs.items() if source in self.weight_inputs}
        chosen = {node for node in module.graph.nodes if node.op == "call_function"}

        bounds = WeightBounds(module, weights)
        self._decomposer.decompose(add_guards(module, self.support.values, bounds))
        prepare.hoist_sizes(module.graph)
        chosen.update(node for node in module.graph.nodes if node not in chosen and self._takes_guard(node))
        bounds.add_check()
        stages = pieces.into_stages(module.graph, chosen)
        return pieces.with_pieces(module, stages, lambda part: self._call_of(part, examples), _own_tensors(module))

    def _takes_guard(self, node: Node) -> bool:
        """Whether a node of a guard may run in the runtime. If not, it runs in eager."""
        if self.support.why_not(node) is not None:
            return False
        gives_floats_on = nodes.is_float(node) and any(map(nodes.is_float, node.all_input_nodes))
        return is_faithful(node, self.support.values) or not gives_floats_on

    def _call_of(self, part: Piece, examples: Sequence[Values]) -> GraphModule:
        """A graph that calls the backend's build of `part`, with tensors in place of its sizes."""
        graph, tensors = with_only_tensor_inputs(part.module)
        given = [dict(zip(graph.nodes, _compute(part.inputs, each), strict=False)) for each in examples]
        real = [tuple(tensor.contiguous() for tensor in _compute(tensors, each)) for each in given]
        runner = self._runner_for(part, real)
        runner.custom_ops = [str(node.target) for node in part.module.graph.nodes if nodes.is_custom(node)]
        call = graph.call_function(runner, tuple(tensors))
        graph.output([graph.call_function(operator.getitem, (call, index)) for index in range(len(part.results))])
        return GraphModule({}, graph)

    def _runner_for(self, part: Piece, examples: Sequence[tuple[torch.Tensor, ...]]) -> Runner:
        with _torch.exporting():
            own = {str(node.target): _dense(tensor) for node, tensor in _own_tensors(part.module).items()}
        bakes_later = self._export.bake is not None and self.programs is None
        held = {} if bakes_later else own
        baked = dict(enumerate(own.values())) if bakes_later else None
        is_cached = self.programs is None and not held
        entry = conversions.entry_for(self._backend, self._keywords, part.module) if is_cached else None

        with _torch.exporting(), _torch.quiet_converters(), self._device.as_current():
            stored = entry and conversions.restore(entry)
            if stored:
                with contextlib.suppress(Exception):  # then it is made anew
                    return Runner(self._backend, None, stored[0], len(part.results), stored[1], baked)
            program = self._program_of(part.module, held)
            built, files = self._build(program, examples or [program.examples], needs_files=bool(entry or baked))
            sizes: Sizes | None = program.read_sizes()
            if entry and files:
                conversions.store(entry, files.path, sizes)
            return Runner(self._backend, None if baked else built, files, len(part.results), sizes, baked)

    def _program_of(self, module: GraphModule, held: Mapping[str, torch.Tensor]) -> PieceProgram:
        programs = {} if self.programs is None else self.programs
        key = self._backend.name + module.code
        if key not in programs:
            programs[key] = PieceProgram(module, held, self.support)
        return programs[key]

    def _build(
        self, piece: PieceProgram, examples: Sequence[Any], needs_files: bool
    ) -> tuple[Callable[..., Any] | None, Scratch | None]:
        """Have the backend build or convert a program. Returns its callable, its files, or both."""
        claim_runtime(self._backend)
        if self._export.convert:
            files = Scratch()
            self._backend._resolve(self._export.convert)(piece.program, list(examples), files.path, **self._keywords)
            return None, files
        assert self._export.build
        build = self._backend._resolve(self._export.build)
        built = require_callable(build(piece.program, list(examples), **self._keywords))
        if not (needs_files and hasattr(built, "save")):
            return built, None
        files = Scratch()
        built.save(files.path)
        return built, files


def _own_tensors(module: GraphModule) -> dict[Node, torch.Tensor]:
    values = {node: fx.attribute(node) for node in module.graph.nodes if node.op == "get_attr"}
    return {node: value for node, value in values.items() if isinstance(value, torch.Tensor)}


def _dense(weight: torch.Tensor) -> torch.Tensor:
    return torch.nn.Parameter(weight.detach().contiguous(), requires_grad=False)


def _compute(wanted: Sequence[Node], given: Values) -> list[Any]:
    """The values of some nodes in eager, from the `given` values of their graph's inputs."""
    values = dict(given)
    needed = set(wanted)
    order = list(wanted[0].graph.nodes) if wanted else []
    for node in reversed(order):
        if node in needed and node not in values:
            needed.update(node.all_input_nodes)
    with _torch.exporting():
        for node in [node for node in order if node in needed and node not in values]:
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = fx.attribute(node) if node.op == "get_attr" else node.target(*args, **kwargs)
    return [values[node] for node in wanted]
