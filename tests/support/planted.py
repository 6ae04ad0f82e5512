"""Backends with one fault each. The conformance suite's child process imports this too.

Each function runs one call of `graph`. `state` is a dict that lasts as long as the build.
"""

import operator
import os
import time

import torch


def tensors(values):
    return [value for value in values if torch.is_tensor(value)]


def has_empty_tensor(values):
    return any(x.numel() == 0 for x in tensors(values))


def map_floats(values, change):
    return [change(value) if torch.is_tensor(value) and value.is_floating_point() else value for value in values]


def honest(graph, args, state):
    return graph(*args)


def ignores_strides(graph, args, state):
    def as_if_dense(x):
        return x.as_strided(x.shape, torch.empty(x.shape).stride()) if 0 not in x.stride() else x

    return graph(*map_floats(args, as_if_dense))


def ignores_offsets(graph, args, state):
    return graph(*map_floats(args, lambda x: x.as_strided(x.shape, x.stride(), 0)))


def fails_on_empty(graph, args, state):
    assert not has_empty_tensor(args)
    return graph(*args)


def drops_the_tail(graph, args, state):
    def spoil(y):
        has_tail = y.dim() > 0 and y.shape[-1] > 1 and y.shape[-1] % 128 == 1
        return torch.cat([y[..., :-1], y[..., -1:] * 0], -1) if has_tail else y

    return map_floats(graph(*args), spoil)


def keeps_the_first_shape(graph, args, state):
    sizes = state.setdefault("sizes", [arg for arg in args if isinstance(arg, int)])
    assert sizes == [arg for arg in args if isinstance(arg, int)]
    return graph(*args)


def rounds_to_half(graph, args, state):
    return map_floats(graph(*args), lambda y: y.half().to(y.dtype))


def narrows_float64(graph, args, state):
    return map_floats(graph(*args), lambda y: y.float().to(y.dtype))


def drops_mutations(graph, args, state):
    return graph(*map_floats(args, torch.clone))


def bakes_weights(graph, args, state):
    args = list(args)
    for index, arg in enumerate(args):
        if isinstance(arg, torch.nn.Parameter):
            args[index] = state.setdefault(index, arg.clone())
    return graph(*args)


def reuses_outputs(graph, args, state):
    return [state.setdefault(i, y).copy_(y) for i, y in enumerate(graph(*args))]


def damages_inputs(graph, args, state):
    outputs = graph(*args)
    tensors(args)[-1].data.mul_(2)
    return outputs


def detaches(graph, args, state):
    return map_floats(graph(*args), torch.detach)


def shares_scratch(graph, args, state):
    state["args"] = args
    time.sleep(0.001)
    return graph(*state["args"])


def tires(graph, args, state):
    state["calls"] = state.get("calls", 0) + 1
    error = 1 if state["calls"] > 100 else 0
    return map_floats(graph(*args), lambda y: y + error)


def hides_nan(graph, args, state):
    return map_floats(graph(*args), torch.nan_to_num)


def approximates_gelu(graph, args, state):
    for node in graph.graph.find_nodes(op="call_function", target=torch.nn.functional.gelu):
        node.update_kwarg("approximate", "tanh")
    graph.recompile()
    return graph(*args)


def _replacing(target, replacement, graph, args):
    for node in graph.graph.find_nodes(op="call_function", target=target):
        node.target = replacement
    graph.recompile()
    return graph(*args)


def lacks_silu_and_approximates_gelu(graph, args, state):
    if graph.graph.find_nodes(op="call_function", target=torch.nn.functional.silu):
        print("giving up")
        raise NotImplementedError("no silu")
    return approximates_gelu(graph, args, state)


def shortens_long_products(graph, args, state):
    return _replacing(operator.matmul, lambda a, b: a[..., :256] @ b[:256], graph, args)


def mistakes_silus_gradient(graph, args, state):
    return _replacing(torch.nn.functional.silu, lambda x: x * x.sigmoid().detach(), graph, args)


def overflows_in_softplus(graph, args, state):
    return _replacing(torch.nn.functional.softplus, lambda x: x.exp().log1p(), graph, args)


def mistakes_hypot(graph, args, state):
    return _replacing(torch.ops.aten.hypot.default, torch.maximum, graph, args)


def exits(graph, args, state):
    if has_empty_tensor(args):
        os._exit(134)
    return graph(*args)


def hangs(graph, args, state):
    if has_empty_tensor(args):
        time.sleep(600)
    return graph(*args)


def manifest(fault, **keys):
    """The manifest of a backend that runs each call with `fault`."""

    def build(graph, inputs):
        state = {}
        return lambda *args: fault(graph, args, state)

    return {"schema": 1, "compile": build, "devices": {"cpu": 0}, **keys}
