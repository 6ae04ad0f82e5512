"""Torch-TensorRT, made to raise where it would run the graph without building an engine."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ._vendor import look_up


def compile_graph(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,  # it has none, and beside one it would ignore every option
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    gpus = [value.device for value in example_inputs if isinstance(value, torch.Tensor) and value.is_cuda]
    options = dict(options or {})
    if gpus:
        options.setdefault("device", gpus[0])  # or it builds for the current one
    compiled: Callable[..., Any] = look_up("tensorrt")(graph, example_inputs, options=options)
    if _is_graph_without_engine(compiled):
        raise RuntimeError("it returned the graph uncompiled; its build failed, or it is under min_block_size")
    return compiled


def _is_graph_without_engine(compiled: Callable[..., Any]) -> bool:
    """Whether TensorRT built nothing, in which case it returns a plain graph: ours, or the one that it has lowered."""
    module = getattr(compiled, "__self__", compiled)
    if not isinstance(module, torch.fx.GraphModule):
        return False
    return not any("_run_on_acc" in name for name, _ in module.named_children())


def why_unusable(device: Any) -> str | None:
    if torch.version.hip or not torch.cuda.is_available():
        return "torch sees no NVIDIA GPU"
    importlib.import_module("torch_tensorrt")
    return None
