"""Lowering a graph to ATen operators, and what torch knows of each operator."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import _decomp
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.backends.common import aot_autograd
from torch._guards import detect_fake_mode
from torch.export import exported_program
from torch.fx import GraphModule, Node, Proxy
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

Operator = torch._ops.OpOverload
Boxed = Callable[[list[Any]], Any]  # it takes a list and empties it, so that each tensor is freed after its last use

_registered = torch._C._dispatch_get_all_op_names


def lower(
    module: GraphModule,
    examples: Sequence[Any],
    compile_pass: Callable[[GraphModule, bool], Boxed],
    keep_composites: bool = False,
) -> Any:
    """A callable for `module`, made of `compile_pass(graph, is_backward)` for each of its functional ATen graphs.

    Args:
        keep_composites: Operators such as `linear` stay whole, as in an export. The graph must need no gradients.
    """
    tracing = contextlib.ExitStack()

    def compiler(is_backward: bool) -> Callable[..., Any]:
        def compile_boxed(graph: GraphModule, inputs: Any) -> Any:
            tracing.close()
            for node, value in zip(graph.graph.find_nodes(op="placeholder"), inputs, strict=True):
                if isinstance(value, torch.nn.Parameter):  # so that a backend can tell weights, as under Dynamo
                    node.meta["val"] = value
            run: Any = compile_pass(graph, is_backward)
            run._boxed_call = True
            return run

        return compile_boxed

    with tracing:
        if keep_composites:
            composites, _ = exported_program._split_decomp_table_to_cia_and_python_decomp({})
            tracing.enter_context(exported_program._override_composite_implicit_decomp(composites))
        return aot_autograd(fw_compiler=compiler(False), bw_compiler=compiler(True))(module, list(examples))


def has_composite_kernel(operator: Any) -> bool:
    """Whether eager itself computes the overload from other operators."""
    return torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CompositeImplicitAutograd")


def is_eagers_decomposition(operator: Any) -> bool:
    """Whether `decomposition_of` gives eager's own steps. For some composites, torch has a formula in Python too."""
    return has_composite_kernel(operator) and torch.DispatchKey.CompositeImplicitAutograd not in operator.py_kernels


def decomposition_of(operator: Any) -> Callable[..., Any] | None:
    """A function that computes `operator` from others. That of a primitive leads back to ATen."""
    if has_composite_kernel(operator):
        return operator.decompose  # type: ignore[no-any-return]
    return _decomp.decomposition_table.get(operator) or getattr(operator, "impl_aten", None)


def call_on_fakes(target: Any, args: Any, kwargs: Any, like: Any = None) -> Any:
    """The fake result of an operator. One that takes no tensor gives one of the same trace as `like`."""
    mode: Any = detect_fake_mode([args, kwargs, like])
    with mode, enable_python_dispatcher(), torch.no_grad():
        return target(*args, **kwargs)


def trace(function: Callable[..., Any], fakes: Sequence[Any], like: Any = None) -> GraphModule:
    """The functional ATen graph of `function` on fake tensors. Without any, its own are of the same trace as `like`."""
    mode = detect_fake_mode(fakes) or detect_fake_mode([like]) or torch._subclasses.FakeTensorMode()
    with mode, enable_python_dispatcher(), torch.no_grad():
        fakes = [each.detach() if torch.is_tensor(each) else each for each in fakes]  # two nodes may have one value
        traced: GraphModule = make_fx(function)(*fakes)
        if any(writes(node.target) for node in traced.graph.nodes):
            functional = torch.func.functionalize(traced.forward)
            traced = make_fx(lambda *inputs: functional(*inputs))(*fakes)
    traced.graph.eliminate_dead_code()
    return traced


def assert_all(holds: torch.Tensor, message: str) -> None:
    """An assert that a trace keeps."""
    torch.ops.aten._assert_async.msg(holds.all(), message)


def can_compute_size(size: torch.SymInt, known: Mapping[Any, Node]) -> bool:
    """Whether `size` is one of the `known` expressions, or is made of their symbols."""
    return size.node.expr in known or size.node.expr.free_symbols <= known.keys()


def is_polynomial(size: torch.SymInt) -> bool:
    """Whether `size` takes only sums and products, which mean the same in every runtime."""
    return all(part.is_Add or part.is_Mul or part.is_Atom for part in sympy.preorder_traversal(size.node.expr))


def compute_size(graph: torch.fx.Graph, size: torch.SymInt, known: Mapping[Any, Node]) -> Any:
    """Add the nodes that compute `size` from the `known` ones, and return the last, or a number."""
    if size.node.expr in known:
        return known[size.node.expr]
    tracer = _SizeTracer(graph)
    proxies = {symbol: Proxy(known[symbol], tracer) for symbol in size.node.expr.free_symbols}
    result = sympy_interp(_SizeArithmetic, proxies, size.node.expr)
    return result.node if isinstance(result, Proxy) else result


def _traced(rounding: Callable[[Any], int]) -> Any:
    def handle(x: Any, dtype: torch.dtype) -> Any:
        return x.tracer.create_proxy("call_function", rounding, (x,), {}) if isinstance(x, Proxy) else rounding(x)

    return staticmethod(handle)


class _SizeArithmetic(PythonReferenceAnalysis):
    """torch's arithmetic on sizes, with the rounding of proxies that it lacks."""

    trunc_to_int = _traced(math.trunc)
    floor_to_int = _traced(math.floor)
    ceil_to_int = _traced(math.ceil)
    round_to_int = _traced(round)


class _SizeTracer(GraphAppendingTracer):
    """A tracer that gives each node its symbolic value."""

    def create_node(self, kind: str, target: Any, args: Any, kwargs: Any, *rest: Any, **more: Any) -> Node:
        node = super().create_node(kind, target, args, kwargs, *rest, **more)
        node.meta["val"] = target(*torch.fx.map_arg(args, lambda operand: operand.meta["val"]), **kwargs)
        return node


def writes(operator: Any) -> bool:
    return isinstance(operator, Operator) and operator._schema.is_mutable


def has_own_kernel(operator: Any, device_type: str) -> bool:
    """Whether the device registers a kernel for an overload of `operator`, or a fallback for all."""
    key = torch._C._dispatch_key_for_device(device_type)
    if torch._C._dispatch_has_backend_fallback(getattr(torch.DispatchKey, key)):
        return True
    packet = operator.overloadpacket
    names = {getattr(packet, name).name() for name in packet.overloads()}.intersection(_registered())
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for name in names)


def operator_names() -> dict[str, bool]:
    """Every overload's name, as "aten.add.Tensor", and whether lowering always turns it into other operators."""
    names = {}
    for name in _registered():
        operator, _, overload = name.partition(".")
        is_composite = torch._C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd")
        names[f"{operator.replace('::', '.')}.{overload or 'default'}"] = is_composite or overload.endswith("out")
    return names


def arguments_for(operator: Any, named: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """The args and kwargs that give an overload those of `named` that it takes. None where it cannot be."""
    names = {argument.name for argument in operator._schema.arguments}
    if any(torch.is_tensor(value) for name, value in named.items() if name not in names):
        return None
    args = []
    kwargs = {}
    for argument in operator._schema.arguments:
        if argument.name not in named and not argument.has_default_value():
            return None
        value = named.get(argument.name, argument.default_value)
        if torch.is_tensor(value) and "Tensor" not in str(argument.type):
            if not value.numel():
                return None
            value = value.flatten()[0].item()
        if not argument.kwarg_only:
            args.append(value)
        elif torch.is_tensor(value) or value != argument.default_value:
            kwargs[argument.name] = value
    return tuple(args), kwargs


def defaults_of(operator: Any) -> dict[str, Any]:
    """The default of each of an overload's arguments that has one."""
    return {each.name: each.default_value for each in operator._schema.arguments if each.has_default_value()}
