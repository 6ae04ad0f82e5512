"""Torch-TensorRT, held to really building an engine."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._vendor import look_up, really_compiled


def compile_graph(graph: torch.fx.GraphModule, example_inputs: Sequence[Any], **keywords: Any) -> Callable[..., Any]:
    compiled = look_up("tensorrt")(graph, example_inputs, **keywords)
    return really_compiled(graph, compiled, "its build failed, or the graph has fewer ops than min_block_size")


def why_unusable(device: Any) -> str | None:
    if torch.version.hip or not torch.cuda.is_available():
        return "torch sees no NVIDIA GPU"
    importlib.import_module("torch_tensorrt")
    return None
