"""Trying made-up or altered values on the host. On a GPU a bad one is a device assert, which ends all use of it."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import torch

from .. import _torch

_CHECKING_VALUES = ("_assert_async", "binary_cross_entropy")
_CHECKING_PROBABILITIES = ("bernoulli", "multinomial", "poisson")
_TAKING_POSITIONS = re.compile(
    "index|embedding|gather|scatter|take|put_?$|one_hot|nll_loss|cross_entropy_loss|margin_loss|unpool|repeat_interleave"
)


def checked_on_host(model: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> contextlib.AbstractContextManager[Any]:
    """The context for calling the plain `model` on `inputs`, in which a bad index raises before it is launched."""
    is_on_cpu = all(tensor.is_cpu for tensor in (*inputs, *model.parameters()))
    return contextlib.nullcontext() if is_on_cpu else HostChecks()


class HostChecks(_torch.OperatorMode):
    """A mode that runs each assert, and each operator that takes positions, on the CPU first."""

    def handle(self, call: _torch.OperatorCall) -> Any:
        with contextlib.suppress(NotImplementedError):  # the CPU lacks this one
            if call.name in _CHECKING_VALUES:
                call.map_tensors(lambda tensor: tensor.to("cpu", copy=True)).run()
            elif call.name in _CHECKING_PROBABILITIES:
                call.map_tensors(torch.Tensor.cpu).replace(generator=torch.Generator()).run()
            elif _takes_positions(call):
                call.map_tensors(lambda tensor: _stand_in(tensor, call.written)).run()
        return call.run()


def _takes_positions(call: _torch.OperatorCall) -> bool:
    if call.is_higher_order or call.operator.namespace != "aten" or not _TAKING_POSITIONS.search(call.name):
        return False
    return not all(map(torch.is_floating_point, call.tensors))


def _stand_in(tensor: torch.Tensor, written: Sequence[torch.Tensor]) -> torch.Tensor:
    """A tensor on the CPU. Floats are no positions, so one zero stands for all of a table's."""
    if not tensor.is_floating_point() or tensor.dim() == 0 or tensor.numel() == 1:
        return tensor.to("cpu", copy=True)
    zeros = torch.zeros((), dtype=tensor.dtype, device="cpu").expand(tensor.shape)
    return zeros.contiguous() if any(tensor is each for each in written) else zeros
