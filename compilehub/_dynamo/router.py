"""The router: the one Dynamo backend behind compilehub."""

import inspect
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from torch import nn
from torch.fx import GraphModule

from .. import _pickles, _torch
from .._builds.bakery import Bakery
from .._builds.builder import Builder
from .._catalog.request import Request, make_request
from .._graphs.capture import capture
from .._records.log import DecisionLog
from .._search.search import Searches
from .._serve.sampler import Sampler
from .._serve.server import Server
from .identity import identity
from .supervisor import Reset, Supervisor


class Router:
    """The Dynamo backend for one request. It makes a `Server` for each graph, and owns what those share."""

    def __init__(self, request: Request) -> None:
        self.__name__ = "compilehub"
        self.request = request
        self.log = DecisionLog(request.strict)
        self.supervisor = Supervisor(self.log, bool(request.torch_kwargs.get("fullgraph")))
        self._searches = Searches()
        self._bakery, self._samplers = Bakery(), weakref.WeakSet[Sampler]()
        self._servers: weakref.WeakSet[Server] = weakref.WeakSet()
        self._modules = weakref.WeakValueDictionary[int, nn.Module]()
        Reset.listeners.add(self)

    def __call__(self, module: GraphModule, example_inputs: Sequence[Any], **ignored: Any) -> Callable[..., Any]:
        _torch.call_on_reset(Reset)
        given = set(map(id, example_inputs))
        for root in list(self._modules.values()):
            self.log.weights_in_graphs.update(
                name for name, weight in _torch.weights_in(root).items() if id(weight) in given
            )
        builder = Builder(capture(module, example_inputs), self.request, self.log.warmup, self._bakery)
        self._servers.add(server := Server(builder, self.log, self._searches, self._samplers))
        server.build_while_tracing(module, example_inputs)
        return server.serve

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
        for code in self.supervisor.entries.values():
            _torch.drop_graphs(code)
        for server in list(self._servers):
            server.release()


# Behind torch.compile(backend="compilehub"). Dynamo shares graphs between such wrappers of equal code, so they are
# grouped by that code's identity, which is kept by wrapper as it was at the first graph.
_plain_routers: dict[Hashable, list[Router]] = {}
_subjects = weakref.WeakKeyDictionary[Any, Hashable]()


def dynamo_backend(module: GraphModule, example_inputs: Sequence[Any], **keywords: Any) -> Callable[..., Any]:
    """What `torch.compile(backend="compilehub")` calls."""
    request = make_request(mode=keywords.get("mode"), options=keywords.get("options"))
    routers = plain_routers(*_torch.wrapper_being_called())
    if all(router.request != request for router in routers):
        routers.append(Router(request))
    return next(router for router in routers if router.request == request)(module, example_inputs)


dynamo_backend.__module__ = _pickles.__name__


def plain_routers(callback: Any, function: Any) -> list[Router]:
    """The routers behind one wrapper made by `torch.compile(backend="compilehub")`, given as `_torch` describes it."""
    if callback is not None and callback not in _subjects:
        target = inspect.unwrap(function)  # torch may have put a function around a module, or around its `__call__`
        target = target.__call__ if isinstance(target, nn.Module) else target
        _subjects[callback] = identity(target, getattr(target, "__self__", None))
    return _plain_routers.setdefault(callback and _subjects[callback], [])
