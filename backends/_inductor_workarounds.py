"""Workarounds for bugs in inductor that end the process, or give wrong results for values that no trial meets.

Each is a row of `WORKAROUNDS`, and patches one of torch's functions during a build. To add one, add a row here and a
reproduction to tests/regressions/test_inductor_workarounds.py, whose test fails once torch no longer has the bug.
"""

import contextlib
import pkgutil
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch

from ._inductor_checks import with_checks

_CACHE_TAG = "+compilehub-inductor-6"  # it must change whenever a workaround does


class Workaround(NamedTuple):
    """One bug, with the releases that it was seen in. `wrap` takes the function at `target`, and returns another."""

    name: str
    bug: str
    upstream: str | None
    versions: tuple[str, ...]
    target: str
    wrap: Callable[[Any], Any]


def _catching_in_parallel_loops(codegen_group: Any) -> Any:
    def generate(*args: Any, **kwargs: Any) -> str:
        source: str = codegen_group(*args, **kwargs)
        may_throw = "CHECK(" in source or "throw " in source
        return _with_catches(source) if may_throw and "#pragma omp" in source else source

    return generate


def _with_catches(source: str) -> str:
    """C++ in which the first exception of a parallel region skips the rest of it, and is thrown again after it."""
    lines = re.sub(r"(#pragma omp)? simd\b.*", "", source).splitlines()  # nothing may be thrown out of those either
    for number, line in enumerate(list(lines)):
        directive = line.strip().removeprefix("#pragma omp ")
        if directive.startswith("parallel"):
            _, end = _block_after(lines, number, 1)
            lines[number] = f"{{ std::atomic<bool> failed{{false}}; std::exception_ptr failure;\n{line}"
            lines[end] += " if (failure) std::rethrow_exception(failure); }"
        elif line.strip().startswith(("#pragma omp for", "#pragma omp single")):
            collapsed = re.search(r"collapse\((\d+)\)", directive)
            start, end = _block_after(lines, number, int(collapsed[1]) if collapsed else 1)
            lines[start] += " if (!failed.load(std::memory_order_relaxed)) try {"
            lines[end] += " catch (...) { if (!failed.exchange(true)) failure = std::current_exception(); } }"
    return "\n".join(lines) + "\n"


def _block_after(lines: list[str], number: int, depth: int) -> tuple[int, int]:
    """The lines of the braces of the block that opens `depth` levels in, after the line `number`."""
    start = [index for index in range(number, len(lines)) if lines[index].strip() == "{"][depth - 1]
    return start, lines.index(lines[start].replace("{", "}"), start)


def _checking_divisor(truncdiv: Any) -> Any:
    def divide(dividend: Any, divisor: Any) -> Any:
        from torch._inductor.lowering import make_pointwise
        from torch._inductor.virtualized import ops

        def checked(a: Any, b: Any) -> Any:
            zero, one = (ops.constant(number, dtype) for number in (0, 1))
            quotient = ops.truncdiv(a, ops.where(ops.eq(b, zero), one, b))
            return ops.add(quotient, ops.floordiv(zero, b))  # that adds 0, or else raises as eager does

        if not hasattr(divisor, "get_dtype") or divisor.get_device().type != "cpu":
            return truncdiv(dividend, divisor)
        dtype = divisor.get_dtype()
        return make_pointwise(checked)(dividend, divisor)

    return divide


def _without_split_tiles(select_tiling: Any) -> Any:
    def select(selector: Any, functions: Any, sizes: Any) -> Any:
        factors, levels, *rest = select_tiling(selector, functions, sizes)
        pointwise_levels = len(max(sizes, key=lambda each: len(each[1]))[0])
        if len(levels) == 2 and levels[0] + 1 < pointwise_levels <= levels[1]:
            return factors[1:], levels[1:], *rest
        return factors, levels, *rest

    return select


def _keeping_float_zeros(remove_no_ops: Any) -> Any:
    def remove(module: Any, zeros: Any, ones: Any) -> Any:
        exact = [node for node in zeros if not node.kwargs["dtype"].is_floating_point]
        return remove_no_ops(module, type(zeros)(exact), ones)

    return remove


WORKAROUNDS = (
    Workaround(
        name="parallel_throw",
        bug="A bad index or a failed assert in a parallel CPU kernel ends the process.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._inductor.codegen.cpp:KernelGroup.codegen_group",
        wrap=_catching_in_parallel_loops,
    ),
    Workaround(
        name="truncating_division",
        bug="An integer division by zero that rounds toward zero ends the process.",
        upstream=None,
        versions=("2.13",),
        target="torch._inductor.lowering:truncdiv",
        wrap=_checking_divisor,
    ),
    Workaround(
        name="reduction_tail",
        bug="A tiled reduction with a loop between its tiled ones stores a whole vector past the end of a row.",
        upstream="https://github.com/pytorch/pytorch/issues/196681",
        versions=("2.13",),
        target="torch._inductor.codegen.cpp:TilingSelect.select_tiling",
        wrap=_without_split_tiles,
    ),
    Workaround(
        name="times_zero",
        bug="x * 0 is folded to 0, which it is not where x is NaN, infinite or negative.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._inductor.fx_passes.joint_graph:UniformValueConstantFolder._add_peephole_patterns",
        wrap=lambda add_patterns: lambda folder: None,
    ),
    Workaround(
        name="plus_zero",
        bug="x + zeros is folded to x, which it is not where x is -0.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._inductor.fx_passes.joint_graph:remove_no_ops",
        wrap=_keeping_float_zeros,
    ),
    Workaround(
        name="lost_checks",
        bug="No error comes for a value that eager refuses, such as a negative index, or a bad one in an unused row.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch.fx.experimental.proxy_tensor:maybe_handle_decomp",
        wrap=with_checks,
    ),
)


@contextlib.contextmanager
def inductor_workarounds() -> Iterator[None]:
    """A context in which each workaround is applied, and torch's disk cache keeps such builds apart from others."""
    config: Any = torch.compiler.config
    with contextlib.ExitStack() as stack:
        stack.callback(setattr, config, "cache_key_tag", config.cache_key_tag)
        config.cache_key_tag += _CACHE_TAG
        for workaround in WORKAROUNDS:
            try:
                original = pkgutil.resolve_name(workaround.target)
            except AttributeError:
                if ".".join(torch.__version__.split(".")[:2]) in workaround.versions:
                    raise
                continue
            stack.enter_context(mock.patch(workaround.target.replace(":", "."), workaround.wrap(original)))
        yield
