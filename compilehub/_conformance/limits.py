"""The limits of a manifest that would keep one call from a backend."""

from typing import Any, NamedTuple

from .. import _torch
from .._catalog.operators import Limits
from .._fuzz.aten_calls import AtenCall
from .._lower import nodes
from .._lower.limits import defaults_of, name_of_dtype, tensors_of, why_beyond

DTYPES = ("float32", "float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool")
_RANKS = (2, 3, 4)
_OF_A_FACTORY = ("layout", "device", "pin_memory")  # a graph always gives these


class Limit(NamedTuple):
    """One key of `[[operators.limits]]` with one value. For `dtypes` and `tensor_dtypes`, the type to leave out."""

    key: str
    value: Any


_SWITCHES = [Limit(key, False) for key in ("empty", "zero_dim", "promotion", "strided")]
FIRST_RESULT_ONLY = Limit("first_result_only", True)


def limits_against(call: AtenCall) -> frozenset[Limit]:
    """Each limit that `call` is beyond."""
    node = call.as_node()
    tensors = tensors_of(node)
    found = {Limit("tensor_dtypes", name_of_dtype(tensor.dtype)) for tensor in tensors}
    found.add(Limit("dtypes", name_of_dtype(nodes.working_dtype(node))))
    found.update(Limit("largest_rank", rank) for rank in _RANKS if any(tensor.dim() > rank for tensor in tensors))
    for limit in [*_SWITCHES, *([FIRST_RESULT_ONLY] if isinstance(node.meta["val"], tuple) else [])]:
        if why_beyond(Limits(**{limit.key: limit.value}), node):
            found.add(limit)

    defaults = defaults_of(call.operator)
    for name, value in call.arguments.items():
        numbers = [each for each in _torch.leaves(value) if type(each) in (int, float)]
        has_default = name in defaults and name not in _OF_A_FACTORY
        if has_default and why_beyond(Limits(default_arguments=(name,)), node):
            found.add(Limit("default_arguments", name))
        if value is None and name not in _OF_A_FACTORY:
            found.add(Limit("given_arguments", name))
        if any(number < 0 for number in numbers):
            found.add(Limit("non_negative", name))
    return frozenset(found)
