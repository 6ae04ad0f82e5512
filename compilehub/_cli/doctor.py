"""`compilehub doctor`."""

import argparse
import platform
import time
from dataclasses import fields
from typing import Any

import compilehub

from .._catalog import selection
from .._catalog.registry import Backend, backends, installed_version
from .._catalog.settings import Settings, cache_dir, current_settings
from .._errors import printable
from .._util.child import Child, ChildFailure
from .._util.progress import progress
from .common import add_json, add_timeout, plugins_off_stdout, print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json(parser)
    add_timeout(parser, 180, "each backend")


def run(arguments: argparse.Namespace) -> int:
    settings = current_settings()
    with plugins_off_stdout():
        selection.check_settings(settings)
    known, rows = compilehub.list_backends(), []
    notes = [f"{backend.name}: {key}" for backend in known for key in backend._manifest.unknown_keys]
    with progress("doctor", len(known)) as begin:
        for backend in known:
            begin(backend.name)
            rows += _examine(backend, arguments.timeout, notes)
    versions = {"python": platform.python_version()} | {
        name: installed_version(name) for name in ("compilehub", "torch")
    }
    in_force = _settings_rows(settings)

    if arguments.json:
        print_json({"versions": versions, "settings": in_force, "backends": rows, "manifest_notes": notes})
    else:
        print(", ".join(f"{name} {version}" for name, version in versions.items()), end="\n\n")
        print_table(("setting", "value", "from"), (row.values() for row in in_force))  # type: ignore[misc]
        print()
        print_table(("backend", "device", "status", "detail"), (row.values() for row in rows))  # type: ignore[misc]
        for note in notes:
            print(f"ignored in the manifest of {printable(note)}")
    statuses = {row["status"] for row in rows}
    return int("ok" not in statuses or not statuses.isdisjoint({"failed", "broken"}))


def _settings_rows(settings: Settings) -> list[dict[str, Any]]:
    names = [field.name for field in fields(settings) if field.name != "sources"]
    values = {name: getattr(settings, name) for name in names} | {"cache_dir": str(cache_dir())}
    return [
        {
            "setting": name,
            "value": list(value) if isinstance(value, tuple) else value,
            "source": settings.sources.get(name, "default"),
        }
        for name, value in values.items()
    ]


def _examine(backend: Backend, seconds: float, notes: list[str]) -> list[dict[str, str]]:
    """The backend's row for each device. What its manifest gets wrong is added to `notes`."""

    def row(device: str, status: str, detail: str) -> dict[str, str]:
        return {"backend": backend.name, "device": device, "status": status, "detail": detail}

    if reason := backend._why_absent:
        return [row("-", "broken" if backend._manifest.fault else "unusable", reason)]
    rows, device = [], "-"
    with Child() as child:  # even a probe imports the vendor's code
        try:
            devices, reason = child.call(_usable_devices, backend.name, seconds=seconds)
            if backend._manifest.operators and devices:
                notes += [f"{backend.name}: {n}" for n in child.call(_unknown_operators, backend.name, seconds=seconds)]
            for device in devices:
                rows.append(row(device, *child.call(_compile_a_graph, backend.name, device, seconds=seconds)))
        except ChildFailure as failure:
            return [*rows, row(device, "failed", str(failure))]
    return rows or [row("-", "unusable", reason)]


def _usable_devices(name: str) -> tuple[list[str], str]:
    from .._catalog.hardware import usable_devices

    return usable_devices(backends()[name])


def _unknown_operators(name: str) -> list[str]:
    from .._conformance.harness import unknown_operators

    return unknown_operators(name)


def _compile_a_graph(name: str, device: str) -> tuple[str, str]:
    import torch

    from .._util.device import as_device

    dtypes = backends()[name]._manifest.capabilities_on(device).dtypes or ("float32",)
    place = {"device": as_device(device).type, "dtype": getattr(torch, "float32" if "float32" in dtypes else dtypes[0])}
    model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4), torch.nn.Tanh()).to(
        **place
    )
    baked = backends()[name]._manifest.weights == "baked"
    start, x = time.perf_counter(), torch.randn(4, 16).to(**place)
    if backends()[name]._manifest.takes(exported=False):
        compiled = compilehub.compile(model.eval(), backend=name, strict=True, verify=True, frozen=baked)
    else:
        compiled = compilehub.tune(model.eval(), [(x,)], backend=name, strict=True)
    with torch.no_grad():
        compiled(x)
    for decision in compilehub.report(compiled).graphs:
        if decision.attempts[0].code == "no_operators":
            return "untested", f"it declares no operator of a small MLP; run `compilehub check {name}`"
        return "ok", f"compiled and ran in {time.perf_counter() - start:.1f} s; {decision.attempts[0].reason}"
    raise compilehub.CompilehubError("Dynamo compiled nothing; is TORCH_COMPILE_DISABLE or TORCHDYNAMO_DISABLE set?")
