"""Exporting: the context that it needs, making a program of an ATen graph, and reading what a trace assumed."""

import contextlib
import logging
import sys
import threading
import types
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import sympy
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import ConstantSource
from torch._guards import detect_fake_mode, tracing
from torch._inductor.runtime.cache_dir_utils import cache_dir
from torch._subclasses.fake_tensor import FakeTensorMode, unset_fake_temporarily
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature, graph_signature
from torch.fx import GraphModule
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, free_unbacked_symbols
from torch.utils._pytree import tree_structure
from torch.utils._sympy.numbers import int_oo

from .size_patches import truncate_toward_zero
from .wrappers import compile_session


def expression_of(size: int | torch.SymInt) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else size


def assumptions(
    fakes: Sequence[torch.Tensor], traced: Sequence[Sequence[Any]], since: int | None, branches: Sequence[Any]
) -> list[Any]:
    """The conditions that a trace has put on its inputs' sizes, apart from each size being 2 or more.

    Args:
        traced: The expressions that the sizes of `fakes` had before the trace.
        since: For only what a converter has added: how many guards there were before it ran.
        branches: What `recording_branches` has found.
    """
    sizes: list[Any] = [
        pair for fake, shape in zip(fakes, traced, strict=True) for pair in zip(fake.shape, shape, strict=True)
    ]
    simplify = truncate_toward_zero(ShapeEnv.simplify)
    found = [sympy.Eq(expression_of(size), was) for size, was in sizes]
    found += [branch.node.expr for branch in branches if not free_unbacked_symbols(branch)]
    for shapes in {size.node.shape_env for size, _ in sizes if isinstance(size, torch.SymInt)}:
        found += [simplify(shapes, guard.expr) for guard in shapes.guards[since:]]
        if since is not None:
            continue
        found += [simplify(shapes, each.expr) for each in shapes.deferred_runtime_asserts.get(None, ())]
        for symbol in [was for _, was in sizes if was in shapes.var_to_range]:
            bounds = shapes.var_to_range[symbol]
            if bounds.lower > 2:
                found.append(symbol >= bounds.lower)
            if bounds.upper != int_oo:
                found.append(symbol <= bounds.upper)
    return [condition for condition in found if condition is not sympy.true]


@contextlib.contextmanager
def recording_branches() -> Iterator[list[Any]]:
    """A context that lists, as true, each comparison of sizes on which code other than torch's branches.

    A trace keeps no guard for one that holds whenever each size is 2 or more, such as `batch * length > 3`.
    """
    branches: list[Any] = []
    to_bool = torch.SymBool.__bool__
    thread = threading.get_ident()

    def recording(comparison: torch.SymBool) -> bool:
        is_true: bool = to_bool(comparison)
        if threading.get_ident() == thread and not str(sys._getframe(1).f_globals.get("__name__")).startswith("torch."):
            with proxy_tensor.disable_proxy_modes_tracing():
                branches.append(comparison if is_true else torch.sym_not(comparison))
        return is_true

    with mock.patch.object(torch.SymBool, "__bool__", recording):
        yield branches
    branches[:] = [branch for branch in branches if isinstance(branch, torch.SymBool)]


def assume_equal(first: Any, second: Any) -> None:
    torch._check(first == second)


def assume_less(first: Any, second: Any) -> None:
    torch._check(first < second)


def drop_guards(program: ExportedProgram) -> None:
    """Take the traced conditions out of `program.module()`. We check them, and torch 2.9 garbles them."""
    getattr(program, "_guards_code", []).clear()


def drop_static_asserts(graph: torch.fx.Graph) -> None:
    """Erase the asserts that an export adds on types and on the inputs' sizes, which a call's key and `Sizes` check."""
    aten = torch.ops.aten
    for node in list(graph.nodes):
        is_on_sizes = node.target is aten._assert_scalar.default and not free_unbacked_symbols(_value_of(node.args[0]))
        if is_on_sizes or node.target is aten._assert_tensor_metadata.default:
            graph.erase_node(node)
    graph.eliminate_dead_code()


def _value_of(argument: Any) -> Any:
    return argument.meta["val"] if isinstance(argument, torch.fx.Node) else argument


def compile_cache_folder() -> Path | None:
    """The folder of torch's own compile cache, or None where caches are off."""
    return None if torch.compiler.config.force_disable_caches else Path(cache_dir())


class FreshFakes:
    """A maker of fake tensors that owe nothing to any earlier trace, so that a converter cannot disturb one."""

    def __init__(self) -> None:
        self._shapes = ShapeEnv(duck_shape=False)
        self._mode = FakeTensorMode(shape_env=self._shapes, allow_non_fake_inputs=True, export=True)
        self._symbols: dict[Any, Any] = {}

    @property
    def guard_count(self) -> int:
        return len(self._shapes.guards)

    def like(self, fake: torch.Tensor, largest: int | None) -> torch.Tensor:
        """A contiguous fake, with a symbol of at most `largest` for each expression among the sizes of `fake`."""
        sizes = [self._size_like(size, largest) for size in fake.shape]
        with self._mode:
            return torch.empty(sizes, dtype=fake.dtype, device=fake.device)

    def _size_like(self, size: Any, largest: int | None) -> Any:
        expression = expression_of(size)
        if isinstance(expression, int) or expression.is_number:
            return int(expression)
        if expression not in self._symbols:
            source = ConstantSource(f"size{len(self._symbols)}")
            symbol = self._shapes.create_symbol(size.node.hint, source, DimDynamic.DYNAMIC)
            self._symbols[expression] = self._shapes.create_symintnode(symbol, hint=size.node.hint, source=source)
            if largest is not None and symbol.is_Symbol:
                self._shapes.constrain_symbol_range(symbol, 2, largest)
        return self._symbols[expression]

    @contextlib.contextmanager
    def computing(self) -> Iterator[None]:
        with self._mode, enable_python_dispatcher():
            yield

    def ranges(self, fakes: Sequence[Any]) -> dict[Any, Any]:
        """The `range_constraints` of a program with these inputs."""
        sizes = [size.node.expr for fake in fakes for size in fake.shape if isinstance(size, torch.SymInt)]
        symbols = [symbol for size in sizes for symbol in size.free_symbols]
        return {each: self._shapes.bound_sympy(each) for each in (*symbols, *sizes) if not each.is_number}


def fake_like(size: torch.SymInt, shape: Sequence[Any], dtype: torch.dtype) -> torch.Tensor:
    """A fake tensor on the CPU, whose `shape` is made of the symbols of `size`."""
    with FakeTensorMode(shape_env=size.node.shape_env):
        return torch.empty(shape, dtype=dtype, device="cpu")


def program_of(
    module: GraphModule, weights: Mapping[str, torch.Tensor], examples: Sequence[torch.Tensor], ranges: dict[Any, Any]
) -> ExportedProgram:
    """The program of a functional ATen graph, whose first inputs are the `weights` of those names."""
    kinds, argument = graph_signature.InputKind, graph_signature.TensorArgument
    inputs = []
    for node in module.graph.find_nodes(op="placeholder"):
        if node.name in weights:
            inputs.append(graph_signature.InputSpec(kinds.PARAMETER, argument(node.name), node.name))
        else:
            inputs.append(graph_signature.InputSpec(kinds.USER_INPUT, argument(node.name), None))
    user_output = graph_signature.OutputKind.USER_OUTPUT
    results: Any = module.graph.output_node().args[0]
    outputs = [graph_signature.OutputSpec(user_output, argument(node.name), None) for node in results]

    names = [spec.arg.name for spec in inputs if spec.target is None]
    takes, returns = tree_structure((tuple(examples), {})), tree_structure((0,) * len(outputs))
    calls = [ModuleCallEntry("", ModuleCallSignature([], [], takes, returns, names))]
    signature = graph_signature.ExportGraphSignature(inputs, outputs)
    program = ExportedProgram(module, module.graph, signature, dict(weights), ranges, calls, (tuple(examples), {}))
    drop_guards(program)
    return program


@contextlib.contextmanager
def exporting() -> Iterator[None]:
    """The context for an export or a conversion, which patches torch globally, as a compile does."""
    with compile_session(), tracing(None), torch.inference_mode(False), torch.no_grad(), unset_fake_temporarily():
        try:
            yield
        finally:
            getattr(proxy_tensor, "_FAKE_TENSOR_ID_TO_PROXY_MAP_FOR_EXPORT", {}).clear()  # it keeps the weights


@contextlib.contextmanager
def quiet_converters() -> Iterator[None]:
    """A context that hides this thread's warnings, and exporters' logs. They are about a graph that no user wrote."""
    thread = threading.get_ident()
    in_this_thread = types.SimpleNamespace(match=lambda text: threading.get_ident() == thread)
    rule = ("ignore", in_this_thread, Warning, None, 0)
    filters: Any = warnings.filters
    with contextlib.ExitStack() as undo:
        filters.insert(0, rule)
        undo.callback(lambda: rule in filters and filters.remove(rule))
        for logger in map(logging.getLogger, ("torch.export", "torch.onnx")):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


@contextlib.contextmanager
def tracing_model(
    code: Mapping[types.CodeType, dict[str, Any]], own_code: Collection[types.CodeType]
) -> Iterator[None]:
    """The context for a trace of a call that runs `code`, with those globals.

    As under Dynamo, `len(tensor)` fixes no size. One that `own_code` turns into text is fixed, or it would read "s0".
    """

    def length(value: Any) -> Any:
        return value.shape[0] if isinstance(value, torch.Tensor) and value.dim() else len(value)

    def as_text(size: torch.SymInt, style: str = "") -> str:
        is_own = sys._getframe(1).f_code in own_code and not free_unbacked_symbols(size)
        return format(int(size), style) if is_own else str(size.node._graph_repr())

    homes = {id(home): home for each, home in code.items() if "len" in each.co_names and "len" not in home}
    with exporting(), contextlib.ExitStack() as stack:
        # torch would print the graph so far, which buries the error.
        stack.enter_context(mock.patch("torch.export._trace.print", create=True))
        for name in ("__repr__", "__format__"):
            stack.enter_context(mock.patch.object(torch.SymInt, name, as_text))
        for home in homes.values():
            if not str(home.get("__name__")).startswith("torch."):
                home["len"] = length
                stack.callback(home.pop, "len", None)
        yield


def forget_real_tensors(program: ExportedProgram) -> None:
    """Drop the weak references that the trace has to the model's tensors. `swap_tensors` refuses one that has any."""
    mode = detect_fake_mode([node.meta.get("val") for node in program.graph.nodes])
    if mode:
        mode.fake_tensor_converter.meta_converter.describer.lookup_tensor.clear()


def unchecked(program: ExportedProgram) -> Callable[..., Any]:
    """The program as a function that does not check the sizes of its inputs."""
    held = {**program.state_dict, **program.constants}
    weights = [held[spec.target] for spec in program.graph_signature.input_specs if spec.target]
    return lambda *inputs: program.graph_module(*weights, *inputs)
