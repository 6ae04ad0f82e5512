"""Hypothesis strategies. Only sizes, dtypes, layouts and a seed are drawn, so large tensors shrink quickly."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from hypothesis import strategies as st

from .. import _torch
from .._catalog import registry, selection
from .._catalog.operators import Operators
from .._errors import BadInput
from .._fuzz.aten_calls import AtenCall
from .._fuzz.generate import OPERAND_AGES, ProgramGenerator, StepSpec
from .._fuzz.program import Program
from .._lower.support import Support
from .._util.device import Device, as_device
from ._inputs import Input, inputs_in, require_whole, substitute
from ._snippet import SnippetWriter
from ._space import CallSpec, Dims, InputSpace, edge_sizes

MAX_ELEMENTS = 1 << 20


def inputs(
    *specs: Any, dims: Dims | None = None, device: torch.device | str = "cpu", max_elements: int = MAX_ELEMENTS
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
    space = InputSpace(inputs_in(specs), dims, max_elements)

    def make(call: CallSpec) -> Any:
        tensors = space.make_tensors(call, device)
        for index, tensor in enumerate(tensors):
            source = SnippetWriter(space, device).tensor(call, index)
            with contextlib.suppress(AttributeError):  # None, or what a transform made
                tensor._repr_pretty_ = functools.partial(_print_source, source)
        return substitute(specs, iter(tensors))

    return _made_from(_call_specs(space), make)


def tensors(
    spec: Input | str, *, dims: Dims | None = None, device: torch.device | str = "cpu", max_elements: int = MAX_ELEMENTS
) -> st.SearchStrategy[torch.Tensor]:
    """One tensor. See `inputs`."""
    return _made_from(inputs(spec, dims=dims, device=device, max_elements=max_elements), lambda drawn: drawn[0])


def input_sequences(
    *specs: Any,
    dims: Dims | None = None,
    min_size: int = 2,
    max_size: int = 6,
    device: torch.device | str = "cpu",
    max_elements: int = MAX_ELEMENTS,
) -> st.SearchStrategy[list[tuple[Any, ...]]]:
    """A list of calls for one compiled object, each drawn as by `inputs`."""
    calls = inputs(*specs, dims=dims, device=device, max_elements=max_elements)
    return st.lists(calls, min_size=min_size, max_size=max_size)


def programs(
    *,
    backend: str | None = None,
    operators: Sequence[str] | None = None,
    max_ops: int = 8,
    dtypes: Sequence[torch.dtype] | None = None,
    device: torch.device | str = "cpu",
) -> st.SearchStrategy[Program]:
    """Short random programs that are valid in eager, backward too, and well-conditioned enough to be judged.

    Args:
        backend: Draw only steps whose every operator this backend's manifest claims, within its limits and types.
        operators: A manifest's patterns, such as "aten.add", "aten.sum.default" or "aten.*pool*". By default, any.
        max_ops: The most steps in a program.
        dtypes: Those that inputs may have. By default float32, float64, the integers and bool.
    """
    require_whole("max_ops", max_ops, least=1)
    takes = None if backend is None else _claims_of(backend, as_device(device))
    generator = ProgramGenerator(_read_operators(operators), _read_dtypes(dtypes), device, takes=takes)
    generator.require_templates()
    generator.program([StepSpec(generator.templates[0])])  # its imports would make the first draw look too slow
    step_specs = st.builds(
        StepSpec,
        st.sampled_from(generator.templates),
        st.integers(0, 255),
        st.sampled_from(OPERAND_AGES),
        st.sampled_from((False, False, False, False, True)),  # whether it repeats the step before
    )
    return _made_from(st.lists(step_specs, min_size=1, max_size=max_ops), generator.program).filter(bool)


def _claims_of(name: str, device: Device) -> Callable[[AtenCall], bool]:
    """The test of whether a backend takes a call. Steps are drawn on the CPU, whatever the device."""
    if not isinstance(name, str):
        raise BadInput(f"backend must be one backend's name, not {name!r}")
    selection.parse_backends(name)
    backend = registry.backend_named(name)
    support = Support(backend, device)
    support.device_type = "cpu"

    def takes(call: AtenCall) -> bool:
        if _torch.writes(call.operator) and not backend._manifest.operators:
            return support.can.mutation
        return support.why_not(call.as_node()) is None

    return takes


def _read_operators(given: Sequence[str] | None) -> list[str] | None:
    if given is None:
        return None
    patterns = [given] if isinstance(given, str) else [str(pattern) for pattern in given]
    aten_patterns = tuple(pattern for pattern in patterns if pattern.startswith("aten"))
    if aten_patterns:
        notes = Operators(aten_patterns).unknown(_torch.operator_names())
        if notes:
            raise BadInput(notes[0])
    return patterns


def _read_dtypes(given: Sequence[torch.dtype] | torch.dtype | None) -> list[torch.dtype] | None:
    if given is None:
        return None
    if isinstance(given, torch.dtype):
        return [given]
    if not given or not all(isinstance(dtype, torch.dtype) for dtype in given):
        raise BadInput(f"dtypes must be a non-empty list such as [torch.float32], not {given!r}")
    return list(given)


def _print_source(source: str, printer: Any, cycle: bool) -> None:
    """How Hypothesis shows a drawn tensor: as what makes it, since its own text drops digits and strides."""
    printer.text(source)


def _made_from(strategy: st.SearchStrategy[Any], make: Callable[[Any], Any]) -> st.SearchStrategy[Any]:
    """`strategy.map(make)`, except that Hypothesis shows a draw as itself, and not as a call of `make`."""
    return st.composite(lambda draw: make(draw(strategy)))()


@st.composite
def _call_specs(draw: st.DrawFn, space: InputSpace) -> CallSpec:
    sizes: dict[str, int] = {}
    for name in space.ranges:
        sizes[name] = draw(_sizes(space.allowed_sizes(name, sizes)))
    dtypes = tuple(draw(st.sampled_from(spec._dtypes)) for spec in space.inputs)
    layouts = tuple(draw(st.sampled_from(spec._layouts)) for spec in space.inputs)
    return CallSpec(sizes, dtypes, layouts, draw(st.integers(0, 255)))


def _sizes(values: Sequence[int]) -> st.SearchStrategy[int]:
    """A size, or often the next edge above it. Dropping that choice shrinks to the exact smallest size."""
    edges = edge_sizes(values)

    def choose(index: int, to_edge: bool) -> int:
        if to_edge:
            return next(edge for edge in edges if edge >= values[index])
        return values[index]

    def below(ceiling: int) -> st.SearchStrategy[int]:
        return st.builds(choose, st.integers(0, values.index(ceiling)), st.booleans())

    # The widest range comes first, so shrinking may always fall back on it. The others make small sizes common.
    return st.sampled_from([edges[-1], *edges[1:]]).flatmap(below)
