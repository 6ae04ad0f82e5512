"""One `compile` call's settings, applied to plain functions. It works even where Dynamo cannot be used."""

import functools
import inspect
import types
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import nn

from .. import _pickles, _torch
from .._catalog.request import Request
from .._records.evaluation import DYNAMO, Evaluation
from .._records.log import DecisionLog
from .._records.report import Decision
from .dynamo_controls import disabled_by, is_dynamo_compiling, skip_frame, without_dynamo

if TYPE_CHECKING:
    from .._dynamo.graph_cache import GraphCache

_NO_GRAPH = (
    "it captured no graph, so nothing is compiled. Either the code has no tensor operations, or a graph break, as at "
    "an LSTM or inside a loop, made it skip them; compile the parts on their own"
)


class Mark(NamedTuple):
    """The `_compilehub` attribute of our compiled functions.

    Attributes:
        owner: The id of the function that was given it. `functools.wraps` copies it onto other people's wrappers too.
        plain: The callable that was compiled.
    """

    owner: int
    plain: Callable[..., Any]
    compilation: "Compilation"


class Compilation:
    """One `compile` call: its request, and the graph cache that it shares with wrappers of equal code and options.

    Args:
        make_key: Returns its sharing key. It is asked late, since a module that is being unpickled is still empty.
        module: The module that it compiles, if any.

    Attributes:
        why_no_graph: The report's explanation, for as long as there is no graph.
    """

    def __init__(self, request: Request, make_key: Callable[[], Hashable], module: nn.Module | None = None) -> None:
        self.request = request
        self.module = module
        self.why_no_graph = "It was never called. A framework, or a second compile, may be using the plain model."
        self._make_key = make_key
        self._graph_cache: GraphCache | None = None
        self._started = False
        self._own_log = DecisionLog(request.strict)

    def __reduce__(self) -> tuple[Any, ...]:
        # cloudpickle takes a compiled function apart. `object` makes a key that equals no other.
        return _pickles.reduce("Compilation", self.request, object)

    @property
    def log(self) -> DecisionLog:
        """The record of the graphs that serve it. Before its first call there are none, whatever the cache holds."""
        if self._graph_cache is not None and self._started:
            return self._graph_cache.router.log
        return self._own_log

    @property
    def graph_cache(self) -> "GraphCache":
        """The graph cache that it shares. Preferences that change before the first call still count."""
        from .._dynamo.graph_cache import graph_cache_for  # it imports Dynamo

        if self._graph_cache is None or not (self._started or self._graph_cache.is_current()):
            self._graph_cache = graph_cache_for(self._make_key(), self.request)
        return self._graph_cache

    def start(self) -> DecisionLog:
        """Fix the choice of graph cache, as the first call does. Returns the log."""
        if _torch.dynamo_fault() is None:
            self.graph_cache.router.watch(self.module)
        self._started = True
        return self.log

    def wrap(self, plain: Callable[..., Any], *, now: bool = False) -> Callable[..., Any]:
        """A function that calls `plain` compiled. With `now`, bad keywords raise here, not at the first call."""
        entry = _Entry(self, plain)
        if now and _torch.dynamo_fault() is None:
            entry.compiled_function()

        @functools.wraps(plain)
        def compiled(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling():  # inside a compiled parent, whose graph this joins
                _torch.comptime(_note_absorbed)
                return plain(*args, **kwargs)
            if _torch.is_uncompiled():
                return plain(*args, **kwargs)
            return (entry.settled or entry.call)(*args, **kwargs)

        compiled._compilehub = Mark(id(compiled), plain, self)  # type: ignore[attr-defined]
        for function in (compiled, _Entry.call, without_dynamo.__wrapped__):
            skip_frame(function)
        return compiled

    def give_up(self, target: Callable[..., Any], reason: str, cause: BaseException | None) -> None:
        """Record that `target` runs as plain Python, since Dynamo cannot take it. Under `strict` this raises."""
        frame = getattr(target, "__qualname__", type(target).__name__)
        self.log.record_plain_python(frame, Evaluation(DYNAMO, "trace_failed", reason, cause=cause))

    def note_absorbed(self) -> None:
        """Record that an outer compile has traced through it."""
        self.why_no_graph = "It ran inside another compiled function, whose graphs took it in; see that one's report."


class _Entry:
    """The way from one of our wrappers into Dynamo.

    Calls go through `call`, which explains an empty report, until one has shown what is compiled. From then on the
    wrapper calls `settled` directly. A cloudpickled wrapper's code uses both names.
    """

    def __init__(self, compilation: Compilation, plain: Callable[..., Any]) -> None:
        self.compilation = compilation
        self.settled: Callable[..., Any] | None = None
        self._plain = plain
        self._last_function: Callable[..., Any] | None = None
        self._compiled: Callable[..., Any] = plain
        self._graph_cache: GraphCache | None = None  # the one that `_compiled` was made for

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickles.reduce("_Entry", self.compilation, self._plain)

    def compiled_function(self) -> Callable[..., Any]:
        """The plain function under `torch.compile`. It is made anew if the compilation has another graph cache."""
        graph_cache = self.compilation.graph_cache
        if graph_cache is not self._graph_cache:
            self._compiled = graph_cache.compile_function(self._plain)
            self._graph_cache = graph_cache
        return self._compiled

    def call(self, *args: Any, **kwargs: Any) -> Any:
        function = without_dynamo(_Entry._choose_function)(self)
        self._last_function = function
        result = function(*args, **kwargs)
        without_dynamo(_Entry._settle_if_traced)(self)
        return result

    def _choose_function(self) -> Callable[..., Any]:
        """The function to answer this call: the compiled one, or the plain one where nothing can be compiled."""
        switch = disabled_by()
        if _torch.in_backward() and self._last_function:  # checkpointing's recomputation must save what its forward did
            return self._last_function
        if switch:
            self.compilation.why_no_graph = f"Compilation was switched off by {switch}."
            return self._plain
        self.compilation.start()
        fault = _torch.dynamo_fault()
        if fault is not None:
            self.compilation.give_up(self._plain, str(fault), fault.__cause__)
            self.settled = self._plain
            return self._plain
        self.compilation.why_no_graph = "Its calls raised, or a stance or an export ran them without the hub."
        return self.compiled_function()

    def _settle_if_traced(self) -> None:
        if self._graph_cache is None or disabled_by() or not self._graph_cache.router.supervisor.has_traced:
            return
        if not self.compilation.log.decisions:
            self._warn_of_no_graph()
        self.settled = self._compiled

    def _warn_of_no_graph(self) -> None:
        """Say that Dynamo found nothing to compile. Under `strict` too this only warns, since release 0.1 ran it."""
        self.compilation.why_no_graph = f"Dynamo traced it, and {_NO_GRAPH}."
        decision = Decision(getattr(self._plain, "__qualname__", "the call"), "any")
        self.compilation.log.warn(decision, [Evaluation(DYNAMO, "not_traced", _NO_GRAPH)], "'eager', as plain Python")


def _note_absorbed(context: Any) -> None:
    """Runs while Dynamo traces the wrapper in `Compilation.wrap`, and reads that function's variable `entry`."""
    _torch.traced_local(context, "entry").compilation.note_absorbed()


def uncompiled(target: Any) -> Any:
    """The callable that we or `torch.compile` wrapped, or else `target`."""
    if inspect.ismethod(target):
        function = uncompiled(target.__func__)
        return target if function is target.__func__ else types.MethodType(function, target.__self__)
    mark = getattr(target, "__dict__", {}).get("_compilehub")
    if mark and mark.owner == id(target):
        return mark.plain
    return target if _torch.dynamo_fault() else _torch.uncompiled(target)
