"""Ascend's `npu` backend, made to raise where it would hand the graph back uncompiled."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._vendor import look_up


def compile_graph(graph: torch.fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = look_up("npu")(graph, example_inputs)
    if compiled is graph or getattr(compiled, "__self__", None) is graph:
        raise RuntimeError("it returned the graph uncompiled; install a torch-npu that was built with torchair")
    return compiled


def why_unusable(device: Any) -> str | None:
    importlib.import_module("torch_npu")
    available = torch.npu.is_available()  # type: ignore[attr-defined]
    return None if available else "torch sees no Ascend device; check the driver with npu-smi"
