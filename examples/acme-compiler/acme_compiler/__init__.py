"""An example backend, in NumPy. It does not import compilehub: the manifest beside this file is the whole link.

The manifest declares the operators of `KERNELS`, so `compile_graph` is handed pieces of graphs that hold no others.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray as Array

aten = torch.ops.aten


def softmax(x: Array, dim: int, half_to_float: bool) -> Array:
    powers = np.exp(x - x.max(dim, keepdims=True))
    return powers / powers.sum(dim, keepdims=True)


def layer_norm(
    x: Array, shape: Sequence[int], weight: Array | None, bias: Array | None, eps: float
) -> tuple[Array, Array, Array]:
    axes = tuple(range(-len(shape), 0))
    mean = x.mean(axes, np.float64, keepdims=True).astype(x.dtype)
    inverse_std = 1 / np.sqrt(np.square(x - mean).mean(axes, keepdims=True) + eps)
    result = (x - mean) * inverse_std
    if weight is not None:
        result = result * weight
    if bias is not None:
        result = result + bias
    return result, mean, inverse_std


def expand(x: Array, sizes: Sequence[int]) -> Array:
    # Axes are counted from the end, because new ones go in front. A size of -1 keeps the axis as it is.
    shape = [x.shape[axis] if size == -1 else size for axis, size in enumerate(sizes, -len(sizes))]
    return np.broadcast_to(x, shape)


def addmm(bias: Array, x: Array, y: Array, beta: float = 1, alpha: float = 1) -> Array:
    product = alpha * (x @ y)
    if beta == 0:  # torch then ignores the bias, even its NaNs
        return product
    return product + beta * bias


def sum_dims(x: Array, dims: Sequence[int] | None, keepdim: bool = False) -> Array:
    axes = tuple(dims) if dims else None  # to torch, an empty list means every axis
    return x.sum(axes, keepdims=keepdim)


KERNELS: dict[Any, Callable[..., Any]] = {
    operator.getitem: operator.getitem,  # picks one of an operator's several results; it need not be declared
    aten.add.Tensor: lambda x, y, alpha=1: x + alpha * y,
    aten.sub.Tensor: lambda x, y, alpha=1: x - alpha * y,
    aten.mul.Tensor: operator.mul,
    aten.div.Tensor: operator.truediv,
    aten.neg.default: operator.neg,
    aten.exp.default: np.exp,
    aten.tanh.default: np.tanh,
    aten.relu.default: lambda x: np.maximum(x, 0),
    aten.mm.default: np.matmul,
    aten.bmm.default: np.matmul,
    aten.addmm.default: addmm,
    aten.sum.dim_IntList: sum_dims,
    aten._softmax.default: softmax,
    aten.native_layer_norm.default: layer_norm,
    aten.view.default: np.reshape,
    aten.expand.default: expand,
    aten.permute.default: np.transpose,
    aten.t.default: np.transpose,
    aten.transpose.int: np.swapaxes,
    aten.clone.default: lambda x, memory_format=None: x.copy(),
}


def why_not(node: torch.fx.Node) -> str | None:
    """The reason that the kernels cannot run `node`, or None if they can."""
    values = [each.meta["val"] for each in (*node.all_input_nodes, node)]
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    if any(tensor.dtype != torch.float32 for tensor in tensors) or "dtype" in node.kwargs:
        return "only float32, as NumPy promotes types in its own way"
    if tensors[0].dim() == 0 and node.target in (aten.sum.dim_IntList, aten._softmax.default, aten.transpose.int):
        return "NumPy's scalars have no axis"
    return None


class NumPyInterpreter(torch.fx.Interpreter):
    """Runs each node of a graph with its kernel."""

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        return KERNELS[target](*args, **kwargs)


def compile_graph(graph: torch.fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    """Compile a graph, with the signature of a torch.compile backend. A real compiler would generate code here."""

    def run(*args: Any) -> list[torch.Tensor]:
        arrays = [np.from_dlpack(value.detach()) if isinstance(value, torch.Tensor) else value for value in args]
        with np.errstate(all="ignore"):  # torch gives inf and NaN in silence
            results = NumPyInterpreter(graph).run(*arrays)
        return [torch.from_numpy(np.require(result, requirements="WE")) for result in results]

    return run
