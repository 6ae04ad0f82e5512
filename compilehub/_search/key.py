"""Telling whether an earlier search was of the same graph, under the same conditions."""

import hashlib
import re
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from packaging.requirements import Requirement
from torch.fx import GraphModule

from .. import _torch
from .._builds.builder import Builder
from .._catalog.hardware import architecture, cpu_name
from .._catalog.registry import defaults, installed_version
from .._graphs.graph import Graph


def family_key(graph: Graph, args: Sequence[Any]) -> Hashable:
    """A key that one frame's graphs share at different shapes. Static and dynamic ones favor different winners."""
    weights = tuple(tuple(args[index].shape) for index in graph.weights)
    return graph.frame, graph.facts, weights, len(graph.output_devices), torch.get_num_threads()


def decision_key(builder: Builder, args: Sequence[Any]) -> dict[str, Any]:
    """All that a stored decision depends on. `args` may be fake."""
    graph = builder.graph
    code = [part.code for part in graph.module.modules() if isinstance(part, GraphModule)]
    layouts = []
    for index, value in enumerate(args):
        if isinstance(value, torch.Tensor):
            varying = graph.dynamic_dims.get(index)
            shape = ["*" if dim in (varying or ()) else _torch.hint(size) for dim, size in enumerate(value.shape)]
            strides = list(map(_torch.hint, value.stride())) if varying is None else None
            layouts.append((index, str(value.dtype), shape, strides))

    candidates = {}
    for candidate in builder.plan.viable:
        if not candidate.is_last_resort and not (backend := builder.backends[candidate.backend])._why_absent:
            manifest = backend._manifest
            versions = {line: installed_version(Requirement(line).name) for line in manifest.requires}
            exact = {name: variant for name, variant in manifest.variants.items() if "precision" not in variant}
            about = [backend._origin, versions, builder.keywords(candidate), exact]
            candidates[candidate.backend] = _text(about)
    # Only where they matter, so that the keys of release 0.1's decisions on the CPU still hold.
    extras: dict[str, Any] = {}
    if shortcut := _torch.float32_shortcut(graph.device.type):
        extras["float32"] = str(shortcut)
    if graph.device != "cpu" and (libraries := _libraries()):
        extras["libraries"] = libraries
    return {
        **extras,
        "graph": hashlib.sha256(_text([code, layouts, sorted(graph.facts.dtypes)]).encode()).hexdigest(),
        "inputs": [f"{dtype[6:]}{shape}" for index, dtype, shape, _ in layouts if index not in graph.weights][:8],
        "training": graph.facts.needs_grad,
        "frozen": builder.request.frozen,
        "device": str(graph.device),
        "hardware": [architecture(graph.device), cpu_name(), torch.backends.cpu.get_cpu_capability()],
        "threads": torch.get_num_threads(),
        "versions": {"torch": str(torch.__version__), "compilehub": installed_version("compilehub")},
        "candidates": [[name, about] for name, about in candidates.items()],
    }


def _libraries() -> dict[str, Any]:
    """The versions and switches of the kernel libraries that are here."""
    found = {name: installed_version(name) for name in defaults()["kernel_libraries"]}
    cudnn: Any = torch.backends.cudnn
    found["cudnn"] = f"{cudnn.version()} {cudnn.conv.fp32_precision}" if cudnn.is_available() else None
    return {name: version for name, version in found.items() if version}


def _text(value: object) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
