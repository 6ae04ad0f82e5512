import copy

import pytest
import torch
import torch_xla
from helpers import backend, fail, falls_back, gate, mlp, outcomes, served
from torch import nn

import compilehub


def test_inference_is_served_by_openxla():
    model, x = mlp(), torch.randn(3, 4)
    want, compiled = model(x), compilehub.compile(model.to("xla"), strict=True)
    with torch.no_grad():
        torch.testing.assert_close(compiled(x.to("xla")).cpu(), want)
    (graph,) = compilehub.report(compiled).graphs
    assert (graph.backend, graph.device, graph.verified) == ("openxla", "xla", True)


def test_training_with_batch_norm():
    plain = nn.Sequential(mlp(), nn.Tanh(), nn.BatchNorm1d(2))
    model = copy.deepcopy(plain).to("xla")
    compiled = compilehub.compile(model, strict=True)
    for x in torch.randn(3, 16, 4):
        for each, batch in ((compiled, x.to("xla")), (plain, x)):
            each.zero_grad()
            each(batch).sin().mean().backward()
            torch.optim.SGD(each.parameters(), lr=0.1).step()
        torch_xla.sync()
    torch.testing.assert_close(model.cpu().state_dict(), plain.state_dict(), rtol=1e-3, atol=1e-4)
    assert served(compiled) == ["openxla"]


def test_dropout_keeps_the_mean_and_its_gradient_matches():
    x = torch.ones(100, 100, device="xla", requires_grad=True)
    y = compilehub.compile(nn.Dropout(0.1), strict=True)(x)
    y.sum().backward()
    assert abs(y.mean().item() - 1) < 0.05 and served() == ["openxla"]
    torch.testing.assert_close(x.grad.cpu(), y.detach().cpu())


@pytest.mark.parametrize("verify", [True, False])
def test_an_error_at_the_first_run_moves_on(monkeypatch, verify):
    monkeypatch.setattr("torch_xla.core.dynamo_bridge.extract_compiled_graph", fail)
    compiled, x = compilehub.compile(gate, verify=verify), torch.randn(5)
    with falls_back("planted fault"):
        torch.testing.assert_close(compiled(x.to("xla")).cpu(), gate(x))
    assert outcomes(compiled) == [("openxla", "failed"), ("eager", "served")]


def test_the_cpu_route():
    backend("quick", devices={"cpu": 90})
    plain, x = nn.Sequential(mlp(), nn.BatchNorm1d(2)), torch.randn(6, 4)
    model = copy.deepcopy(plain).to("xla")
    compiled = compilehub.compile(model, backend="cpu")
    for each, batch in ((compiled, x.to("xla")), (plain, x)):
        output = each(batch)
        output.sin().sum().backward()
        assert output.device == batch.device
    torch.testing.assert_close([p.grad.cpu() for p in model.parameters()], [p.grad for p in plain.parameters()])
    with torch.no_grad():
        for _ in range(2):
            torch.testing.assert_close(compiled.eval()(x.to("xla")).cpu(), plain.eval()(x))
            for each in (model, plain):
                each[0][0].weight.mul_(2)
    assert [(graph.backend, graph.on_cpu) for graph in compilehub.report(compiled).graphs] == [("quick", True)] * 2


def test_fastest():
    compiled, x = compilehub.compile(gate, backend="fastest"), torch.randn(5)
    torch.testing.assert_close(compiled(x.to("xla")).cpu(), gate(x))
    assert {a.backend for a in compilehub.report(compiled).graphs[0].attempts if a.seconds} == {"openxla", "eager"}


def test_a_late_use_spmd_is_a_clear_error():
    torch.ones(1, device="xla").cpu()
    with pytest.raises(compilehub.CompilehubError, match="before the first XLA device"):
        compilehub.use_spmd()
    assert not compilehub.is_spmd()
