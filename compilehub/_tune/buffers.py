"""A decoder's keys and values in buffers with room for more tokens, so that a token copies only its own."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch

_LEAST_STEP = 64  # tokens by which buffers grow, so a runtime meets few sizes
_STEPS_PER_DOUBLING = 16  # in long sequences
_EMPTY_CAPACITY = 8


class Layout(NamedTuple):
    """The fixed sizes and the dtype of one layer's keys or values, of shape (batch, heads, tokens, width)."""

    heads: int
    width: int
    dtype: str


@functools.cache
def groups_of(layouts: tuple[Layout, ...]) -> list[list[int]]:
    """The positions of the tensors of each layout. A group is one block of memory, and is written in one step."""
    return [[index for index, own in enumerate(layouts) if own == layout] for layout in dict.fromkeys(layouts)]


class Buffers:
    """The buffers of one cache. What is not filled is zero, and no token is ever written twice.

    Attributes:
        tensors: Each layer's buffer of keys, and then that of values. They always have more room than is filled.
        length: How many tokens are filled.
    """

    def __init__(self, layouts: tuple[Layout, ...], batch: int, length: int, device: torch.device) -> None:
        self._layouts = layouts
        self._groups = groups_of(layouts)
        self.length = length
        self._allocate(batch, length, device)

    def fill(self, index: int, tokens: torch.Tensor) -> None:
        """Write the last of the filled tokens of one tensor."""
        self.tensors[index][:, :, self.length - tokens.shape[2] : self.length] = tokens

    def append(self, new: Sequence[torch.Tensor]) -> None:
        """Add tokens, which are given as one stack for each group."""
        start = self.length
        self.length += new[0].shape[3]
        earlier = self._blocks
        if self.length >= earlier[0].shape[3]:
            self._allocate(earlier[0].shape[1], self.length, earlier[0].device)
            for block, old in zip(self._blocks, earlier, strict=True):
                block[:, :, :, :start] = old[:, :, :, :start]
        for block, stack in zip(self._blocks, new, strict=True):
            block[:, :, :, start : self.length] = stack

    def filled(self) -> list[torch.Tensor]:
        """A view of the filled part of each tensor."""
        return self._in_order([block[:, :, :, : self.length] for block in self._blocks])

    def _allocate(self, batch: int, length: int, device: torch.device) -> None:
        step = max(_LEAST_STEP, (1 << length.bit_length()) // (2 * _STEPS_PER_DOUBLING))
        capacity = (length // step + 1) * step if length else _EMPTY_CAPACITY
        self._blocks = []
        for group in self._groups:
            heads, width, dtype = self._layouts[group[0]]
            shape = len(group), batch, heads, capacity, width
            self._blocks.append(torch.zeros(shape, dtype=getattr(torch, dtype), device=device))
        self.tensors = self._in_order(self._blocks)

    def _in_order(self, blocks: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        by_position: dict[int, torch.Tensor] = {}
        for group, block in zip(self._groups, blocks, strict=True):
            by_position.update(zip(group, block.detach().unbind(), strict=True))
        return [by_position[index] for index in range(len(by_position))]
