"""`warmup`: compiling a list of calls ahead of serving."""

import contextlib
import functools
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .. import _torch
from .._errors import CompilehubError
from .._records.log import DecisionLog
from .._records.report import Report
from .._util.progress import progress
from .._verify.arguments import copy_arguments
from .._verify.state import state_kept
from .compilation import uncompiled
from .reporting import logs_of, report


def warmup(compiled: Any, calls: Iterable[Sequence[Any] | Mapping[str, Any]]) -> Report:
    """Compile `compiled` for each of `calls`, so that serving them later compiles nothing.

    Args:
        compiled: What `compile` returned. Warm it up in the modes that it will serve in, such as `torch.no_grad()`.
        calls: Tuples of arguments or dicts of keywords, as many as you like: the recompile limit does not apply.

    The model is left as it was: its weights, buffers, caches and gradients, and an optimizer that the call steps. So
    are the arguments and the random state.
    """
    listed = parse_calls(calls)
    given = [value for call in listed for value in _torch.leaves(call.args) if isinstance(value, torch.nn.Module)]
    callables = [uncompiled(each) for each in (compiled, *given)]
    with (
        warming(compiled) as logs,
        state_kept(*callables, weights=True) as snapshot,
        progress("is warming up", 2 * len(listed)) as begin,
    ):
        # A later, more general graph may take over an earlier shape, and its backend may build per shape.
        for label in ("", "again"):
            for call in listed:
                begin(label)
                call(compiled)
            if sum(len(log.decisions) for log in logs) < 2:
                break
        has_lost_weights = snapshot.lost_weights()
    if has_lost_weights:
        problem = "the calls of warmup changed the weights, which are sharded or too large to have been copied"
        remedy = "warm up before you load the checkpoint, or compile the model and not the whole step"
        warnings.warn(f"{problem}; {remedy}", stacklevel=2)
    return report(compiled)


def parse_calls(calls: Any) -> list[functools.partial[Any]]:
    """For each of the user's calls, a function that makes that call of a model, on copies of the arguments."""
    if isinstance(calls, torch.Tensor | Mapping) or not isinstance(calls, Iterable):
        raise CompilehubError("calls must be a list of argument tuples or keyword dicts, such as [(x,), (y,)]")
    calls = [(call,) if isinstance(call, torch.Tensor) else call for call in calls]
    for number, call in enumerate(calls):
        if not isinstance(call, tuple | list | Mapping):
            raise CompilehubError(f"call {number} is a {type(call).__name__}; pass a tuple of arguments or a dict")

    def make(call: Any, model: Any) -> Any:
        if isinstance(call, Mapping):
            return model(**copy_arguments(call))
        return model(*copy_arguments(dict(enumerate(call))).values())

    return [functools.partial(make, call) for call in calls]


@contextlib.contextmanager
def warming(compiled: Any) -> Iterator[list[DecisionLog]]:
    """A warm-up of `compiled`: compiles count toward no limit, and backends are in their warm-up contexts."""
    logs = logs_of(compiled, start=True)
    with contextlib.ExitStack() as stack:
        for log in logs:
            stack.enter_context(log.warmup.entered())
        yield logs
