"""`compilehub list`: show every backend, and whether it is usable here."""

import argparse
from dataclasses import asdict
from typing import Any

from .._catalog.manifest import Capabilities
from .._catalog.registry import Backend, list_backends, torch_only_backends
from .._util.device import Device
from .common import add_json, plugins_off_stdout, print_json, print_table

add_arguments = add_json


def run(arguments: argparse.Namespace) -> int:
    with plugins_off_stdout():
        rows = [_describe(backend) for backend in (*list_backends(), *torch_only_backends())]
    if arguments.json:
        print_json(rows)
    else:
        print_table(("backend", "devices (priority)", "capabilities", "here"), map(_cells, rows))
    return 0


def _describe(backend: Backend) -> dict[str, Any]:
    usable_on = [device for device in backend.devices if backend.why_unusable(Device(device)) is None]
    return {
        "name": backend.name,
        "summary": backend._manifest.summary,
        "origin": backend._origin,
        "devices": dict(backend.devices),
        "capabilities": asdict(backend.capabilities),
        "usable_on": usable_on,
        "why_unusable": None if usable_on else backend.why_unusable(),
        "install": backend._manifest.install,
        "has_manifest": backend._text is not None or backend._table is not None or bool(backend._manifest.fault),
    }


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    if not row["has_manifest"]:
        return row["name"], "", "", f"registered only with torch, by {row['origin']}; it serves where it is named"
    devices = " ".join(f"{device}({priority})" for device, priority in row["devices"].items())
    limits = _describe_limits(Capabilities(**row["capabilities"])) if devices else ""
    if row["why_unusable"]:
        return row["name"], devices, limits, f"unusable: {row['why_unusable']}"
    return row["name"], devices, limits, f"usable on {', '.join(row['usable_on'])}"


def _describe_limits(capabilities: Capabilities) -> str:
    """Such as "no training, float32 only", or "all" where there is no limit."""
    limits = [f"no {name}" for name, value in asdict(capabilities).items() if value is False]
    if capabilities.dtypes is not None:
        limits.append("/".join(capabilities.dtypes) + " only")
    return ", ".join(limits) or "all"
