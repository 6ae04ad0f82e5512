"""Serving a tuned model: finding the export that covers a call, or else calling the plain model and saying so."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import torch
from torch import nn

from .. import _torch
from .._builds.build import Build
from .._catalog.plan import Candidate
from .._errors import PLUGIN_FAULTS, CompilehubError, is_out_of_memory
from .._graphs.graph import Graph
from .._graphs.sizes import Sizes
from .._graphs.tensors import storage_key
from .._records.evaluation import TUNING, Evaluation
from .._records.log import DecisionLog
from .._records.report import Decision
from .._serve.checks import Samplers
from .._serve.server import Server
from . import trees
from .arguments import OtherLayouts, require_like_example
from .flat_call import FlatCall, ResultLayout, graph_of
from .ready import ReadyBuilder, UsePlainModel
from .signature import CallSignature
from .trees import Find, NotCovered, Tree
from .watcher import ModelWatcher

_MOST_REMEMBERED_SHAPES = 4096
_MOST_SHAPES_SHOWN = 4


@dataclass
class ServedExport:
    """The calls that one export covers, how its outputs become their results, and its server."""

    key: Tree
    sizes: Sizes
    layout: ResultLayout
    server: Server
    replay: Mapping[str, Any] = field(default_factory=dict)  # a made-up call, and the plain model's answers to it
    # It builds the fastest candidate that can be saved, where eager has won.
    build_spare: Callable[[], Evaluation | None] = lambda: None

    _other_layouts: OtherLayouts = field(default_factory=OtherLayouts)

    def serve(self, tensors: Sequence[torch.Tensor]) -> Any:
        """The flat outputs for a call of its key and sizes."""
        layout = self.layout
        if layout.properties:
            require_like_example(layout.properties, tensors)
        if layout.writes and _share_memory(tensors):
            raise NotCovered("shared_memory", "the model writes to an argument, and some of them share memory")
        if layout.default_dtype not in ("", str(torch.get_default_dtype())):
            raise NotCovered("mode", f"torch's default dtype was {layout.default_dtype} when it was tuned")
        if all(map(torch.Tensor.is_contiguous, tensors)):
            return self.server.serve(*tensors)
        return self._other_layouts.serve(self.server.builder.graph, self.server.serve, tensors)

    @property
    def decision(self) -> Decision:
        return self.server.routing.decision

    @property
    def serving(self) -> tuple[Candidate, Build] | None:
        """Who serves it now, and with what. None where that is the plain model."""
        state = self.server.routing.state
        if state.phase != "serving" or state.head.is_last_resort:
            return None
        return state.head, state.current.builds[-1]


class Tuned:
    """The exports of one tuned model. It stands where a view otherwise has its compilation.

    Args:
        model: The plain model, or None for a folder that was loaded without one.
        find: It gives the class that a template names.

    Attributes:
        about: For a loaded model, what its folder says of itself.
    """

    why_no_graph = "It has no export."

    def __init__(
        self,
        model: nn.Module | None,
        signature: CallSignature,
        exports: list[ServedExport],
        log: DecisionLog,
        watcher: ModelWatcher | None,
        find: Find = trees.find_met,
    ) -> None:
        self.model = model
        self.signature = signature
        self.exports = exports
        self.log = log
        self.watcher = watcher
        self.about: Mapping[str, Any] = {}
        self._find = find
        self._by_call: dict[Any, ServedExport] = {}
        self._is_all_eager = bool(exports) and not any(export.serving for export in exports)

    @property
    def request(self) -> "Tuned":
        """What a copy of the view is made from."""
        return self

    def start(self) -> DecisionLog:
        return self.log

    def note_absorbed(self) -> None:
        """Nothing: an outer compile traces the plain model."""

    def __reduce__(self) -> NoReturn:
        raise CompilehubError("a tuned model cannot be pickled; use compilehub.save, or pickle its ._orig_mod")

    def for_model(self, model: nn.Module) -> "Tuned":
        """The same builds for `model`, which is the tuned one or a copy of it."""
        if model is self.model:
            return self
        assert self.watcher
        log = DecisionLog(self.log.strict)
        samplers = Samplers()
        exports = [replace(each, server=self._server_for(model, each, log, samplers)) for each in self.exports]
        log.decisions += [replace(each, uncovered_calls=0, uncovered={}) for each in self.log.decisions[len(exports) :]]
        twin = Tuned(model, self.signature, exports, log, self.watcher.for_copy(model), self._find)
        twin.about = self.about
        return twin

    def _server_for(self, model: nn.Module, export: ServedExport, log: DecisionLog, samplers: Samplers) -> Server:
        """A server that shares an export's build, and compares it with `model`."""
        builder = export.server.builder
        graph = builder.graph
        template = export.replay.get("arguments")
        flat = FlatCall(model, self.signature, template, export.layout, self._find) if template else None
        own: Graph = graph_of(flat, len(export.sizes.shapes), graph.frame, graph.inputs, graph.device)
        state = export.server.routing.state
        ready = ReadyBuilder(own, builder.request, state.head, lambda: state.current.builds[-1])
        server = Server(ready, log, samplers, replace(state, queue=ready.plan.candidates))
        server.routing.announce()
        return server

    def wrap(self, plain: Callable[..., Any], *, now: bool = False) -> Callable[..., Any]:
        """The function that stands for the model's `forward`."""

        @functools.wraps(plain)
        def forward(*args: Any, **kwargs: Any) -> Any:
            if self._is_all_eager:
                self.log.decisions[0].calls += 1
                return plain(*args, **kwargs)
            if args and args[0] is self.model:
                return self.call(args[1:], kwargs, plain, args)
            return self.call(args, kwargs, plain, args)

        return forward

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any], plain: Any = None, plain_args: Any = ()) -> Any:
        """Answer one call, or have the model's `plain` forward answer it, given `plain_args`."""
        export = why_declined = None
        try:
            self._require_same_conditions()
            key, tensors, containers = trees.take_apart(self.signature.bind(args, kwargs))
            if torch.is_grad_enabled():
                self._require_no_gradients(tensors)
            shapes = tuple([tensor.shape for tensor in tensors])
            export = self._by_call.get((key, shapes)) or self._export_for(key, shapes)
            outputs = export.serve(tensors)
        except UsePlainModel:
            assert export
            export.decision.calls += 1
        except NotCovered as reason:
            self._note_uncovered(export, reason.code, str(reason))
        except FloatingPointError as reason:
            assert export
            if plain is None or (self.log.strict and not _eager_raises(export, tensors)):
                self._note_uncovered(export, "declined", str(reason))
            why_declined = str(reason)
        except RecursionError:
            self._note_uncovered(export, "arguments", "an argument holds itself, or is nested too deeply")
        except PLUGIN_FAULTS as error:
            # Otherwise eager has raised on copies too, and the plain model is to raise on the caller's own arguments.
            if plain is None or isinstance(error, CompilehubError) or is_out_of_memory(error):
                raise
        else:
            result = export.layout.apply([*tensors, *outputs], containers, self._find)
            return self.signature.finish(result, args, kwargs)
        result = plain(*plain_args, **kwargs)
        if why_declined:  # only now, since a bad index is the user's error and no fallback
            self._note_uncovered(export, "declined", why_declined)
        return result

    def _require_same_conditions(self) -> None:
        change = self.watcher and self.watcher.why_stale()
        if change:
            raise NotCovered("changed_model", change)
        mode = _torch.why_only_eager()
        if mode:
            raise NotCovered("mode", mode)

    def _require_no_gradients(self, tensors: list[torch.Tensor]) -> None:
        weights = self.watcher.weights if self.watcher else []
        if any(tensor.requires_grad for tensor in (*tensors, *weights)):
            raise NotCovered("gradients", "it would record gradients; call it under torch.no_grad()")

    def _export_for(self, key: Tree, shapes: Any) -> ServedExport:
        alike = [export for export in self.exports if export.key == key]
        export = next((export for export in alike if export.sizes.admit(shapes)), None)
        if export is None:
            raise self._why_no_export(key, shapes, alike)
        if len(self._by_call) * len(shapes) >= _MOST_REMEMBERED_SHAPES:
            self._by_call.clear()
        self._by_call[key, shapes] = export
        return export

    def _why_no_export(self, key: Tree, shapes: Any, alike: Sequence[ServedExport]) -> NotCovered:
        remedy = "tune again with such a call among the examples"
        if not alike:
            difference = f" ({trees.difference(key, self.exports[0].key)})" if self.exports else ""
            return NotCovered("arguments", f"no example has arguments of its kind{difference}; {remedy}")
        given = ", ".join(str(list(shape)) for shape in shapes[:_MOST_SHAPES_SHOWN])
        exported = ", ".join(alike[-1].decision.inputs[:_MOST_SHAPES_SHOWN])
        problem = f"its sizes are outside what was exported ({given}, for {exported})"
        return NotCovered("sizes", f"{problem}; if the model takes them, {remedy}")

    def _note_uncovered(self, export: ServedExport | None, code: str, reason: str) -> None:
        """Count a call that the plain model is to answer. Where it may not, this raises."""
        decision = export.decision if export else self.log.decisions[0]
        decision._count_uncovered(code, reason)
        fallback = Evaluation(TUNING, "not_covered", f"it does not cover this call: {reason}", topic=code)
        if self.model is None:
            error = CompilehubError(
                f"the loaded model does not cover this call: {reason}. Pass the model to load() to serve it"
            )
            error.code = code
            raise error
        if self.log.strict:
            self.log.raise_strict(decision.frame, fallback, code)
        if decision.uncovered[code] == 1:
            self.log.warn(decision, [fallback], "the plain model")


def _eager_raises(export: ServedExport, tensors: Sequence[torch.Tensor]) -> bool:
    """Whether the plain model raises for the call. It is given copies of what it changes."""
    try:
        export.server.builder.graph.module(*tensors)
    except Exception:
        return True
    return False


def _share_memory(tensors: Sequence[torch.Tensor]) -> bool:
    storages = [storage_key(tensor) for tensor in tensors if tensor.numel()]
    return len(set(storages)) < len(storages)


class Loaded(nn.Module):
    """A saved model that was loaded without its code."""

    def __init__(self, tuned: Tuned) -> None:
        super().__init__()
        self._compilehub_tuned = tuned
        self.training = False

    def __deepcopy__(self, memo: Any) -> "Loaded":
        return Loaded(self._compilehub_tuned)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compilehub_tuned.call(args, kwargs)
