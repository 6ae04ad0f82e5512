"""Hypothesis strategies. Only sizes, dtypes, layouts and a seed are drawn, so large tensors shrink quickly."""

from collections.abc import Sequence
from typing import Any

import torch
from hypothesis import strategies as st

from .._errors import BadInput
from ._inputs import Input
from ._space import Dims, Example, Space, edges

MAX_ELEMENTS = 1 << 20


def inputs(
    *specs: Input | str, dims: Dims | None = None, device: Any = "cpu", max_elements: int = MAX_ELEMENTS
) -> st.SearchStrategy[tuple[torch.Tensor, ...]]:
    """A tuple with one tensor for each `Input` or shape string. A name has one size across all of them.

    `dims` gives each name its sizes: (least, most), a `range` such as `range(64, 513, 64)`, a list, or one size.
    Together the tensors have at most `max_elements` elements.
    """
    for spec in specs:
        if not isinstance(spec, Input | str):
            raise BadInput(f'{spec!r} is no Input; pass one such as Input("batch 64")')
    space = Space([Input(spec) if isinstance(spec, str) else spec for spec in specs], dims, max_elements)
    return _examples(space).map(lambda example: tuple(space.make(example, device)))


def tensors(
    spec: Input | str, *, dims: Dims | None = None, device: Any = "cpu", max_elements: int = MAX_ELEMENTS
) -> st.SearchStrategy[torch.Tensor]:
    """One tensor. See `inputs`."""
    return inputs(spec, dims=dims, device=device, max_elements=max_elements).map(lambda drawn: drawn[0])


def input_sequences(
    *specs: Input | str,
    dims: Dims | None = None,
    min_size: int = 2,
    max_size: int = 6,
    device: Any = "cpu",
    max_elements: int = MAX_ELEMENTS,
) -> st.SearchStrategy[list[tuple[torch.Tensor, ...]]]:
    """A list of calls for one compiled object, each drawn as by `inputs`."""
    calls = inputs(*specs, dims=dims, device=device, max_elements=max_elements)
    return st.lists(calls, min_size=min_size, max_size=max_size)


@st.composite
def _examples(draw: st.DrawFn, space: Space) -> Example:
    sizes: dict[str, int] = {}
    for name in space.ranges:
        sizes[name] = draw(_sizes(space.allowed(name, sizes)))
    dtypes = tuple(draw(st.sampled_from(spec._dtypes)) for spec in space.specs)
    layouts = tuple(draw(st.sampled_from(spec._layouts)) for spec in space.specs)
    return Example(sizes, dtypes, layouts, draw(st.integers(0, 255)))


def _sizes(values: Sequence[int]) -> st.SearchStrategy[int]:
    """A size, or often the next edge above it. Dropping that choice shrinks to the exact smallest size."""
    stops = edges(values)

    def choose(index: int, to_edge: bool) -> int:
        return next(size for size in stops if size >= values[index]) if to_edge else values[index]

    def below(ceiling: int) -> st.SearchStrategy[int]:
        return st.builds(choose, st.integers(0, values.index(ceiling)), st.booleans())

    # The widest range comes first, so shrinking may always fall back on it. The others make small sizes common.
    return st.sampled_from([stops[-1], *stops[1:]]).flatmap(below)
