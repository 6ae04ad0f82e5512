"""The outputs whose gradients the user looks at, by a hook, `retain_grad` or `autograd.grad`.

For a gradient that can be differentiated, eager runs the forward again, and so has its own copy of each output. What a
later backward brings to such a copy belongs to the tensor that the user holds, so it is handed over.
"""

import weakref
from typing import Any

import torch

from .. import _torch
from .._errors import CompilehubError


class Observer:
    """Tells whether a tensor's gradient is looked at. It does not keep the tensor alive."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = weakref.ref(tensor)
        self.hooks = _torch.gradient_hooks_of(tensor)

    def is_observed(self) -> bool:
        tensor = self.tensor()
        if self.hooks or tensor is None:
            return bool(self.hooks)
        return tensor.retains_grad or any(each is tensor for each in _torch.inputs_of_running_backwards())


class Handover:
    """The way from eager's copy of one output to the user's tensor.

    Args:
        output: The user's tensor, or None if it is gone or has been changed in place.
    """

    def __init__(self, observer: Observer, output: torch.Tensor | None) -> None:
        self._observer = observer
        self._output = output
        self._gradients: list[torch.Tensor] = []
        self._node: Any = None
        self._has_edge = False

    def deliver_at(self, source: torch.Tensor) -> torch.Tensor:
        """An input that the copy is computed from, with an edge to the user's tensor. Its node runs later."""
        linked: torch.Tensor = _Deliver.apply(self._gradients, source, self._output)
        self._has_edge = self._output is not None
        self._output = None
        self._node = linked.grad_fn
        return linked

    def take_from(self, copy: torch.Tensor) -> None:
        """Take each gradient that reaches the copy while the user's tensor is observed."""
        slot = copy.output_nr

        def take(gradients: tuple[Any, ...]) -> tuple[Any, ...] | None:
            if gradients[slot] is None or not self._observer.is_observed():
                return None
            if not _torch.is_reached_by_backward(self._node):  # this is eager's first backward, which ends above it
                return None
            if not self._has_edge:
                self._require_no_hook()
                return None
            self._gradients.append(gradients[slot])
            return (*gradients[:slot], None, *gradients[slot + 1 :])

        if copy.grad_fn:
            copy.grad_fn.register_prehook(take)

    def _require_no_hook(self) -> None:
        if self._observer.hooks:
            problem = "a gradient of a gradient has to pass the hook of an output that is gone or was changed in place"
            raise CompilehubError(f'{problem}; keep that output as it is, or compile that part with backend="eager"')


class _Deliver(torch.autograd.Function):
    """The identity on `source`, whose backward gives `output` the gradient that has been taken for it."""

    @staticmethod
    def forward(ctx: Any, taken: list[torch.Tensor], source: torch.Tensor, output: Any) -> torch.Tensor:
        ctx.set_materialize_grads(False)
        ctx.taken = taken
        return source.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        return None, gradient, ctx.taken.pop() if ctx.taken else None
