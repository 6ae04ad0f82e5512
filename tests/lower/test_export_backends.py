"""What the hub does for any `[export]` backend, under `compile` and `tune` alike."""

import pytest
import torch
from exporting import Build, exporter
from helpers import codes, fail, falls_back, mlp, served
from torch import nn

import compilehub
from compilehub import CompilehubError, testing

pytestmark = pytest.mark.usefixtures("inference")


def register(build=lambda program, examples: program.module(), name="acme", **manifest):
    """Register a backend, and return the list of the programs that it is handed."""
    handed = []

    def recording(program, examples):
        handed.append(program)
        return build(program, examples)

    export = {"build": recording, **manifest.pop("export", {})}
    compilehub.register(name, {"schema": 3, "devices": {"cpu": 0}, "export": export, **manifest})
    return handed


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, *args):
        return self.function(*args)


@pytest.fixture(params=["compile", "tune"])
def speed_up(request):
    def speed_up(model, *example, backend="acme"):
        model = model.eval() if isinstance(model, nn.Module) else Function(model)
        if request.param == "tune":
            return compilehub.tune(model, [example], backend=backend, verify=True)
        compiled = compilehub.compile(model, backend=backend, dynamic=True)
        compiled(*example)
        return compiled

    return speed_up


def decision(fast):
    return compilehub.report(fast).graphs[0]


def operators(programs):
    targets = [node.target for program in programs for node in program.graph.nodes]
    return {str(target.overloadpacket) for target in targets if isinstance(target, torch._ops.OpOverload)}


def answers(fast, plain, *args):
    """Check the result of a call, and that the backend gave it."""
    before = decision(fast).calls
    torch.testing.assert_close(fast(*args), plain(*args))
    assert (decision(fast).backend, decision(fast).calls) == ("acme", before + 1)


def test_it_is_handed_only_its_operators(speed_up):
    handed, model = register(operators={"supported": ["aten.addmm", "aten.t"]}), mlp()
    answers(speed_up(model, torch.randn(3, 4)), model, torch.randn(5, 4))
    assert operators(handed) == {"aten.addmm", "aten.t"}


def test_its_graphs_are_functional(speed_up):
    handed, x = register(), torch.ones(3)
    fast = speed_up(lambda x: x.add_(1).mul(2).relu_(), torch.zeros(3))
    assert fast(x).tolist() == [4] * 3 and x.tolist() == [2] * 3 and decision(fast).calls
    assert not any(name.endswith("_") for name in operators(handed))


def test_it_can_ask_for_static_sizes(speed_up):
    handed, model = register(capabilities={"dynamic_shapes": False}), mlp()
    answers(speed_up(model, torch.randn(3, 4)), model, torch.randn(3, 4))
    assert handed and not any(program.range_constraints for program in handed)


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_it_can_ask_for_bounded_sizes(speed_up):
    handed, model = register(values={"largest_size": 16}), mlp()
    fast = speed_up(model, torch.randn(3, 4))
    answers(fast, model, torch.randn(16, 4))
    assert [bounds.upper for bounds in handed[0].range_constraints.values()] == [16]
    torch.testing.assert_close(fast(x := torch.randn(17, 4)), model(x))
    assert decision(fast).uncovered_calls == 1


def wrapping_indices(program, examples):
    """A build that reads some row for any index."""
    module = program.module()
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.embedding.default):
        node.target = lambda table, ids, *rest: table[ids % len(table)]
    module.recompile()
    return module


@pytest.mark.parametrize("index", [lambda ids: ids, lambda ids: ids * 2 - ids])
def test_a_bad_index_raises_as_in_eager(speed_up, index):
    register(wrapping_indices)
    table, ids = nn.Embedding(5, 2), torch.arange(3)
    fast = speed_up(lambda ids: table(index(ids)), ids)
    answers(fast, table, ids + 2)
    for bad in (ids + 3, ids - 1):
        with pytest.raises(IndexError):
            fast(bad)


def test_asserts_stay(speed_up):
    def checked(labels, weights):
        torch._assert_async((weights >= 0).all(), "a weight is negative")
        return nn.functional.one_hot(labels, 4) * weights[:, None]

    handed, call = register(), (torch.tensor([0, 3]), torch.ones(2))
    fast = speed_up(checked, *call)
    answers(fast, checked, *call)
    for bad in ((call[0] + 1, call[1]), (call[0], -call[1])):
        with pytest.raises(RuntimeError, match=r"negative|smaller than num_classes"):
            fast(*bad)
    assert "aten._assert_async" not in operators(handed)


def test_one_refused_piece_does_not_lose_the_graph(speed_up):
    def no_sine(program, examples):
        return fail() if "aten.sin" in operators([program]) else program.module()

    def compute(x):
        return x.sin().cummax(0).values.cos()

    register(no_sine, operators={"unsupported": ["aten.cummax"]})
    fast = speed_up(compute, torch.randn(4))
    answers(fast, compute, torch.randn(6))
    assert decision(fast).pieces == 1 and set(decision(fast).eager_ops) == {"aten.sin.default", "aten.cummax.default"}


def hiding_nan(program, examples):
    module = program.module()
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.relu.default):
        node.target = lambda x: torch.where(x > 0, x, 0)
    module.recompile()
    return module


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_values_that_its_manifest_excludes_go_to_eager(speed_up):
    def compute(x):
        y = (x**3) ** 3
        return (y - y.flip(0)).relu()

    register(hiding_nan, values={"non_finite": False})
    fast = speed_up(compute, torch.rand(4))
    answers(fast, compute, torch.rand(4))
    assert fast(torch.full((4,), 1e5)).isnan().all() and decision(fast).uncovered == {"declined": 1}


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_each_of_several_guards_counts(speed_up):
    def compute(ids):
        return ids * 7 + (ids + 1) * (ids + 2) * 3

    register(values={"largest_integer": 1000})
    fast = speed_up(compute, torch.arange(4))
    answers(fast, compute, torch.arange(6))
    assert torch.equal(fast(ids := torch.tensor([1, 100])), compute(ids)) and decision(fast).uncovered_calls == 1


def test_weights_that_a_fused_step_made_nan_are_noticed():
    register(hiding_nan, values={"non_finite": False})
    model, x = nn.Sequential(nn.Linear(4, 8), nn.ReLU()), torch.randn(3, 4)
    compiled = compilehub.compile(model, backend="acme")
    compiled(x)
    answers(compiled, model, x)
    model[0].weight.grad = torch.full((8, 4), torch.nan)
    torch.optim.Adam(model.parameters(), fused=True).step()
    assert compiled(x).isnan().all()


def test_the_next_named_backend_takes_over_from_a_tuned_build():
    broken, model, x = [], mlp().eval(), torch.randn(3, 4)
    register(lambda program, examples: Build(program, lambda outputs: fail() if broken else outputs), "first")
    register()
    fast = compilehub.tune(model, [(x,)], backend=["first", "acme"])
    broken.append(True)
    with falls_back("planted fault"):
        torch.testing.assert_close(fast(x), model(x))
    answers(fast, model, x)
    assert codes(fast) == [("first", "run_failed"), ("acme", "served")]


def test_with_no_time_to_search_the_preferred_one_is_still_built(monkeypatch):
    exporter(devices={"cpu": 90})
    monkeypatch.setenv("COMPILEHUB_SEARCH_SECONDS", "0")
    fast = compilehub.tune(mlp().eval(), [(torch.randn(3, 4),)], strict=True)
    assert dict(codes(fast))["plain"] in ("served", "slower")


def test_the_testing_tools_take_it():
    register()
    register(lambda program, examples: Build(program, lambda outputs: [y + 1 for y in outputs]), "wrong")
    model, x = mlp().eval(), torch.randn(3, 4)
    testing.assert_matches(model, (x,), backend="acme")
    testing.check_shapes(model, testing.Input("n 4"), dims={"n": (1, 5)}, backend="acme", max_examples=4)
    assert "acme" in served()
    with pytest.raises(CompilehubError):
        testing.minimize(model, (x,), backend="acme")
    assert len(testing.minimize(model, (x,), backend="wrong").operators) == 1


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("function", [lambda x: (x > 0).sum(0), lambda x: x.argmax(0) * 3, lambda x: x.max(0)[1] + 1])
def test_counts_and_positions_keep_to_the_largest_integer(speed_up, function):
    register(
        lambda program, _: Build(program, lambda ys: [y if y.is_floating_point() else y % 1001 for y in ys]),
        values={"largest_integer": 1000},
    )
    fast = speed_up(function, torch.arange(9.0))
    answers(fast, function, torch.arange(20.0))
    assert fast(x := torch.arange(1500.0)) == function(x)


def test_inputs_are_aligned_and_outputs_copied_for_a_runtime_that_needs_it():
    kept = torch.zeros(3)

    def build(program, examples):
        def run(x):
            assert x.data_ptr() % 64 == 0
            return [kept.copy_(program.module()(x)[0])]

        return run

    export = {"build": build, "alignment": 64, "fresh_outputs": False}
    compilehub.register("needy", {"schema": 3, "devices": {"cpu": 0}, "export": export})
    compiled, rows = compilehub.compile(lambda x: x.sin(), backend="needy", strict=True), torch.randn(4, 3)
    with torch.no_grad():
        torch.testing.assert_close([compiled(row) for row in rows], list(rows.sin()))
    assert compilehub.report(compiled).graphs[0].calls == 4


def test_a_runtime_that_flushes_denormals_serves_a_model_with_dead_channels(speed_up):
    register(values={"tiny_numbers": False})
    model, x = nn.Conv1d(2, 3, 1), torch.randn(2, 2, 5)
    model.weight[0] = 1e-41
    fast = speed_up(model, x)
    answers(fast, model, x)


def test_a_view_that_rests_on_strides_is_no_refusal_for_a_backend_without_clone(speed_up):
    def merge_heads(x):
        return x.transpose(1, 2).sin().transpose(1, 2).view(len(x), 3, -1) + 1

    register(operators={"supported": ["aten.view", "aten.transpose", "aten.add"]})
    fast = speed_up(merge_heads, x := torch.randn(2, 3, 4, 5))
    answers(fast, merge_heads, x)
    assert "aten.add.Tensor" not in decision(fast).eager_ops
