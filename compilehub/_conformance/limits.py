"""The limits of a manifest that would keep one call from a backend."""

import contextlib
from typing import Any, NamedTuple

import torch

from .. import _torch
from .._catalog.operators import Limits
from .._fuzz.aten_calls import AtenCall
from .._graphs.tensors import name_of_dtype
from .._lower import nodes
from .._lower.limits import defaults_of, tensors_of, why_beyond

DTYPES = ("float32", "float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool")
_RANKS = (2, 3, 4)
_FACTORY_ARGUMENTS = ("layout", "device", "pin_memory")  # a graph always gives these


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
    has_several_results = isinstance(node.meta["val"], tuple)
    switches = [*_SWITCHES, FIRST_RESULT_ONLY] if has_several_results else _SWITCHES
    for limit in switches:
        if why_beyond(Limits(**{limit.key: limit.value}), node):
            found.add(limit)

    defaults = defaults_of(call.operator)
    for name, value in call.arguments.items():
        numbers = [each for each in _torch.leaves(value) if type(each) in (int, float)]
        has_default = defaults.get(name, []) != [] and name not in _FACTORY_ARGUMENTS
        if has_default and why_beyond(Limits(default_arguments=(name,)), node):
            found.add(Limit("default_arguments", name))
        if not _torch.tensors_in(value) and value in (None, [], ()) and name not in _FACTORY_ARGUMENTS:
            found.add(Limit("given_arguments", name))
        if any(number < 0 for number in numbers):
            found.add(Limit("non_negative", name))
    return frozenset(found)


def kept_within(call: AtenCall, limit: Limit) -> AtenCall | None:
    """The same call as far as can be, but within the limit. None where there is no such call."""
    with contextlib.suppress(Exception):  # eager refuses it
        changed = _changed_for(call, limit)
        return changed if changed and limit not in limits_against(changed) else None
    return None


def default_for(call: AtenCall, name: str) -> Any:
    """The default of one of the call's arguments. A list has the length of the one that is given."""
    default = defaults_of(call.operator)[name]
    given = call.arguments.get(name)
    is_repeated = isinstance(default, list) and len(default) == 1 and isinstance(given, list | tuple)
    return default * len(given) if is_repeated else default  # type: ignore[arg-type]


def _changed_for(call: AtenCall, limit: Limit) -> AtenCall | None:
    if limit.key == "default_arguments":
        return call.with_arguments(**{limit.value: default_for(call, limit.value)})
    if limit.key == "non_negative" and type(call.arguments[limit.value]) in (int, float):
        value = call.arguments[limit.value]
        non_negative = value + call.tensors[0].dim() if "dim" in limit.value else -value
        return call.with_arguments(**{limit.value: non_negative})
    if limit.key == "strided":
        return call.with_tensors([tensor.contiguous() for tensor in call.tensors])
    if limit.key == "largest_rank" and torch.Tag.pointwise in call.operator.tags:
        return call.with_tensors([tensor.flatten() for tensor in torch.broadcast_tensors(*call.tensors)])
    return call._replace(is_first_result_only=True) if limit == FIRST_RESULT_ONLY else None
