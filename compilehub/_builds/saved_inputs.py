"""Copying the inputs that a compiled backward reads and eager's does not, so that a later write to one does no harm.

Eager saves `x / 255` or `queue.clone()`. A compiler may save `x` or `queue`, and compute those again.
"""

from collections.abc import Sequence
from typing import Any

import torch

from .. import _torch
from .._graphs.graph import Graph
from .._graphs.tensors import storage_key
from .._verify.compare import compares_on

_ALWAYS_COPIED_BYTES = 4 << 20


class SavedInputs:
    """The inputs that one build saves for its backward, and eager does not."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._places: list[int] | None = None

    def protect(self, node: Any, args: Sequence[Any]) -> None:
        """Give the autograd node of the call with `args` copies of them."""
        if self._places is None:
            self._places = self._find(node, args)
        if self._places:
            _torch.copy_saved_tensors(node, self._places)

    def _find(self, node: Any, args: Sequence[Any]) -> list[int]:
        graph = self._graph
        # A table of which the graph reads a few rows would cost more to copy than the whole step.
        most_bytes = max(_ALWAYS_COPIED_BYTES, graph.working_bytes)
        inputs = [args[index] for index in graph.unsaved if index not in graph.mutated_in_backward]
        inputs = [tensor for tensor in inputs if compares_on(tensor.device)]
        keys = {storage_key(tensor) for tensor in inputs if tensor.nbytes <= most_bytes}
        if not keys or _torch.replays_graphs(inputs) or not _torch.can_unpack(node):
            return []
        saved = enumerate(_torch.all_saved_tensors(node))
        return [place for place, tensor in saved if torch.is_tensor(tensor) and storage_key(tensor) in keys]
