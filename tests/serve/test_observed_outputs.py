"""Hooks, `retain_grad` and `autograd.grad` on an output see what a gradient of a gradient brings it."""

import copy
import weakref

import pytest
import torch
from torch import nn

import compilehub


class Critic(nn.Module):
    def __init__(self, returns_features):
        super().__init__()
        self.returns_features = returns_features
        self.first = nn.Linear(3, 3)
        self.second = nn.Linear(3, 3)

    def forward(self, x):
        early = self.first(x).tanh()
        late = self.second(early).sin()
        score = (late * late).sum(-1).sigmoid()
        return (score, late, early) if self.returns_features else (score,)


def with_penalty(outputs, target):
    (slope,) = torch.autograd.grad(outputs[0].sum(), target, create_graph=True)
    return outputs[0].sum() + 50 * slope.square().sum()


def asked_for(model, x):
    outputs = model(x)
    return torch.autograd.grad(with_penalty(outputs, x), outputs)


def retained(model, x):
    outputs = model(x)
    total = with_penalty(outputs, outputs[-1] if len(outputs) > 1 else x)
    for output in outputs:
        output.retain_grad()
    total.backward()
    return [output.grad for output in outputs]


def halved(model, x):
    outputs = model(x)
    for output in outputs:
        output.register_hook(lambda gradient: gradient / 2)
    with_penalty(outputs, x).backward()


def of_third_order(model, x):
    outputs = model(x)
    (slope,) = torch.autograd.grad(with_penalty(outputs, x), outputs[-1], create_graph=True)
    return torch.autograd.grad(slope.square().sum(), [x, outputs[-1]])


@pytest.mark.parametrize("returns_features", [False, True])
@pytest.mark.parametrize("use", [asked_for, retained, halved, of_third_order])
def test_an_output_gets_its_second_order_gradient(use, returns_features):
    plain = Critic(returns_features).double()
    compiled = compilehub.compile(copy.deepcopy(plain), backend="aot_eager", strict=True)
    x = torch.randn(4, 3, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(use(compiled, x), use(plain, x))
    torch.testing.assert_close(*([each.grad for each in model.parameters()] for model in (compiled, plain)))
    (decision,) = compilehub.report(compiled).graphs
    assert decision.backend == "aot_eager" and decision.calls


def test_the_hook_of_an_output_that_is_gone_is_not_skipped_silently():
    compiled = compilehub.compile(Critic(returns_features=True), backend="aot_eager", strict=True)
    x = torch.randn(4, 3, requires_grad=True)
    score, late, _ = compiled(x)
    late.register_hook(lambda gradient: gradient / 2)
    reference = weakref.ref(late)
    del late
    if reference() is not None:
        pytest.skip("this torch keeps the tensor alive")
    total = with_penalty([score], x)
    with pytest.raises(compilehub.CompilehubError, match="keep that output"):
        total.backward()
