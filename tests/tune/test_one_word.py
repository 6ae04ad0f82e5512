"""`tune(model)`: it answers at once, learns from real calls, and follows the model."""

import copy
import functools
import logging
import threading
import time

import pytest
import torch
from torch import nn

import compilehub
from compilehub import CompilehubError, FallbackWarning
from compilehub._autotune import demand, patience

pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.usefixtures("inference")
NAME = "onnxruntime"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.scale = nn.Linear(4, 3), 2.0

    def forward(self, x, squash=False):
        y = self.layer(x) * self.scale
        return y.tanh() if squash else y


def answered(tuned):
    return sum(graph.calls for graph in compilehub.report(tuned).graphs if graph.backend == NAME)


def is_served(tuned, *args, **kwargs):
    """Make a call, check it, and say whether a build has answered."""
    before = answered(tuned)
    torch.testing.assert_close(tuned(*args, **kwargs), tuned._orig_mod(*args, **kwargs))
    return answered(tuned) > before


def comes_to_be_served(tuned, *args, **kwargs):
    deadline = time.monotonic() + 120
    while not is_served(tuned, *args, **kwargs):
        assert time.monotonic() < deadline, compilehub.report(tuned)
        time.sleep(0.02)


@pytest.mark.slow
def test_it_learns_each_kind_of_call_that_keeps_coming(caplog):
    caplog.set_level(logging.INFO, "compilehub")
    tuned, x = compilehub.tune(Net().eval(), backend=NAME, strict=True), torch.randn(1, 4)
    assert not compilehub.warmup(tuned).graphs
    assert not is_served(tuned, x)
    (decision,) = compilehub.warmup(tuned).graphs
    assert (decision.backend, decision.verified, decision.uncovered) == (NAME, True, {"waiting": 1})
    assert is_served(tuned, torch.randn(7, 4))
    assert "exporting" in caplog.text and f"building {NAME}" in caplog.text

    assert not is_served(tuned, x, squash=True)
    assert len(compilehub.warmup(tuned).graphs) == 1
    comes_to_be_served(tuned, x, squash=True)
    assert is_served(tuned, x) and len(compilehub.report().graphs) >= 2


@pytest.mark.slow
def test_it_follows_a_change_that_lasts(tmp_path):
    model, x = Net().eval(), torch.randn(2, 4)
    tuned = compilehub.tune(model, backend=NAME, strict=True)
    compilehub.warmup(tuned, [(x,)])
    model.load_state_dict(Net().state_dict())
    assert not is_served(tuned, x)
    comes_to_be_served(tuned, x)
    model.scale = 3.0
    assert not is_served(tuned, x)
    compilehub.save(tuned, tmp_path / "saved")
    assert len(compilehub.report(tuned).graphs) == 1
    torch.testing.assert_close(compilehub.load(tmp_path / "saved")(x), model(x))

    twin = copy.deepcopy(tuned)
    assert is_served(twin, x)
    twin.scale = 4.0
    compilehub.warmup(twin, [(x,)])
    assert is_served(twin, x) and is_served(tuned, x)


def test_a_model_that_keeps_changing_is_left_alone(monkeypatch, caplog):
    monkeypatch.setattr(patience, "_SHORTEST_PAUSE", 0.01)
    monkeypatch.setattr(patience, "_PAUSE_TO_WARN_AT", 0.1)
    model, x = Net().eval(), torch.randn(2, 4)
    tuned = compilehub.tune(model, backend=NAME)
    compilehub.warmup(tuned, [(x,)])
    caplog.set_level(logging.INFO, "compilehub")
    with pytest.warns(FallbackWarning, match="keeps changing"):
        while "keeps changing" not in caplog.text:
            model.layer.weight.add_(0.01)
            assert not is_served(tuned, x)
        tuned(x)
    assert "worker" not in caplog.text


@pytest.mark.slow
def test_a_change_during_the_build_is_not_lost():
    model, x = Net().eval(), torch.randn(2, 4)
    tuned = compilehub.tune(model, backend=NAME, strict=True)
    tuned(x)
    time.sleep(0.3)
    model.layer.bias.data.add_(1)
    model.scale = 5.0
    compilehub.warmup(tuned)
    assert is_served(tuned, x) and model.scale == 5


@pytest.mark.slow
def test_training_is_never_disturbed():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()).eval()
    tuned = compilehub.tune(model, backend=NAME)
    tuned(torch.randn(2, 4))
    time.sleep(0.3)
    model.train()
    before = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    compilehub.warmup(tuned)
    torch.testing.assert_close((model.state_dict(), torch.get_rng_state()), before)
    model.eval()
    comes_to_be_served(tuned, torch.randn(2, 4))


def test_a_model_that_cannot_be_sent_says_why_and_is_tuned_in_place_with_calls():
    model, x = nn.Linear(4, 2).eval(), torch.randn(2, 4)
    model.lock = threading.Lock()
    tuned = compilehub.tune(model, backend=NAME)
    with pytest.warns(FallbackWarning, match="cannot be pickled.*lock.*give tune some calls"):
        compilehub.warmup(tuned, [(x,)])
    assert not is_served(tuned, x)
    assert is_served(compilehub.tune(model, [(x,)], backend=NAME, strict=True), x)


@pytest.mark.slow
def test_a_class_with_a_cached_property_reaches_the_worker():
    class Sized(nn.Linear):
        @functools.cached_property
        def size(self):
            return self.weight.numel()

    x = torch.randn(2, 4)
    tuned = compilehub.tune(Sized(4, 2).eval(), backend=NAME, strict=True)
    compilehub.warmup(tuned, [(x,)])
    assert is_served(tuned, x)


@pytest.mark.slow
def test_a_patch_that_the_worker_lacks_is_never_built_without(monkeypatch):
    relu = nn.functional.relu
    monkeypatch.setattr(nn.functional, "relu", lambda x, inplace: relu(x).clamp(max=50))
    model, x = nn.Sequential(nn.Linear(4, 4), nn.ReLU()).eval(), torch.randn(2, 4)
    assert is_served(compilehub.tune(model, [(x,)], backend=NAME, strict=True), x * 1000)
    with pytest.raises(CompilehubError, match=r"does not get the same model.*relu"):
        compilehub.warmup(compilehub.tune(model, backend=NAME, strict=True), [(x,)])


def test_gradients_and_tolerance_are_explained():
    with pytest.raises(CompilehubError, match="tolerance needs calls"):
        compilehub.tune(Net().eval(), tolerance=0.1, metric=lambda got, want: 0)
    with torch.enable_grad(), pytest.warns(FallbackWarning, match="no_grad"):
        assert compilehub.tune(Net().eval())(torch.ones(1, 4)).grad_fn


def test_examples_are_bounded():
    kinds = demand.Demand()
    for number in range(1, 500):
        tensor = torch.empty(number, 1 << 16, device="meta")
        if kinds.count(number % 100 if number % 2 else "common", [tensor], needed=1):
            kinds.add(number % 100 if number % 2 else "common", demand.Example("", "", (tensor,)))
    assert 4 < len(kinds.examples()) <= 4 * 8
    assert sum(example.tensors[0].nbytes for example in kinds.examples()) < 70 << 20
