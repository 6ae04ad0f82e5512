"""Calling a backend on a graph: while Dynamo traces, or later, for one shape or one set of weights."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch.fx import GraphModule

from .. import _torch
from .._catalog.lineup import Lineup
from .._catalog.manifest import CPU, EAGER
from .._catalog.plan import Candidate
from .._catalog.registry import defaults
from .._catalog.request import Request
from .._errors import CompilehubError
from .._graphs import fx
from .._graphs.declines import may_decline
from .._graphs.graph import Graph
from .._graphs.tensors import PLAIN_TENSORS, with_orders
from .._graphs.weights import WeightWatcher, can_watch
from .._records.coverage import Coverage
from .._records.evaluation import Evaluation
from .._records.warmup import WarmupScope
from .._split.split import Split
from .._split.support import Support
from .bakery import Bakery

Guard = Callable[[Sequence[Any]], bool]

_NEVER_TWICE = "it built, with no trial: a graph with custom ops, collectives or state of its own is never run twice"

resettable: dict[int, Any] = {}  # the compilers that want to hear of torch.compiler.reset()


@dataclass(frozen=True)
class Build:
    """A callable that a candidate made for a graph, and the calls that it holds for."""

    run: Callable[..., Any]
    no_trial: str | None = None  # why it may not be run an extra time
    guards: tuple[Guard, ...] = ()  # on sizes and numbers, beyond Dynamo's own
    baked: Mapping[int, torch.Tensor] | None = None  # by position; held, so no other tensor gets their addresses
    watcher: WeightWatcher | None = None
    keeps_strides: bool = False  # DDP compiled the next piece for the strides that this one gave on fake tensors
    coverage: Coverage | None = None  # where the graph was split
    pending: Literal["trial", "audit"] | None = None  # the check that its next call is to have

    def fits(self, args: Sequence[Any]) -> bool:
        """Whether it was built for these sizes and numbers."""
        return all(guard(args) for guard in self.guards)

    def has_weights_of(self, args: Sequence[Any] | Mapping[int, Any]) -> bool:
        """Whether the weights that it baked in, if any, are these, and unchanged."""
        return self.watcher is None or self.watcher.unchanged([args[index] for index in self.baked or ()])

    def with_output_orders(self, orders: Mapping[int, Sequence[int]]) -> "Build":
        """The build with these outputs laid out as eager's are, so that a later `view()` works."""
        if not orders or self.keeps_strides:
            return self
        run = self.run
        return replace(self, run=lambda *args: with_orders(run(*args), orders))


class Builder(Lineup):
    """One graph, its plan, and the means to build it for any candidate. Nothing in it changes."""

    def __init__(self, graph: Graph, request: Request, warmup: WarmupScope, bakery: Bakery) -> None:
        super().__init__(graph.facts, graph.device, request)
        self.graph, self._warmup, self._bakery = graph, warmup, bakery

    def why_skipped(self, candidate: Candidate) -> Evaluation | None:
        """The evaluation of a candidate that cannot even be tried, or None."""
        return Evaluation(candidate, *why) if (why := self.why_declined(candidate)) else None

    def needs_real_call(self, candidate: Candidate) -> bool:
        """Whether `candidate` cannot be built while Dynamo traces."""
        return candidate.is_last_resort or candidate.baked or self._is_per_shape(candidate)

    def build_while_tracing(self, candidate: Candidate, module: GraphModule, example_inputs: Sequence[Any]) -> Build:
        """A build made where `torch.compile` makes it, so that Dynamo guards what the backend assumes."""
        build = self._compile(candidate, fx.copy_graph(module), example_inputs)
        return replace(build, keeps_strides=self.graph.is_piece)

    def build(self, candidate: Candidate, args: Sequence[Any], copies: Sequence[Any] | None = None) -> Build:
        """A build for a real call, with guards of its own. Given `copies` of the arguments, the backend sees those.

        That of the CPU route moves only the operators that the device lacks.
        """
        if candidate.backend == EAGER:
            return Build(self._restoring_modes(self.graph.eager.forward))
        graph, trace, given, per_shape = self.graph, _torch.LateTrace(), copies or args, self._is_per_shape(candidate)
        baked = {index: args[index].detach() for index in graph.weights if candidate.baked and can_watch(args[index])}
        is_dynamic = graph.facts.dynamic and not per_shape
        is_optional = baked and not copies and self.backends[candidate.backend]._manifest.weights == "either"
        baked = {} if is_optional and not self._bakery.has_room(baked, is_dynamic) else baked
        # As in Dynamo, sizes 0 and 1 are never symbolic.
        fixed = [*graph.floats, *(index for index in graph.symbols if per_shape or args[index] < 2)]
        module = fx.with_constants(graph.module, {i: given[i] for i in baked}, {i: args[i] for i in fixed})

        kept, examples = sorted(set(range(len(args))).difference(baked, fixed)), []
        with trace.active():
            for index, node in zip(kept, fx.placeholders(module), strict=True):
                value = fake = given[index]
                if index in graph.symbols:
                    value = fake = trace.symbol(index, value)
                elif isinstance(value, torch.Tensor):
                    if args[index].requires_grad and not value.requires_grad:
                        value = value.detach().requires_grad_()
                        value = value if args[index].is_leaf else value.clone()
                    fake = trace.fake(index, value, None if per_shape else graph.dynamic_dims.get(index))
                node.meta["example_value"] = fake
                examples.append(value)
            build = self._compile(candidate, module, examples, **({"frozen": True} if baked else {}))

        static = [i for i in kept if isinstance(args[i], torch.Tensor) and type(args[i]) not in PLAIN_TENSORS]
        static += graph.dynamic_dims if per_shape else ()
        guards = [_same(fixed, static, args)] if fixed or static else []
        guards += [trace.guard()] if is_dynamic else []
        run = _taking(kept, build.run) if baked or fixed else build.run
        watcher = WeightWatcher([*baked.values()]) if baked else None
        if watcher and not copies:
            self._bakery.add(watcher, baked, is_dynamic)
        return replace(build, run=run, guards=tuple(guards), baked=baked, watcher=watcher)

    def _is_per_shape(self, candidate: Candidate) -> bool:
        if candidate.is_last_resort:
            return False
        can = self.backends[candidate.backend]._manifest.capabilities_on(self.graph.device)
        switch = defaults()["dynamic_shapes_options"].get(candidate.backend)
        is_switched_on = switch and self.keywords(candidate).get("options", {}).get(switch)
        return self.graph.facts.dynamic and not (can.dynamic_shapes or is_switched_on)

    def _compile(self, candidate: Candidate, module: GraphModule, examples: Sequence[Any], **extra: Any) -> Build:
        facts, inputs = self.graph.facts, fx.placeholders(module)
        on_trial = bool(self.request.verify or self.plan.measure) and facts.repeatable
        with _torch.building(self.graph.device.type, facts.needs_grad, self.graph.calls_python, on_trial):
            if candidate.backend == CPU:
                build = Build((split := Split(self.graph)).compile(module, examples), coverage=split.coverage)
            else:
                build = self._call_backend(candidate, module, list(examples), {**self.keywords(candidate), **extra})
        run = build.run
        if erased := _torch.inputs_erased(inputs):  # as under Dynamo, it is not passed those
            run = _taking([index for index in range(len(inputs)) if index not in erased], run)
        return replace(
            build, run=self._restoring_modes(run), no_trial=build.no_trial if facts.repeatable else _NEVER_TWICE
        )

    def _call_backend(self, candidate: Candidate, module: GraphModule, examples: list[Any], keywords: Any) -> Build:
        """Hand the backend the whole graph, or the pieces that it declares the operators of."""
        backend, device, no_trial = self.backends[candidate.backend], self.graph.device, list[str | None]([None])
        self._warmup.join(backend)
        compiler, operators = backend._load(_torch.look_up_backend), backend._manifest.operators
        if hasattr(compiler, "reset"):
            resettable[id(compiler)] = compiler

        def compile_graph(graph: GraphModule, inputs: list[Any]) -> Any:
            if not callable(compiled := compiler(graph, inputs, **keywords)):
                raise CompilehubError(f"it returned {compiled!r} where a callable is due")
            no_trial.extend(filter(None, [getattr(compiled, "compilehub_no_trial", None)]))
            return compiled

        if operators is None:
            return Build(compile_graph(module, examples), no_trial[-1])
        can = backend._manifest.capabilities_on(device)
        if operators.whole_first and (can.custom_ops or not self.graph.facts.opaque):
            with contextlib.suppress(NotImplementedError):
                whole = compile_graph(fx.copy_graph(module), examples)
                return Build(may_decline(whole, fx.without_trace(module).forward), no_trial[-1])
        support = Support(operators, can, device.type, operators.check and backend._resolve(operators.check))
        split = Split(self.graph, (compile_graph, support))
        run = split.compile(module, examples, bakes="frozen" in keywords)
        return Build(run, no_trial[-1], coverage=split.coverage)

    def _restoring_modes(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """A graph has no `finally`, so where it enters autocast or `no_grad`, an error would leave them on."""
        device_type = self.graph.device.type

        def restoring(*args: Any) -> Any:
            restore = _torch.thread_modes(device_type)
            try:
                return run(*args)
            except BaseException:
                restore()
                raise

        return restoring if self.graph.switches_modes else run


def _same(numbers: Sequence[int], tensors: Sequence[int], first: Sequence[Any]) -> Guard:
    """A guard that these numbers, and these tensors' layouts, are as in `first`."""

    def signature(args: Sequence[Any]) -> list[Any]:
        values = [args[i].item() if isinstance(args[i], torch.Tensor) else args[i] for i in numbers]
        return [values, [(args[index].shape, args[index].stride()) for index in tensors]]

    expected = signature(first)
    return lambda args: signature(args) == expected


def _taking(positions: Sequence[int], run: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: run(*[args[index] for index in positions])
