"""`warmup`: compiling a list of calls ahead of serving, and leaving no trace of them."""

import contextlib
import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from ._compilation import dynamo_fault, uncompiled
from ._errors import CompilehubError
from ._journal import Journal
from ._progress import progress
from ._report import Report
from ._reporting import journals_of, report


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
    with warming(compiled) as journals, _state_kept(compiled), progress("is warming up", len(calls)) as begin:
        # A later, more general graph may take over an earlier shape, and its backend may build per shape.
        for again in (False, True):
            for call in calls:
                begin("") if not again else None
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
    from ._tensors import copy_aliased

    with torch.inference_mode(value.is_inference()), torch.no_grad():
        twin = copy_aliased([value])[0]
    if value.requires_grad:
        twin = twin.requires_grad_() if value.is_leaf else twin.requires_grad_().clone()
    vars(twin).update(vars(value))
    return twin


@contextlib.contextmanager
def _state_kept(compiled: Any) -> Iterator[None]:
    plain = compiled if isinstance(compiled, nn.Module) else uncompiled(compiled)
    owners = [plain, getattr(plain, "__self__", None)]
    if code := getattr(plain, "__code__", None):  # a function may reach its models through its closure or globals
        owners += [plain.__globals__.get(name) for name in code.co_names]
        for cell in plain.__closure__ or ():
            with contextlib.suppress(ValueError):
                owners.append(cell.cell_contents)
    modules = {part: None for owner in owners if isinstance(owner, nn.Module) for part in owner.modules()}
    buffers = [
        (module, name, buffer, buffer.detach().clone())
        for module in modules
        for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False)
        if not nn.parameter.is_lazy(buffer)
    ]
    parameters = {p: p.grad for module in modules for p in module.parameters(recurse=False)}
    gradients = {p: grad.clone() for p, grad in parameters.items() if grad is not None}
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    try:
        with contextlib.ExitStack() as stack:
            if dynamo_fault() is None:
                from ._trial import same_random_state

                stack.enter_context(same_random_state(accelerator.type if accelerator else "cpu", None))
            yield
    finally:
        for module, name, buffer, before in buffers:
            setattr(module, name, buffer)
            _put_back(buffer, before)
        for parameter, grad in parameters.items():  # a compiled training step may call backward()
            parameter.grad = grad
            if grad is not None:
                _put_back(grad, gradients[parameter])


def _put_back(tensor: torch.Tensor, before: torch.Tensor) -> None:
    # A needless write would count as a change, and a frozen model would be built again.
    if not tensor.is_meta and not torch.equal(tensor, before):
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            tensor.copy_(before)
