"""AMD's zentorch, with its changes to inductor's global settings contained."""

import importlib
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._vendor import look_up, why_mismatched
from .inductor import why_no_cxx


def compile_graph(graph: torch.fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    from torch._inductor import config

    # It installs its graph pass for good, and every later inductor graph would get its rewrites.
    with config.patch(joint_custom_post_pass=config.joint_custom_post_pass):
        importlib.import_module("zentorch")
        return look_up("zentorch")(graph, example_inputs)  # type: ignore[no-any-return]


def why_unusable(device: Any) -> str | None:
    if os.environ.get("ZENDNNL_MATMUL_WEIGHT_CACHE") != "0":
        return "its weight cache would rewrite the model's weights in place; set ZENDNNL_MATMUL_WEIGHT_CACHE=0"
    return why_mismatched("zentorch") or why_no_cxx()
