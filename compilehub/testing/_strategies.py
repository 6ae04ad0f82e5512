"""Hypothesis strategies. Only sizes, dtypes, layouts and a seed are drawn, so large tensors shrink quickly."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from hypothesis import strategies as st

from .. import _torch
from .._catalog.operators import Operators
from .._errors import BadInput
from .._fuzz.generate import BACKS, Generator, Wish
from .._fuzz.program import Program
from ._inputs import Input, inputs_in, require_whole, substitute
from ._snippet import Speller
from ._space import Dims, Example, Space, edges

MAX_ELEMENTS = 1 << 20


def inputs(
    *specs: Any, dims: Dims | None = None, device: Any = "cpu", max_elements: int = MAX_ELEMENTS
) -> st.SearchStrategy[tuple[Any, ...]]:
    """A tuple with one tensor for each `Input` or shape string. A name has one size across all of them.

    A tuple, list, dict or dataclass is drawn with a tensor in place of each `Input` in it.

    `dims` gives each name its sizes: (least, most), a `range` such as `range(64, 513, 64)`, a list, or one size.
    Together the tensors have at most `max_elements` elements.
    """
    specs = tuple(Input(spec) if isinstance(spec, str) else spec for spec in specs)
    for spec in specs:
        if not inputs_in(spec):
            raise BadInput(f'{spec!r} is no Input; pass one such as Input("batch 64")')
    space = Space(inputs_in(specs), dims, max_elements)

    def make(example: Example) -> Any:
        tensors = space.make(example, device)
        for index, tensor in enumerate(tensors):
            with contextlib.suppress(AttributeError):  # None, or what a transform made
                tensor._repr_pretty_ = functools.partial(_print, Speller(space, device).tensor(example, index))
        return substitute(specs, iter(tensors))

    return _made_from(_examples(space), make)


def tensors(
    spec: Input | str, *, dims: Dims | None = None, device: Any = "cpu", max_elements: int = MAX_ELEMENTS
) -> st.SearchStrategy[torch.Tensor]:
    """One tensor. See `inputs`."""
    return _made_from(inputs(spec, dims=dims, device=device, max_elements=max_elements), lambda drawn: drawn[0])


def input_sequences(
    *specs: Any,
    dims: Dims | None = None,
    min_size: int = 2,
    max_size: int = 6,
    device: Any = "cpu",
    max_elements: int = MAX_ELEMENTS,
) -> st.SearchStrategy[list[tuple[Any, ...]]]:
    """A list of calls for one compiled object, each drawn as by `inputs`."""
    calls = inputs(*specs, dims=dims, device=device, max_elements=max_elements)
    return st.lists(calls, min_size=min_size, max_size=max_size)


def programs(
    *,
    operators: Sequence[str] | None = None,
    max_ops: int = 8,
    dtypes: Sequence[torch.dtype] | None = None,
    device: Any = "cpu",
) -> st.SearchStrategy[Program]:
    """Short random programs that are valid in eager, backward too, and well-conditioned enough to be judged.

    Args:
        operators: A manifest's patterns, such as "aten.add", "aten.sum.default" or "aten.*pool*". By default, any.
        max_ops: The most steps in a program.
        dtypes: Those that inputs may have. By default float32, float64, the integers and bool.
    """
    require_whole("max_ops", max_ops, least=1)
    operators = [operators] if isinstance(operators, str) else operators
    torchs = tuple(name for name in map(str, operators or ()) if name.startswith("aten"))
    for note in Operators(torchs).unknown(_torch.operator_names()) if torchs else ():
        raise BadInput(note)
    kinds: Any = [dtypes] if isinstance(dtypes, torch.dtype) else dtypes
    if kinds is not None and not (kinds and all(isinstance(kind, torch.dtype) for kind in kinds)):
        raise BadInput(f"dtypes must be a non-empty list such as [torch.float32], not {dtypes!r}")
    generator = Generator(operators if operators is None else list(map(str, operators)), kinds and list(kinds), device)
    generator.program([Wish(generator.templates[0])])  # its imports would make the first draw look too slow
    choices = st.sampled_from(generator.templates), st.integers(0, 255), st.sampled_from(BACKS)
    wishes = st.builds(Wish, *choices, st.sampled_from((False,) * 4 + (True,)))
    return _made_from(st.lists(wishes, min_size=1, max_size=max_ops), generator.program).filter(bool)


def _print(source: str, printer: Any, cycle: bool) -> None:
    """How Hypothesis shows a drawn tensor: as what makes it, since its own text drops digits and strides."""
    printer.text(source)


def _made_from(strategy: st.SearchStrategy[Any], make: Callable[[Any], Any]) -> st.SearchStrategy[Any]:
    """`strategy.map(make)`, except that Hypothesis shows a draw as itself, and not as a call of `make`."""
    return st.composite(lambda draw: make(draw(strategy)))()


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
