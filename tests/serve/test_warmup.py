import contextlib
import copy
import dataclasses

import pytest
import torch
from helpers import backend, gate, mlp, served
from torch import nn

import compilehub


@dataclasses.dataclass
class Cache:
    keys: list
    total: torch.Tensor


@pytest.mark.parametrize("dynamic", [None, False, True])
@pytest.mark.parametrize("takes_symbols", [True, False])
def test_warmed_shapes_compile_nothing_in_any_order(dynamic, takes_symbols):
    seen = backend("acme", capabilities={"dynamic_shapes": takes_symbols})
    compiled = compilehub.compile(gate, backend="acme", dynamic=dynamic, strict=True)
    calls = [(torch.randn(size, 3),) for size in range(1, 13)]
    report = compilehub.warmup(compiled, iter(calls))
    builds = seen.builds
    for (x,) in calls[::-1] + calls:
        torch.testing.assert_close(compiled(x), gate(x))
    assert seen.builds == builds
    assert served(compiled) == ["acme"] * len(report.graphs)
    compiled(torch.ones(2).double())
    assert [graph.after_warmup for graph in compilehub.report(compiled).graphs][-2:] == [False, True]
    assert "after warm-up" in str(compilehub.report(compiled))


def test_a_later_build_for_a_new_shape_shows_in_the_report():
    backend("static", capabilities={"dynamic_shapes": False})
    compiled = compilehub.compile(gate, backend="static", dynamic=True)
    assert not compilehub.warmup(compiled, [(torch.ones(3),)]).graphs[0].after_warmup
    compiled(torch.ones(4))
    assert compilehub.report(compiled).graphs[0].after_warmup


def test_it_leaves_no_trace():
    backend("acme")
    model = nn.Sequential(nn.ReLU(inplace=True), mlp(), nn.BatchNorm1d(2), nn.Dropout())
    x = torch.randn(5, 4)
    model(x.clone()).square().sum().backward()

    def state():
        return copy.deepcopy((x, model.state_dict(), [p.grad for p in model.parameters()], torch.get_rng_state()))

    before = state()
    assert compilehub.warmup(compilehub.compile(model, backend="acme"), [(x,), {"input": x[:3]}]).graphs
    torch.testing.assert_close(state(), before, rtol=0, atol=0)


def test_arguments_keep_their_aliasing_and_objects_are_left_alone():
    def step(query, key, cache):
        cache.keys.append(cache.total.add_(1))
        return query * key

    seen = backend("acme")
    x = torch.ones(3)
    cache = Cache([], torch.zeros(1))
    compiled = compilehub.compile(step, backend="acme")
    compilehub.warmup(compiled, [(x, x, cache)])
    assert cache == Cache([], 0)
    compiled(x, x, cache)
    assert seen.builds == 1


def test_it_runs_inside_the_serving_backends_context():
    events = []

    @contextlib.contextmanager
    def context():
        events.append("enter")
        yield
        events.append("exit")

    def record_run(run, *args):
        events.append("run")
        return run(*args)

    backend("acme", record_run, warmup=context)
    backend("idle", warmup=lambda: events.append("idle"))
    compiled = compilehub.compile(gate, backend=["acme", "idle"], verify=False)
    for _ in range(2):
        compilehub.warmup(compiled, [(torch.ones(2),)])
    assert events == ["enter", "run", "exit"] * 2


@pytest.mark.parametrize(("target", "calls"), [(len, []), (None, torch.ones(2)), (None, [3])])
def test_bad_arguments(target, calls):
    with pytest.raises(compilehub.CompilehubError, match=r"pass|must be"):
        compilehub.warmup(target or compilehub.compile(gate), calls)


class Growing(nn.Module):
    def __init__(self):
        super().__init__()
        self.length = 2
        self.observer = torch.ao.quantization.PerChannelMinMaxObserver()
        self.register_buffer("table", torch.arange(2.0))
        self.register_buffer("first", None)
        self.register_buffer("edges", torch.eye(2).to_sparse())

    def forward(self, x):
        if len(x) > self.length:
            self.length = len(x)
            self.table = torch.arange(float(len(x)))
        if self.first is None:
            self.first = x.clone()
        return self.observer(x) + self.table[: len(x), None]


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_buffers_are_put_back_with_what_describes_them():
    model = Growing()
    compilehub.warmup(compilehub.compile(lambda m, x: m(x), backend="eager"), [(model, torch.ones(5, 3))])
    assert (model.length, len(model.table), model.first, len(model.observer.min_val)) == (2, 2, None, 0)


@pytest.mark.parametrize("has_room", [True, False])
def test_an_optimizers_step_is_undone_or_else_told_of(has_room, monkeypatch):
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    before = copy.deepcopy(model.state_dict())

    def step(x):
        model(x).sum().backward()
        optimizer.step()

    monkeypatch.setattr("compilehub._verify.state.free_memory", lambda: 1 << 30 if has_room else 0)
    with contextlib.nullcontext() if has_room else pytest.warns(UserWarning, match="changed the weights"):
        compilehub.warmup(compilehub.compile(step, backend="eager"), [(torch.ones(2, 4),)])
    assert not optimizer.state
    assert torch.equal(model[0].weight, before["0.weight"]) == has_room
