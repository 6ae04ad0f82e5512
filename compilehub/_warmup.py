"""`warmup`: compiling a list of calls ahead of serving, and leaving no trace of them."""

import contextlib
import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from ._compilation import uncompiled
from ._errors import CompilehubError
from ._journal import Journal
from ._progress import progress
from ._report import Report
from ._reporting import journals_of, report
from ._state import state_kept
from ._tensors import copy_aliased


def warmup(compiled: Any, calls: Iterable[Sequence[Any] | Mapping[str, Any]]) -> Report:
    """Compile `compiled` for each of `calls`, so that serving them later compiles nothing.

    Args:
        compiled: What `compile` returned. Warm it up in the modes that it will serve in, such as `torch.no_grad()`.
        calls: Tuples of arguments or dicts of keywords, as many as you like: the recompile limit does not apply.

    Buffers, gradients, the arguments and the random state are left as they were.
    """
    if isinstance(calls, torch.Tensor | Mapping) or not isinstance(calls, Iterable):
        raise CompilehubError("calls must be a list of argument tuples or keyword dicts, such as [(x,), (y,)]")
    calls = [(call,) if isinstance(call, torch.Tensor) else call for call in calls]
    for number, call in enumerate(calls):
        if not isinstance(call, tuple | list | Mapping):
            raise CompilehubError(f"call {number} is a {type(call).__name__}; pass a tuple of arguments or a dict")
    with (
        warming(compiled) as journals,
        state_kept(uncompiled(compiled)),
        progress("is warming up", 2 * len(calls)) as begin,
    ):
        # A later, more general graph may take over an earlier shape, and its backend may build per shape.
        for label in ("", "again"):
            for call in calls:
                begin(label)
                arguments = _copied(call)
                compiled(**arguments) if isinstance(arguments, Mapping) else compiled(*arguments)
            if sum(len(journal.decisions) for journal in journals) < 2:
                break
    return report(compiled)


@contextlib.contextmanager
def warming(compiled: Any) -> Iterator[list[Journal]]:
    """Inside, compiles are expected: they count toward no limit, and backends are in their warm-up contexts."""
    journals = journals_of(compiled, start=True)
    with contextlib.ExitStack() as stack:
        for journal in journals:
            stack.enter_context(journal.warm_up())
        yield journals


def _copied(value: Any) -> Any:
    """The call may change its arguments. Layouts and marks such as `mark_dynamic`'s are kept, as Dynamo guards them."""
    if isinstance(value, tuple | list) and type(value) in (tuple, list):
        return type(value)(map(_copied, value))
    if isinstance(value, Mapping):
        result: Any = copy.copy(value) if isinstance(value, dict) else dict(value)
        result.update({key: _copied(item) for key, item in value.items()})
        return result
    if type(value) is not torch.Tensor or value.layout != torch.strided:
        return value
    with torch.inference_mode(value.is_inference()), torch.no_grad():
        twin = copy_aliased([value])[0]
    if value.requires_grad:
        twin = twin.requires_grad_() if value.is_leaf else twin.requires_grad_().clone()
    vars(twin).update(vars(value))
    return twin
