"""A method that checkpoints calls of its model: the forward and its repeat in the backward run the same code."""

import copy

import pytest
import torch
from small_models import backend_calls
from torch import nn
from torch.utils.checkpoint import checkpoint

import compilehub

X = torch.arange(12.0).view(3, 4).div(12).requires_grad_()


class Product(nn.Module):
    def __init__(self):
        super().__init__()
        self.left = nn.Linear(4, 4)
        self.right = nn.Linear(4, 4)

    def forward(self, x):
        return self.left(x) * self.right(x)

    def step(self, x):
        return self(x)

    def of_self(self, x, reentrant):
        return self(x) + checkpoint(self, x, use_reentrant=reentrant)

    def of_method(self, x, reentrant):
        return self(x) + checkpoint(self.step, x, use_reentrant=reentrant)

    def with_backward(self, x, reentrant):
        checkpoint(self, x, use_reentrant=reentrant).sum().backward()
        return self(x)

    @torch.inference_mode()
    def predict(self, x):
        return self(x), type(self)


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("method", ["of_self", "of_method", "with_backward"])
def test_a_method_that_checkpoints_its_model_gives_eagers_gradients(method, reentrant):
    plain = Product()
    fast = compilehub.compile(copy.deepcopy(plain), backend="aot_eager")
    for model in (plain, fast):
        getattr(model, method)(X, reentrant).sum().backward()
    torch.testing.assert_close(gradients(fast), gradients(plain))
    assert backend_calls(fast, "aot_eager") == 1  # the call outside the checkpoint
    assert compilehub.report(fast).notes[0].startswith(f"{method}()")


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_method_that_its_caller_checkpoints_gives_eagers_gradients(reentrant):
    plain = Product()
    fast = compilehub.compile(copy.deepcopy(plain), backend="aot_eager")
    for model in (plain, fast):
        checkpoint(model.of_self, X, False, use_reentrant=reentrant).sum().backward()
    torch.testing.assert_close(gradients(fast), gradients(plain))
    assert compilehub.report(fast).notes[0].startswith("of_self()")


def test_inference_mode_is_not_taken_for_checkpointing():
    fast = compilehub.compile(Product(), backend="aot_eager")
    fast.predict(X)
    assert backend_calls(fast, "aot_eager") == 1
