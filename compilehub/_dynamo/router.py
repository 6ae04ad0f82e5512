"""The router: the one Dynamo backend behind compilehub."""

import inspect
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from torch import nn
from torch.fx import GraphModule

from .. import _pickles, _torch
from .._builds.frozen_budget import FrozenWeightBudget
from .._builds.graph_builder import GraphBuilder
from .._catalog.request import Request, make_request
from .._graphs import fx
from .._graphs.capture import capture, frame_name
from .._graphs.graph import Graph
from .._graphs.handlers import line_with_handler
from .._graphs.number_checks import guard_arithmetic
from .._records.evaluation import DYNAMO, Evaluation
from .._records.log import DecisionLog
from .._search.search import Searches
from .._serve.checks import Samplers
from .._serve.graph_server import GraphServer
from .sharing import sharing_key
from .supervisor import NeedsPython, ResetListeners, Supervisor


class Router:
    """The Dynamo backend for one request. It makes a `GraphServer` for each graph, and owns what those share."""

    def __init__(self, request: Request) -> None:
        self.__name__ = "compilehub"
        self.request = request
        self.log = DecisionLog(request.strict)
        self.supervisor = Supervisor(self.log, bool(request.torch_kwargs.get("fullgraph")))
        self.supervisor.is_dynamic = bool(request.torch_kwargs.get("dynamic"))
        self._searches = Searches()
        self._frozen_budget = FrozenWeightBudget()
        self._samplers = Samplers()
        self._servers: weakref.WeakSet[GraphServer] = weakref.WeakSet()
        self._modules = weakref.WeakValueDictionary[int, nn.Module]()
        ResetListeners.routers.add(self)

    def __call__(self, module: GraphModule, example_inputs: Sequence[Any], **ignored: Any) -> Callable[..., Any]:
        _torch.call_on_reset(ResetListeners)
        guard_arithmetic(module)
        graph = capture(module, example_inputs)
        if self.supervisor.has_traced and not self.request.torch_kwargs.get("fullgraph"):
            _raise_if_python_is_needed(module, graph)
        self._note_weights_among(example_inputs)
        builder = GraphBuilder(graph, self.request, self.log.warmup, self._frozen_budget)
        server = GraphServer(builder, self.log, self._searches, self._samplers)
        self._servers.add(server)
        server.build_while_tracing(module, example_inputs)
        self.log.tracing_seconds -= server.routing.decision.compile_seconds
        return server.serve

    def _note_weights_among(self, inputs: Sequence[Any]) -> None:
        input_ids = set(map(id, inputs))
        for root in list(self._modules.values()):
            for name, weight in _torch.weights_in(root).items():
                if id(weight) in input_ids:
                    self.log.weights_in_graphs.add(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickles.reduce("Router", self.request)

    def __deepcopy__(self, memo: Any) -> "Router":
        return self

    def watch(self, module: nn.Module | None) -> None:
        """Note in the log which of `module`'s weights come to be in a graph."""
        if module is not None:
            self._modules[id(module)] = module

    def reset(self) -> None:
        """Forget every graph, as `torch.compiler.reset()` does."""
        self.log.reset()
        self.supervisor.reset()
        self._searches = Searches()
        _plain_routers.clear()

    def release(self) -> None:
        """Free the graphs, which Dynamo holds in a cycle that the garbage collector cannot see."""
        for code in self.supervisor.entry_codes.values():
            _torch.drop_graphs(code)
        for server in list(self._servers):
            server.release()


def _raise_if_python_is_needed(module: GraphModule, graph: Graph) -> None:
    """Raise `NeedsPython` if no backend could do all that the traced frame does."""
    place = line_with_handler(module)
    if place:
        raise NeedsPython(f"an error at {place} must reach its except; move the try out of the compiled code")
    if graph.facts.needs_grad and graph.mutated_in_forward & fx.checkpointed_inputs(module):
        raise NeedsPython(
            "a checkpointed region changes a tensor, such as BatchNorm's statistics, which its recomputation must "
            "change again; compile the region, and call checkpoint outside it"
        )


# The routers behind torch.compile(backend="compilehub"), by sharing key, since Dynamo shares graphs between such
# wrappers of equal code. A wrapper, known by its frame callback, keeps the key that it had at its first graph.
_plain_routers: dict[Hashable, list[Router]] = {}
_keys_by_callback = weakref.WeakKeyDictionary[Any, Hashable]()


def dynamo_backend(module: GraphModule, example_inputs: Sequence[Any], **keywords: Any) -> Callable[..., Any]:
    """The backend that `torch.compile(backend="compilehub")` calls."""
    request = make_request(mode=keywords.get("mode"), options=keywords.get("options"))
    router = _router_for(request, plain_routers(_torch.wrapper_being_called()))
    fault = _torch.dynamo_fault()
    if fault is not None:
        code = _torch.code_being_traced()
        why = Evaluation(DYNAMO, "trace_failed", str(fault), cause=fault.__cause__)
        router.log.record_plain_python(frame_name(code) if code else "the graph", why)
        return module.forward
    return router(module, example_inputs)


dynamo_backend.__module__ = _pickles.__name__  # torch's wrapper pickles it by name


def _router_for(request: Request, routers: list[Router]) -> Router:
    """The one of `routers` that has this request. It is added if there is none."""
    for router in routers:
        if router.request == request:
            return router
    router = Router(request)
    routers.append(router)
    return router


def plain_routers(wrapper: _torch.WrapperParts) -> list[Router]:
    """The routers behind one wrapper that `torch.compile(backend="compilehub")` made."""
    if wrapper.callback is None:
        return _plain_routers.setdefault(None, [])
    if wrapper.callback not in _keys_by_callback:
        target = inspect.unwrap(wrapper.function)  # torch may have put a function around a module, or its `__call__`
        if isinstance(target, nn.Module):
            target = target.__call__
        _keys_by_callback[wrapper.callback] = sharing_key(target, getattr(target, "__self__", None))
    return _plain_routers.setdefault(_keys_by_callback[wrapper.callback], [])
