"""Exporting a whole call, and finding out which sizes the export holds for."""

import contextlib
import functools
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from .. import _torch
from .._errors import CompilehubError, is_out_of_memory, summarize
from .._graphs.capture import real_type
from .._graphs.sizes import Sizes, read_sizes
from .._graphs.tensors import describe_tensors, size_in_bytes, storage_key
from .._util.containers import walk
from .._util.device import as_device
from .._verify.state import state_kept
from .._verify.trial import Trial
from . import trees
from .arguments import properties_read_by
from .examples import Example
from .flat_call import FlatCall, graph_of
from .purity import WAY_ON, require_pure
from .reads import same_branches
from .signature import CallSignature
from .watcher import ModelWatcher

_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parents[1], Path(contextlib.__file__))


class Export:
    """The export of one example.

    Args:
        watcher: That of the model. What the example's call reads is added to it.
        free_dims: How many of each tensor's first dimensions may vary. With None, all.

    Attributes:
        graph: The engine's record of the call, whose eager is the plain model.
        sizes: What the trace assumed.
    """

    def __init__(
        self, watcher: ModelWatcher, signature: CallSignature, example: Example, free_dims: int | None
    ) -> None:
        model = watcher.model
        self._reads = require_pure(watcher, signature, example)
        self.example = example
        self.flat = FlatCall(model, signature, example.template)
        outputs = self._find_layout(watcher.weights)
        self.program = self._trace(free_dims)
        names = self.program.graph_signature.user_inputs
        self._fakes = [n.meta["val"] for n in self.program.graph.find_nodes(op="placeholder") if n.name in names]
        self._traced = [list(map(_torch.expression_of, fake.shape)) for fake in self._fakes]
        self.sizes = self.read_sizes()

        tensors = [*example.tensors, *model.parameters(), *outputs]
        device = as_device(next((tensor.device for tensor in tensors if not tensor.is_cpu), "cpu"))
        dtypes = frozenset(real_type(each.dtype) for each in tensors if each.dtype.to_real().is_floating_point)
        frame = f"{type(model).__name__}.forward"
        inputs = describe_tensors(self._fakes)
        graph = graph_of(self.flat, len(names), frame, inputs, device, dtypes=dtypes, dynamic=bool(self.sizes.free))
        self.graph = replace(graph, output_bytes=size_in_bytes(outputs))

    def _find_layout(self, weights: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        """Tell `flat` how its results are laid out, and return the example's outputs."""
        tensors = self.example.tensors
        try:
            outputs, layout = self.flat.describe(*tensors)
            containers = trees.containers_in(self.example.arguments())
            trees.rebuild(layout.returned, [*tensors, *outputs], containers)
        except (trees.NotCovered, TypeError) as error:
            problem = f"the model's result cannot be put together from tensors ({error})"
            raise CompilehubError(f"{problem}; return tuples, dicts or dataclasses. {WAY_ON}") from error
        held = {storage_key(tensor) for tensor in weights}
        if any(storage_key(output) in held for output in outputs if output.numel()):
            raise CompilehubError(f"the model returns a tensor that it holds, or a view of one; clone it. {WAY_ON}")
        if not outputs:
            raise CompilehubError("the model's call gives no new tensor, so there is nothing to tune")
        properties = properties_read_by(code for code, _ in self._reads.instructions)
        given = {storage_key(tensor) for tensor in tensors}
        self.flat.layout = layout  # so that it is given these very tensors
        returned = trees.rebuild(layout.returned, [*tensors, *self.flat(*tensors)], [None] * len(containers))
        is_aliased = any(
            storage_key(leaf) in given for _, leaf in walk(returned) if torch.is_tensor(leaf) and leaf.numel()
        )
        if layout.writes or is_aliased:  # `contiguous` and `reshape` copy only some layouts
            properties.append("strides")
        self.flat.layout = replace(layout, properties=tuple(properties), default_dtype=str(torch.get_default_dtype()))
        return outputs

    def _trace(self, free_dims: int | None) -> ExportedProgram:
        varying = [[dim for dim, size in enumerate(shape[:free_dims]) if size > 1] for shape in self.example.shapes]
        tensors = tuple(tensor.clone() for tensor in self.example.tensors)  # a failed trace leaves its marks on them
        shapes = {"inputs": tuple(dict.fromkeys(dims, torch.export.Dim.AUTO) for dims in varying)}
        try:
            with (
                _torch.tracing_model(self._reads.code, {code for code, _ in self._reads.instructions}),
                same_branches(self._reads),
                state_kept(self.flat.model),
            ):
                dynamic = shapes if any(varying) else None
                with _torch.recording_branches() as self._branches:
                    program = torch.export.export(self.flat, tensors, dynamic_shapes=dynamic, strict=False)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            problem = f"the model does not export whole{_where(error)}: {summarize(error)}"
            raise CompilehubError(f"{problem}. {WAY_ON}") from error
        _torch.drop_guards(program)
        _torch.forget_real_tensors(program)
        return program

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

    def read_sizes(self) -> Sizes:
        """What has been assumed so far. Lowering the program for a backend may add to that."""
        return read_sizes(self._fakes, self._traced, branches=self._branches)

    def covers(self, example: Example) -> bool:
        """Whether the export holds for `example`. A trace says nothing of sizes 0 and 1, so those are run."""
        if example.key != self.example.key or not self.sizes.fit(example.shapes):
            return False
        if self.sizes.admit(example.shapes):
            return True
        try:
            with same_branches(self._reads):  # another branch may agree here by chance, and have conditions of its own
                self.flat(*example.tensors)
        except Exception:
            return False
        return self.agrees(_torch.unchecked(self.program), example)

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
