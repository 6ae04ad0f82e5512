"""One backend's builds of one graph: the one made while Dynamo traces, or later ones per shape or set of weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule

from .. import _torch
from .._catalog.registry import Backend
from .._errors import CompilehubError
from .._graphs import fx
from .._graphs.graph import Graph
from .._graphs.tensors import with_order
from .._verify.compare import Verdict
from .weights import BakedWeights, can_bake

Check = Callable[[Sequence[Any]], bool]


class NeedsBuild(Exception):
    """No build holds for these arguments. Nothing has run."""


@dataclass
class Build:
    run: Callable[..., Any]
    fits: Check | None = None  # None: every call that reaches the graph
    weights: BakedWeights | None = None
    verdict: Verdict | None = None  # where a search has judged it already
    traced: bool = False  # made while Dynamo traced

    def holds_for(self, args: Sequence[Any]) -> bool:
        return (self.fits is None or self.fits(args)) and (self.weights is None or self.weights.match(args))

    def restride(self, orders: Mapping[int, Sequence[int]]) -> None:
        """Lay these outputs out as eager does, so that a later `view()` works."""
        run = self.run

        def restrided(*args: Any) -> Any:
            return tuple(with_order(value, orders[i]) if i in orders else value for i, value in enumerate(run(*args)))

        if orders:
            self.run = restrided


class Builder:
    def __init__(
        self, name: str, backend: Backend, graph: Graph, keywords: Mapping[str, Any], *, frozen: bool, on_trial: bool
    ) -> None:
        self.name = name
        self.backend = backend
        self._graph = graph
        self._keywords = keywords
        self._on_trial = on_trial
        self._bakes = (
            frozen and backend._manifest.weights != "inputs" and not graph.facts.needs_grad and bool(graph.weights)
        )
        self._per_shape = graph.facts.dynamic and not backend._manifest.capabilities_on(graph.device).dynamic_shapes
        self._builds: list[Build] = []
        self._shape_builds = self._weight_changes = 0
        self.pending: Build | None = None  # built while tracing, and not yet on trial

    @property
    def needs_real_call(self) -> bool:
        return self._bakes or self._per_shape

    @property
    def at_limit(self) -> bool:
        return self._shape_builds >= _torch.recompile_limit()

    def build_while_tracing(self, module: GraphModule, example_inputs: Sequence[Any]) -> None:
        self.pending = Build(self._compile(fx.copy_graph(module), example_inputs, {}), traced=True)

    def find(self, args: Sequence[Any]) -> Build | None:
        return next((build for build in self._builds if build.holds_for(args)), None)

    def covers_shapes(self, args: Sequence[Any]) -> bool:
        return any(build.fits is None or build.fits(args) for build in self._builds)

    def build(self, args: Sequence[Any], copies: Sequence[Any] | None = None) -> Build:
        """A build for this call. Given `copies` of the arguments, the backend sees those alone."""
        if self.pending:
            build, self.pending = self.pending, None
            return build
        if self._bakes and self.covers_shapes(args):
            self._forget_weights()
        return self._build_late(args, copies or args)

    def adopt(self, build: Build, *, counts: bool) -> Callable[..., Any]:
        """Put `build` to work, and return what serves all the builds."""
        self._shape_builds += counts
        builds = self._builds = [*self._builds, build]
        if build.fits is None and build.weights is None:
            return build.run

        def dispatch(*args: Any) -> Any:
            for build in builds:
                if build.holds_for(args):
                    return build.run(*args)
            raise NeedsBuild

        return dispatch

    def _forget_weights(self) -> None:
        self._builds = [build for build in self._builds if not (build.weights and build.weights.edited())]
        self._weight_changes += 1
        if self._weight_changes >= _torch.recompile_limit():
            if self.backend._manifest.weights == "baked":
                raise CompilehubError(
                    f"it bakes weights in, and they changed {self._weight_changes} times; drop frozen=True"
                )
            self._bakes, self._builds = False, []

    def _build_late(self, args: Sequence[Any], given: Sequence[Any]) -> Build:
        graph, trace = self._graph, _torch.LateTrace()
        module = fx.copy_graph(graph.module)
        nodes = fx.placeholders(module)
        baked = [index for index in graph.weights if can_bake(args[index])] if self._bakes else []
        # As in Dynamo, sizes 0 and 1 are never symbolic.
        fixed = [*graph.floats, *(index for index in graph.symbols if self._per_shape or args[index] < 2)]

        with module.graph.inserting_before(nodes[-1].next if nodes else None):
            for index in baked:
                name = f"weight_{index}"
                module.register_parameter(name, torch.nn.Parameter(given[index].detach(), requires_grad=False))
                _torch.mark_as_constant(module, name)
                fx.replace_input(nodes[index], module.graph.get_attr(name))
            for index in fixed:
                fx.replace_input(nodes[index], _constant(module, nodes[index], args[index]))
        module.recompile()

        kept = sorted(set(range(len(args))).difference(baked, fixed))
        examples = []
        with trace.active():
            for index in kept:
                value = fake = given[index]
                if index in graph.symbols:
                    value = fake = trace.symbol(index, value)
                elif isinstance(value, torch.Tensor):
                    if getattr(args[index], "requires_grad", False) and not value.requires_grad:
                        value = value.detach().requires_grad_()
                        value = value if args[index].is_leaf else value.clone()
                    fake = trace.fake(index, value, None if self._per_shape else graph.dynamic_dims.get(index))
                nodes[index].meta["example_value"] = fake
                examples.append(value)
            compiled = self._compile(module, examples, {"frozen": True} if baked else {})

        checks = (
            [_same(fixed, list(graph.dynamic_dims) if self._per_shape else [], args)]
            if fixed or self._per_shape
            else []
        )
        if graph.facts.dynamic and not self._per_shape:
            checks.append(trace.guard())
        fits = (
            None if not checks else checks[0] if len(checks) == 1 else lambda args: all(check(args) for check in checks)
        )
        return Build(
            _taking(kept, compiled) if baked or fixed else compiled, fits, BakedWeights(baked, args) if baked else None
        )

    def _compile(self, module: GraphModule, examples: Sequence[Any], extra: Mapping[str, Any]) -> Callable[..., Any]:
        compiler = self.backend._load(_torch.look_up_backend)
        if hasattr(compiler, "reset"):
            resettable[id(compiler)] = compiler
        facts = self._graph.facts
        keywords = {key: dict(value) if key == "options" else value for key, value in self._keywords.items()}
        with _torch.building(needs_grad=facts.needs_grad, opaque=facts.opaque, on_trial=self._on_trial):
            compiled = compiler(module, list(examples), **keywords, **extra)
        if not callable(compiled):
            raise CompilehubError(f"it returned {compiled!r} where a callable is due")
        return compiled  # type: ignore[no-any-return]


resettable: dict[int, Any] = {}  # the compilers that want to hear of torch.compiler.reset()


def _constant(module: GraphModule, placeholder: torch.fx.Node, value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    for user in [user for user in placeholder.users if user.target == "item"]:
        fx.replace_input(user, value.item())
    return (
        module.graph.call_function(torch.tensor, (value.item(),), {"dtype": value.dtype}) if placeholder.users else None
    )


def _same(numbers: Sequence[int], tensors: Sequence[int], first: Sequence[Any]) -> Check:
    def signature(args: Sequence[Any]) -> list[Any]:
        values = [args[i].item() if isinstance(args[i], torch.Tensor) else args[i] for i in numbers]
        return [values, [(args[index].shape, args[index].stride()) for index in tensors]]

    expected = signature(first)
    return lambda args: signature(args) == expected


def _taking(positions: Sequence[int], compiled: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any) -> Any:
        return compiled(*[args[index] for index in positions])

    run.compilehub_no_trial = getattr(compiled, "compilehub_no_trial", None)  # type: ignore[attr-defined]
    return run
