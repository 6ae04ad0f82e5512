"""An example backend. It does not import compilehub: the manifest beside this file is the whole link."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import torch


def compile_graph(graph: torch.fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    """torch's own contract for a backend."""
    return lambda *args: torch.fx.Interpreter(graph).run(*args)


def why_unusable(device: str) -> str | None:
    """None, or the reason with its remedy."""
    return "ACME_OFF is set; unset it" if os.environ.get("ACME_OFF") else None
