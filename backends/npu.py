"""Ascend's `npu` backend, held to really compiling."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._vendor import look_up, really_compiled


def compile_graph(graph: torch.fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    compiled = look_up("npu")(graph, example_inputs)
    return really_compiled(graph, compiled, "install a torch-npu that was built with torchair")


def why_unusable(device: Any) -> str | None:
    importlib.import_module("torch_npu")
    available = torch.npu.is_available()  # type: ignore[attr-defined]
    return None if available else "torch sees no Ascend device; check the driver with npu-smi"
