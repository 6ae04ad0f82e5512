"""Tracing what each result of an eager run was computed from, so that an excuse covers no other result."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from .. import _torch
from .._graphs.tensors import storage_key, storage_reference
from . import operators
from .compare import coarsest


@dataclass(frozen=True)
class Origin:
    """What went into a tensor."""

    precision: torch.dtype | None = None  # the coarsest type that something was rounded to
    random: bool = False
    product: bool = False  # a matrix product or a convolution
    uninitialized: bool = False  # memory from `torch.empty`, which may since have been written
    ranking: tuple[torch.Size, int] | None = None  # of the indices of a sort or a `topk`: their shape and dimension

    def __or__(self, other: "Origin") -> "Origin":
        return Origin(
            coarsest(filter(None, [self.precision, other.precision])),
            self.random or other.random,
            self.product or other.product,
            self.uninitialized or other.uninitialized,
        )


class Lineage(_torch.OperatorMode):
    """A mode that notes the origin of each tensor. `draws` is a list that grows whenever numbers are drawn."""

    def __init__(self, draws: list[Any]) -> None:
        super().__init__()
        self._draws = draws
        self._origins: dict[int, Origin] = {}
        self._references: list[Any] = []  # so that no later tensor gets a freed one's key
        self._in_python = Origin()  # of the numbers that left their tensors, as through `item()`

    def origin_of(self, storage: int | None) -> Origin:
        """The origin of the tensor with that storage key. For None, of a Python number."""
        return self._in_python if storage is None else self._origins.get(storage, Origin())

    def handle(self, call: _torch.OperatorCall) -> Any:
        draws_before = len(self._draws)
        returned = call.run()
        results = [*_torch.tensors_in(returned), *call.written]
        if call.is_view and call.name not in operators.RESIZING:
            return returned

        origin = self._in_python | Origin(
            random=len(self._draws) > draws_before,
            product=operators.multiplies_matrices(call),
            uninitialized=call.name in operators.UNINITIALIZED or call.name in operators.RESIZING,
        )
        if operators.rounds(call, results):
            origin |= Origin(coarsest(tensor.dtype.to_real() for tensor in results))
        for operand in operators.operands_read(call):
            origin |= self.origin_of(storage_key(operand))

        if isinstance(returned, int | float):
            self._in_python = origin
        for tensor in results:
            self._origins[storage_key(tensor)] = origin
            self._references.append(storage_reference(tensor))
        if call.name in ("topk", "sort"):
            self._origins[storage_key(returned[1])] = replace(
                origin, ranking=(returned[1].shape, call.arguments["dim"])
            )
        return returned
