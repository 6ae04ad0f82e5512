"""What happens around a training graph: writes before its backward, and errors after its updates."""

import copy

import pytest
import torch
from torch import nn

import compilehub

pytestmark = pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
WRITES = [lambda x: x.zero_(), lambda x: x.data.zero_(), lambda x: x.numpy().fill(0)]


def calls_of(compiled, backend):
    (graph,) = compilehub.report(compiled).graphs
    assert graph.backend == backend
    return graph.calls


@pytest.mark.parametrize("loss", [lambda w, x: (x / 4 * w).sum(), lambda w, x: (w @ x.t().clone()).sum()])
def test_an_input_that_eager_does_not_save_may_be_overwritten(backend, loss):
    compiled = compilehub.compile(loss, backend=backend, strict=True)
    for write in WRITES:
        w, x = torch.randn(3, 5, requires_grad=True), torch.randn(3, 5)
        losses = compiled(w, x), loss(w, x)
        write(x)
        torch.testing.assert_close(*(torch.autograd.grad(each, w) for each in losses))
    assert calls_of(compiled, backend) == len(WRITES)


def test_one_that_eager_saves_may_not(backend):
    w, x = torch.randn(3, requires_grad=True), torch.randn(3)
    loss = compilehub.compile(lambda w, x: (x * w).sum(), backend=backend, strict=True)(w, x)
    x.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_skipped_batch_leaves_eagers_statistics(backend):
    def loss(model, x, labels):
        return nn.functional.cross_entropy(model(x), labels)

    model, x = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)), torch.randn(3, 4)
    plain, compiled = copy.deepcopy(model), compilehub.compile(loss, backend=backend, strict=True)
    for step, own in ((compiled, model), (loss, plain)):
        step(own, x, torch.tensor([0, 1, 2])).backward()
        with pytest.raises(IndexError):
            step(own, x, torch.tensor([0, 1, 9]))
        step(own, x, torch.tensor([0, 1, 3])).backward()
    torch.testing.assert_close(model.state_dict(), plain.state_dict())
    assert calls_of(compiled, backend) == 2


def test_a_failed_assert_is_an_assertion_error(backend):
    names = {}
    exec("def doubled(x): assert x.isfinite().all(), 'the loss is NaN'; return x * 2", names)  # pytest rewrites asserts
    doubled = names["doubled"]
    compiled = compilehub.compile(doubled, backend=backend, strict=True)
    for _ in range(2):
        with pytest.raises(AssertionError, match="the loss is NaN"):
            compiled(torch.full((2,), torch.nan))
        compiled(torch.ones(2))
    assert calls_of(compiled, backend) == 2


def test_an_embedding_that_renormalizes_its_weight_trains(backend):
    model, ids = nn.Embedding(9, 4, max_norm=1.0), torch.tensor([1, 5, 5])
    plain, compiled = copy.deepcopy(model), compilehub.compile(model, backend=backend, strict=True)
    for each in (compiled, plain, compiled, plain):
        each(ids).sin().sum().backward()
    torch.testing.assert_close((model.weight, model.weight.grad), (plain.weight, plain.weight.grad))
    assert calls_of(compiled, backend) == 2
