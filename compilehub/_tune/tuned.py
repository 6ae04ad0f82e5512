"""Serving a tuned model: finding the export that covers a call, or else calling the plain model and saying so."""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import torch
from torch import nn

from .. import _torch
from .._catalog.manifest import EAGER
from .._errors import PLUGIN_FAULTS, CompilehubError, is_out_of_memory, summarize
from .._graphs.tensors import storage_key, with_order
from .._records.evaluation import TUNING, Evaluation
from .._records.log import DecisionLog
from .._records.report import Attempt, Decision
from . import trees
from .convention import Convention
from .sizes import Sizes
from .staleness import ModelWatcher
from .trees import NotCovered, Tree

_MOST_REMEMBERED_SHAPES = 4096


@dataclass(frozen=True)
class Contract:
    """The calls that one export covers, and how its flat outputs become their results. It is plain data."""

    key: Tree
    sizes: Sizes
    returned: Tree  # templates number the call's tensors first, and then the export's outputs
    refills: tuple[tuple[int, Tree], ...] = ()  # the containers that the model changes, with their new contents
    writes: tuple[tuple[int, int], ...] = ()  # the tensors that it changes, with the slots of their new values
    orders: tuple[tuple[int, tuple[int, ...]], ...] = ()  # the slots that eager lays out otherwise than contiguously

    def results(self, slots: list[torch.Tensor], containers: list[Any], find: Any) -> Any:
        """Do to a call's arguments what the model does, and return what it returns."""
        for slot, order in self.orders:
            slots[slot] = with_order(slots[slot], order)
        for target, source in self.writes:
            slots[target].copy_(slots[source])
        for index, contents in self.refills:
            trees.refill(containers[index], contents, slots, containers, find)
        return trees.rebuild(self.returned, slots, containers, find)


@dataclass
class ExportRoute:
    """One export's contract, and who serves it."""

    contract: Contract
    decision: Decision
    serving: Evaluation | None = None  # with its build. None where eager won, or the winner has failed since.
    spare: Evaluation | None = None  # where eager won: the fastest build that can be saved
    replay: Mapping[str, Any] = field(default_factory=dict)  # a made-up call, and the plain model's answers to it


class Tuned:
    """The routes of one tuned model. It stands where a view otherwise has its compilation.

    Args:
        model: The plain model, or None for a folder that was loaded without one.
        find: It gives the class that a template names.
    """

    why_no_graph = "It has no export."
    fingerprint: str | None = None  # of the weights, where it was loaded from a folder

    def __init__(
        self,
        model: nn.Module | None,
        convention: Convention,
        routes: list[ExportRoute],
        log: DecisionLog,
        find: Any = None,
    ) -> None:
        self.model, self.convention, self.routes, self.log = model, convention, routes, log
        self._find = find or trees.find_met
        self.watcher = None if model is None else ModelWatcher(model)
        self._known: dict[Any, ExportRoute] = {}
        self._told: set[str] = set()
        self._lock = threading.Lock()
        self._is_all_eager = all(route.serving is None and route.contract.key for route in routes)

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
        """The same exports for `model`, which is the tuned one or a copy of it."""
        if model is self.model:
            return self
        routes = [
            replace(route, decision=replace(route.decision, calls=0, uncovered_calls=0, uncovered={}))
            for route in self.routes
        ]
        twin = Tuned(model, self.convention, routes, log := DecisionLog(self.log.strict), self._find)
        log.decisions += [route.decision for route in routes]
        if self.watcher and twin.watcher and self.watcher.why_stale():
            twin.watcher.why_stale = lambda: "it is a copy of a model that had changed"  # type: ignore[method-assign]
        return twin

    def wrap(self, plain: Callable[..., Any], *, now: bool = False) -> Callable[..., Any]:
        """The function that stands for the model's `forward`."""

        @functools.wraps(plain)
        def forward(*args: Any, **kwargs: Any) -> Any:
            if self._is_all_eager:
                self.routes[0].decision.calls += 1
                return plain(*args, **kwargs)
            if args and args[0] is self.model:
                return self.call(args[1:], kwargs, functools.partial(plain, self.model))
            return self.call(args, kwargs, plain)

        return forward

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any], plain: Any = None) -> Any:
        """Answer one call, or have the model's `plain` forward answer it."""
        route = serving = failure = None
        try:
            if why := self.watcher and (self.watcher.why_stale() or _torch.why_only_eager()):
                raise NotCovered(why)
            key, tensors, containers = trees.take_apart(self.convention.name(args, kwargs))
            if (
                torch.is_grad_enabled()
                and self.watcher
                and any(t.requires_grad for t in self.watcher.weights + tensors)
            ):
                raise NotCovered("it would record gradients; call it under torch.no_grad()")
            shapes = tuple([tensor.shape for tensor in tensors])
            route = self._known.get((key, shapes)) or self._route_for(key, shapes)
            if route.contract.writes and _share_memory(tensors):
                raise NotCovered("the model writes to an argument, and some of them share memory")
            if serving := route.serving:
                slots = [*tensors, *serving.build.run(*[tensor.contiguous() for tensor in tensors])]
        except (NotCovered, FloatingPointError, RecursionError) as reason:  # by the second, a build declines one call
            self._note_uncovered(route or self.routes[0], reason)
        except PLUGIN_FAULTS as error:
            if self.model is None or serving is None or is_out_of_memory(error):
                raise
            failure = Evaluation(serving.candidate, "run_failed", summarize(error), cause=error)
        else:
            route.decision.calls += 1
            if serving:
                return self.convention.finish(route.contract.results(slots, containers, self._find), args, kwargs)
        result = plain(*args, **kwargs)
        if route and failure:  # the plain model did not raise, so the build was at fault
            self._demote(route, failure)
        return result

    def _route_for(self, key: Tree, shapes: Any) -> ExportRoute:
        alike = [route for route in self.routes if route.contract.key == key]
        if (route := next((route for route in alike if route.contract.sizes.admit(shapes)), None)) is None:
            raise NotCovered(self._why_no_route(key, shapes, alike))
        if len(self._known) * len(shapes) >= _MOST_REMEMBERED_SHAPES:
            self._known.clear()
        self._known[key, shapes] = route
        return route

    def _why_no_route(self, key: Tree, shapes: Any, alike: Sequence[ExportRoute]) -> str:
        remedy = "tune again with such a call among the examples"
        if alike:
            given, exported = (
                ", ".join(str(list(shape)) for shape in shapes[:4]),
                ", ".join(alike[-1].decision.inputs[:4]),
            )
            return (
                f"its sizes are outside what was exported ({given}, for {exported}); if the model takes them, {remedy}"
            )
        known = self.routes[0].contract.key
        return f"no example has arguments of its kind{f' ({trees.difference(key, known)})' if known else ''}; {remedy}"

    def _note_uncovered(self, route: ExportRoute, why: Exception) -> None:
        reason = str(why)
        route.decision._count_uncovered("declined" if isinstance(why, FloatingPointError) else "not_covered")
        fallback = Evaluation(TUNING, "not_covered", f"it does not cover this call: {reason}")
        if self.model is None:
            raise CompilehubError(
                f"the loaded model does not cover this call: {reason}. Pass the model to load() to serve it"
            )
        if self.log.strict:
            self.log.raise_strict(route.decision.frame, fallback)
        if (cause := reason.partition(" (")[0]) not in self._told:  # the details in brackets vary without end
            self._told.add(cause)
            self.log.warn(route.decision, [fallback], "the plain model")

    def _demote(self, route: ExportRoute, failure: Evaluation) -> None:
        if self.log.strict:
            self.log.raise_strict(route.decision.frame, failure)
        with self._lock:
            if route.serving:
                route.serving, decision = None, route.decision
                decision.attempts[-1:] = failure.as_attempt(), Attempt(EAGER, "served", "it took over", code="served")
                decision.backend, decision.verified, decision.calls, decision.pieces = EAGER, False, 1, 0
                decision.check = "none"
                self.log.warn(decision, [failure], "the plain model")


def _share_memory(tensors: Sequence[torch.Tensor]) -> bool:
    storages = [storage_key(tensor) for tensor in tensors if tensor.numel()]
    return len(set(storages)) < len(storages)


class Loaded(nn.Module):
    """A saved model that was loaded without its code."""

    def __init__(self, tuned: Tuned) -> None:
        super().__init__()
        self._compilehub_tuned, self.training = tuned, False

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compilehub_tuned.call(args, kwargs)
