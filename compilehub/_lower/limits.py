"""Whether a node keeps to one of a manifest's `[[operators.limits]]`."""

from typing import Any

import torch
from torch.fx import Node

from .. import _torch
from .._catalog.operators import Limits
from .._graphs import fx
from .._graphs.capture import varies
from .._graphs.tensors import name_of_dtype
from . import nodes

_MASKS = ("condition", "mask")  # arguments that are bool whatever the operator computes in
_OF_A_CONVOLUTION = {
    "stride": [1],
    "padding": [0],
    "dilation": [1],
    "transposed": False,
    "output_padding": [0],
    "groups": 1,
}


def why_beyond(limits: Limits, node: Node) -> str | None:
    """Which of the limits `node` does not keep to, or None."""
    if limits.first_result_only and not torch.is_tensor(fx.example(node)) and any(nodes.used_results(node)):
        return "only its first result"
    return _why_types_beyond(limits, node) or _why_tensors_beyond(limits, node) or _why_arguments_beyond(limits, node)


def tensors_of(node: Node) -> list[torch.Tensor]:
    """The node's operands, and those of its results that are used."""
    results = fx.example(node)
    if isinstance(results, tuple):
        results = [results[index] for index in nodes.used_results(node)]
    return _torch.tensors_in([results, nodes.values_of(*node.all_input_nodes)])


def defaults_of(operator: Any) -> dict[str, Any]:
    """The defaults of an overload's arguments. A convolution's are those of `conv2d`, since its schema has none."""
    is_convolution = "convolution" in str(operator)
    return {**(_OF_A_CONVOLUTION if is_convolution else {}), **_torch.defaults_of(operator)}


def _why_types_beyond(limits: Limits, node: Node) -> str | None:
    if limits.dtypes is not None and name_of_dtype(nodes.working_dtype(node)) not in limits.dtypes:
        return f"not in {name_of_dtype(nodes.working_dtype(node))}"
    if limits.tensor_dtypes is not None:
        for tensor in tensors_of(node):
            if name_of_dtype(tensor.dtype) not in limits.tensor_dtypes:
                return f"not with {name_of_dtype(tensor.dtype)}"
    if not limits.promotion and _promotes(node):
        return "an operand is of another type"
    return None


def _promotes(node: Node) -> bool:
    """Whether torch converts an operand to the type that the node computes in. A cast and an index are no such case."""
    if nodes.short_name(node) in ("_to_copy", "copy") or nodes.short_name(node).endswith("_like"):
        return False
    data = [value for name, value in nodes.arguments(node).items() if name not in (*_MASKS, "index", "indices")]
    operands = _torch.tensors_in(nodes.values_of(*nodes.nodes_in(data)))
    return any(operand.dtype != nodes.working_dtype(node) for operand in operands)


def _why_tensors_beyond(limits: Limits, node: Node) -> str | None:
    for tensor in tensors_of(node):
        if not limits.empty and any(not varies(size) and size == 0 for size in tensor.shape):
            return "an empty tensor"
        if not limits.zero_dim and tensor.dim() == 0:
            return "a 0-dim tensor"
        if limits.largest_rank is not None and tensor.dim() > limits.largest_rank:
            return f"a tensor has over {limits.largest_rank} dimensions"
        if not limits.dynamic_shapes and any(map(varies, tensor.shape)):
            return "a size varies"
    if limits.strided:
        return None
    operands = _torch.tensors_in(nodes.values_of(*node.all_input_nodes))
    return None if all(operand.is_contiguous() for operand in operands) else "an operand is not contiguous"


def _why_arguments_beyond(limits: Limits, node: Node) -> str | None:
    arguments = nodes.arguments(node)
    defaults = defaults_of(node.target)
    for name in limits.default_arguments:
        if name in arguments and set(_torch.leaves(arguments[name])) != set(_torch.leaves(defaults.get(name))):
            return f"{name} is not at its default"
    for name in limits.given_arguments:
        if name in arguments and arguments[name] in (None, [], ()):
            return f"{name} is not given"
    for name in limits.non_negative:
        numbers = [value for value in _torch.leaves(arguments.get(name)) if value is not None]
        if not all(isinstance(value, int | float) and value >= 0 for value in numbers):
            return f"{name} may be negative"
    return None
