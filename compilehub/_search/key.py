"""Telling whether an earlier search was of the same graph, under the same conditions."""

import hashlib
import re
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from .. import _torch
from .._builds.builder import Builder
from .._catalog.hardware import architecture, cpu_name
from .._catalog.plan import Candidate
from .._catalog.registry import defaults, installed_version, installed_versions
from .._graphs.graph import Graph
from .._graphs.tensors import name_of_dtype

_MOST_INPUTS_SHOWN = 8


def family_key(graph: Graph, args: Sequence[Any]) -> Hashable:
    """A key that one frame's graphs share at different shapes. Static and dynamic ones favor different winners."""
    weights = tuple(tuple(args[index].shape) for index in graph.weights)
    return graph.frame, graph.facts, weights, len(graph.output_devices), torch.get_num_threads()


def decision_key(builder: Builder, args: Sequence[Any]) -> dict[str, Any]:
    """All that a stored decision depends on. `args` may be fake."""
    graph = builder.graph
    code = [part.code for part in graph.module.modules() if isinstance(part, GraphModule)]
    layouts = {index: _layout(graph, index, value) for index, value in enumerate(args) if torch.is_tensor(value)}
    data = [layout for index, layout in layouts.items() if index not in graph.weights]
    return {
        "graph": hashlib.sha256(_text([code, layouts, sorted(graph.facts.dtypes)]).encode()).hexdigest(),
        "inputs": [f"{dtype}{shape}" for dtype, shape, _ in data[:_MOST_INPUTS_SHOWN]],
        "training": graph.facts.needs_grad,
        **conditions_of(builder),
    }


def conditions_of(builder: Builder) -> dict[str, Any]:
    """The machine, the versions and the candidates that a race for the builder's graph would have."""
    graph = builder.graph
    return {
        "frozen": builder.request.frozen,
        "device": str(graph.device),
        "hardware": [architecture(graph.device), cpu_name(), torch.backends.cpu.get_cpu_capability()],
        "threads": torch.get_num_threads(),
        "float32": str(_torch.float32_shortcut(graph.device.type)),
        "libraries": {} if graph.device == "cpu" else _libraries(),
        "versions": {"torch": str(torch.__version__), "compilehub": installed_version("compilehub")},
        "candidates": [[each.backend, _describe(builder, each)] for each in _installed(builder)],
    }


def _layout(graph: Graph, index: int, tensor: torch.Tensor) -> tuple[str, list[Any], list[int] | None]:
    """An input's type, sizes and strides, without those that vary."""
    varying = graph.dynamic_dims.get(index)
    shape = ["*" if dim in (varying or ()) else _torch.hint(size) for dim, size in enumerate(tensor.shape)]
    strides = list(map(_torch.hint, tensor.stride())) if varying is None else None
    return name_of_dtype(tensor.dtype), shape, strides


def _installed(builder: Builder) -> list[Candidate]:
    compilers = [candidate for candidate in builder.plan.viable if not candidate.is_last_resort]
    return [candidate for candidate in compilers if not builder.backends[candidate.backend]._why_absent]


def _describe(builder: Builder, candidate: Candidate) -> str:
    backend = builder.backends[candidate.backend]
    exact = {name: variant for name, variant in backend._manifest.variants.items() if "precision" not in variant}
    return _text([backend._origin, installed_versions(backend._manifest.requires), builder.keywords(candidate), exact])


def _libraries() -> dict[str, Any]:
    """The versions and switches of the kernel libraries that are here."""
    found = {name: installed_version(name) for name in defaults()["kernel_libraries"]}
    cudnn: Any = torch.backends.cudnn
    found["cudnn"] = f"{cudnn.version()} {cudnn.conv.fp32_precision}" if cudnn.is_available() else None
    return {name: version for name, version in found.items() if version}


def _text(value: object) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
