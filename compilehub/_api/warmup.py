"""`warmup`: compiling a list of calls ahead of serving."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
    parsed_calls = parse_calls(calls)
    plain_callables = [uncompiled(each) for each in (compiled, *_modules_passed(parsed_calls))]
    with (
        warming(compiled) as logs,
        state_kept(*plain_callables, weights=True) as snapshot,
        progress("is warming up", 2 * len(parsed_calls)) as begin,
    ):
        # A later, more general graph may take over an earlier shape, and its backend may build per shape.
        for label in ("", "again"):
            for call in parsed_calls:
                begin(label)
                call(compiled)
            graph_count = sum(len(log.decisions) for log in logs)
            if graph_count < 2:
                break
        has_lost_weights = snapshot.lost_weights()
    if has_lost_weights:
        problem = "the calls of warmup changed the weights, which are sharded or too large to have been copied"
        remedy = "warm up before you load the checkpoint, or compile the model and not the whole step"
        warnings.warn(f"{problem}; {remedy}", stacklevel=2)
    return report(compiled)


def _modules_passed(calls: list[functools.partial[Any]]) -> list[torch.nn.Module]:
    """The modules among the calls' arguments, whose state a warm-up must keep too."""
    values = _torch.leaves([call.args for call in calls])
    return [value for value in values if isinstance(value, torch.nn.Module)]


def parse_calls(calls: Any) -> list[functools.partial[Any]]:
    """For each of the user's calls, a function that makes that call of a model, on copies of the arguments."""
    if isinstance(calls, torch.Tensor | Mapping) or not isinstance(calls, Iterable):
        raise CompilehubError("calls must be a list of argument tuples or keyword dicts, such as [(x,), (y,)]")
    parsed = []
    for number, call in enumerate(calls):
        arguments = (call,) if isinstance(call, torch.Tensor) else call
        if not isinstance(arguments, tuple | list | Mapping):
            raise CompilehubError(f"call {number} is a {type(call).__name__}; pass a tuple of arguments or a dict")
        parsed.append(functools.partial(_call_on_copies, arguments))
    return parsed


def _call_on_copies(arguments: Sequence[Any] | Mapping[str, Any], model: Callable[..., Any]) -> Any:
    if isinstance(arguments, Mapping):
        return model(**copy_arguments(arguments))
    copies_by_position = copy_arguments(dict(enumerate(arguments)))
    return model(*copies_by_position.values())


@contextlib.contextmanager
def warming(compiled: Any) -> Iterator[list[DecisionLog]]:
    """A context in which compiles of `compiled` count toward no limit, and backends are in their warm-up contexts."""
    logs = logs_of(compiled, start=True)
    with contextlib.ExitStack() as stack:
        for log in logs:
            stack.enter_context(log.warmup.entered())
        yield logs
