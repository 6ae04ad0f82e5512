"""Training as people do it: dropout, checkpointing, caches and an optimizer's step."""

import contextlib
import copy
import threading

import pytest
import torch
from helpers import backend, fail, falls_back, mlp, off_by_one, same_gradients, served
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import compilehub
from compilehub._conformance.models import Decoder
from compilehub._verify import compare
from compilehub.testing import assert_matches


def own_dropout(x, p=0.5, training=True, inplace=False):
    return x * (torch.rand_like(x) >= p) / (1 - p)


def replacing_dropout(replacement, around=lambda run, *args: run(*args)):
    def compile_graph(graph, inputs):
        for node in graph.graph.find_nodes(op="call_function", target=F.dropout):
            node.target = replacement
        graph.recompile()
        return lambda *args: around(graph.forward, *args)

    return compile_graph


def dropping():
    return nn.Sequential(nn.Linear(16, 64), nn.Dropout(0.2), nn.Linear(64, 16))


def scaled(factor):
    return lambda run, *args: [value * factor for value in run(*args)]


def skewed(factor):
    return lambda run, *args: [value + factor * (value - value.detach()) for value in run(*args)]


def decision():
    (graph,) = compilehub.report().graphs
    return graph


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: F.dropout(x, 0.3),
        lambda x: x + torch.randn_like(x.t()).t(),
        lambda x: x[torch.randperm(len(x))],
        lambda x: x.gather(1, torch.multinomial(x.softmax(-1), 2)),
        lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3, dropout_p=0.2),
        lambda x: checkpoint(lambda y: F.dropout(y.sin(), 0.5).cos(), x, use_reentrant=False),
    ],
)
def test_a_backend_that_draws_eagers_numbers_is_verified_and_changes_no_draw(draw):
    results = []
    for wrap in (torch.compile, compilehub.compile):
        torch.manual_seed(0)
        x = torch.randn(8, 8, requires_grad=True)
        (y := wrap(draw, backend="aot_eager")(x)).sum().backward()
        results.append((y, x.grad, torch.rand(2)))
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert decision().verified and "draws eager's random numbers" in decision().attempts[0].reason


@pytest.mark.parametrize("base", ["eager", "aot_eager"])
@pytest.mark.parametrize("fault", [scaled(1.002), skewed(0.002)])
def test_with_eagers_numbers_a_small_fault_is_caught(base, fault):
    def wrong(graph, inputs):
        compiled = torch._dynamo.lookup_backend(base)(graph, inputs)
        return lambda *args: fault(compiled, *args)

    model, x = dropping(), torch.randn(32, 16)
    torch.manual_seed(1)
    with falls_back("is wrong"):
        got = compilehub.compile(model, backend=wrong)(x)
    torch.manual_seed(1)
    assert torch.equal(got, model(x))


def test_numbers_of_its_own_are_judged_by_spread_and_the_report_says_so():
    compilehub.compile(dropping(), backend=replacing_dropout(own_dropout), strict=True)(torch.randn(32, 16))
    assert (decision().check, decision().verified, decision().calls) == ("spread", False, 1)
    assert "by spread" in str(compilehub.report())


@pytest.mark.parametrize(
    "wrong",
    [
        replacing_dropout(own_dropout, scaled(1.3)),
        replacing_dropout(own_dropout, skewed(0.3)),
        replacing_dropout(own_dropout, off_by_one),
        replacing_dropout(lambda x, *_: x),
        replacing_dropout(lambda x, p, *_: own_dropout(x, 2 * p)),
        replacing_dropout(lambda x, p, *_: own_dropout(x, p) * (1 - p)),
    ],
    ids=["scale", "gradient", "shift", "no dropout", "other probability", "not rescaled"],
)
def test_what_eagers_spread_rules_out_is_caught(wrong):
    with falls_back("is wrong"):
        compilehub.compile(dropping(), backend=wrong)(torch.randn(32, 16))
    assert served() == ["eager"]


def test_an_output_that_no_draw_went_into_is_compared_by_value():
    wrong = replacing_dropout(own_dropout, scaled(1.002))
    with falls_back("output 1 is off"):
        compilehub.compile(lambda x: (F.dropout(x), x.sin()), backend=wrong)(torch.randn(50))


def test_a_rare_event_is_no_fault():
    def compute(x):
        return F.dropout(x, 0.004).sum()

    for seed in range(12):
        torch.compiler.reset(), torch.manual_seed(seed)
        compilehub.compile(compute, backend=replacing_dropout(own_dropout), strict=True)(torch.ones(10))
    assert set(served()) == {"compile_graph"}


def test_drawing_in_another_order_is_no_fault():
    backend("acme", lambda run, x, y: run(y, x)[::-1])
    compiled = compilehub.compile(lambda x, y: (F.dropout(x), F.dropout(y)), backend="acme", strict=True)
    compiled(torch.randn(99), torch.randn(99))
    assert "another order" in decision().attempts[0].reason


@pytest.mark.parametrize("keywords", [{"backend": "acme"}, {"backend": "acme", "verify": "always"}])
def test_another_threads_generator_is_never_rewound(keywords):
    drawn = []

    def around(run, *args):
        (thread := threading.Thread(target=lambda: drawn.append(torch.rand(()).item()))).start(), thread.join()
        return run(*args)

    backend("acme", around)
    compiled = compilehub.compile(F.dropout, strict=True, **keywords)
    for _ in range(3):
        compiled(torch.ones(8))
    assert len(set(drawn)) == len(drawn) > 3 and served() == ["acme"]


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_a_backward_with_another_mask_is_caught_between_layers(rate):
    def two_masks(x, p, *rest):
        return own_dropout(x.detach(), p) + own_dropout(x - x.detach(), p)

    model, x = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Dropout(rate), nn.Linear(32, 32)), torch.randn(32, 32)
    before = [(weight.data_ptr(), weight._version, weight.tolist()) for weight in model.parameters()]
    with falls_back("not the slope of its outputs"):
        compilehub.compile(model, backend=replacing_dropout(two_masks))(x)
    with pytest.raises(AssertionError, match="not the slope of its outputs"):
        assert_matches(model, (x,), backend=replacing_dropout(two_masks), gradients=True)
    assert before == [(weight.data_ptr(), weight._version, weight.tolist()) for weight in model.parameters()]


@pytest.mark.parametrize("seed", range(3))
def test_dropout_without_its_scale_is_caught_in_a_tiny_graph(seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Dropout(0.3), nn.Linear(16, 4))
    unscaled = replacing_dropout(lambda x, p, *rest: own_dropout(x, p) * (1 - p))
    with falls_back("is wrong"):
        compilehub.compile(model, backend=unscaled)(torch.randn(8, 8))


def test_a_backward_with_no_mask_is_caught_behind_a_loss():
    def no_mask(x, p, *rest):
        return own_dropout(x.detach(), p) + (x - x.detach())

    def loss(x, first, second):
        return (x + F.dropout((x @ first).tanh(), 0.1) @ second).square().mean()

    inputs = [(torch.randn(32, 32) * size).requires_grad_() for size in (1, 0.2, 0.2)]
    with falls_back("is wrong"):
        compilehub.compile(loss, backend=replacing_dropout(no_mask))(*inputs)


@pytest.mark.parametrize(
    "fault",
    [lambda x: x.index_fill(0, torch.tensor(3), 0), lambda x: x + 100 * (torch.arange(1024) == 77).view(64, 16)],
)
def test_a_row_or_an_element_is_caught_behind_a_mask_of_its_own(fault):
    wrong = replacing_dropout(lambda x, p, *rest: own_dropout(fault(x), p))
    with falls_back("is wrong"):
        compilehub.compile(lambda x: F.dropout(x.tanh(), 0.3), backend=wrong)(torch.randn(64, 16))


@pytest.mark.parametrize("shift", [0, 1])
def test_a_few_sampled_tokens_must_be_ones_that_eager_draws(shift):
    backend(
        "sampler",
        lambda run, x: [((x.softmax(-1) / torch.empty_like(x).uniform_().log().neg()).argmax(-1, True) + shift) % 50],
    )
    compiled = compilehub.compile(lambda x: torch.multinomial(x.softmax(-1), 1), backend="sampler")
    with falls_back("is wrong") if shift else contextlib.nullcontext():
        compiled(torch.randn(6, 50) * 6)
    assert decision().backend == ("eager" if shift else "sampler")


def test_sampling_with_replacement_is_caught():
    backend("sampler", lambda run, x: [torch.randint(16, (8, 12))])
    with falls_back("share of repeats"):
        compilehub.compile(lambda x: torch.multinomial(x, 12), backend="sampler")(torch.ones(8, 16))


def test_a_backend_with_a_generator_of_its_own_trains():
    own = torch.Generator().manual_seed(0)
    private = replacing_dropout(lambda x, p, *rest: x * (torch.rand(x.shape, generator=own) >= p) / (1 - p))
    compilehub.compile(dropping(), backend=private)(torch.randn(32, 16))
    assert (decision().check, decision().calls) == ("spread", 1)


def test_a_step_without_its_weight_decay_is_caught():
    def step(weight, change, count):
        weight.mul_(1 - 1e-5).sub_(change.sign() * (1 - 0.999**count).sqrt() * 0.03)

    def without_decay(run, weight, *others):
        weight.div_(1 - 1e-5)
        return run(weight, *others)

    backend("acme", without_decay)
    with falls_back("is off by"):
        compilehub.compile(step, backend="acme")(torch.rand(6, 6) / 3, torch.randn(6, 6), torch.tensor(1.0))


def test_a_gradient_that_is_no_slope_in_eager_either_is_served():
    def straight_through(x):
        return F.dropout(x + (x.round() - x).detach(), 0.5)

    compilehub.compile(straight_through, backend=replacing_dropout(own_dropout))(torch.randn(32, 32).requires_grad_())
    assert (decision().check, decision().calls) == ("spread", 1)


def test_eager_recomputes_a_checkpoint_with_the_forwards_mask():
    def compute(x):
        return checkpoint(lambda y: F.dropout(y, 0.5), x, use_reentrant=False)

    x = torch.ones(200, requires_grad=True)
    with falls_back("planted fault"):
        y = compilehub.compile(compute, backend=fail)(x)
    y.sum().backward()
    assert torch.equal(x.grad, y)


def trained(optimizer_class, compile_step, steps=3):
    torch.manual_seed(0)
    model = mlp()
    optimizer = optimizer_class(model.parameters(), lr=1e-3)
    step = compile_step(optimizer.step)
    for x in torch.randn(steps, 5, 4):
        optimizer.zero_grad()
        model(x).square().sum().backward()
        step()
    return model.state_dict(), optimizer.state_dict()["state"]


@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, torch.optim.RMSprop])
def test_an_optimizers_step_is_verified_and_made_once(optimizer):
    seen = backend("acme")
    got = trained(optimizer, lambda step: compilehub.compile(step, backend="acme", strict=True))
    torch.testing.assert_close(got, trained(optimizer, lambda step: step))
    graphs = [graph for graph in compilehub.report().graphs if graph.inputs]
    assert graphs and all(graph.verified and graph.backend == "acme" for graph in graphs) and seen.runs <= 4


@pytest.mark.parametrize(
    "around",
    [lambda run, *args: [run(*args), run(*args)][1], lambda run, *args: (), lambda run, *args: fail(run(*args))],
    ids=["twice", "never", "raises afterwards"],
)
def test_a_faulty_optimizer_step_is_undone(around):
    backend("acme", around)
    with falls_back("acme"):
        got = trained(torch.optim.AdamW, lambda step: compilehub.compile(step, backend="acme"))
    torch.testing.assert_close(got, trained(torch.optim.AdamW, lambda step: step))


def test_a_cache_at_a_static_address_is_verified():
    cache = torch.zeros(4, 3)
    torch._dynamo.mark_static_address(cache, guard=True)

    def update(x, position):
        cache.index_copy_(0, position, x)
        return cache.sum(0)

    backend("wrong", lambda run, *args: run(*args) and [cache.mul_(2).sum(0) / 2]), backend("acme")
    with falls_back("mutated input"):
        compilehub.compile(update, backend=["wrong", "acme"])(torch.ones(1, 3), torch.tensor([2]))
    assert cache.sum() == 3 and (decision().backend, decision().verified) == ("acme", True)


def test_results_stay_on_a_device_that_can_compare_them(monkeypatch):
    monkeypatch.setattr("compilehub._torch.to_cpu", lambda tensors: tensors and fail())
    backend("acme")
    compilehub.compile(mlp(), backend="acme", strict=True)(torch.ones(2, 4))
    assert decision().verified and compare.compares_on(torch.device("cuda"))


@pytest.mark.gpu
def test_a_gpus_results_are_compared_there(monkeypatch):
    monkeypatch.setattr("compilehub._torch.to_cpu", lambda tensors: tensors and fail())
    compilehub.compile(dropping().cuda(), backend="aot_eager", strict=True)(torch.ones(2, 16, device="cuda"))
    assert decision().verified


@pytest.mark.parametrize(
    ("name", "check"), [("aot_eager", "full"), pytest.param("inductor", "spread", marks=pytest.mark.slow)]
)
def test_each_graph_of_a_small_gpts_training_is_checked(name, check):
    model, tokens = nn.Sequential(Decoder(), nn.Dropout(0.1)), torch.randint(30, (4, 12))
    plain, optimizer = copy.deepcopy(model), torch.optim.AdamW(model.parameters())
    compiled = compilehub.compile(model, backend=name, strict=True)
    for function in (compiled, plain):
        torch.manual_seed(1)
        function(tokens).square().mean().backward()
    if check == "full":
        same_gradients(model, plain)
    compilehub.compile(optimizer.step, backend=name, strict=True)()
    graphs = [graph for graph in compilehub.report().graphs if graph.inputs]
    assert [(graph.backend, graph.check) for graph in graphs] == [(name, check), (name, "full")]


class DrawsAgain(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * (torch.rand_like(x) > 0.5) * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient * (torch.rand_like(gradient) > 0.5) * 2


@pytest.mark.parametrize(
    "wrong", [DrawsAgain.apply, lambda x: x * (torch.rand(x.shape[1]) > 0.5) * 2], ids=["backward", "rows"]
)
def test_a_dropout_mask_with_the_right_rate_and_the_wrong_pattern_is_caught(wrong):
    compiled = compilehub.compile(
        lambda x: nn.functional.dropout(x, 0.5), backend=lambda graph, inputs: lambda x: (wrong(x),)
    )
    with pytest.warns(compilehub.FallbackWarning, match="is wrong"):
        compiled(torch.randn(90, 64, requires_grad=True))


def test_drawing_with_replacement_for_a_permutation_is_caught():
    backend("repeating", lambda run, x: [x[torch.randint(len(x), x.shape)]])
    with falls_back("random draws of eager's"):
        compilehub.compile(lambda x: x[torch.randperm(len(x))], backend="repeating")(torch.randn(2048))


@pytest.mark.parametrize(
    ("draw", "steady"),
    [
        (lambda x: torch.multinomial(x.softmax(-1), 1), lambda x: x.argmax(-1, keepdim=True)),
        (lambda x: x[torch.randperm(len(x))], torch.clone),
    ],
)
def test_a_backend_that_draws_nothing_is_caught(draw, steady):
    backend("steady", lambda run, x: [steady(x)])
    with falls_back("the same on every call"):
        compilehub.compile(draw, backend="steady")(torch.randn(64, 16))


def test_a_hook_that_draws_numbers_draws_them_once():
    def noisy(x):
        hidden = x * 2
        hidden.register_hook(lambda gradient: gradient + torch.randn_like(gradient))
        return hidden + 1

    gradients = []
    for function in (noisy, compilehub.compile(noisy, backend="aot_eager")):
        torch.manual_seed(0)
        gradients += torch.autograd.grad(function(x := torch.ones(2, requires_grad=True)).sum(), x)
    assert torch.equal(*gradients) and "aot_eager" in served()


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_recomputation_updates_statistics_as_in_eager(reentrant):
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Tanh())
    plain, x = copy.deepcopy(model), torch.randn(8, 4, requires_grad=True)
    compiled = compilehub.compile(lambda x: checkpoint(model, x, use_reentrant=reentrant), backend="aot_eager")
    with falls_back("call checkpoint outside it"):
        compiled(x).sum().backward()
    checkpoint(plain, x, use_reentrant=reentrant).sum().backward()
    torch.testing.assert_close(model.state_dict(), plain.state_dict())
