"""Measuring one case. It runs in a child process of its own."""

import contextlib
import copy
import functools
import gc
import os
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from .._api.compile import compile
from .._api.reporting import fallbacks_of, report
from .._api.tune import tune
from .._catalog import hardware, registry
from .._catalog.manifest import EAGER, FASTEST
from .._catalog.selection import prepare_device
from .._errors import PLUGIN_FAULTS, BadInput, CompilehubError, summarize
from .._fuzz.problem import EagerFails
from .._fuzz.subject import Subject
from .._search import timing
from .._util.containers import walk
from .._util.device import Device, as_device
from .._verify.observation import Edit
from .records import DEFAULT, FROZEN, TORCH, TUNE, Case, Measurement
from .suites import load_function, workloads

_ROUNDS = range(9, 41)
_SECONDS_EACH = 4.0  # for timing each contender

_Step = Callable[[], Any]  # what is timed: one forward, or in training a forward and a backward


def survey(devices: list[str] | None) -> dict[str, dict[str, Any]]:
    """The architecture and the usable backends of each of `devices`, or by default of each that is here."""
    devices_by_backend = {}
    present = ["cpu"]
    for backend in registry.backends().values():
        if backend._manifest.measure:
            usable, _ = hardware.usable_devices(backend)
            devices_by_backend[backend.name] = usable
            present += usable

    machines = {}
    for name in devices or dict.fromkeys(present):
        device = as_device(name)
        reason = hardware.why_absent(device)
        if reason:
            raise CompilehubError(reason)
        backends = [backend for backend, usable in devices_by_backend.items() if device in usable]
        machines[name] = {
            "platform": str(device),
            "arch": hardware.architecture(device),
            "cpu": hardware.cpu_name(),
            "count": getattr(hardware.device_module(device.type), "device_count", lambda: 1)(),
            "threads": torch.get_num_threads(),
            "backends": backends or [DEFAULT],
        }
    return machines


def measure(case: Case, cache: str | None) -> Measurement:
    """Measure `case`, with `cache` as the folder of every compile cache."""
    if cache:
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, COMPILEHUB_CACHE_DIR=cache)
    device = as_device(case.device)
    prepare_device(device)
    torch.manual_seed(0)
    workload = _Workload(case, device)

    with device.as_current(), torch.set_grad_enabled(workload.is_training):
        eager_step = workload.step_of(workload.model)
        eager_cost = _run_once(eager_step, device)
        start = time.perf_counter()  # some import their compiler as they wrap, and others at the first call
        compiled = _make_contender(case.backend, workload)
        step = workload.step_of(compiled)
        wrapping_seconds = time.perf_counter() - start
        first_cost = _run_once(step, device)
        later_cost = _run_once(step, device)

        result = _examine(case.backend, compiled, workload)
        if _has_failed(result):
            return result
        rival_steps = _prepare_rivals(case, workload, result)
        result.metrics = _time_steps(step, {"speedup": eager_step, **rival_steps}, device)
        if _is_ours(case.backend) and any(graph.uncovered_calls for graph in report(compiled).graphs):
            fallbacks = fallbacks_of(compiled)
            reason = str(fallbacks[-1]) if fallbacks else "it left some of the timed calls to eager"
            return Measurement("fail_to_serve", reason, EAGER)

    result.metrics["compilation_latency"] = [wrapping_seconds + first_cost.seconds - eager_cost.seconds]
    if eager_cost.peak_memory and later_cost.peak_memory and first_cost.peak_memory:
        result.metrics["eager_peak_mem"] = [eager_cost.peak_memory]
        result.metrics["dynamo_peak_mem"] = [later_cost.peak_memory]
        result.metrics["first_call_peak_mem"] = [first_cost.peak_memory]
        result.metrics["compression_ratio"] = [eager_cost.peak_memory / later_cost.peak_memory]
    return result


class _Workload:
    """A case's model and its arguments, on the case's device, and in its dtype and mode."""

    def __init__(self, case: Case, device: Device) -> None:
        self.model, self._given = workloads(case.suite)[case.model]()
        self.is_training = case.mode == "training"
        self._device = device
        self._is_amp = case.dtype == "amp"
        self._dtype = torch.float32 if self._is_amp else getattr(torch, case.dtype)
        if isinstance(self.model, nn.Module):
            self.model.to(device.for_torch, self._dtype).train(self.is_training)

    def arguments(self, edit: Edit = lambda tensor: tensor, carried: object = None) -> tuple[list[Any], dict[str, Any]]:
        """Copies of the arguments, as `observation.Arguments` makes them. Nothing is carried over from other calls."""

        def place(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return copy.deepcopy(value)
            dtype = self._dtype if value.is_floating_point() else None
            return edit(value.detach().to(self._device.for_torch, dtype, copy=True))

        if isinstance(self._given, dict):
            return [], {key: place(value) for key, value in self._given.items()}
        if isinstance(self._given, tuple | list):
            return [place(value) for value in self._given], {}
        return [place(self._given)], {}

    def autocast(self) -> contextlib.AbstractContextManager[Any]:
        """The context that the case's calls run in."""
        return torch.autocast(self._device.type, torch.bfloat16) if self._is_amp else contextlib.nullcontext()

    def step_of(self, function: Callable[..., Any]) -> _Step:
        """The step to time for `function`, which is the model or a contender."""
        weights = list(self.model.parameters()) if isinstance(self.model, nn.Module) else []
        trains_inputs = self.is_training and not weights
        args, kwargs = self.arguments(lambda x: x.requires_grad_(trains_inputs and x.is_floating_point()))

        def forward() -> Any:
            with self.autocast():  # for each call alone, as in a real loop: a block's end drops eager's cached casts
                return function(*args, **kwargs)

        def forward_and_backward() -> Any:
            for weight in weights:
                weight.grad = None
            output = next(value for _, value in walk(forward()) if getattr(value, "requires_grad", False))
            output.float().square().mean().backward()
            return [weight.grad for weight in weights]

        if self.is_training:
            return forward_and_backward
        if self._is_amp:
            return forward
        return lambda: function(*args, **kwargs)  # even an empty context would show in a tiny model's time


def _is_hand_export(name: str) -> bool:
    """Whether the contender of this name is the user's "module:function"."""
    return ":" in name


def _is_ours(name: str) -> bool:
    """Whether the contender of this name goes through the hub, and so has a report."""
    return name != TORCH and not _is_hand_export(name)


def _has_failed(result: Measurement) -> bool:
    return result.accuracy.startswith("fail")


def _make_contender(name: str, workload: _Workload) -> Any:
    """The workload's model, compiled in the way that `name` stands for."""
    if name == TORCH:
        return torch.compile(workload.model)
    if _is_hand_export(name):
        return load_function(name)(workload.model, *workload.arguments())
    if name == TUNE:
        args, kwargs = workload.arguments()
        return tune(workload.model, lambda module: module(*args, **kwargs), strict=False)
    backend = name.removesuffix(FROZEN)
    return compile(
        workload.model, backend=None if backend == DEFAULT else backend, frozen=name != backend, strict=False
    )


def _prepare_rivals(case: Case, workload: _Workload, result: Measurement) -> dict[str, _Step]:
    """The step of each rival that is right, by the name of its metric. The others are noted in `result`."""
    steps = {}
    for name in case.versus:
        try:
            rival = _make_contender(name, workload)
            step = workload.step_of(rival)
            step()
            found = _examine(name, rival, workload)
        except PLUGIN_FAULTS as error:
            found = Measurement("fail_to_run", f"it raised {summarize(error)}")
        if _has_failed(found):
            result.reason = f"{result.reason} {name} is not timed: {found.reason}".strip()
        else:
            steps[f"speedup_over_{name}"] = step
    return steps


def _examine(name: str, contender: Any, workload: _Workload) -> Measurement:
    """The accuracy of a contender that has been called: whether the named backend served it, and was right."""
    served_by = name
    if _is_ours(name):
        serving = _examine_report(name, contender)
        if _has_failed(serving):
            return serving
        served_by = serving.served_by

    subject = Subject(workload.model)
    subject.adopt(contender, contender if _is_ours(name) else None, outputs_in_order=_is_hand_export(name))
    try:
        with workload.autocast():
            problem = subject.compare(workload.arguments, workload.is_training)
    except EagerFails:
        raise
    except BadInput as error:  # eager cannot repeat itself
        return Measurement("pass_due_to_skip", str(error), served_by)

    if problem is None or problem.code == "no_operators":  # there `served_by` says that it was eager
        return Measurement("pass", served_by=served_by)
    if problem.code == "wrong":
        return Measurement("fail_accuracy", problem.reason, served_by)
    if problem.code == "raised":
        return Measurement("fail_to_run", problem.reason, served_by)
    return Measurement("fail_to_serve", problem.reason, EAGER)


def _examine_report(name: str, contender: Any) -> Measurement:
    """Who has served a contender's calls so far, as a failure where it is not the backend that was asked for."""
    graphs = report(contender).graphs
    fallbacks = fallbacks_of(contender)
    served_by = ", ".join(dict.fromkeys(graph.backend for graph in graphs)) or EAGER
    may_fall_back = name.removesuffix(FROZEN) in (FASTEST, TUNE)
    if not graphs or (fallbacks and not may_fall_back):
        is_wrong = any(fallback.code == "wrong" for fallback in fallbacks)
        reason = " ".join(map(str, fallbacks)) or "Dynamo captured no graph"
        return Measurement("fail_accuracy" if is_wrong else "fail_to_serve", reason, served_by)
    if any(graph.uncovered_calls for graph in graphs):
        return Measurement("fail_to_serve", "it left the call to eager", EAGER)
    return Measurement("pass", served_by=served_by)


def _time_steps(step: _Step, baselines: Mapping[str, _Step], device: Device) -> dict[str, list[float]]:
    """The latency of `step` in milliseconds, and its speed-up over each baseline, by the name of the metric."""
    steps = {"speedup": baselines["speedup"], "abs_latency": step, **baselines}
    turns = {name: functools.partial(timing.time_turn, each, device) for name, each in steps.items()}
    times = timing.time_in_turns(turns, _ROUNDS, time.monotonic() + _SECONDS_EACH * len(turns))
    own_times = times["abs_latency"]
    metrics = {name: timing.ratios(times[name], own_times) for name in steps}
    metrics["abs_latency"] = [seconds * 1e3 for seconds in own_times]
    return metrics


class _Cost(NamedTuple):
    seconds: float
    peak_memory: float | None  # in GB: the allocator's on an accelerator, the process's on the CPU


def _run_once(step: _Step, device: Device) -> _Cost:
    gc.collect()
    can_measure_memory = _reset_peak_memory(device)
    start = time.perf_counter()
    timing.synchronize(step(), device)
    seconds = time.perf_counter() - start
    return _Cost(seconds, _peak_memory(device) if can_measure_memory else None)


def _reset_peak_memory(device: Device) -> bool:
    """Start a new measurement of peak memory. Returns whether the device has one."""
    try:
        if device == "cpu":
            Path("/proc/self/clear_refs").write_text("5")
        else:
            getattr(torch, device.type).reset_peak_memory_stats()
    except (OSError, AttributeError):
        return False
    return True


def _peak_memory(device: Device) -> float | None:
    if device != "cpu":
        return float(getattr(torch, device.type).max_memory_allocated() / 1e9)
    kibibytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes[1]) * 1024 / 1e9 if kibibytes else None
