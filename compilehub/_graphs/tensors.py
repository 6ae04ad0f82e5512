"""Copying tensors with their strides, offsets and aliasing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from .. import _torch

PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
# Devices whose tensors are known to be strided views of plain memory.
_ADDRESSABLE = {"cpu", "cuda", "xpu"}


def name_of_dtype(dtype: torch.dtype | None) -> str:
    """A dtype's name in manifests, keys and messages, such as "float32"."""
    return str(dtype).removeprefix("torch.")


def storage_key(tensor: torch.Tensor) -> int:
    """A number that is equal for live tensors that share memory."""
    try:
        return StorageWeakRef(tensor.untyped_storage()).cdata  # type: ignore[no-any-return]
    except (RuntimeError, NotImplementedError):
        return id(tensor)


def storage_reference(tensor: torch.Tensor) -> object:
    """An object that keeps the tensor's `storage_key` from going to another tensor, where it can without its memory."""
    try:
        return StorageWeakRef(tensor.untyped_storage())
    except (RuntimeError, NotImplementedError):
        return tensor


def alias_groups(args: Sequence[Any]) -> list[list[int]]:
    """The positions of the tensors, grouped by the memory that they share."""
    groups = defaultdict(list)
    for index, value in enumerate(args):
        if isinstance(value, torch.Tensor):
            groups[storage_key(value)].append(index)
    return list(groups.values())


def overlap(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether a write to one tensor could change the other. Where that cannot be told, it is False."""
    is_plain = first.device.type in _ADDRESSABLE and first.layout == second.layout == torch.strided
    if not (is_plain and storage_key(first) == storage_key(second) and first.dtype == second.dtype):
        return False
    marks = torch.zeros(byte_span([first, second])[1] // first.element_size(), dtype=torch.bool, device="cpu")
    marks.as_strided(first.shape, first.stride(), first.storage_offset()).fill_(True)
    return bool(marks.as_strided(second.shape, second.stride(), second.storage_offset()).any())


def describe_tensors(tensors: Iterable[torch.Tensor]) -> tuple[str, ...]:
    """Each tensor as "float32[s0, 64]". Sizes that vary are numbered as they appear."""
    names: dict[str, str] = {}
    texts = [f"{name_of_dtype(t.dtype)}{'[nested]' if t.is_nested else list(t.shape)}" for t in tensors]
    return tuple(re.sub(r"\bs\d+", lambda symbol: names.setdefault(symbol[0], f"s{len(names)}"), t) for t in texts)


def size_in_bytes(values: Iterable[Any]) -> int:
    return sum(value.numel() * value.element_size() for value in values if isinstance(value, torch.Tensor))


def byte_span(tensors: Iterable[torch.Tensor]) -> tuple[int, int]:
    """The part of their storage that the tensors reach."""
    starts, ends = [], []
    for tensor in tensors:
        reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)) + 1
        starts.append(int(tensor.storage_offset()) * tensor.element_size())
        ends.append(starts[-1] + (reach * tensor.element_size() if tensor.numel() else 0))
    return min(starts), max(ends)


def unexpanded(tensor: torch.Tensor) -> tuple[slice, ...]:
    """The index that undoes `expand`. A tensor that repeats its elements cannot be written to."""
    return tuple(slice(None if stride else 1) for stride in tensor.stride())


def copy_aliased(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Detached copies of tensors that share one storage, sharing a new one in the same way."""
    first = tensors[0]
    if first.device.type not in _ADDRESSABLE or any(t.is_quantized or t.is_conj() or t.is_neg() for t in tensors):
        if len(tensors) > 1:
            raise NotImplementedError(f"aliased inputs cannot be copied on {first.device.type}")
        # On a lazy device a clone shares its source's buffer, which a later in-place change gives away.
        return [first.detach().to("cpu", copy=True).to(first.device)]
    start, end = byte_span(tensors)
    # What lies before `start` is never touched. On the CPU it costs no memory, so there the offsets are kept.
    skipped = 0 if first.is_cpu else start - start % 512
    memory = torch.empty(end - skipped + -end % 16, dtype=torch.uint8, device=first.device)
    if end > start:
        memory[start - skipped : end - skipped] = memory.new_empty(0).set_(first.untyped_storage())[start:end]
    storage, offsets = memory.untyped_storage(), [t.storage_offset() - skipped // t.element_size() for t in tensors]
    return [t.new_empty(0).set_(storage, at, t.shape, t.stride()) for t, at in zip(tensors, offsets, strict=True)]


def dense_order(tensor: torch.Tensor) -> tuple[int, ...] | None:
    """The dimensions from outermost to innermost, or None where the tensor has gaps or overlaps."""
    sizes, strides = ([_torch.hint(number) or 0 for number in numbers] for numbers in (tensor.shape, tensor.stride()))
    order = tuple(sorted(range(tensor.dim()), key=lambda dim: -strides[dim]))
    return order if _is_dense(sizes, strides, order) else None


def _is_dense(sizes: Sequence[int], strides: Sequence[int], order: Sequence[int]) -> bool:
    expected = 1
    for dim in reversed(order):
        if sizes[dim] != 1 and strides[dim] != expected:
            return False
        expected *= sizes[dim]
    return True


def with_order(tensor: torch.Tensor, order: Sequence[int]) -> torch.Tensor:
    """`tensor`, laid out densely with its dimensions in that order."""
    if _is_dense(tensor.shape, tensor.stride(), order):
        return tensor
    return torch.empty_permuted(tensor.shape, tuple(order), dtype=tensor.dtype, device=tensor.device).copy_(tensor)


def with_orders(outputs: Sequence[Any], orders: Mapping[int, Sequence[int]]) -> tuple[Any, ...]:
    """`outputs`, of which those that `orders` names are laid out in that order."""
    return tuple(with_order(value, orders[index]) if index in orders else value for index, value in enumerate(outputs))
