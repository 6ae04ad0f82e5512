import copy
import gc

import pytest
import torch
from helpers import backend, falls_back, mlp, needs, served
from torch import nn

import compilehub


def baking(graph, inputs, frozen=False):
    assert frozen and len(inputs) == 1
    return copy.deepcopy(graph).forward


def step(model, **keywords):
    for weight in model.parameters():
        weight.grad = torch.ones_like(weight)
    torch.optim.Adam(model.parameters(), lr=0.1, **keywords).step()


@pytest.mark.parametrize(
    "name", ["baker", "inductor", *(pytest.param(name, marks=needs(name)) for name in ("openvino", "onnxruntime"))]
)
@torch.no_grad()
def test_changed_weights_give_right_answers(name):
    backend("baker", compile=baking, weights="baked")
    model, x = mlp(16, 16, 2).eval(), torch.randn(3, 16)
    compiled = compilehub.compile(model, backend=name, frozen=True, strict=True)
    changes = [
        lambda: None,
        lambda: model.load_state_dict(mlp(16, 16, 2).state_dict()),
        lambda: model.load_state_dict(mlp(16, 16, 2).state_dict(), assign=True),
        lambda: step(model),
        lambda: step(model, fused=True),
        lambda: model.to(torch.bfloat16).to(torch.float32),
    ]
    for change in changes:
        change()
        torch.testing.assert_close(compiled(x), model(x))
    other = mlp(16, 16, 2).eval()
    torch.testing.assert_close(compilehub.compile(other, backend=name, frozen=True, strict=True)(x), other(x))
    assert set(served()) == {name} and all(graph.calls for graph in compilehub.report().graphs)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@torch.no_grad()
@pytest.mark.slow
def test_inductor_lets_go_of_weights_that_it_baked():
    def copies():
        gc.collect()
        return sum(
            type(value) in (torch.Tensor, nn.Parameter) and value.numel() == 37 * 41 for value in gc.get_objects()
        )

    model, x, counts = nn.Linear(37, 41), torch.randn(3, 37), []
    compiled = compilehub.compile(model, backend="inductor", frozen=True, strict=True)
    for _ in range(3):
        model.reset_parameters()
        torch.testing.assert_close(compiled(x), model(x))
        counts.append(copies())
    assert len(set(counts)) == 1 and served(compiled) == ["inductor"]


@torch.no_grad()
def test_statistics_that_training_updates_are_noticed():
    backend("baker", compile=baking, weights="baked")
    model, x = nn.BatchNorm1d(4), torch.randn(6, 4)
    compiled = compilehub.compile(model, backend="baker", frozen=True, strict=True)
    for _ in range(2):
        torch.testing.assert_close(compiled.eval()(x), model(x))
        model.train()(x + 3)
    assert served(compiled) == ["baker"]


@torch.no_grad()
def test_baking_takes_the_callers_promise():
    backend("baker", compile=baking, weights="baked")
    with falls_back("frozen=True"):
        compilehub.compile(mlp(), backend="baker")(torch.ones(4))
    assert served() == ["eager"]


@pytest.mark.parametrize(("weights", "server"), [("either", "baker"), ("baked", "eager")])
@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@torch.no_grad()
def test_weights_that_keep_changing_are_no_longer_baked(weights, server):
    builds = []
    backend("baker", compile=lambda g, _, frozen=False: builds.append(frozen) or copy.deepcopy(g), weights=weights)
    model, x = nn.Linear(4, 2), torch.randn(3, 4)
    compiled = compilehub.compile(model, backend="baker", frozen=True)
    for _ in range(12):
        torch.testing.assert_close(compiled(x), model(x))
        model.reset_parameters()
    assert served(compiled) == [server] and builds == [True] * 8 + [False] * (weights == "either")
    assert weights == "either" or "drop frozen=True" in str(compilehub.report(compiled))


def test_a_fused_step_is_noticed_wherever_it_lands_and_another_models_is_not():
    builds = []
    backend("baker", compile=lambda g, _, frozen: builds.append(1) or copy.deepcopy(g), weights="baked")
    model, ids = nn.Embedding(100, 8), torch.tensor([0])
    compiled = torch.no_grad()(compilehub.compile(model, backend="baker", frozen=True, strict=True))
    compiled(ids), step(mlp(), fused=True), compiled(ids)
    model(ids).sum().backward()
    torch.optim.Adam(model.parameters(), fused=True).step()  # it changes only the first row
    torch.testing.assert_close(compiled(ids), model(ids))
    assert len(builds) == 2


@pytest.mark.parametrize("name", ["baker", *(pytest.param(n, marks=needs(n)) for n in ("openvino", "onnxruntime"))])
@torch.no_grad()
def test_the_users_tensors_can_still_be_resized(name):
    backend("baker", compile=baking, weights="baked")
    model, x = nn.Linear(64, 64), torch.randn(3, 64)
    compilehub.compile(model, backend=name, frozen=True, strict=True)(x)
    assert served() == [name] and all(tensor.untyped_storage().resizable() for tensor in (x, *model.parameters()))
