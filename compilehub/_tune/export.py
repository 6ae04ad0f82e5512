"""Exporting a whole call, and finding out which sizes the export holds for."""

import contextlib
import copy
import functools
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from .. import _torch
from .._errors import is_out_of_memory, summarize
from .._graphs.capture import real_type
from .._graphs.graph import Graph
from .._graphs.own_operators import OwnOperators
from .._graphs.sizes import Sizes, read_sizes
from .._graphs.tensors import describe_tensors, size_in_bytes, storage_key
from .._lower.unused import keep_raising_nodes
from .._util.containers import walk
from .._verify.host_checks import checked_on_host
from .._verify.trial import Trial
from . import trees
from .arguments import properties_read_by
from .examples import Example
from .flat_call import FlatCall, ResultLayout, graph_of
from .purity import NotExportable, model_kept, require_pure
from .reads import same_branches
from .signature import CallSignature
from .task import Task, device_of
from .watcher import ModelWatcher

_FUSED_ATTENTION = ("native_multi_head_attention", "transformer_encoder_layer")
_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parents[1], Path(contextlib.__file__))


class RecordedCall:
    """The plain model's call for one example, found to be pure, as a flat function with a known layout.

    Args:
        watcher: The model's watcher. What the call reads is added to it.
    """

    def __init__(self, watcher: ModelWatcher, signature: CallSignature, example: Example) -> None:
        self.reads = require_pure(watcher, signature, example)
        self.example = example
        self.flat = FlatCall(watcher.model, signature, example.template)
        outputs, layout = self._describe(watcher.weights)
        self.flat.layout = layout  # so that it is given the example's very tensors
        slots = [*example.tensors, *self.flat(*example.tensors)]
        self._sharing = _sharing_among(slots, len(example.tensors))
        properties = self._properties(layout, slots)
        self.layout = replace(layout, properties=properties, default_dtype=str(torch.get_default_dtype()))
        tensors = [*example.tensors, *watcher.model.parameters(), *outputs]
        self._device = device_of(tensors)
        if self._device != "cpu":
            self.layout = replace(self.layout, tf32=_torch.tf32_settings())
        self.flat.layout = self.layout
        self._dtypes = frozenset(real_type(each.dtype) for each in tensors if each.dtype.to_real().is_floating_point)
        self._output_bytes = size_in_bytes(outputs)

    def graph_of(self, frame: str, inputs: Sequence[str], is_dynamic: bool) -> Graph:
        """The engine's record of the call, whose eager is the plain model."""
        count = len(self.example.tensors)
        graph = graph_of(self.flat, count, frame, inputs, self._device, dtypes=self._dtypes, dynamic=is_dynamic)
        return replace(graph, output_bytes=self._output_bytes)

    def _describe(self, weights: Sequence[torch.Tensor]) -> tuple[tuple[torch.Tensor, ...], ResultLayout]:
        tensors = self.example.tensors
        try:
            outputs, layout = self.flat.describe(*tensors)
            trees.rebuild(layout.returned, [*tensors, *outputs], trees.containers_in(self.example.arguments()))
        except (trees.NotCovered, TypeError) as error:
            problem = f"the model's result cannot be put together from tensors ({error})"
            raise NotExportable(f"{problem}; return tuples, dicts or dataclasses") from error
        held = {storage_key(tensor) for tensor in weights}
        if any(storage_key(output) in held for output in outputs if output.numel()):
            raise NotExportable("the model returns a tensor that it holds, or a view of one; clone it")
        if not outputs:
            raise NotExportable("the model's call gives no new tensor, so there is nothing to tune")
        return outputs, layout

    def _properties(self, layout: ResultLayout, slots: Sequence[torch.Tensor]) -> tuple[str, ...]:
        """The properties of a call that the model depends on, besides its key and sizes. See arguments.py."""
        properties = properties_read_by(code for code, _ in self.reads.instructions)
        given = {storage_key(tensor) for tensor in self.example.tensors if tensor.numel()}
        containers = [None for _ in trees.containers_in(self.example.arguments())]
        returned = [
            leaf for _, leaf in walk(trees.rebuild(layout.returned, slots, containers)) if torch.is_tensor(leaf)
        ]
        if layout.writes or not given.isdisjoint(map(storage_key, returned)):
            properties.append("strides")  # `contiguous` and `reshape` copy only some layouts
        return tuple(properties)


class Export(RecordedCall):
    """The export of one example.

    Args:
        free_dims: How many of each tensor's first dimensions may vary. With None, all.

    Attributes:
        sizes: What the trace assumed.
    """

    def __init__(self, task: Task, watcher: ModelWatcher, example: Example, free_dims: int | None) -> None:
        super().__init__(watcher, task.signature, example)
        self.program = self._trace(free_dims)
        names = self.program.graph_signature.user_inputs
        self._fakes = [n.meta["val"] for n in self.program.graph.find_nodes(op="placeholder") if n.name in names]
        self._traced = [list(map(_torch.expression_of, fake.shape)) for fake in self._fakes]
        self.sizes = self.read_sizes()
        self.graph = self.graph_of(task.frame, describe_tensors(self._fakes), bool(self.sizes.free))

    def _trace(self, free_dims: int | None) -> ExportedProgram:
        varying = [[dim for dim, size in enumerate(shape[:free_dims]) if size > 1] for shape in self.example.shapes]
        tensors = tuple(tensor.clone() for tensor in self.example.tensors)  # a failed trace leaves its marks on them
        shapes = {"inputs": tuple(dict.fromkeys(dims, torch.export.Dim.AUTO) for dims in varying)}
        traced = copy.copy(self.flat)
        traced.trace_mode = OwnOperators(self._fuses_attention())
        own_code = {code for code, _ in self.reads.instructions}
        try:
            with (
                _torch.tracing_model(dict(self.reads.code.with_globals()), own_code),
                same_branches(self.reads.instructions),
                model_kept(self.flat.model),
            ):
                dynamic = shapes if any(varying) else None
                with _torch.recording_branches() as self._branches, _torch.quiet_converters():
                    program = torch.export.export(traced, tensors, dynamic_shapes=dynamic, strict=False)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            problem = f"the model does not export whole{_where(error)}: {summarize(error)}"
            raise NotExportable(problem) from error
        keep_raising_nodes(program.graph_module, list(map(str, program.graph_signature.user_inputs)))
        _torch.drop_guards(program)
        _torch.forget_real_tensors(program)
        return program

    def _fuses_attention(self) -> bool:
        """Whether the call takes torch's fast path for attention. A function mode, as in the record, turns that off."""
        if not any(isinstance(module, torch.nn.MultiheadAttention) for module in self.flat.modules()):
            return False
        operators: list[Any] = []
        with model_kept(self.flat.model), _torch.listing_ops(operators):
            self.flat(*self.example.tensors)
        return any(name in str(each) for each in operators for name in _FUSED_ATTENTION)

    @functools.cached_property
    def functional(self) -> ExportedProgram:
        """The program without changes in place. Each backend's pieces are cut from it."""
        with _torch.exporting(), _torch.quiet_converters():
            program: ExportedProgram = self.program.run_decompositions({})
        if len(program.graph_signature.user_outputs) != len(program.graph_signature.output_specs):
            raise NotImplementedError("the call changes a tensor that the model holds, or has another effect")
        _torch.drop_static_asserts(program.graph)
        _torch.forget_real_tensors(program)
        return program

    def cached_inputs(self) -> list[int]:
        """The positions of the inputs that hold a cache of keys and values."""
        named = trees.rebuild(self.example.template, self.example.tensors)
        cached = set(map(id, self.flat.signature.cached_tensors(named)))
        return [position for position, tensor in enumerate(self.example.tensors) if id(tensor) in cached]

    def read_sizes(self) -> Sizes:
        """What has been assumed so far. Lowering the program for a backend may add to that."""
        return read_sizes(self._fakes, self._traced, branches=self._branches)

    def covers(self, example: Example) -> bool:
        """Whether the export holds for `example`. A trace says nothing of sizes 0 and 1, so those are run."""
        if example.key != self.example.key or not self.sizes.fit(example.shapes):
            return False
        if self.sizes.admit(example.shapes):
            return True
        run = _torch.unchecked(self.program)
        try:
            # This goes first, so that the model meets no size that it has no answer for.
            with checked_on_host(self.flat.model, example.tensors):
                run(*example.tensors)
            # Another branch may agree here by chance, and have conditions of its own.
            with same_branches(self.reads.instructions):
                slots = [*example.tensors, *self.flat(*example.tensors)]
        except Exception:
            return False
        if not _sharing_among(slots, len(example.tensors)) <= self._sharing:  # `contiguous` may copy nothing at size 1
            return False
        return self.agrees(run, example)

    def agrees(self, run: Callable[..., Any], example: Example) -> bool:
        """Whether `run` gives the plain model's results for `example`."""
        try:
            return Trial(self.graph, example.tensors).check(run).check != "none"
        except Exception:
            return False


def _where(error: BaseException) -> str:
    """The innermost line of the model's own code in the traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.line and not any(map(Path(f.filename).is_relative_to, _LIBRARIES))]
    return f" (at {own[-1].filename}:{own[-1].lineno}: {own[-1].line})" if own else ""


def _sharing_among(slots: Sequence[torch.Tensor], input_count: int) -> set[tuple[int, int]]:
    """The positions of each output that shares memory with an input or an earlier output, and of that one."""
    first_of: dict[int, int] = {}
    pairs = set()
    for index, tensor in enumerate(slots):
        first = first_of.setdefault(storage_key(tensor), index)
        if index >= input_count and first != index and tensor.numel():
            pairs.add((first, index))
    return pairs
