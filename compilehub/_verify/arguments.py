"""Copying a call's arguments, so that an extra call cannot change the user's."""

import contextlib
import copy
import dataclasses
import types
from collections.abc import Mapping
from typing import Any

import torch

from .._graphs.tensors import alias_groups, copy_aliased


def copy_arguments(arguments: Mapping[Any, Any]) -> dict[Any, Any]:
    """Containers and objects such as caches are copied. Modules, parameters and opaque handles are shared.

    What Dynamo guards is kept: layouts, aliasing, and marks such as `mark_dynamic`'s.
    """
    memo: dict[int, Any] = {}
    seen, tensors, pending = {}, [], list(arguments.values())
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if type(value) is torch.Tensor and value.layout == torch.strided:
            tensors.append(value)
        elif (parts := _parts(value)) is None:
            memo[id(value)] = value
        else:
            pending += parts
    for group in alias_groups(tensors):
        originals = [tensors[index] for index in group]
        memo.update(zip(map(id, originals), _twins(originals), strict=True))

    copies = dict(arguments)
    for key, value in arguments.items():
        with contextlib.suppress(Exception):  # what refuses to be copied is passed as it is
            copies[key] = copy.deepcopy(value, memo)
    return copies


def _parts(value: Any) -> list[Any] | None:
    if callable(value) or isinstance(value, torch.Tensor | types.ModuleType):
        return None
    attributes = list(getattr(value, "__dict__", {}).values())
    if isinstance(value, Mapping):
        return [*value.keys(), *value.values(), *attributes]
    if isinstance(value, list | tuple | set):
        return [*value, *attributes]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return attributes or None


def _twins(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    with torch.inference_mode(tensors[0].is_inference()), torch.no_grad():
        try:
            twins = copy_aliased(tensors)
        except NotImplementedError:
            twins = [copy_aliased([tensor])[0] for tensor in tensors]
    for index, tensor in enumerate(tensors):
        if tensor.requires_grad:
            twins[index] = twins[index].requires_grad_() if tensor.is_leaf else twins[index].requires_grad_().clone()
        vars(twins[index]).update(vars(tensor))
    return twins
