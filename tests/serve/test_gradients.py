"""Gradients that a compiled backward cannot give by itself."""

import copy
import importlib.util

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import compilehub
from compilehub import CompilehubError

pytestmark = pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])


class Net(nn.Module):
    def __init__(self, middle=nn.Tanh):
        super().__init__()
        self.first, self.middle, self.second = nn.Linear(4, 4), middle(), nn.Linear(4, 4)
        self.used, self.idle = nn.Linear(4, 1), nn.Linear(4, 2)

    def forward(self, x):
        early = self.middle(self.first(x))
        late = self.second(early).sigmoid()
        return self.used(late).sum(), early, late, self.idle(early), x.square().sum(1).sqrt()


def only_the_score(model, x):
    model(x)[0].backward()


def a_penalty(model, x):
    score = model(x)[0]
    (slope,) = torch.autograd.grad(score, x, create_graph=True)
    (score + slope.square().sum()).backward()


def to_the_features(model, x):
    score, early, late, *_ = model(x)
    return torch.autograd.grad(score + late.sum(), [early, late, x])


def hooks_on_the_features(model, x):
    score, early, late, *_ = model(x)
    late.register_hook(lambda gradient: gradient * 3)
    early.retain_grad()
    del late
    score /= 2
    score.backward()
    return early.grad


def twice(model, x):
    only_the_score(model, x)
    score, early, *_ = model(x)
    score.backward(retain_graph=True)
    (score * early.sum()).backward()


def checkpointed(model, x):
    score = checkpoint(model, x, use_reentrant=False)[0]
    with torch.compiler.set_stance("force_eager"):
        score.backward()


def agree(backend, use, model, x):
    """Check `use` against eager, twice, and return the compiled model's decision."""
    plain, compiled = copy.deepcopy(model), compilehub.compile(model, backend=backend, strict=True)
    for _ in range(2):
        ours, theirs = x.clone().requires_grad_(), x.clone().requires_grad_()
        got, want = use(compiled, ours), use(plain, theirs)
        torch.testing.assert_close((got, ours.grad), (want, theirs.grad), rtol=1e-4, atol=1e-5)
        torch.testing.assert_close(
            *([each.grad for each in m.parameters()] for m in (model, plain)), rtol=1e-4, atol=1e-5
        )
        torch.testing.assert_close(model.state_dict(), plain.state_dict())
    (decision,) = compilehub.report(compiled).graphs
    assert decision.backend == backend and decision.calls
    return decision


@pytest.mark.parametrize("use", [only_the_score, twice, checkpointed])
def test_the_compiled_backward_serves_where_it_can(backend, use):
    model = Net()
    assert not agree(backend, use, model, torch.randn(3, 4)).uncovered and model.idle.weight.grad is None


@pytest.mark.parametrize("middle", [nn.Tanh, lambda: nn.BatchNorm1d(4)])
@pytest.mark.parametrize("use", [a_penalty, to_the_features, hooks_on_the_features])
def test_eager_gives_the_rest(backend, use, middle):
    assert set(agree(backend, use, Net(middle), torch.randn(3, 4)).uncovered) == {"backward"}


def test_an_unused_output_spreads_no_nan(backend):
    x = torch.randn(3, 4).index_fill(0, torch.tensor(1), 0)
    assert agree(backend, only_the_score, Net(), x).uncovered == {"backward": 2}


def test_where_eager_cannot_run_it_again_it_raises(backend):
    compiled, x = compilehub.compile(Net(nn.Dropout), backend=backend), torch.randn(3, 4, requires_grad=True)
    twice(compiled, x)
    with pytest.raises(CompilehubError, match="draws random numbers"):
        to_the_features(compiled, x)
    with pytest.raises(CompilehubError, match=r"differentiated.*draws random numbers"):
        a_penalty(compiled, x)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, gradient):
        return 3 * ctx.saved_tensors[0] ** 2 * gradient


class CubeOnce(Cube):
    @staticmethod
    def backward(ctx, gradient):
        with torch.no_grad():
            slope = 3 * ctx.saved_tensors[0] ** 2
        return slope * gradient


class Cubing(nn.Module):
    def forward(self, x):
        return Cube.apply(x)


def test_a_custom_function_is_differentiated_twice(backend):
    assert agree(backend, a_penalty, Net(Cubing), torch.randn(3, 4)).uncovered


@pytest.mark.parametrize("cause", ["autograd.Function", "written to"])
def test_a_second_derivative_that_would_be_wrong_raises(backend, cause):
    x, shift = torch.tensor([2.0], requires_grad=True), torch.zeros(1)
    cube = CubeOnce.apply if cause == "autograd.Function" else lambda x: x**3
    y = compilehub.compile(lambda x: cube(x + shift) + x * x, backend=backend)(x)
    if cause == "written to":
        shift.data.add_(10)
    (slope,) = torch.autograd.grad(y, x, create_graph=True)
    with pytest.raises(CompilehubError, match=cause):
        slope.backward()


def frozen_for_the_forward(model, x):
    score = model.requires_grad_(False)(x)[0]
    model.requires_grad_(True)
    torch.autograd.grad(score, x, create_graph=True)[0].square().sum().backward()


def hooks_on_idle_weights(model, x):
    def negate(weight):
        weight.grad.neg_()

    hooks = [each.register_hook(lambda gradient: gradient * 2) for each in model.parameters()]
    hooks += [each.register_post_accumulate_grad_hook(negate) for each in model.parameters()]
    only_the_score(model, x)
    for hook in hooks:
        hook.remove()


def batched(model, x):
    return torch.autograd.grad(model(x)[2], x, torch.ones(5, 3, 4), is_grads_batched=True)


@pytest.mark.parametrize("use", [frozen_for_the_forward, hooks_on_idle_weights, batched])
def test_what_happens_around_the_backward(backend, use):
    if (use, backend) == (batched, "inductor"):
        pytest.skip("its kernels take no batched tensor, under torch.compile either")
    agree(backend, use, Net(), torch.randn(3, 4))


class WithViews(Net):
    def forward(self, x):
        given = x.flatten()
        early = self.first(given.view(3, 4)).tanh()
        flat = early.flatten()
        return self.second(flat.view(3, 4)).chunk(2, 1), early, flat, given


def test_gradients_reach_outputs_that_are_views(backend):
    def use(model, x):
        (mean, spread), *features = model(x)
        for each in features:
            each.retain_grad()
        ((mean * spread).sum() + features[1].sum()).backward()
        return [each.grad for each in features]

    agree(backend, use, WithViews(), torch.randn(3, 4))


def test_a_bad_batch_gives_its_nan_though_eager_cannot_run_it_again(backend):
    model = Net(nn.Dropout)
    compiled = compilehub.compile(model, backend=backend, strict=True)
    for x in (torch.randn(3, 4), torch.full((3, 4), torch.nan)):
        only_the_score(compiled, x)
    assert model.first.weight.grad.isnan().any() and compilehub.report(compiled).graphs[0].calls == 2


class Penalty(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient + ctx.saved_tensors[0]


def with_hook(x):
    hidden = x.sin()
    hidden.register_hook(lambda gradient: gradient + 1)
    return hidden * 2


@pytest.mark.parametrize("branch", [Penalty.apply, with_hook], ids=["function", "hook"])
def test_the_users_own_backward_adds_nothing_for_an_unused_output(backend, branch):
    if branch is with_hook and not importlib.util.find_spec("torch._higher_order_ops.register_hook"):
        pytest.skip("this torch traces a hook as a call that may have effects")
    compiled = compilehub.compile(lambda x: (branch(x * 3), x * 2), backend=backend, strict=True)
    x = torch.ones(3, requires_grad=True)
    compiled(x)[1].sum().backward()
    assert x.grad.tolist() == [2, 2, 2] and compilehub.report(compiled).graphs[0].backend == backend


@pytest.mark.parametrize("branch", [Penalty.apply, Cube.apply], ids=["adds to zeros", "keeps zeros"])
def test_with_dropout_an_unused_backward_of_the_users_is_served_only_if_it_adds_nothing(backend, branch):
    compiled = compilehub.compile(lambda x: (branch(nn.functional.dropout(x)), x * 2), backend=backend, strict=True)
    x = torch.ones(64, requires_grad=True)
    loss = compiled(x)[1].sum()
    if branch == Penalty.apply:
        with pytest.raises(CompilehubError, match=r"a backward of yours.*random numbers"):
            loss.backward()
    else:
        loss.backward()
        assert x.grad.eq(2).all() and not compilehub.report(compiled).graphs[0].uncovered


class Counting(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, count):
        ctx.count = count
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        ctx.count.add_(1)
        return gradient * 2, None


def test_a_backwards_effect_happens_only_for_a_used_output(backend):
    count, x, w = torch.zeros(1), torch.ones(3, requires_grad=True), torch.ones(3, requires_grad=True)
    compiled = compilehub.compile(lambda x, w: (x.sin(), Counting.apply(w, count)), backend=backend, strict=True)
    counts = []
    for index in (0, 0, 1, 1):
        compiled(x, w)[index].sum().backward()
        counts.append(int(count))
    assert counts == [0, 0, 1, 2] and compilehub.report(compiled).graphs[0].backend == backend


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor, self.critic = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        return self.actor(x).square().sum(), self.critic(x).softmax(-1)


def each_in_turn(model, x):
    policy, values = model(x)
    policy.backward()
    with torch.no_grad():
        model.actor.weight -= model.actor.weight.grad / 100
    values.square().sum().backward()
    with pytest.raises(RuntimeError, match="a second time"):
        policy.backward()


def edits_the_unused(model, x):
    policy, values = model(x)
    values.detach().mul_(100)
    policy.backward()


@pytest.mark.parametrize("use", [each_in_turn, edits_the_unused])
def test_separate_branches_are_as_independent_as_in_eager(backend, use):
    assert set(agree(backend, use, ActorCritic(), torch.randn(3, 4)).uncovered) == {"backward"}


class InPlace(Net):
    def forward(self, x, total):
        early = self.first(x.relu_())
        total += early.sin()
        return self.used(early * total).sum(), early, self.idle(x), total.sqrt()


def in_place(use, view):
    def call(model, x):
        given, total = view(x * 1), view(x.square() * 0)
        return use(given, total, *model(given, total))

    return call


def only_a_head(given, total, score, *others):
    score.backward()


def a_penalty_on_all(given, total, score, early, *others):
    slopes = torch.autograd.grad(score, [given, total, early], create_graph=True)
    sum(slope.square().sum() for slope in slopes).backward()
    return slopes


def from_a_changed_input(given, total, score, early, *others):
    given.retain_grad(), early.retain_grad()
    total.square().sum().backward()
    return given.grad, early.grad


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[1:]], ids=["whole", "view"])
@pytest.mark.parametrize("use", [only_a_head, a_penalty_on_all, from_a_changed_input])
def test_an_input_that_is_changed_in_place_counts_as_an_output(backend, use, view):
    agree(backend, in_place(use, view), InPlace(), torch.randn(3, 4))


def test_a_backward_inside_a_compiled_function_is_not_traced(backend):
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh())

    def forces(x):
        return torch.autograd.grad(model(x).sum(), x, create_graph=True)[0]

    compiled, x = compilehub.compile(forces, backend=backend, strict=True), torch.randn(3, 4, requires_grad=True)
    torch.testing.assert_close(compiled(x), forces(x))
    assert [graph.backend for graph in compilehub.report(compiled).graphs] == [backend]


def test_a_graph_that_feeds_only_an_unused_output_gets_no_gradient(backend):
    used, idle = torch.ones(2, requires_grad=True), torch.zeros(2, requires_grad=True)
    encode = compilehub.compile(lambda x: x.sqrt(), backend=backend, strict=True)
    heads = compilehub.compile(lambda a, b: torch._foreach_mul([a, b], 2.0), backend=backend, strict=True)
    heads(encode(used), encode(idle))[0].sum().backward()
    assert used.grad.tolist() == [1, 1] and idle.grad is None and compilehub.report(encode).graphs[0].calls == 2


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_second_derivative_after_an_input_was_changed(backend, dynamic):
    def two_branches(weight, x, other):
        return (weight * (x / 2)) ** 2, weight + other

    def second_derivative(changed):
        weight = torch.ones(20_000, requires_grad=True)  # of so large an output, only a sample is kept
        inputs = {"x": torch.ones(20_000), "other": torch.ones(20_000)}
        output, _ = compiled(weight, **inputs)
        inputs[changed][1] = 9
        (gradient,) = torch.autograd.grad(output.sum(), weight, create_graph=True)
        return torch.autograd.grad(gradient.sum(), weight)[0]

    compiled = compilehub.compile(two_branches, backend=backend, dynamic=dynamic)
    assert second_derivative("other").eq(0.5).all()
    with pytest.raises(CompilehubError, match="changed in place since"):
        second_derivative("x")
