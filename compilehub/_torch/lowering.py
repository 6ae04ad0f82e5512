"""Lowering a graph to ATen operators, and what torch knows of each operator."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import _decomp
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.backends.common import aot_autograd
from torch._guards import detect_fake_mode
from torch.fx import GraphModule, Node, Proxy
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

Operator = torch._ops.OpOverload
Boxed = Callable[[list[Any]], Any]  # it takes a list and empties it, so that each tensor is freed after its last use


def lower(module: GraphModule, examples: Sequence[Any], compile_pass: Callable[[GraphModule, bool], Boxed]) -> Any:
    """A callable for `module`, made of `compile_pass(graph, is_backward)` for each of its functional ATen graphs."""

    def compiler(is_backward: bool) -> Callable[..., Any]:
        def compile_boxed(graph: GraphModule, inputs: Any) -> Any:
            for node, value in zip(graph.graph.find_nodes(op="placeholder"), inputs, strict=True):
                if isinstance(value, torch.nn.Parameter):  # so that a backend can tell weights, as under Dynamo
                    node.meta["val"] = value
            run: Any = compile_pass(graph, is_backward)
            run._boxed_call = True
            return run

        return compile_boxed

    return aot_autograd(fw_compiler=compiler(False), bw_compiler=compiler(True))(module, list(examples))


def decomposition_of(operator: Any) -> Callable[..., Any] | None:
    """A function that computes `operator` from others. That of a primitive leads back to ATen."""
    return _decomp.decomposition_table.get(operator) or getattr(operator, "impl_aten", None)


def trace(function: Callable[..., Any], fakes: Sequence[Any]) -> GraphModule:
    """The ATen graph of `function` on fake tensors."""
    with detect_fake_mode(fakes) or torch._subclasses.FakeTensorMode(), enable_python_dispatcher(), torch.no_grad():
        graph: GraphModule = make_fx(function)(*fakes)
    graph.graph.eliminate_dead_code()
    return graph


def size_from_symbols(graph: torch.fx.Graph, size: torch.SymInt, symbols: Mapping[Any, Node]) -> Any:
    """Add the nodes that compute `size` from the nodes of its `symbols`, and return the last, or a number."""
    tracer = GraphAppendingTracer(graph)
    proxies = {symbol: Proxy(symbols[symbol], tracer) for symbol in size.node.expr.free_symbols}
    result = sympy_interp(PythonReferenceAnalysis, proxies, size.node.expr)
    return result.node if isinstance(result, Proxy) else result


def writes(operator: Any) -> bool:
    return isinstance(operator, Operator) and operator._schema.is_mutable


def has_own_kernel(operator: Any, device_type: str) -> bool:
    """Whether the device registers a kernel for an overload of `operator`, or a fallback for all."""
    key, packet = torch._C._dispatch_key_for_device(device_type), operator.overloadpacket
    names = {getattr(packet, name).name() for name in packet.overloads()}.intersection(_registered())
    return torch._C._dispatch_has_backend_fallback(getattr(torch.DispatchKey, key)) or any(
        torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for name in names
    )


def operator_names() -> dict[str, bool]:
    """Every overload's name, as "aten.add.Tensor", and whether lowering always turns it into other operators."""
    names = {}
    for name in _registered():
        operator, _, overload = name.partition(".")
        is_composite = torch._C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd")
        names[f"{operator.replace('::', '.')}.{overload or 'default'}"] = is_composite or overload.endswith("out")
    return names


_registered = torch._C._dispatch_get_all_op_names
