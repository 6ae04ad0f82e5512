"""`measure`: whether compiling or tuning has helped."""

import contextlib
import functools
import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from .. import _torch
from .._catalog.manifest import FASTEST
from .._errors import CompilehubError
from .._records.report import Report
from .._search import timing
from .._tune.tuned import Loaded
from .._util.device import as_device
from .._util.progress import progress
from .._verify.state import Snapshot
from .compilation import Compilation, uncompiled
from .link import original_of
from .reporting import compilation_of, has_compiled_part, logs_of, report, wait_for_builds
from .warmup import Call, leaving_state, parse_calls

_ROUNDS = range(5, 31)
_SECONDS = 10.0  # after which no further round begins
_TURN_SECONDS = 0.05
_MOST_RUNS = 30  # in one turn


def measure(compiled: Any, calls: Iterable[Sequence[Any] | Mapping[str, Any]] | Callable[[Any], object]) -> Report:
    """Time a compiled or a tuned model against the plain one, on whole calls and in turns.

    Args:
        compiled: What `compile` or `tune` returned. Measure it in the modes that it will serve in.
        calls: Tuples of arguments or dicts of keywords; or a function that takes the model and uses it, as for a whole
            training step.

    Returns:
        The model's report, with `speedup` and `break_even_calls`. The model is left as `warmup` leaves it.
    """
    logs = logs_of(compiled, start=True)
    if isinstance(compiled, Loaded):
        raise CompilehubError("measure needs the plain model to compare with; pass it to load()")
    if isinstance(calls, nn.Module):
        raise CompilehubError("calls is a module; pass a list of argument tuples, or a function that uses the model")
    listed = [] if callable(calls) else parse_calls(calls)
    if not (callable(calls) or listed):
        raise CompilehubError("calls is empty; pass at least one, such as [(x,)]")

    plain = original_of(compiled) if isinstance(compiled, nn.Module) else uncompiled(compiled)
    holders = [calls] if callable(calls) else []
    with leaving_state(compiled, listed, *holders) as snapshot, progress("is measuring") as begin:
        runs = _Runs(calls if callable(calls) else listed, snapshot)
        begin("compiling")
        for _ in range(2):  # the second call may bring another graph, as an optimizer's does
            runs.once(compiled)
        wait_for_builds(compiled)
        begin("timing")
        turns = {"compiled": functools.partial(runs.turn, compiled), "plain": functools.partial(runs.plain_turn, plain)}
        times = timing.time_in_turns(turns, _ROUNDS, time.monotonic() + _SECONDS)

    speedup = timing.slowdown(times["plain"], times["compiled"])
    break_even = None
    if timing.clearly_faster(times["compiled"], times["plain"]):
        saved_per_call = statistics.median(times["plain"]) * (1 - 1 / speedup) / max(len(listed), 1)
        compile_seconds = sum(log.compile_seconds for log in logs)
        break_even = max(1, math.ceil(compile_seconds / saved_per_call))
    found = replace(report(compiled), speedup=speedup, break_even_calls=break_even)
    return replace(found, suggestions=list(_suggestions(compiled, found)))


def _suggestions(compiled: Any, found: Report) -> Iterator[str]:
    """The settings that may help, of those that the user has not tried."""
    compilation = compilation_of(compiled)
    if not isinstance(compilation, Compilation):
        return
    request = compilation.request
    sizes_varied = [each for each in found.graphs if "size mismatch" in (each.recompile_reason or "")]
    if len(sizes_varied) > 1 and not request.torch_kwargs.get("dynamic"):
        yield f"Sizes made it compile again {len(sizes_varied)} times; pass dynamic=True."
    is_inference = isinstance(compiled, nn.Module) and not compiled.training
    if is_inference and torch.is_grad_enabled():
        yield "If this is inference, call it under torch.no_grad()."
    if FASTEST not in (request.backend or ()):
        yield 'Try backend="fastest", which measures each backend here.'
    if is_inference and not found.graph_breaks:
        yield "For inference, try compilehub.tune, which needs no guards and bakes the weights in."
    elif is_inference and not request.frozen:
        yield "If the weights seldom change, pass frozen=True."


class _Runs:
    """Timed runs of the user's calls. Each starts from the same state, and copying is not timed."""

    def __init__(self, calls: Sequence[Call] | Callable[[Any], object], snapshot: Snapshot) -> None:
        self._calls = calls
        self._snapshot = snapshot
        self._devices = {as_device(tensor.device) for tensor in snapshot.tensors.values()}

    def once(self, model: Any) -> float:
        """The seconds that one run of all the calls takes."""
        steps = [self._calls] if callable(self._calls) else [call.with_copies() for call in self._calls]
        start = time.perf_counter()
        results = [step(model) for step in steps]
        for device in self._devices | {as_device(tensor.device) for tensor in _torch.tensors_in(results)}:
            timing.synchronize(results, device)
        seconds = time.perf_counter() - start
        if not callable(self._calls):  # a function may train, and an optimizer's first step is unlike the others
            self._snapshot.restore()
        return seconds

    def turn(self, model: Any) -> float:
        """The median seconds of a run, over one short turn."""
        timing.wait_for_idle_threads()
        times = [self.once(model)]
        while sum(times) < _TURN_SECONDS and len(times) < _MOST_RUNS:
            times.append(self.once(model))
        return statistics.median(times)

    def plain_turn(self, plain: Any) -> float:
        """A turn of the plain model, with even its compiled submodules in eager."""
        is_compiled_inside = isinstance(plain, nn.Module) and has_compiled_part(plain)
        with torch.compiler.set_stance("force_eager") if is_compiled_inside else contextlib.nullcontext():
            return self.turn(plain)
