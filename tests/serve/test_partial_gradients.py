"""Backwards that ask for only some inputs, or for a batch of gradients, give what eager gives."""

import copy

import pytest
import torch
from torch import nn

import compilehub


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Linear(4, 4)
        self.first = nn.Linear(4, 2)
        self.second = nn.Linear(4, 1)

    def forward(self, x):
        hidden = self.trunk(x).tanh()
        return self.first(hidden), self.second(hidden)


def one_head_and_then_the_other(model, x):
    first, second = model(x)
    first.sum().backward(inputs=[model.first.weight])
    second.sum().backward()
    return [each.grad for each in model.parameters()]


def through_the_trunk_twice(model, x):
    first, second = model(x)
    found = torch.autograd.grad(first.sum(), [model.trunk.weight])
    with pytest.raises(RuntimeError, match="a second time"):
        second.sum().backward()
    first, second = model(x)
    found += torch.autograd.grad(first.sum(), [model.first.weight])
    return found + torch.autograd.grad(second.sum(), [x])


def batched(model, x):
    given = torch.arange(30.0).view(5, 3, 2), torch.ones(5, 3, 1)
    return torch.autograd.grad(model(x), x, given, is_grads_batched=True)


def under_vmap(model, x):
    first, _ = model(x)
    return torch.vmap(lambda given: torch.autograd.grad(first, x, given))(torch.arange(30.0).view(5, 3, 2))


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
@pytest.mark.parametrize("use", [one_head_and_then_the_other, through_the_trunk_twice, batched, under_vmap])
def test_eager_gives_what_the_compiled_backward_cannot(backend, use):
    plain = TwoHeads()
    compiled = compilehub.compile(copy.deepcopy(plain), backend=backend, strict=True)
    x = torch.randn(3, 4, requires_grad=True)
    torch.testing.assert_close(use(compiled, x), use(plain, x))
    (decision,) = compilehub.report(compiled).graphs
    assert decision.backend == backend and decision.calls
    assert set(decision.uncovered) == {"backward"}


@pytest.mark.parametrize("use", [batched, under_vmap])
def test_a_batch_of_gradients_through_buffers_and_a_function(use):
    class Normalized(TwoHeads):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(4)

        def forward(self, x):
            return super().forward(Reversal.apply(self.norm(x)))

    plain = Normalized()
    compiled = compilehub.compile(copy.deepcopy(plain), backend="aot_eager", strict=True)
    x = torch.randn(3, 4, requires_grad=True)
    torch.testing.assert_close(use(compiled, x), use(plain, x))
    torch.testing.assert_close(compiled.state_dict(), plain.state_dict())
    assert compilehub.report(compiled).graphs[0].uncovered == {"backward": 1}


@pytest.mark.parametrize(("max_norm", "backend"), [(None, "aot_eager"), (1.0, "eager")])
@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_a_sparse_gradient_stays_sparse(max_norm, backend):
    table = nn.Embedding(4, 2, sparse=True, max_norm=max_norm)
    compiled = compilehub.compile(lambda ids: table(ids).square().sum(), backend="aot_eager")
    compiled(torch.tensor([1, 2])).backward()
    assert table.weight.grad.is_sparse
    assert [graph.backend for graph in compilehub.report(compiled).graphs] == [backend]


@pytest.mark.parametrize("used", [[0], [1], [2], [0, 1, 2, 3]])
def test_a_tensor_that_is_returned_several_times(used):
    def repeats(x, y):
        first = -x
        second = first.add_(y)
        return first, x.sin(), second, first.mul_(3)

    inputs = [torch.randn(3, requires_grad=True) for _ in range(2)]
    compiled = compilehub.compile(repeats, backend="aot_eager", strict=True)
    for _ in range(2):
        losses = [sum(each[index].square().sum() for index in used) for each in (compiled(*inputs), repeats(*inputs))]
        torch.testing.assert_close(*(torch.autograd.grad(loss, inputs, allow_unused=True) for loss in losses))
    assert [(graph.backend, graph.calls) for graph in compilehub.report(compiled).graphs] == [("aot_eager", 2)]
