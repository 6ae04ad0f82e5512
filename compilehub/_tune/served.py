"""One export of a tuned model, as it serves."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import _torch
from .._builds.build import Build
from .._catalog.plan import Candidate
from .._graphs.declines import declines
from .._graphs.sizes import Sizes
from .._graphs.tensors import storage_key
from .._records.evaluation import Evaluation
from .._records.report import Decision
from .._serve.server import Server
from .arguments import OtherLayouts, is_like, require_like_example, require_no_gradients
from .checked_sizes import CheckedSizes
from .flat_call import ResultLayout
from .trees import NotCovered, Tree
from .watcher import ModelWatcher

MOST_EXPORTS = 8  # of one module


@dataclass(eq=False)
class ServedExport:
    """The calls that one export covers, how its outputs become their results, and its server."""

    key: Tree
    sizes: Sizes
    layout: ResultLayout
    server: Server
    watcher: ModelWatcher | None  # None for a folder that was loaded without its model
    replay: Mapping[str, Any] = field(default_factory=dict)  # a made-up call, and the plain model's answers to it
    # It builds the fastest candidate that can be saved, where eager has won.
    build_spare: Callable[[], Evaluation | None] = lambda: None
    checked_sizes: CheckedSizes | None = None  # where a call beyond them is to be compared with the model

    _other_layouts: OtherLayouts = field(default_factory=OtherLayouts)

    def serve(self, tensors: Sequence[torch.Tensor], containers: Sequence[Any]) -> Any:
        """The flat outputs for a call of its key and sizes."""
        change = self.watcher and self.watcher.why_stale()
        if change:
            raise NotCovered("changed_model", change)
        if torch.is_grad_enabled():
            require_no_gradients([*tensors, *(self.watcher.weights if self.watcher else ())])
        layout = self.layout
        if layout.properties:
            require_like_example(layout.properties, tensors, containers)
        # The export was made for a copy, which the model could tell from its own object.
        objects = [*containers, *tensors] if "identity" in layout.properties else containers
        if self.watcher and self.watcher.holds_any(objects):
            raise NotCovered("arguments", "an argument is an object that the model also holds; pass a copy")
        if layout.writes and _share_memory(tensors):
            raise NotCovered("shared_memory", "the model writes to an argument, and some of them share memory")
        if layout.default_dtype not in ("", str(torch.get_default_dtype())):
            raise NotCovered("mode", f"torch's default dtype was {layout.default_dtype} when it was tuned")
        if any(layout.tf32) and any(map(operator.gt, layout.tf32, _torch.tf32_settings())):
            raise NotCovered("mode", "TF32 was allowed when it was tuned, and is not now")
        serve = self._serve_checking_new_sizes if self.checked_sizes else self.server.serve
        if all(map(torch.Tensor.is_contiguous, tensors)):
            return serve(*tensors)
        return self._other_layouts.serve(self.server.builder.graph, serve, tensors)

    def _serve_checking_new_sizes(self, *tensors: torch.Tensor) -> Any:
        assert self.checked_sizes
        sizes = self.sizes.sizes_in([tensor.shape for tensor in tensors])
        if self.checked_sizes.surround(sizes):
            return self.server.serve(*tensors)
        self.checked_sizes.require_same_branches(lambda: self.server.builder.graph.module(*tensors))
        declined_before = declines.count
        outputs = self.server.serve_checked(*tensors)
        if declines.count == declined_before:
            self.checked_sizes.add(sizes)
        return outputs

    def why_stale(self) -> str | None:
        return self.watcher.why_stale() if self.watcher else None

    def covers(self, key: Tree, shapes: Any) -> bool:
        return self.has_kind_of(key) and self.sizes.admit(shapes)

    def has_kind_of(self, key: Tree) -> bool:
        return self.key == key or is_like(key, self.key, self.layout.properties, has_model=self.watcher is not None)

    def eager_raises(self, tensors: Sequence[torch.Tensor]) -> bool:
        """Whether the plain model raises for the call. It is given copies of what it changes."""
        try:
            self.server.builder.graph.module(*tensors)
        except Exception:
            return True
        return False

    @property
    def decision(self) -> Decision:
        return self.server.routing.decision

    @property
    def serving(self) -> tuple[Candidate, Build] | None:
        """The candidate that serves it now, and its build. None where the plain model does."""
        state = self.server.routing.state
        if state.phase != "serving" or state.head.is_last_resort:
            return None
        return state.head, state.current.builds[-1]


def _share_memory(tensors: Sequence[torch.Tensor]) -> bool:
    storages = [storage_key(tensor) for tensor in tensors if tensor.numel()]
    return len(set(storages)) < len(storages)
