"""torch's `cudagraphs` backend, made to raise where it would run the graph without capturing it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._vendor import NO_TRIAL_OF_CUDA_GRAPHS, lazy_backward, look_up


def compile_graph(graph: torch.fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    from torch._dynamo.utils import counters

    skips_before = counters["inductor"]["cudagraph_skips"]
    with lazy_backward():
        compiled: Callable[..., Any] = look_up("cudagraphs")(graph, example_inputs)
    if counters["inductor"]["cudagraph_skips"] > skips_before:
        raise RuntimeError("it cannot capture this graph; TORCH_LOGS=cudagraphs shows the op or device in the way")
    compiled.compilehub_no_trial = NO_TRIAL_OF_CUDA_GRAPHS  # type: ignore[attr-defined]
    return compiled


def _reset() -> None:
    if torch.cuda.is_initialized():
        look_up("cudagraphs").reset()  # type: ignore[attr-defined]


compile_graph.reset = _reset  # type: ignore[attr-defined]


def why_unusable(device: Any) -> str | None:
    present = torch.cuda.is_available() and bool(torch.version.hip) == (device == "rocm")
    return None if present else f"torch sees no {device} device"
