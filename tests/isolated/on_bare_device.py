import copy

import fake_device
import pytest
import torch
from helpers import backend, falls_back, gate, mlp, outcomes, served
from torch import nn

import compilehub

fake_device.set_up("bare")
aten = torch.ops.aten
pytestmark = pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")


@pytest.fixture(autouse=True)
def quick_cpu():
    backend("quick", devices={"cpu": 90})


@pytest.fixture
def kernels():
    with torch.library._scoped_library("aten", "IMPL") as library:
        yield library


def moved(compiled):
    return [(graph.backend, graph.device, graph.on_cpu) for graph in compilehub.report(compiled).graphs]


def test_the_cpus_own_plan_serves_and_warns_once():
    compilehub.set_preferred_backend("cpu", "inductor")
    x, compiled = torch.randn(5), compilehub.compile(gate)
    with falls_back("on the CPU, moved from bare") as caught:
        results = [compiled(x.to("bare")) for _ in range(2)]
    assert len([w for w in caught if w.category is compilehub.FallbackWarning]) == 1
    assert results[1].device.type == "bare"
    torch.testing.assert_close(results[1].cpu(), gate(x))
    assert moved(compiled) == [("inductor", "bare", True)]
    assert compilehub.report(compiled).graphs[0].verified


def test_gradients_flow():
    plain, x = mlp(), torch.randn(3, 4)
    model = copy.deepcopy(plain).to("bare")
    compiled = compilehub.compile(model)
    compiled(x.to("bare")).cpu().square().sum().backward()
    plain(x).square().sum().backward()
    torch.testing.assert_close([p.grad.cpu() for p in model.parameters()], [p.grad for p in plain.parameters()])
    assert moved(compiled) == [("quick", "bare", True)]


def test_a_custom_op_runs_once():
    calls = []

    @torch.library.custom_op("bare::count", mutates_args=())
    def count(x: torch.Tensor) -> torch.Tensor:
        calls.append(x.device.type)
        return x + 1

    count.register_fake(torch.empty_like)
    assert compilehub.compile(lambda x: count(x) * 2)(torch.ones(1).to("bare")).cpu().item() == 4
    assert calls == ["cpu"]


@pytest.mark.parametrize("verify", [True, False])
def test_changes_are_copied_back_once(verify):
    plain, x = nn.BatchNorm1d(4), torch.randn(6, 4)
    model = copy.deepcopy(plain).to("bare")
    compiled = compilehub.compile(model, verify=verify)
    for _ in range(2):
        torch.testing.assert_close(compiled(x.to("bare")).cpu(), plain(x))
    torch.testing.assert_close([b.cpu() for b in model.buffers()], list(plain.buffers()))
    assert moved(compiled) == [("quick", "bare", True)]


def test_aliased_inputs_stay_aliased():
    def update(first, second):
        first.add_(1)
        return second * 2

    base = torch.arange(6.0)
    there = base.to("bare")
    compiled = compilehub.compile(update)
    got = compiled(fake_device.view(there, (4,), (1,), 0), fake_device.view(there, (4,), (1,), 2))
    torch.testing.assert_close(got.cpu(), update(base[:4], base[2:]))
    torch.testing.assert_close(there.cpu(), base)
    assert moved(compiled) == [("quick", "bare", True)]


def test_an_expanded_input_stays_aliased():
    def update(row, rows):
        row.add_(1)
        return rows * 2

    base = torch.arange(3.0)
    there = base.to("bare")
    got = compilehub.compile(update)(there, fake_device.view(there, (2, 3), (0, 1), 0))
    torch.testing.assert_close(got.cpu(), update(base, base.expand(2, 3)))
    torch.testing.assert_close(there.cpu(), base)


def test_devices_inside_the_graph_are_rewritten():
    def shift(x, offset):
        return x + torch.arange(3, device=x.device) + offset.to("bare"), x.cpu() * 2

    compiled = compilehub.compile(shift)
    there, here = compiled(torch.ones(3, dtype=torch.float64).to("bare"), torch.ones(3))
    assert (there.device.type, here.device.type, there.dtype) == ("bare", "cpu", torch.float64)
    assert there.cpu().tolist() == [2, 3, 4]
    assert moved(compiled) == [("quick", "bare", True)]


@torch.no_grad()
def test_weights_are_never_stale():
    model, other, x = nn.Linear(7, 3).to("bare"), nn.Linear(7, 3), torch.randn(2, 7)
    compiled = compilehub.compile(model)
    compiled(x.to("bare"))
    model.load_state_dict(other.state_dict())
    torch.testing.assert_close(compiled(x.to("bare")).cpu(), other(x))
    model.bias.data.copy_(other.bias.zero_())
    torch.testing.assert_close(compiled(x.to("bare")).cpu(), other(x))
    assert moved(compiled) == [("quick", "bare", True)]


@torch.no_grad()
def test_a_view_of_an_input_stays_one():
    x = torch.arange(6.0).to("bare")
    compiled = compilehub.compile(lambda x: (x[2:], x.sin()), backend="cpu")
    view, _ = compiled(x)
    x.copy_(torch.ones(6))
    assert view.cpu().tolist() == [1, 1, 1, 1]


def test_only_the_graph_with_the_missing_op_moves(kernels):
    fake_device.lend(kernels, aten.sin.default)

    def both(x):
        y = x.sin()
        torch._dynamo.graph_break()
        return y.cos()

    x, compiled = torch.randn(4), compilehub.compile(both)
    torch.testing.assert_close(compiled(x.to("bare")).cpu(), x.sin().cos())
    assert moved(compiled) == [("eager", "bare", False), ("quick", "bare", True)]


def test_only_what_the_device_lacks_moves_and_neighbours_move_together(kernels):
    fake_device.lend(kernels, aten.sin.default, aten.exp.default)

    def chain(x):
        return x.sin().cos().tanh().neg().exp()

    x, compiled = torch.randn(7), compilehub.compile(chain)
    with falls_back("moved to the CPU: .*aten.cos.default x1"):
        compiled(there := x.to("bare"))
    fake_device.transfers.clear(), fake_device.runs.clear()
    got = compiled(there)
    assert fake_device.transfers[(7,)] == 1 and fake_device.runs == {aten.sin.default: 1, aten.exp.default: 1}
    torch.testing.assert_close(got.cpu(), chain(x))
    assert moved(compiled) == [("eager", "bare", True)]


def test_a_backward_moves_by_operator_too(kernels):
    fake_device.lend(kernels, aten.addmm.default, aten.mm.default)
    plain, x = mlp(), torch.randn(3, 4)
    compiled = compilehub.compile(model := copy.deepcopy(plain).to("bare"))
    for _ in range(2):
        model.zero_grad(), fake_device.runs.clear()
        compiled(x.to("bare")).cpu().square().sum().backward()
    plain(x).square().sum().backward()
    torch.testing.assert_close([p.grad.cpu() for p in model.parameters()], [p.grad for p in plain.parameters()])
    assert fake_device.runs == {aten.addmm.default: 2, aten.mm.default: 3}


def test_a_custom_op_moves_alone_and_runs_once(kernels):
    calls = []

    @torch.library.custom_op("bare::host_only", mutates_args=(), device_types="cpu")
    def host_only(x: torch.Tensor) -> torch.Tensor:
        calls.append(x.device.type)
        return x + 1

    host_only.register_fake(torch.empty_like), fake_device.lend(kernels, aten.exp.default), fake_device.runs.clear()
    assert compilehub.compile(lambda x: host_only(x.exp()))(torch.zeros(1).to("bare")).cpu().item() == 2
    assert calls == ["cpu"] and fake_device.runs == {aten.exp.default: 1}


def test_a_backend_the_device_and_the_cpu_share_a_graph(kernels):
    def compile_piece(graph, inputs):
        return lambda *args: [y.to("bare") for y in graph(*(x.cpu() for x in args))]

    fake_device.lend(kernels, aten.exp.default), fake_device.runs.clear()
    manifest = {
        "schema": 2,
        "compile": compile_piece,
        "devices": {"bare": 60},
        "operators": {"supported": ["aten.sin"]},
    }
    compilehub.register("vendor", manifest)
    x, compiled = torch.randn(4), compilehub.compile(lambda x: x.sin().exp().cos(), strict=True)
    torch.testing.assert_close(compiled(x.to("bare")).cpu(), x.sin().exp().cos())
    assert moved(compiled) == [("vendor", "bare", True)] and fake_device.runs[aten.exp.default]
    assert compilehub.report(compiled).graphs[0].eager_ops == {"aten.exp.default": 1, "aten.cos.default": 1}


def test_a_missing_dtype_moves_and_keeps_its_precision(kernels):
    fake_device.lend(kernels, aten.exp.default, refuse=torch.float64)
    x, compiled = torch.randn(4, dtype=torch.float64), compilehub.compile(lambda x: x.exp())
    compiled(x.float().to("bare"))
    assert torch.equal(compiled(x.to("bare")).cpu(), x.exp())
    assert moved(compiled) == [("eager", "bare", False), ("quick", "bare", True)]


def test_a_users_error_is_still_the_users():
    compiled = compilehub.compile(nn.Embedding(4, 2).to("bare"))
    with pytest.raises(IndexError):
        compiled(torch.tensor([9]).to("bare"))
    assert compiled(torch.tensor([1]).to("bare")).shape == (1, 2)
    assert served(compiled) == ["quick"]


def test_a_backend_for_the_device_comes_first():
    backend("vendor", lambda run, x: [y.to("bare") for y in run(x.cpu())], devices={"bare": 60})
    x, compiled = torch.randn(4), compilehub.compile(gate, strict=True)
    torch.testing.assert_close(compiled(x.to("bare")).cpu(), gate(x))
    assert outcomes(compiled) == [("vendor", "served")]


def test_a_model_that_moves_after_wrapping_is_routed_afresh():
    compiled, x = compilehub.compile(mlp()), torch.randn(3, 4)
    want = compiled(x)
    torch.testing.assert_close(compiled.to("bare")(x.to("bare")).cpu(), want)
    assert moved(compiled) == [("quick", "cpu", False), ("quick", "bare", True)]


def test_naming_the_cpu_is_no_fallback():
    compiled = compilehub.compile(gate, backend="cpu", strict=True, verify=False)
    compiled(torch.randn(4).to("bare"))
    assert moved(compiled) == [("quick", "bare", True)]
