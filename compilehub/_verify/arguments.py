"""Copying a call's arguments, so that an extra call cannot change them."""

import contextlib
import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .._graphs.tensors import alias_groups, copy_aliased
from .._util.containers import walk


def copy_arguments(
    arguments: Mapping[Any, Any], edit: Callable[[Any], Any] = lambda copy: copy, memo: dict[int, Any] | None = None
) -> dict[Any, Any]:
    """A copy of the arguments' tensors, containers and caches. Modules, parameters and opaque handles are shared.

    What Dynamo guards is kept: layouts, aliasing, and marks such as `mark_dynamic`'s.

    Args:
        edit: Applied to each tensor's copy, whose place its result takes.
        memo: An empty dict, which gets each object's copy by the object's id.
    """
    memo = {} if memo is None else memo
    memo.update(leaves_by_id(arguments))
    tensors = [leaf for leaf in memo.values() if type(leaf) is torch.Tensor and leaf.layout == torch.strided]
    for group in alias_groups(tensors):
        originals = [tensors[index] for index in group]
        memo.update(zip(map(id, originals), map(edit, _copy_group(originals)), strict=True))
    return deep_copies(arguments, memo)


def leaves_by_id(arguments: Mapping[Any, Any]) -> dict[int, Any]:
    """All that the arguments hold and that is no container, by id."""
    return {id(leaf): leaf for _, leaf in walk(arguments, hidden=True)}


def deep_copies(arguments: Mapping[Any, Any], memo: dict[int, Any]) -> dict[Any, Any]:
    """A deep copy of each argument, with what `memo` has for an object's id in that object's place."""
    copies = dict(arguments)
    for key, value in arguments.items():
        with contextlib.suppress(Exception):  # what refuses to be copied is passed as it is
            copies[key] = copy.deepcopy(value, memo)
    return copies


def _copy_group(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """Copies of tensors that share one storage, with their `requires_grad` and their attributes."""
    with torch.inference_mode(tensors[0].is_inference()), torch.no_grad():
        try:
            copies = copy_aliased(tensors)
        except NotImplementedError:
            copies = [copy_aliased([tensor])[0] for tensor in tensors]
    for index, tensor in enumerate(tensors):
        if tensor.requires_grad:
            copies[index] = copies[index].requires_grad_() if tensor.is_leaf else copies[index].requires_grad_().clone()
        vars(copies[index]).update(vars(tensor))
    return copies
