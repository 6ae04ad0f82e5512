"""AMD's zentorch, with its changes to inductor's global settings contained."""

import importlib
import itertools
import os
from collections.abc import Callable, Sequence
from importlib.metadata import distributions
from typing import Any

import torch

from ._vendor import look_up, why_mismatched
from .inductor import why_no_cxx

_BUILT_FOR = {"5.2.0": "2.10", "5.2.1": "2.11"}  # later releases are numbered as torch is


def compile_graph(graph: torch.fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    from torch._inductor import config

    # It installs its graph pass for good, and every later inductor graph would get its rewrites.
    with config.patch(joint_custom_post_pass=config.joint_custom_post_pass):
        importlib.import_module("zentorch")
        return look_up("zentorch")(graph, example_inputs)  # type: ignore[no-any-return]


def why_unusable(device: Any) -> str | None:
    if os.environ.get("ZENDNNL_MATMUL_WEIGHT_CACHE") != "0":
        return "its weight cache would rewrite the model's weights in place; set ZENDNNL_MATMUL_WEIGHT_CACHE=0"
    installed = next(itertools.chain(distributions(name="zentorch"), distributions(name="zentorch-weekly")))
    release = ".".join(installed.version.split(".")[:3])
    if release.startswith("5.") and release not in _BUILT_FOR:  # its number does not tell its torch
        return why_no_cxx()
    return why_mismatched(installed.name, _BUILT_FOR.get(release)) or why_no_cxx()
