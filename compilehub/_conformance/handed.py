"""The graphs that a backend is really handed for a program, which a stand-in with its manifest records."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

from .. import _torch
from .._catalog import registry
from .._catalog.manifest import Export
from .._catalog.registry import Backend
from .._fuzz.program import Program
from .._fuzz.subject import problem_of
from .._graphs import fx
from .._graphs.tensors import copy_aliased

_STAND_IN = "compilehub's recorder"


class HandedGraph(NamedTuple):
    """One piece, with the inputs of its first call."""

    module: GraphModule
    inputs: list[Any]
    is_backward: bool


def handed_graphs(backend: Backend, program: Program, gradients: bool) -> list[HandedGraph]:
    """The pieces of a program for a backend that has `[operators]`, in the order in which they run."""
    handed: dict[GraphModule, HandedGraph] = {}

    def recording(module: GraphModule, held: Sequence[Any] = ()) -> Callable[..., Any]:
        module = fx.without_trace(module)

        def run(*given: Any) -> Any:
            inputs = [*held, *given]
            copies = [copy_aliased([each])[0] if torch.is_tensor(each) else each for each in inputs]
            handed.setdefault(module, HandedGraph(module, copies, _torch.in_backward()))
            return module(*inputs)

        return run

    def compile_graph(module: GraphModule, examples: Any, **keywords: Any) -> Callable[..., Any]:
        return recording(module)

    def build(exported: ExportedProgram, examples: Any, **keywords: Any) -> Callable[..., Any]:
        return recording(exported.graph_module, list(exported.state_dict.values()))

    manifest = replace(backend._manifest, dynamo_backend=None, weights="inputs")
    assert manifest.operators
    manifest = replace(manifest, operators=replace(manifest.operators, whole_first=False))
    if backend._manifest.only_exports:
        manifest = replace(manifest, export=Export(build=build))
    else:
        manifest = replace(manifest, compile=compile_graph)
    with registry.registrations_undone():
        registry._registered[_STAND_IN] = Backend(_STAND_IN, manifest, "compilehub")
        problem_of(program, gradients, backend=_STAND_IN, dynamic=False)
    return list(handed.values())
