"""The router: the one Dynamo backend behind compilehub."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import GraphModule

from .. import _torch
from .._builds import builds
from .._catalog.request import Request, make_request
from .._graphs.graph import capture
from .._records.journal import Journal
from .._serve import tuning
from .._serve.lineup import Lineup
from .._serve.server import Server
from .frames import Supervisor


class Router:
    def __init__(self, request: Request) -> None:
        self.__name__ = "compilehub"
        self.request = request
        self.journal = Journal(request.strict)
        self.supervisor = Supervisor(self.journal, bool(request.torch_kwargs.get("fullgraph")))
        self._servers: weakref.WeakSet[Server] = weakref.WeakSet()
        _routers.add(self)

    def __call__(self, module: GraphModule, example_inputs: Sequence[Any], **ignored: Any) -> Callable[..., Any]:
        _torch.call_on_reset(_Reset)
        lineup = Lineup(capture(module, example_inputs), self.request, self.journal)
        tuning.recall(lineup, example_inputs)
        lineup.build_while_tracing(module, example_inputs)
        self._servers.add(server := Server(lineup))
        return server.serve

    def __reduce__(self) -> tuple[Any, ...]:
        return Router, (self.request,)

    def __deepcopy__(self, memo: Any) -> "Router":
        return self

    def release(self) -> None:
        """Free the graphs, which Dynamo holds in a cycle that the garbage collector cannot see."""
        for code in self.supervisor.entries.values():
            _torch.drop_graphs(code)
        for server in list(self._servers):
            server.release()


class _Reset:
    @staticmethod
    def reset() -> None:
        for router in list(_routers):
            router.journal.clear()
            router.supervisor.clear()
        for compiler in list(builds.resettable.values()):
            compiler.reset()


_routers: weakref.WeakSet[Router] = weakref.WeakSet()
plain_routers: list[Router] = []  # those behind torch.compile(backend="compilehub")


def dynamo_backend(module: GraphModule, example_inputs: Sequence[Any], **keywords: Any) -> Callable[..., Any]:
    """What `torch.compile(backend="compilehub")` calls."""
    request = make_request(mode=keywords.get("mode"), options=keywords.get("options"))
    router = next((router for router in plain_routers if router.request == request), None)
    if router is None:
        plain_routers.append(router := Router(request))
    return router(module, example_inputs)
