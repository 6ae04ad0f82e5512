"""Calling a backend on one of Dynamo's graphs: while Dynamo traces, or later, for one shape or one set of weights."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.fx import GraphModule

from .. import _torch
from .._catalog.manifest import CPU, EAGER
from .._catalog.plan import Candidate
from .._catalog.registry import defaults
from .._catalog.request import Request
from .._graphs import fx
from .._graphs.declines import may_decline
from .._graphs.graph import Graph
from .._graphs.margin_loss import replace_margin_losses
from .._graphs.tensors import PLAIN_TENSORS
from .._graphs.weights import WeightWatcher, borrowed, can_watch
from .._lower.export_split import ExportSplitter
from .._lower.passes import compile_for_device, compile_in_pieces
from .._lower.runner import require_callable
from .._lower.split import CompileSplitter
from .._lower.support import Support
from .._lower.unused import keep_raising_calls
from .._records.coverage import Coverage
from .._records.warmup import WarmupScope
from .backward import EagerGradients
from .build import Build, Guard
from .builder import Builder
from .frozen_budget import FrozenWeightBudget

Weights = Mapping[int, torch.Tensor]  # by position among a graph's inputs

_NEVER_TWICE = "it built, with no trial: a graph with custom ops, collectives or state of its own is never run twice"

resettable: dict[int, Any] = {}  # the compilers that want to hear of torch.compiler.reset()


class GraphBuilder(Builder):
    """The builder of a graph that Dynamo captured."""

    def __init__(self, graph: Graph, request: Request, warmup: WarmupScope, budget: FrozenWeightBudget) -> None:
        super().__init__(graph, request)
        self._warmup = warmup
        self._budget = budget
        self.on_eager_gradient: Callable[[str], None] = lambda reason: None

    def needs_real_call(self, candidate: Candidate) -> bool:
        """Whether `candidate` cannot be built while Dynamo traces. A program's guards depend on the real weights."""
        if candidate.is_last_resort or candidate.baked:
            return True
        return self.backends[candidate.backend]._manifest.only_exports or self._is_per_shape(candidate)

    def build_while_tracing(self, candidate: Candidate, module: GraphModule, example_inputs: Sequence[Any]) -> Build:
        """A build made where `torch.compile` makes it, so that Dynamo guards what the backend assumes."""
        build = self._compile(candidate, fx.copy_graph(module), example_inputs, {}, is_frozen=False)
        return replace(build, run=self._with_eager_gradients(build.run), keeps_strides=self.graph.is_piece)

    def build(self, candidate: Candidate, args: Sequence[Any], copies: Sequence[Any] | None = None) -> Build:
        """A build for a real call, with guards of its own. Given `copies` of the arguments, the backend sees those.

        That of the CPU route moves only the operators that the device lacks.
        """
        graph = self.graph
        if candidate.backend == EAGER:
            return Build(graph.restoring_modes(graph.eager.forward))
        is_per_shape = self._is_per_shape(candidate)
        is_dynamic = graph.facts.dynamic and not is_per_shape
        baked = self._weights_to_bake(candidate, args, is_dynamic, is_limited=copies is None)
        watcher = None
        if copies is None and baked:
            watcher = WeightWatcher(list(baked.values()), in_place=True)
            self._budget.add(watcher, baked, is_dynamic)
        constants = {index: copies[index] if copies else borrowed(baked[index], keep_alive=True) for index in baked}

        # As in Dynamo, sizes 0 and 1 are never symbolic.
        fixed = [*graph.floats, *(index for index in graph.symbols if is_per_shape or args[index] < 2)]
        module = fx.with_constants(graph.module, constants, {index: args[index] for index in fixed})
        kept = sorted(set(range(len(args))).difference(baked, fixed))
        watchable = {index for index in graph.weights if can_watch(args[index])}
        weights = {position: args[index] for position, index in enumerate(kept) if index in watchable}
        trace = _torch.LateTrace()
        with trace.active():
            examples = [_example_for(args[index], (copies or args)[index]) for index in kept]
            examples = self._mark_inputs(trace, module, dict(zip(kept, examples, strict=True)), is_per_shape)
            build = self._compile(candidate, module, examples, weights, is_frozen=bool(baked))

        static = [i for i in kept if isinstance(args[i], torch.Tensor) and type(args[i]) not in PLAIN_TENSORS]
        if is_per_shape:
            static += graph.dynamic_dims
        guards = [_guard_against_change(fixed, static, args)] if fixed or static else []
        if is_dynamic:
            guards.append(trace.guard())
        run = _with_arguments_at(kept, build.run) if baked or fixed else build.run
        return replace(build, run=self._with_eager_gradients(run), guards=tuple(guards), baked=baked, watcher=watcher)

    def _with_eager_gradients(self, run: Callable[..., Any]) -> Callable[..., Any]:
        return EagerGradients(self.graph, run, self.on_eager_gradient) if self.graph.facts.needs_grad else run

    def _weights_to_bake(
        self, candidate: Candidate, args: Sequence[Any], is_dynamic: bool, is_limited: bool
    ) -> Weights:
        if not candidate.baked:
            return {}
        weights = {index: args[index] for index in self.graph.weights if can_watch(args[index])}
        is_optional = self.backends[candidate.backend]._manifest.weights == "either"
        if is_limited and is_optional and not self._budget.has_room(weights, is_dynamic):
            return {}
        return weights

    def _mark_inputs(self, trace: Any, module: GraphModule, values: Mapping[int, Any], is_per_shape: bool) -> list[Any]:
        """Give each input of `module` its fake value, as Dynamo would. Returns the examples for the backend."""
        examples = []
        for (index, value), node in zip(values.items(), fx.placeholders(module), strict=True):
            fake = value
            if index in self.graph.symbols:
                value = fake = trace.symbol(index, value)
            elif isinstance(value, torch.Tensor):
                fake = trace.fake(index, value, None if is_per_shape else self.graph.dynamic_dims.get(index))
            node.meta["example_value"] = fake
            examples.append(value)
        return examples

    def _is_per_shape(self, candidate: Candidate) -> bool:
        if candidate.is_last_resort:
            return False
        can = self.backends[candidate.backend]._manifest.capabilities_on(self.graph.device)
        switch = defaults()["dynamic_shapes_options"].get(candidate.backend)
        is_switched_on = switch and self.keywords(candidate).get("options", {}).get(switch)
        return self.graph.facts.dynamic and not (can.dynamic_shapes or is_switched_on)

    def _compile(
        self, candidate: Candidate, module: GraphModule, examples: Sequence[Any], weights: Weights, is_frozen: bool
    ) -> Build:
        facts = self.graph.facts
        keep_raising_calls(module)
        replace_margin_losses(module)
        inputs = fx.placeholders(module)
        on_trial = bool(self.request.verify or self.plan.measure) and facts.repeatable
        # The key omits a Python function's body (https://github.com/pytorch/pytorch/pull/194658), and the value of
        # a varying float that the build takes for a constant.
        is_cacheable = not (self.graph.calls_python or self.graph.floats)
        with _torch.building(self.graph.device.type, facts.needs_grad, is_cacheable, on_trial):
            if candidate.backend == CPU:
                coverage = Coverage()
                build = Build(compile_for_device(self.graph, module, examples, coverage), coverage=coverage)
            else:
                build = self._call_backend(candidate, module, list(examples), weights, is_frozen)
        run = build.run
        erased = _torch.inputs_erased(inputs)
        if erased:  # as under Dynamo, it is not passed those
            run = _with_arguments_at([index for index in range(len(inputs)) if index not in erased], run)
        no_trial = build.no_trial if facts.repeatable else _NEVER_TWICE
        return replace(build, run=self.graph.restoring_modes(run), no_trial=no_trial)

    def _call_backend(
        self, candidate: Candidate, module: GraphModule, examples: list[Any], weights: Weights, is_frozen: bool
    ) -> Build:
        """Hand the backend the whole graph, the pieces that it declares the operators of, or programs of those."""
        graph = self.graph
        backend = self.backends[candidate.backend]
        keywords = self.keywords(candidate)
        self._warmup.join(backend)
        if backend._manifest.only_exports:
            exporter = ExportSplitter(backend, graph.device, keywords, graph.facts.restartable)
            return Build(compile_in_pieces(graph, module, examples, exporter, weights), coverage=exporter.coverage)

        compiler = _Compiler(
            backend._load(_torch.look_up_backend), {**keywords, "frozen": True} if is_frozen else keywords
        )
        operators = backend._manifest.operators
        if operators is None:
            return Build(compiler(module, examples), compiler.no_trial)
        support = Support(backend, graph.device)
        if operators.whole_first and (support.can.custom_ops or not graph.facts.opaque):
            with contextlib.suppress(NotImplementedError):
                whole = compiler(fx.copy_graph(module), examples)
                return Build(may_decline(whole, fx.without_trace(module).forward), compiler.no_trial)
        splitter = CompileSplitter(support, graph.facts.restartable, compiler)
        run = compile_in_pieces(graph, module, examples, splitter, {})
        return Build(run, compiler.no_trial, coverage=splitter.coverage)


class _Compiler:
    """A backend's compile function with its keywords.

    Attributes:
        no_trial: The reason that something it has returned may not be run an extra time, or None.
    """

    def __init__(self, function: Callable[..., Any], keywords: Mapping[str, Any]) -> None:
        self._function = function
        self._keywords = keywords
        self.no_trial: str | None = None
        if hasattr(function, "reset"):
            resettable[id(function)] = function

    def __call__(self, module: GraphModule, examples: list[Any]) -> Any:
        compiled = require_callable(self._function(module, examples, **self._keywords))
        self.no_trial = getattr(compiled, "compilehub_no_trial", None) or self.no_trial
        return compiled


def _example_for(original: Any, given: Any) -> Any:
    """`given`, which may be a detached copy of an argument, requiring gradients as that argument does."""
    if not isinstance(given, torch.Tensor) or given.requires_grad or not original.requires_grad:
        return given
    leaf = given.detach().requires_grad_()
    return leaf if original.is_leaf else leaf.clone()


def _guard_against_change(numbers: Sequence[int], tensors: Sequence[int], first: Sequence[Any]) -> Guard:
    """A guard that these numbers, and these tensors' layouts, are as in `first`."""

    def signature(args: Sequence[Any]) -> list[Any]:
        values = [args[i].item() if isinstance(args[i], torch.Tensor) else args[i] for i in numbers]
        return [values, [(args[index].shape, args[index].stride()) for index in tensors]]

    expected = signature(first)
    return lambda args: signature(args) == expected


def _with_arguments_at(positions: Sequence[int], run: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: run(*[args[index] for index in positions])
