"""`warmup`: compiling a list of calls ahead of serving."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .. import _torch
from .._errors import CompilehubError
from .._records.log import DecisionLog
from .._records.report import Report
from .._tune.tuned import Tuned
from .._util.progress import progress
from .._verify.arguments import copy_arguments
from .._verify.state import Snapshot, state_kept
from .compilation import uncompiled
from .reporting import compilation_of, logs_of, report, wait_for_builds


def warmup(compiled: Any, calls: Iterable[Sequence[Any] | Mapping[str, Any]] = ()) -> Report:
    """Compile `compiled` for each of `calls`, so that serving them later compiles nothing.

    For a tuned model, it also waits until nothing is being built.

    Args:
        compiled: What `compile` or `tune` returned. Warm it up in the modes that it will serve in, such as `no_grad`.
        calls: Tuples of arguments or dicts of keywords, as many as you like: the recompile limit does not apply.

    The model is left as it was: its weights, buffers, caches and gradients, and an optimizer that the call steps. So
    are the arguments and the random state.
    """
    parsed_calls = parse_calls(calls)
    with warming(compiled) as logs:
        if parsed_calls:
            _make_calls(compiled, parsed_calls, logs)
        wait_for_builds(compiled)
    return report(compiled)


def _make_calls(compiled: Any, calls: Sequence["Call"], logs: Sequence[DecisionLog]) -> None:
    is_tuned = isinstance(compilation_of(compiled), Tuned)
    with (
        leaving_state(compiled, calls),
        progress("is warming up", 2 * len(calls)) as begin,
        torch.set_grad_enabled(torch.is_grad_enabled() and not is_tuned),
    ):
        # A later, more general graph may take over an earlier shape, and its backend may build per shape.
        for label in ("", "again"):
            for call in calls:
                begin(label)
                call(compiled)
            graph_count = sum(len(log.decisions) for log in logs)
            if graph_count < 2:
                break


@dataclass(frozen=True)
class Call:
    """One of the user's calls."""

    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def __call__(self, model: Callable[..., Any]) -> Any:
        """Make the call of `model`, on copies of the arguments."""
        return self.with_copies()(model)

    def with_copies(self) -> Callable[[Any], Any]:
        """A function that makes the call once, on copies that are made now."""
        args = copy_arguments(dict(enumerate(self.args))).values()
        kwargs = copy_arguments(self.kwargs)
        return lambda model: model(*args, **kwargs)


@contextlib.contextmanager
def leaving_state(compiled: Any, calls: Sequence[Call], *others: Any) -> Iterator[Snapshot]:
    """A context that puts back the state of the model, of the modules among the calls' arguments, and of `others`."""
    values = _torch.leaves([(call.args, call.kwargs) for call in calls])
    modules = [value for value in values if isinstance(value, torch.nn.Module)]
    with state_kept(*map(uncompiled, (compiled, *modules, *others)), weights=True) as snapshot:
        yield snapshot
        has_lost_weights = snapshot.lost_weights()
    if has_lost_weights:
        problem = "the calls changed the weights, which are sharded or too large to have been copied"
        remedy = "make them before you load the checkpoint, or compile the model and not the whole step"
        warnings.warn(f"{problem}; {remedy}", stacklevel=5)


def parse_calls(calls: Any) -> list[Call]:
    """The `calls` argument of `warmup`, `measure` or `tune`, checked. A lone tensor is a call's only argument."""
    if isinstance(calls, torch.Tensor | Mapping) or not isinstance(calls, Iterable):
        raise CompilehubError("calls must be a list of argument tuples or keyword dicts, such as [(x,), (y,)]")
    parsed = []
    for number, call in enumerate(calls):
        arguments = (call,) if isinstance(call, torch.Tensor) else call
        if not isinstance(arguments, tuple | list | Mapping):
            raise CompilehubError(f"call {number} is a {type(call).__name__}; pass a tuple of arguments or a dict")
        parsed.append(Call((), arguments) if isinstance(arguments, Mapping) else Call(arguments, {}))
    return parsed


@contextlib.contextmanager
def warming(compiled: Any) -> Iterator[list[DecisionLog]]:
    """A context in which compiles of `compiled` count toward no limit, and backends are in their warm-up contexts."""
    logs = logs_of(compiled, start=True)
    with contextlib.ExitStack() as stack:
        for log in logs:
            stack.enter_context(log.warmup.entered())
        yield logs
