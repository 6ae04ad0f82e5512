"""Serving a tuned model: finding the export that covers a call, or else calling the plain model and saying so."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NoReturn, Protocol

import torch
from torch import nn

from .. import _torch
from .._errors import PLUGIN_FAULTS, CompilehubError, is_out_of_memory
from .._records.evaluation import TUNING, Evaluation
from .._records.log import DecisionLog
from .._records.report import Decision
from .._serve.checks import Samplers
from .._serve.server import Server
from . import routes, trees
from .arguments import require_no_gradients
from .flat_call import FlatCall, graph_of
from .parts import Parts
from .ready import ReadyBuilder, UsePlainModel
from .served import ServedExport
from .signature import CallSignature, frame_of
from .trees import Find, NotCovered, Tree

_MOST_REMEMBERED_SHAPES = 4096
_MOST_SHAPES_SHOWN = 4
_NEW_KIND = ("waiting", "arguments", "sizes")  # the codes of a call that no export is for


class Learner(Protocol):
    """The object that collects a model's uncovered calls, and has builds made for them."""

    def expect(self, code: str, args: Any, kwargs: Any) -> contextlib.AbstractContextManager[None] | None:
        """The context for the plain model to answer in, if such a call may yet be tuned for."""

    def follow(self, copy: "Tuned") -> None:
        """Have a copy of the whole model learn too."""

    def wait(self, begin: Callable[[str], None]) -> None:
        """Return once nothing of the model is being built. `begin` is told of each step."""


class Tuned:
    """The exports of one tuned model, or of one of its parts. It stands where a view otherwise has its compilation.

    Args:
        model: The plain module, or None for a folder that was loaded without one.
        find: It gives the class that a template names.
        parts: Those of the whole model, where this is one of them.
        name: That of the part.

    Attributes:
        about: For a loaded model, what its folder says of itself.
        refusal: Why its call does not export, if that is so. Its parts then serve.
    """

    why_no_graph = "It has not been called yet."

    def __init__(
        self,
        model: nn.Module | None,
        signature: CallSignature,
        exports: Sequence[ServedExport],
        log: DecisionLog,
        find: Find = trees.find_met,
        parts: Parts | None = None,
        name: str = "",
    ) -> None:
        self.model = model
        self.signature = signature
        self.log = log
        self.name = name
        self.parts = parts or Parts(model)
        self.about: Mapping[str, Any] = {}
        self.learner: Learner | None = None
        self.refusal: Evaluation | None = None
        self._find = find
        self._warned_of: set[str] = set()
        self._in_eager: Decision | None = None  # of the calls that wait for the first build, or that do not export
        self.exports: Sequence[ServedExport] = ()
        self.use(exports)

    def use(self, exports: Sequence[ServedExport]) -> None:
        """Serve with these from now on."""
        gone = [old.decision for old in self.exports if all(old is not export for export in exports)]
        if exports and self._in_eager and not self.refusal:
            gone.append(self._in_eager)
            self._in_eager = None
        self.exports = list(exports)
        self._by_call: dict[Any, ServedExport] = {}
        self._is_all_eager = bool(exports) and not (self.refusal or any(export.serving for export in exports))
        if gone:
            self.log.replace(gone, exports[-1].decision if exports else self._decision_in_eager())

    def refuse(self, reason: str, is_fallback: bool = True) -> None:
        """Record that some calls do not export, so that the plain module answers them with its tuned parts."""
        refusal = Evaluation(TUNING, "not_covered", reason, topic="refusal")
        decision = self.log.record_plain_python(frame_of(self.model, self.name), refusal)
        self.log.replace([self._in_eager] if self._in_eager else [], decision)
        if not self.name:
            self.log.decisions.sort(key=lambda each: each is not decision)
        self._in_eager = decision
        self._is_all_eager = False
        self.refusal = refusal
        if is_fallback and not self.log.strict:
            self.log.warn(decision, [refusal], "the plain model, with any parts of it that export")

    def note_plain(self, why: Evaluation) -> None:
        """Record that some examples have no export, so that the plain model answers such calls."""
        decision = self.log.record_plain_python(frame_of(self.model, self.name), why)
        if not self.exports:
            self._in_eager = decision

    def part_for(self, module: nn.Module, name: str, signature: CallSignature) -> "Tuned":
        """A new part of this model, with no export yet."""
        part = Tuned(module, signature, [], self.log, self._find, self.parts, name)
        self.parts.add(part)
        return part

    @property
    def may_have_parts(self) -> bool:
        return self.learner is not None or any(self.parts)

    @property
    def request(self) -> "Tuned":
        """What a copy of the view is made from."""
        return self

    def start(self) -> DecisionLog:
        return self.log

    def note_absorbed(self) -> None:
        """Do nothing, since an outer compile traces the plain model."""

    def __reduce__(self) -> NoReturn:
        raise CompilehubError("a tuned model cannot be pickled; use compilehub.save, or pickle its ._orig_mod")

    def for_model(self, model: nn.Module) -> "Tuned":
        """The same builds for `model`, which is the tuned one or a copy of it."""
        if model is self.model:
            return self
        copy = Tuned(model, self.signature, [], DecisionLog(self.log.strict), self._find)
        copy.about = self.about
        samplers = Samplers()
        copy._share_builds(self, samplers)
        modules = _torch.modules_in(model)
        for part in self.parts:
            if f"{part.name}." in modules:
                copy.part_for(modules[f"{part.name}."], part.name, part.signature)._share_builds(part, samplers)
        if self.learner:
            self.learner.follow(copy)
        return copy

    def _share_builds(self, original: "Tuned", samplers: Samplers) -> None:
        self.use([self._copy_of(export, samplers) for export in original.exports])
        if original.refusal:
            self.refuse(original.refusal.reason, is_fallback=False)

    def _copy_of(self, export: ServedExport, samplers: Samplers) -> ServedExport:
        """An export that shares another's build, and compares it with this model."""
        assert self.model is not None and export.watcher
        builder = export.server.builder
        graph = builder.graph
        template = export.replay.get("arguments")
        flat = FlatCall(self.model, self.signature, template, export.layout, self._find) if template else None
        own = graph_of(flat, len(export.sizes.shapes), graph.frame, graph.inputs, graph.device)
        state = export.server.routing.state
        ready = ReadyBuilder(own, builder.request, state.head, lambda: state.current.builds[-1])
        server = Server(ready, self.log, samplers, replace(state, queue=ready.plan.candidates))
        server.routing.announce()
        return replace(export, server=server, watcher=export.watcher.for_copy(self.model))

    def wrap(self, plain: Callable[..., Any], *, now: bool = False) -> Callable[..., Any]:
        """The function that stands for the model's `forward`."""

        @functools.wraps(plain)
        def forward(*args: Any, **kwargs: Any) -> Any:
            if routes.handler():  # a method such as `generate` is calling it
                with routes.suspended():
                    return forward(*args, **kwargs)
            if self.log.held_warnings:
                self.log.give_warnings()
            if self._is_all_eager:
                self.exports[0].decision.calls += 1
                return plain(*args, **kwargs)
            if args and args[0] is self.model:
                return self.call(args[1:], kwargs, plain, args)
            return self.call(args, kwargs, plain, args)

        return forward

    def call_as_part(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        assert self.model is not None
        if self.log.held_warnings:
            self.log.give_warnings()
        if self._is_all_eager:
            self.exports[0].decision.calls += 1
            return self.model.forward(*args, **kwargs)
        return self.call(args, kwargs, self.model.forward, args)

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any], plain: Any = None, plain_args: Any = ()) -> Any:
        """Answer one call, or have the model's `plain` forward answer it, given `plain_args`."""
        if self.refusal and not self.exports:
            return self._answer_with_parts(lambda: plain(*plain_args, **kwargs))
        export = uncovered = why_declined = None
        try:
            mode = _torch.why_only_eager()
            if mode:
                raise NotCovered("mode", mode)
            key, tensors, containers = trees.take_apart(self.signature.bind(args, kwargs))
            shapes = tuple([tensor.shape for tensor in tensors])
            export = self._by_call.get((key, shapes)) or self._export_for(key, shapes, tensors)
            outputs = export.serve(tensors, containers)
        except UsePlainModel:
            assert export
            export.decision.calls += 1
        except NotCovered as reason:
            uncovered = reason.code, str(reason)
        except FloatingPointError as reason:
            assert export
            if plain is None or (self.log.strict and not export.eager_raises(tensors)):
                self._note_uncovered(export, "declined", str(reason))
            why_declined = str(reason)
        except RecursionError:
            uncovered = "arguments", "an argument holds itself, or is nested too deeply"
        except PLUGIN_FAULTS as error:
            # Otherwise eager has raised on copies too, and the plain model is to raise on the caller's own arguments.
            if plain is None or isinstance(error, CompilehubError) or is_out_of_memory(error):
                raise
        else:
            result = export.layout.apply([*tensors, *outputs], containers, self._find)
            return self.signature.finish(result, args, kwargs)
        if uncovered:
            return self._answer_uncovered(export, *uncovered, args, kwargs, lambda: plain(*plain_args, **kwargs))
        result = plain(*plain_args, **kwargs)
        if why_declined:  # only now, since a bad index is the user's error and no fallback
            self._note_uncovered(export, "declined", why_declined)
        return result

    def _answer_uncovered(
        self, export: ServedExport | None, code: str, reason: str, args: Any, kwargs: Any, plain: Callable[[], Any]
    ) -> Any:
        is_new_kind = code in _NEW_KIND and export is None
        may_learn = code == "changed_model" or (is_new_kind and not self.refusal)
        learning = self.learner.expect(code, args, kwargs) if self.learner and may_learn else None
        if learning:
            self.decision_of(export)._count_uncovered(code, reason)
            with learning:
                return plain()
        if self.refusal and is_new_kind:
            return self._answer_with_parts(plain)
        self._note_uncovered(export, code, reason)
        return plain()

    def _answer_with_parts(self, plain: Callable[[], Any]) -> Any:
        assert self.refusal and self._in_eager
        if self.log.strict:
            self.log.raise_strict(self._in_eager.frame, self.refusal)
        self._in_eager.calls += 1
        return self.parts.run(plain, self.name)

    def _export_for(self, key: Tree, shapes: Any, tensors: Sequence[torch.Tensor]) -> ServedExport:
        by_call = self._by_call  # read first, since another thread may be replacing both it and the exports
        export = next((export for export in self.exports if export.covers(key, shapes)), None)
        if export is None:
            raise self._why_no_export(key, shapes, tensors)
        if len(by_call) * len(shapes) >= _MOST_REMEMBERED_SHAPES:
            by_call.clear()
        by_call[key, shapes] = export
        return export

    def _why_no_export(self, key: Tree, shapes: Any, tensors: Sequence[torch.Tensor]) -> NotCovered:
        exports = self.exports
        change = exports and exports[0].why_stale()
        if self.model is not None and self.model.training:
            change = "the model is in training mode"
        if change:
            return NotCovered("changed_model", change)
        require_no_gradients(itertools.chain(tensors, self.model.parameters() if self.model is not None else ()))
        if not exports:
            return NotCovered("waiting" if self.learner else "arguments", "it has no build for it")
        remedy = (
            "it is tuned for if it keeps coming" if self.learner else "tune again with such a call among the examples"
        )
        alike = [export for export in exports if export.has_kind_of(key)]
        if not alike:
            difference = trees.difference(key, exports[0].key)
            return NotCovered("arguments", f"no example has arguments of its kind ({difference}); {remedy}")
        given = ", ".join(str(list(shape)) for shape in shapes[:_MOST_SHAPES_SHOWN])
        exported = ", ".join(alike[-1].decision.inputs[:_MOST_SHAPES_SHOWN])
        problem = f"its sizes are outside what was exported ({given}, for {exported})"
        return NotCovered("sizes", f"{problem}; if the model takes them, {remedy}")

    def decision_of(self, export: ServedExport | None) -> Decision:
        """The decision that counts a call which is not covered."""
        exports = [export] if export else self.exports
        return exports[0].decision if exports else self._decision_in_eager()

    def _decision_in_eager(self) -> Decision:
        if self._in_eager is None:
            reason = "it is waiting for a build" if self.learner else "it has no example that can be exported"
            self._in_eager = self.log.record_plain_python(
                frame_of(self.model, self.name), Evaluation(TUNING, "untried", reason)
            )
        return self._in_eager

    def _note_uncovered(self, export: ServedExport | None, code: str, reason: str) -> None:
        """Count a call that the plain model is to answer. Where it may not, this raises."""
        decision = self.decision_of(export)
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
        if code not in self._warned_of:
            self._warned_of.add(code)
            self.log.warn(decision, [fallback], "the plain model")


class Loaded(nn.Module):
    """A saved model that was loaded without its code."""

    def __init__(self, tuned: Tuned) -> None:
        super().__init__()
        self._compilehub_tuned = tuned
        self.training = False

    def __deepcopy__(self, memo: Any) -> "Loaded":
        memo[id(self._compilehub_tuned)] = self._compilehub_tuned  # the builds are shared
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compilehub_tuned.call(args, kwargs)
