"""Putting back what extra calls of a model change: buffers, gradients and the random state."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import nn

from .._catalog.hardware import device_module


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
def state_kept(plain: Any) -> Iterator[None]:
    """Put back afterwards the buffers, gradients and random state that calls of `plain` change."""
    modules = modules_of(plain)
    buffers = [
        (module, name, buffer, _saved(buffer))
        for module in modules
        for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False)
        if not nn.parameter.is_lazy(buffer)
    ]
    parameters = {p: p.grad for module in modules for p in module.parameters(recurse=False)}
    gradients = {p: _saved(grad) for p, grad in parameters.items() if grad is not None}
    try:
        with same_random_state({parameter.device for parameter in parameters}):
            yield
    finally:
        for module, name, buffer, before in buffers:
            setattr(module, name, buffer)
            _put_back(buffer, before)
        for parameter, grad in parameters.items():  # a compiled training step may call backward()
            parameter.grad = grad
            if grad is not None:
                _put_back(grad, gradients[parameter])


def _saved(tensor: torch.Tensor) -> torch.Tensor:
    """A copy on the CPU. On a lazy device a clone shares its source's buffer, which an in-place change gives away."""
    stays = tensor.is_meta or type(tensor) is not torch.Tensor
    return tensor.detach().to(tensor.device if stays else "cpu", copy=True)


def _put_back(tensor: torch.Tensor, before: torch.Tensor) -> None:
    # A needless write would count as a change, and a frozen model would be built again.
    if not tensor.is_meta and not torch.equal(tensor.to(before.device), before):
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            tensor.copy_(before)
