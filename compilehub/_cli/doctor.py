"""`compilehub doctor`: compile a small model on each usable backend, and show the settings."""

import argparse
import platform
import time
from dataclasses import fields
from typing import Any, NamedTuple

import compilehub

from .._catalog import selection
from .._catalog.registry import Backend, backend_named, installed_version, torch_only_backends
from .._catalog.settings import Settings, cache_dir, current_settings
from .._errors import CompilehubError, printable
from .._util.child import Child, ChildFailure
from .._util.device import as_device
from .._util.progress import progress
from .common import add_json, add_timeout, plugins_off_stdout, print_json, print_table


class _Diagnosis(NamedTuple):
    """How one backend did on one device."""

    backend: str
    device: str
    status: str  # ok, untested, unusable, broken or failed
    detail: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)
    add_timeout(parser, 180, "each backend")


def run(arguments: argparse.Namespace) -> int:
    settings = current_settings()
    with plugins_off_stdout():
        selection.check_settings(settings)
    diagnoses, manifest_notes = _examine_all(arguments.timeout)
    versions = {
        "python": platform.python_version(),
        "compilehub": installed_version("compilehub"),
        "torch": installed_version("torch"),
    }
    settings_rows = _describe_settings(settings)

    if arguments.json:
        rows = [diagnosis._asdict() for diagnosis in diagnoses]
        print_json(
            {"versions": versions, "settings": settings_rows, "backends": rows, "manifest_notes": manifest_notes}
        )
    else:
        print(", ".join(f"{name} {version}" for name, version in versions.items()), end="\n\n")
        print_table(("setting", "value", "from"), [list(row.values()) for row in settings_rows])
        print()
        print_table(_Diagnosis._fields, diagnoses)
        for note in manifest_notes:
            print(f"ignored in the manifest of {printable(note)}")
    statuses = {diagnosis.status for diagnosis in diagnoses}
    is_healthy = "ok" in statuses and statuses.isdisjoint({"failed", "broken"})
    return 0 if is_healthy else 1


def _describe_settings(settings: Settings) -> list[dict[str, Any]]:
    """Each setting's name, value and source."""
    values = {field.name: getattr(settings, field.name) for field in fields(settings) if field.name != "sources"}
    values["cache_dir"] = str(cache_dir())
    rows = []
    for name, value in values.items():
        shown = list(value) if isinstance(value, tuple) else value
        rows.append({"setting": name, "value": shown, "source": settings.sources.get(name, "default")})
    return rows


def _examine_all(seconds: float) -> tuple[list[_Diagnosis], list[str]]:
    """Every backend's diagnoses, and notes on what is ignored in the manifests."""
    known = compilehub.list_backends()
    diagnoses = []
    manifest_notes = [f"{backend.name}: {key}" for backend in known for key in backend._manifest.unknown_keys]
    torch_only = torch_only_backends()
    with progress("doctor", len(known) + len(torch_only)) as begin_step:
        for backend in known:
            begin_step(backend.name)
            diagnoses += _examine(backend, seconds, manifest_notes)
        for backend in torch_only:
            begin_step(backend.name)
            diagnoses.append(_examine_torch_only(backend, seconds))
    return diagnoses, manifest_notes


def _examine_torch_only(backend: Backend, seconds: float) -> _Diagnosis:
    """The diagnosis of a backend with no manifest. Its devices are unknown, so failing on the CPU is no fault."""
    about = f"registered only with torch, by {backend._origin}"
    with Child() as child:
        try:
            status, detail = child.call(_compile_a_graph, backend.name, "cpu", seconds=seconds)
        except ChildFailure as failure:
            status, detail = "unusable", str(failure)
    return _Diagnosis(backend.name, "cpu", status, f"{about}; {detail}")


def _examine(backend: Backend, seconds: float, manifest_notes: list[str]) -> list[_Diagnosis]:
    """The backend's diagnosis for each device. Unknown operators in its manifest are added to `manifest_notes`."""
    name = backend.name
    if backend._why_absent:
        status = "broken" if backend._manifest.fault else "unusable"
        return [_Diagnosis(name, "-", status, backend._why_absent)]
    diagnoses = []
    device = "-"
    with Child() as child:  # even a probe imports the vendor's code
        try:
            devices, reason = child.call(_usable_devices, name, seconds=seconds)
            if not devices:
                return [_Diagnosis(name, "-", "unusable", reason)]
            if backend._manifest.operators:
                operators = child.call(_unknown_operators, name, seconds=seconds)
                manifest_notes.extend(f"{name}: {operator}" for operator in operators)
            for device in devices:
                status, detail = child.call(_compile_a_graph, name, device, seconds=seconds)
                diagnoses.append(_Diagnosis(name, device, status, detail))
        except ChildFailure as failure:
            diagnoses.append(_Diagnosis(name, device, "failed", str(failure)))
    return diagnoses


# The functions below run in the child process, so only the child imports torch.


def _usable_devices(name: str) -> tuple[list[str], str]:
    from .._catalog.hardware import usable_devices

    return usable_devices(backend_named(name))


def _unknown_operators(name: str) -> list[str]:
    from .._conformance.harness import unknown_operators

    return unknown_operators(name)


def _compile_a_graph(name: str, device: str) -> tuple[str, str]:
    """Compile and run a small MLP with the backend. Returns a status and its detail."""
    import torch
    from torch import nn

    from .. import _torch

    manifest = backend_named(name)._manifest
    dtype_names = manifest.capabilities_on(device).dtypes or ("float32",)
    dtype = getattr(torch, "float32" if "float32" in dtype_names else dtype_names[0])
    device_type = as_device(device).type
    model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 4), nn.Tanh())
    model = model.to(device_type, dtype).eval()
    x = torch.randn(4, 16).to(device_type, dtype)

    start = time.perf_counter()
    compiled = compilehub.compile(model, backend=name, strict=True, verify=True, frozen=manifest.weights == "baked")
    with torch.no_grad():
        compiled(x)
    seconds = time.perf_counter() - start

    unsupported = _torch.self_test()
    if unsupported:
        raise CompilehubError(unsupported)
    decisions = compilehub.report(compiled).graphs
    if not decisions:
        raise CompilehubError("Dynamo compiled nothing; is TORCH_COMPILE_DISABLE or TORCHDYNAMO_DISABLE set?")
    attempt = decisions[0].attempts[0]
    if attempt.code == "no_operators":
        return "untested", f"it declares no operator of a small MLP; run `compilehub check {name}`"
    return "ok", f"compiled and ran in {seconds:.1f} s; {attempt.reason}"
