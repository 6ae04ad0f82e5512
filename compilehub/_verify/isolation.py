"""Putting back what extra calls of a model change: buffers, gradients and the random state."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import nn

from .. import _torch
from .._catalog.hardware import device_module
from .compare import identical

_PLAIN = (type(None), bool, int, float, str, tuple, torch.Tensor)


@contextlib.contextmanager
def same_random_state(devices: Iterable[torch.device]) -> Iterator[None]:
    """Put back afterwards the random state of the CPU and of `devices`. That replays other threads' draws."""
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        for device in devices:
            if hasattr(module := device_module(device.type), "get_rng_state"):
                stack.callback(module.set_rng_state, module.get_rng_state(device), device)
        yield


def modules_of(plain: Any) -> list[nn.Module]:
    """The modules that an uncompiled callable runs, as far as that can be told without calling it."""
    owners = [plain, getattr(plain, "__self__", None)]
    if code := getattr(plain, "__code__", None):  # a function may reach its models through its closure or globals
        owners += [plain.__globals__.get(name) for name in code.co_names]
        for cell in plain.__closure__ or ():
            with contextlib.suppress(ValueError):
                owners.append(cell.cell_contents)
    return list({part: None for owner in owners if isinstance(owner, nn.Module) for part in owner.modules()})


@contextlib.contextmanager
def state_kept(*callables: Any, attributes: bool = False) -> Iterator[None]:
    """Put back afterwards the buffers, gradients and random state that calls of uncompiled `callables` change.

    With `attributes`, a tensor that a module holds as a plain attribute counts as a buffer.
    """
    modules = {module: _ModuleState(module, attributes) for plain in callables for module in modules_of(plain)}
    parameters = {p: p.grad for module in modules for p in module.parameters(recurse=False)}
    gradients = {p: _saved(grad) for p, grad in parameters.items() if grad is not None}
    try:
        with same_random_state({parameter.device for parameter in parameters}):
            yield
    finally:
        for state in modules.values():
            state.restore()
        for parameter, grad in parameters.items():  # a compiled training step may call backward()
            parameter.grad = grad
            if grad is not None:
                _put_back(grad, gradients[parameter])


class _ModuleState:
    """A module's buffers, and the plain attributes that may describe them, such as the length of a cached table."""

    def __init__(self, module: nn.Module, attributes: bool) -> None:
        self._module, self._live, self._with_attributes = module, _torch.members_of(module)[1], attributes
        self._buffers, self._tensors = dict(self._live), self._held()
        self._values = {name: _saved(t) for name, t in self._tensors.items() if not nn.parameter.is_lazy(t)}
        self._attributes = {name: value for name, value in vars(module).items() if isinstance(value, _PLAIN)}

    def _held(self) -> dict[str, torch.Tensor]:
        held = {**(vars(self._module) if self._with_attributes else {}), **self._live}
        return {name: value for name, value in held.items() if isinstance(value, torch.Tensor)}

    def restore(self) -> None:
        held = self._held()
        changes = [held.get(name) is not self._tensors.get(name) for name in {*held, *self._tensors}]
        changes += [_put_back(self._tensors[name], before) for name, before in self._values.items()]
        if any(changes):
            for name in held.keys() - self._tensors.keys():
                vars(self._module).pop(name, None)
            self._live.update(self._buffers)
            vars(self._module).update(self._attributes)


def _saved(tensor: torch.Tensor) -> torch.Tensor:
    """A copy on the CPU. On a lazy device a clone shares its source's buffer, which an in-place change gives away."""
    stays = tensor.is_meta or type(tensor) is not torch.Tensor
    return tensor.detach().to(tensor.device if stays else "cpu", copy=True)


def _put_back(tensor: Any, before: torch.Tensor) -> bool:
    """Give `tensor` its former values, and say whether they had changed."""
    # A needless write would count as a change, and a frozen model would be built again.
    if tensor.is_meta or identical(tensor.detach().to(before.device), before):
        return False
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        (tensor if tensor.shape == before.shape else tensor.resize_(before.shape)).copy_(before)
    return True
