"""Measuring one case. It runs in a child process of its own."""

import copy
import functools
import gc
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._api.compile import compile
from .._api.reporting import fallbacks_of, report
from .._api.tune import tune
from .._catalog import hardware, registry
from .._catalog.manifest import EAGER, FASTEST
from .._catalog.selection import prepare_device
from .._errors import CompilehubError
from .._search import timing
from .._util.device import Device, as_device
from .._verify import observation
from .._verify.arguments import walk
from .._verify.compare import Results
from .records import DEFAULT, FROZEN, TORCH, TUNE, Case, Measurement
from .suites import load_function, workloads

_ROUNDS, _SECONDS_EACH = range(9, 41), 4.0


def survey(devices: list[str] | None) -> dict[str, dict[str, Any]]:
    """The architecture and the usable backends of each of `devices`, or by default of each that is here."""
    backends = [backend for backend in registry.backends().values() if backend._manifest.measure]
    usable = {backend.name: hardware.usable_devices(backend)[0] for backend in backends}
    found = {}
    for name in devices or dict.fromkeys(["cpu", *(device for names in usable.values() for device in names)]):
        if reason := hardware.why_absent(device := as_device(name)):
            raise CompilehubError(reason)
        found[name] = {
            "platform": str(device),
            "arch": hardware.architecture(device),
            "cpu": hardware.cpu_name(),
            "count": getattr(hardware.device_module(device.type), "device_count", lambda: 1)(),
            "threads": torch.get_num_threads(),
            "backends": [backend for backend, platforms in usable.items() if device in platforms] or [DEFAULT],
        }
    return found


def measure(case: Case, cache: str | None) -> Measurement:
    """Measure `case`, with `cache` as the folder of every compile cache."""
    if cache:
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, COMPILEHUB_CACHE_DIR=cache)
    prepare_device(device := as_device(case.device))
    torch.manual_seed(0)
    model, given = workloads(case.suite)[case.model]()
    training, is_amp = case.mode == "training", case.dtype == "amp"
    dtype = torch.float32 if is_amp else getattr(torch, case.dtype)
    if isinstance(model, nn.Module):
        model.to(device.for_torch, dtype).train(training)

    def arguments(edit: Callable[[Any], Any] = lambda values: values) -> tuple[list[Any], dict[str, Any]]:
        def place(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return copy.deepcopy(value)
            return edit(value.detach().to(device.for_torch, dtype if value.is_floating_point() else None, copy=True))

        if isinstance(given, dict):
            return [], {key: place(value) for key, value in given.items()}
        return list(map(place, given if isinstance(given, tuple | list) else [given])), {}

    def stepping(function: Callable[..., Any]) -> Callable[[], Any]:
        weights = list(model.parameters()) if isinstance(model, nn.Module) else []
        args, kwargs = arguments(lambda x: x.requires_grad_(training and not weights and x.is_floating_point()))

        def forward() -> Any:
            with autocast():  # for each call alone, as in a real loop: a block's end drops eager's cached casts
                return function(*args, **kwargs)

        def step() -> Any:
            for weight in weights:
                weight.grad = None
            output = next(v for _, v in walk(forward()) if getattr(v, "requires_grad", False))
            output.float().square().mean().backward()
            return [weight.grad for weight in weights]

        return step if training else forward if is_amp else lambda: function(*args, **kwargs)

    def examine(name: str, contender: Any) -> Measurement:
        """Whether a contender that has been called is who it is said to be, and is right."""
        result = Measurement("pass", served_by=name)
        if _is_ours(name):
            graphs, fallbacks = report(contender).graphs, fallbacks_of(contender)
            result.served_by = ", ".join(dict.fromkeys(decision.backend for decision in graphs)) or EAGER
            if not graphs or (fallbacks and not name.startswith((FASTEST, TUNE))):
                status = "fail_accuracy" if any(each.code == "wrong" for each in fallbacks) else "fail_to_serve"
                reason = " ".join(map(str, fallbacks)) or "Dynamo captured no graph"
                return Measurement(status, reason, result.served_by)
            if any(decision.uncovered_calls for decision in graphs):
                return Measurement("fail_to_serve", "it left the call to eager", EAGER)
        if is_random:
            reason = "the model draws random numbers, so its values cannot be compared"
            return Measurement("pass_due_to_skip", reason, result.served_by)
        with autocast():
            got, want = (observation.observe(function, model, arguments, training) for function in (contender, model))
            if ":" in name:  # a hand export has containers of its own, so its outputs are matched with eager's in order
                got = Results({**want, **dict(zip(_outputs(want), map(got.get, _outputs(got)), strict=False))})
            problem = observation.difference(got, want, model, arguments, training)
        return Measurement("fail_accuracy", problem, result.served_by) if problem else result

    def autocast() -> Any:
        return torch.autocast(device.type, torch.bfloat16) if is_amp else nullcontext()

    with device.as_current(), torch.set_grad_enabled(training):
        calls = {EAGER: stepping(model)}
        random_state = _random_state(device)
        eager_first, eager_peak = _run_once(calls[EAGER], device)
        is_random = random_state != _random_state(device) or _has_dropout(model)
        start = time.perf_counter()  # some import their compiler as they wrap, and others at the first call
        calls[case.label] = stepping(compiled := _contender(case.backend, model, arguments))
        wrapping = time.perf_counter() - start
        first, first_peak = _run_once(calls[case.label], device)
        _, peak = _run_once(calls[case.label], device)
        if (result := examine(case.backend, compiled)).accuracy.startswith("fail"):
            return result
        for name in case.versus:
            (step := stepping(rival := _contender(name, model, arguments)))()
            if (found := examine(name, rival)).accuracy.startswith("fail"):
                result.reason = f"{result.reason} {name} is not timed: {found.reason}".strip()
            else:
                calls[f"speedup_over_{name}"] = step
        turns = {name: functools.partial(timing.time_turn, call, device) for name, call in calls.items()}
        times = timing.time_in_turns(turns, _ROUNDS, time.monotonic() + _SECONDS_EACH * len(calls))
        if _is_ours(case.backend) and any(graph.uncovered_calls for graph in report(compiled).graphs):
            reasons = [*map(str, fallbacks_of(compiled)[-1:]), "it left some of the timed calls to eager"]
            return Measurement("fail_to_serve", reasons[0], EAGER)

    mine = times.pop(case.label)
    result.metrics = {"speedup": timing.ratios(times.pop(EAGER), mine), "abs_latency": [t * 1e3 for t in mine]}
    result.metrics |= {name: timing.ratios(theirs, mine) for name, theirs in times.items()}
    result.metrics["compilation_latency"] = [wrapping + first - eager_first]
    if eager_peak and peak and first_peak:
        result.metrics |= {"eager_peak_mem": [eager_peak], "dynamo_peak_mem": [peak]}
        result.metrics |= {"first_call_peak_mem": [first_peak], "compression_ratio": [eager_peak / peak]}
    return result


def _is_ours(name: str) -> bool:
    """Whether the contender of this name goes through the hub, and so has a report."""
    return name != TORCH and ":" not in name


def _contender(name: str, model: Any, arguments: Callable[[], Any]) -> Any:
    if name == TORCH:
        return torch.compile(model)
    if ":" in name:
        return load_function(name)(model, *arguments())
    if name == TUNE:
        args, kwargs = arguments()
        return tune(model, lambda module: module(*args, **kwargs), strict=False)
    backend = name.removesuffix(FROZEN)
    return compile(model, backend=None if backend == DEFAULT else backend, frozen=name != backend, strict=False)


def _random_state(device: Device) -> list[Any]:
    own = getattr(hardware.device_module(device.type), "get_rng_state", None) if device != "cpu" else None
    return [torch.as_tensor(state).tolist() for state in (torch.get_rng_state(), own(device.for_torch) if own else 0)]


def _has_dropout(model: Any) -> bool:
    parts = model.modules() if isinstance(model, nn.Module) else ()
    return any(isinstance(part, nn.Dropout) and part.training and part.p > 0 for part in parts)


def _outputs(results: Mapping[str, Any]) -> list[str]:
    return [label for label, value in results.items() if label.startswith("output") and torch.is_tensor(value)]


def _run_once(call: Callable[[], Any], device: Device) -> tuple[float, float | None]:
    """One call's seconds, and its peak memory in GB: the allocator's on an accelerator, the process's on the CPU."""
    gc.collect()
    allocator = getattr(torch, device.type, None) if device != "cpu" else None
    try:
        allocator.reset_peak_memory_stats() if allocator else Path("/proc/self/clear_refs").write_text("5")
        can_measure = allocator is not None or device == "cpu"
    except (OSError, AttributeError):
        can_measure = False
    start = time.perf_counter()
    timing.synchronize(call(), device)
    seconds = time.perf_counter() - start
    if not can_measure:
        return seconds, None
    if allocator:
        return seconds, allocator.max_memory_allocated() / 1e9
    kibibytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(kibibytes[1]) * 1024 / 1e9 if kibibytes else None
