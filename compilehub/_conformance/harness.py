"""Running one check, and turning what happened into a result. This is what the child process is asked to do."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .. import _torch
from .._catalog import hardware, registry
from .._catalog.registry import Backend, backend_named
from .._errors import PLUGIN_FAULTS
from .._fuzz.problem import Problem
from .._records.report import process_decisions
from .._util.device import as_device
from . import coverage, opinfo
from .checks import CHECKS, TIMEOUT, Result
from .context import CheckContext
from .finding import Finding, Mismatch, Unjudged

# These have only ordinary calls. In another check, a backend that declines every call may be right to.
_MUST_BE_ANSWERED = ("first_graph", "declared_operators", "random_programs")
_MANY_FAILURES = 4


def set_up(name: str, table: Mapping[str, Any] | None, device: str | None) -> tuple[str | None, str | None]:
    """Register the backend's `table`, if it has one. Returns the device to test on, and why it cannot be used."""
    if table is not None:
        registry.register(name, table)
    backend = backend_named(name)
    if device:
        return device, backend.why_unusable(device) or hardware.why_absent(as_device(device))
    devices, reason = hardware.usable_devices(backend)
    return (devices[0], None) if devices else (None, reason)


def unknown_operators(name: str) -> list[str]:
    """A note for each operator in the named backend's manifest that torch does not know."""
    return coverage.unknown_operator_notes(backend_named(name))


def run(
    name: str, backend_name: str, device: str, seconds: float = TIMEOUT, excused: Sequence[str] = (), failures: int = 0
) -> Result:
    """Run one check in this process. After many `failures`, of which most have one cause, less is minimized."""
    torch.compiler.reset()
    torch.manual_seed(0)
    process_decisions.clear()
    backend = backend_named(backend_name)
    function = CHECKS[name].run if name in CHECKS else functools.partial(opinfo.run, name)
    context = CheckContext(backend, device, seconds, excused)
    if failures >= _MANY_FAILURES:
        context.minimizing_seconds /= 8
    settings = _global_settings()
    try:
        with _torch.no_recompile_limit(), coverage.no_min_piece(backend):
            note = function(context)
    except Unjudged as reason:
        return Result(name, "skipped", str(reason))
    except Mismatch as mismatch:
        return _failure(name, mismatch)
    except PLUGIN_FAULTS as error:
        return _failure(name, Mismatch(findings=[Finding(Problem.of(error))]))

    changed = [key for key, value in _global_settings().items() if value != settings[key]]
    if changed:
        return Result(name, "failed", f"it left torch's {' and '.join(changed)} changed", "wrong")
    return _result_without_mismatch(name, backend, note)


def in_context(backend_name: str, device: str, function: Callable[..., Any], *args: Any) -> Any:
    """Call a function of a check's context."""
    process_decisions.clear()
    with _torch.no_recompile_limit():
        return function(CheckContext(backend_named(backend_name), device, TIMEOUT, ()), *args)


def _failure(name: str, mismatch: Mismatch) -> Result:
    blamed = dict.fromkeys(finding.blamed[-1] for finding in mismatch.findings if finding.blamed)
    return Result(name, "failed", str(mismatch), mismatch.kind, mismatch.evidence, tuple(blamed))


def _result_without_mismatch(name: str, backend: Backend, note: str | None) -> Result:
    """The result of a check that found nothing wrong. It has passed only if the backend answered some call."""
    if coverage.was_handed_nothing(backend._manifest):
        notes = ["the backend declares none of this check's operators", *coverage.unknown_operator_notes(backend)]
        return Result(name, "skipped", "; ".join(notes))

    declined = sum(decision.uncovered.get("declined", 0) for decision in process_decisions)
    has_answered = any(decision.calls for decision in process_decisions if decision.backend == backend.name)
    if declined and not has_answered:
        detail = f"it declined all {declined} call(s) with FloatingPointError, so only eager ran"
        if name in _MUST_BE_ANSWERED:
            return Result(name, "failed", detail, "refused")
        return Result(name, "skipped", detail)

    notes = [note] if note else []
    if declined:
        notes.append(f"it declined {declined} call(s), which prove nothing")
    return Result(name, "passed", "; ".join(notes))


def _global_settings() -> dict[str, object]:
    return {
        "grad mode": torch.is_grad_enabled(),
        "default dtype": torch.get_default_dtype(),
        "thread count": torch.get_num_threads(),
        "matmul precision": torch.get_float32_matmul_precision(),
        "deterministic mode": torch.are_deterministic_algorithms_enabled(),
    }
