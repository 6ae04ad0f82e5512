"""Serving a graph from a runtime that takes exported models. The runtime's adapter converts, loads and runs."""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch._subclasses import FakeTensor
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule

from . import conversion as _conversion
from . import split as _split
from .arrays import Uncovered
from .conversion import Conversion, Files
from .guards import is_moderate
from .lowering import lower
from .table import Table

# Takes the inputs, and a tensor to fill for each output but the alarm. Returns those outputs, or raises Uncovered.
Runner = Callable[[Sequence[torch.Tensor], Sequence[torch.Tensor]], Sequence[torch.Tensor]]

_MOST_EXPORTS = 16
_MOST_REMEMBERED_SHAPES = 4096


class Runtime(NamedTuple):
    """What an adapter provides: its versions, its operators, a converter, and a loader."""

    versions: str
    table: Table
    convert: Callable[[torch.export.ExportedProgram], Files]
    load: Callable[[Files, Mapping[int, torch.Tensor]], Runner]  # with the inputs to bake in, by position


@dataclass
class _Export:
    """One export, and the Python numbers that it holds for. The first call that needs it loads it into the runtime."""

    numbers: dict[int, Any]
    conversion: Conversion
    positions: list[int]
    tail: Callable[..., Any]
    load: Callable[[], Runner]
    runner: Any = None


class ExportedGraph:
    """A graph served by a runtime. It exports at once, and again for a call that no export holds for.

    A call whose values the runtime would get wrong raises Uncovered, and the hub then runs it in eager.
    """

    def __init__(self, module: GraphModule, example_inputs: Sequence[Any], runtime: Runtime) -> None:
        self._module, self._held = _split.lift_tensors(module)
        self._runtime = runtime
        self._lock = threading.Lock()
        self._exports: list[_Export] = []
        self._by_call: dict[Any, tuple[_Export, list[tuple[Any, torch.dtype, list[int] | None]]]] = {}

        inputs = self._module.graph.find_nodes(op="placeholder")
        fakes = [node.meta.get("example_value", node.meta.get("val")) for node in inputs]
        is_static = [bool(node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")) for node in inputs]
        for node in self._module.graph.nodes:
            node.meta = {}  # it would keep Dynamo's trace alive
        symbols = {
            (index, dim): size.node.expr
            for index, value in enumerate(fakes)
            for dim, size in enumerate(getattr(value, "shape", ()))
            if isinstance(size, torch.SymInt) and not size.node.expr.is_number
        }
        self._sizes: dict[int, tuple[int, int]] = {}  # integer inputs that are read as some tensor's size
        self._carried: list[int] = []  # those that no tensor has, so that a further input is made with that size
        self._numbers: list[int] = []  # the other Python numbers, which become constants
        for index, (node, value) in enumerate(zip(inputs, fakes, strict=True)):
            if isinstance(value, torch.SymInt) and node.users:
                if place := next((place for place, symbol in symbols.items() if symbol == value.node.expr), None):
                    self._sizes[index] = place
                elif value.node.shape_env.bound_sympy(value.node.expr).lower >= 0:
                    self._sizes[index] = place = len(inputs) + len(self._carried), 0
                    symbols[place] = value.node.expr
                    self._carried.append(index)
                else:
                    self._numbers.append(index)
            elif _is_wrapped_float(node, value):
                self._numbers.append(index)
        self._varying = list(symbols)
        self._module = _split.with_more_inputs(self._module, len(self._carried))

        with unset_fake_temporarily():
            given = [*example_inputs, *self._held]
            is_static = [is_static[i] or isinstance(value, torch.nn.Parameter) for i, value in enumerate(given)]
            weights = [i for i in range(len(given)) if is_static[i] or i >= len(example_inputs)]
            self._moderate = [i for i in weights if isinstance(given[i], FakeTensor) or is_moderate(given[i])]
            self._watched = [index for index in self._moderate if index < len(example_inputs)]
            self._weights_seen: tuple[Any, bool] = (None, True)
            args = self._extended([_hinted(value) for value in example_inputs])
            if not any(isinstance(args[index], FakeTensor) for index in self._numbers):
                self._exports.append(self._export(args, {index: _number(args[index]) for index in self._numbers}))

    def __call__(self, *given: Any) -> Any:
        args = self._extended(given)
        call = (tuple([args[i].shape[d] for i, d in self._varying]), *[_number(args[i]) for i in self._numbers])
        export, layouts = self._by_call.get(call) or self._prepare(call, args)
        self._check_weights(args)
        blanks = [torch.empty(shape, dtype=dtype, device="cpu") for shape, dtype, _ in layouts]
        results = export.runner([args[index] for index in export.positions], blanks)
        return export.tail(*args, [_laid_out(v, order) for v, (*_, order) in zip(results, layouts, strict=True)])

    def _extended(self, args: Sequence[Any]) -> list[Any]:
        """The arguments of the lifted graph."""
        return [*args, *self._held, *[torch.empty(args[i], dtype=torch.bool, device="cpu") for i in self._carried]]

    def _check_weights(self, args: Sequence[Any]) -> None:
        """Weights have no guards in the graph, so they are looked at whenever they have changed."""
        weights = [args[index] for index in self._watched]
        state = [(weight.data_ptr(), weight.is_inference() or weight._version) for weight in weights]
        if (seen := self._weights_seen)[0] != state:
            seen = self._weights_seen = state, all(map(is_moderate, weights))
        if not seen[1]:
            raise Uncovered("a weight is NaN, infinite or huge")

    def _prepare(self, call: Any, args: Sequence[Any]) -> Any:
        sizes, numbers = call[0], dict(zip(self._numbers, call[1:], strict=True))
        with self._lock:
            fits = (e for e in self._exports if e.numbers == numbers and e.conversion.output_shapes(sizes) is not None)
            if (export := next(fits, None)) is None:
                if len(self._exports) >= _MOST_EXPORTS:
                    raise RuntimeError(f"{_MOST_EXPORTS} exports do not cover the sizes and numbers that it is given")
                self._exports.append(export := self._export(args, numbers))
            export.runner = export.runner or export.load()
            shapes, outputs = export.conversion.output_shapes(sizes), export.conversion.outputs
            assert shapes is not None
            if len(self._by_call) >= _MOST_REMEMBERED_SHAPES:
                self._by_call.clear()
            orders = [None if each["order"] == sorted(each["order"]) else each["order"] for each in outputs]
            dtypes = [getattr(torch, each["dtype"]) for each in outputs]
            self._by_call[call] = prepared = export, list(zip(shapes, dtypes, orders, strict=True))
            return prepared

    def _export(self, args: Sequence[Any], numbers: dict[int, Any]) -> _Export:
        split, runtime = (
            functools.partial(_split.split, self._module, numbers=numbers, sizes=self._sizes),
            self._runtime,
        )

        def convert() -> Conversion:
            examples = [_blank(value) if isinstance(value, torch.Tensor) else value for value in args]
            tail = _split.find_tail(self._module, examples, numbers)
            core, positions, _ = split(tail)
            if not core.graph.output_node().all_input_nodes:  # the graph only makes views
                return Conversion({}, tail, [], [])

            def moderate(program: torch.export.ExportedProgram) -> set[int]:
                constants = len(program.graph_signature.input_specs) - len(positions)  # they come first
                return {constants + place for place, index in enumerate(positions) if index in self._moderate}

            def convert_core(program: torch.export.ExportedProgram) -> Files:
                return runtime.convert(lower(program, runtime.table, moderate))

            # An unused tensor is not in the core, so none of its sizes can matter there.
            varying = [(positions.index(i), d) if i in positions else None for i, d in self._varying]
            files, conditions, outputs = _conversion.export(
                core, [examples[i] for i in positions], varying, convert_core
            )
            return Conversion(files, tail, conditions, outputs)

        code = [part.code for part in self._module.modules() if isinstance(part, GraphModule)]
        layouts = [(v.dtype, *_layout(v)) for v in args if isinstance(v, torch.Tensor)]
        identity = [runtime.versions, code, layouts, self._varying, self._sizes, numbers, self._moderate]
        conversion = _conversion.stored([*identity, torch.get_default_dtype()], convert)
        _, positions, tail = split(conversion.tail)
        held = range(end := len(args) - len(self._carried))[end - len(self._held) :]
        baked = {place: args[index] for place, index in enumerate(positions) if index in held}
        load = functools.partial(runtime.load, conversion.files, baked) if conversion.outputs else lambda: _no_outputs
        return _Export(numbers, conversion, [index for index in positions if index not in held], tail.forward, load)


def _no_outputs(*arguments: Any) -> Sequence[torch.Tensor]:
    return ()


def _is_wrapped_float(node: torch.fx.Node, value: Any) -> bool:
    only_read = bool(node.users) and all(user.target == "item" for user in node.users)
    return only_read and isinstance(value, torch.Tensor) and value.dtype == torch.float64


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) else value


def _hinted(value: Any) -> Any:
    """What a symbolic size was in the traced call. One that depends on the data has no such value."""
    return (2 if value.node.hint is None else value.node.hint) if isinstance(value, torch.SymInt) else value


def _layout(tensor: torch.Tensor) -> tuple[list[int], list[int]]:
    return list(map(_hinted, tensor.shape)), list(map(_hinted, tensor.stride()))


def _blank(tensor: torch.Tensor) -> torch.Tensor:
    """An empty tensor of the same layout. An export would take one tensor that is passed twice for a single input."""
    return torch.empty_strided(*_layout(tensor), dtype=tensor.dtype, device="cpu")


def _laid_out(result: torch.Tensor, order: Sequence[int] | None) -> torch.Tensor:
    if order is None or result.permute(*order).is_contiguous():
        return result
    return torch.empty_permuted(result.shape, tuple(order), dtype=result.dtype, device="cpu").copy_(result)
