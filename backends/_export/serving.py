"""Serving a graph from a runtime that takes exported models. The runtime's adapter converts, loads and runs."""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule
from torch.utils.dlpack import to_dlpack

from . import conversion as _conversion
from . import split as _split
from .conversion import Conversion, Files

# Takes the inputs, and for each output a tensor to fill or None. Returns the outputs.
Runner = Callable[[Sequence[torch.Tensor], Sequence[torch.Tensor | None]], Sequence[torch.Tensor]]

_MOST_EXPORTS = 16
_MOST_REMEMBERED_SHAPES = 4096


class Runtime(NamedTuple):
    """What an adapter provides: its versions, a converter, and a loader."""

    versions: str
    convert: Callable[[torch.export.ExportedProgram], Files]
    load: Callable[[Files, Mapping[int, torch.Tensor]], Runner]  # with the inputs to bake in, by position


class _Loaded(NamedTuple):
    """One export, loaded into the runtime, and the Python numbers that it holds for."""

    numbers: dict[int, Any]
    conversion: Conversion
    runner: Runner
    positions: list[int]
    tail: Callable[..., Any]


class ExportedGraph:
    """A graph served by a runtime. It exports at the first call, and again for a call that no export holds for."""

    def __init__(self, module: GraphModule, runtime: Runtime) -> None:
        self._module, self._held = _split.lift_tensors(module)
        self._runtime = runtime
        self._lock = threading.Lock()
        self._loaded: list[_Loaded] = []
        self._by_call: dict[Any, tuple[_Loaded, list[tuple[Any, torch.dtype, list[int] | None]]]] = {}

        inputs = self._module.graph.find_nodes(op="placeholder")
        examples = [node.meta.pop("example_value", None) for node in inputs]
        for node in self._module.graph.nodes:
            node.meta = {}  # it would keep Dynamo's trace alive
        symbols: dict[tuple[int, int], Any] = {
            (index, dim): size.node.expr  # type: ignore[attr-defined]
            for index, value in enumerate(examples)
            if isinstance(value, torch.Tensor)
            for dim, size in enumerate(value.shape)
            if isinstance(size, torch.SymInt) and not size.node.expr.is_number
        }
        self._varying = list(symbols)
        self._sizes: dict[int, tuple[int, int]] = {}  # integer inputs that are some tensor's size
        self._numbers: list[int] = []  # the other Python numbers, which become constants
        for index, (node, value) in enumerate(zip(inputs, examples, strict=True)):
            if isinstance(value, torch.SymInt) and node.users:
                if place := next((place for place, symbol in symbols.items() if symbol == value.node.expr), None):
                    self._sizes[index] = place
                else:
                    self._numbers.append(index)
            elif _is_wrapped_float(node, value):
                self._numbers.append(index)

    def __call__(self, *args: Any) -> Any:
        call = (tuple([args[i].shape[d] for i, d in self._varying]), *[_number(args[i]) for i in self._numbers])
        loaded, layouts = self._by_call.get(call) or self._prepare(call, args)
        blanks = [None if shape is None else torch.empty(shape, dtype=kind, device="cpu") for shape, kind, _ in layouts]
        results = loaded.runner([args[index] for index in loaded.positions], blanks)
        results = [_laid_out(result, dtype, order) for result, (_, dtype, order) in zip(results, layouts, strict=True)]
        return loaded.tail(*args, *self._held, results)

    def _prepare(self, call: Any, args: Sequence[Any]) -> Any:
        sizes, numbers = call[0], dict(zip(self._numbers, call[1:], strict=True))
        with self._lock:
            fits = (e for e in self._loaded if e.numbers == numbers and e.conversion.output_shapes(sizes) is not None)
            loaded = next(fits, None)
            if loaded is None:
                if len(self._loaded) >= _MOST_EXPORTS:
                    raise RuntimeError(f"{_MOST_EXPORTS} exports do not cover the sizes and numbers that it is given")
                self._loaded.append(loaded := self._load([*args, *self._held], numbers))
            shapes, outputs = loaded.conversion.output_shapes(sizes), loaded.conversion.outputs
            assert shapes is not None
            if len(self._by_call) >= _MOST_REMEMBERED_SHAPES:
                self._by_call.clear()
            self._by_call[call] = prepared = (
                loaded,
                [
                    (shape, getattr(torch, o["dtype"]), None if o["order"] == sorted(o["order"]) else o["order"])
                    for shape, o in zip(shapes, outputs, strict=True)
                ],
            )
            return prepared

    def _load(self, args: Sequence[Any], numbers: dict[int, Any]) -> _Loaded:
        split = functools.partial(_split.split, self._module, numbers=numbers, sizes=self._sizes)

        def convert() -> Conversion:
            examples = [_blank(value) if isinstance(value, torch.Tensor) else value for value in args]
            tail = _split.find_tail(self._module, examples, numbers)
            core, positions, _ = split(tail)
            if not core.graph.output_node().all_input_nodes:  # the graph only makes views
                return Conversion({}, tail, [], [])
            # An unused tensor is not in the core, so none of its sizes can matter there.
            varying = [(positions.index(i), d) if i in positions else None for i, d in self._varying]
            inputs = [examples[index] for index in positions]
            files, conditions, outputs = _conversion.export(core, inputs, varying, self._runtime.convert)
            return Conversion(files, tail, conditions, outputs)

        code = [part.code for part in self._module.modules() if isinstance(part, GraphModule)]
        layouts = [(v.dtype, v.shape, v.stride()) for v in args if isinstance(v, torch.Tensor)]
        identity = [self._runtime.versions, code, layouts, self._varying, self._sizes, numbers]
        conversion = _conversion.stored([*identity, torch.get_default_dtype()], convert)
        _, positions, tail = split(conversion.tail)
        first_held = len(args) - len(self._held)
        baked = {place: args[index] for place, index in enumerate(positions) if index >= first_held}
        runner = self._runtime.load(conversion.files, baked) if conversion.outputs else lambda *_: ()
        return _Loaded(numbers, conversion, runner, [index for index in positions if index < first_held], tail.forward)


def _is_wrapped_float(node: torch.fx.Node, value: Any) -> bool:
    only_read = bool(node.users) and all(user.target == "item" for user in node.users)
    return only_read and isinstance(value, torch.Tensor) and value.dtype == torch.float64


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) else value


def _blank(tensor: torch.Tensor) -> torch.Tensor:
    """An empty tensor of the same layout. An export would take one tensor that is passed twice for a single input."""
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu")


def _laid_out(result: torch.Tensor, dtype: torch.dtype, order: Sequence[int] | None) -> torch.Tensor:
    if order is None or result.permute(*order).is_contiguous():
        return result if result.dtype == dtype else result.to(dtype)
    return torch.empty_permuted(result.shape, tuple(order), dtype=dtype, device="cpu").copy_(result)


def as_array(tensor: torch.Tensor) -> Any:
    """The tensor's own memory where it is contiguous. Through DLPack, as `.numpy()` forbids resizing it for good."""
    return torch.from_dlpack(to_dlpack(tensor.detach().resolve_neg().contiguous())).numpy()
