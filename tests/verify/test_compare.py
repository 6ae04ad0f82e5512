"""An excuse covers only the elements that it explains."""

import pytest
import torch
from helpers import backend, codes, falls_back, served
from torch.nn import functional as F

import compilehub
from compilehub._verify import variations
from compilehub._verify.compare import Results
from compilehub._verify.judge import judge
from compilehub._verify.reference import Reference
from compilehub.testing import assert_matches


def decision_for(function, fault, *args):
    """The decision for `function` on a backend whose first output goes through `fault`."""
    backend("acme", lambda run, *inputs: [fault((outputs := run(*inputs))[0]), *outputs[1:]])
    compiled = compilehub.compile(function, backend="acme")
    compiled(*args)
    return compilehub.report(compiled).graphs[0]


def assert_caught(function, fault, *args, match="is wrong"):
    with falls_back(match):
        assert decision_for(function, fault, *args).backend == "eager"
    with pytest.raises(AssertionError, match="off by"):
        assert_matches(function, args, backend="acme")


def add_at(index, amount):
    def fault(output):
        output = output.clone()
        output[index] += amount
        return output

    return fault


def with_tie():
    return torch.rand(1000).add(0.2).mul(0.6).index_fill(0, torch.tensor(0), 3.0)


def test_rounding_needs_no_further_run():
    eager = torch.linspace(1, 2, 50)
    assert judge(Results({"output": eager * (1 + 1e-6)}), Reference(Results({"output": eager}), pytest.fail)).verified


def test_a_tipped_tie_is_served_and_not_verified():
    decision = decision_for(lambda x: (x / 3).floor(), add_at(0, -1), with_tie())
    assert (decision.backend, decision.verified, decision.check) == ("acme", False, "partial")
    assert "1 element(s) of output 0 that a near tie explains" in decision.attempts[0].reason


@pytest.mark.parametrize("fault", [add_at(..., 3), add_at(..., -1), add_at(7, -1), add_at(0, 1), add_at(0, -0.5)])
def test_a_tie_excuses_only_its_own_element_and_only_its_other_value(fault):
    assert_caught(lambda x: (x / 3).floor(), fault, with_tie())


def test_a_tie_among_the_inputs_is_no_excuse():
    assert_caught(lambda x: x.floor(), add_at(0, -1), with_tie())


def test_a_tie_in_one_row_excuses_no_other_choice_of_index():
    x = torch.randn(6, 50).index_fill(1, torch.tensor([3, 40]), 9.0)
    x[1:, 40] = 0
    assert decision_for(lambda x: x.exp().argmax(-1), add_at(0, 37), x).backend == "acme"
    for fault in (add_at(0, 20), add_at(1, 37)):
        torch.compiler.reset()
        assert_caught(lambda x: x.exp().argmax(-1), fault, x)


def padded(x):
    result = x.new_empty(len(x) + 4)
    result[:-4] = x * 2
    return result


def test_memory_that_was_never_written_may_hold_anything():
    decision = decision_for(padded, lambda y: y.index_fill(0, torch.tensor([8, 10]), 77.0), torch.ones(8))
    assert decision.verified and "4 element(s) of uninitialized memory" in decision.attempts[0].reason


def test_memory_that_was_written_is_compared():
    assert_caught(padded, add_at(7, 0.01), torch.ones(8), match=r"at index \[7\]")


def test_a_graph_that_returns_only_uninitialized_memory_is_not_verified():
    decision = decision_for(lambda x: torch.empty_like(x) * 2, lambda y: torch.full_like(y, 77), torch.ones(8))
    assert (decision.backend, decision.verified) == ("acme", False)


@pytest.mark.parametrize("fill", [-1e4, -1e9, torch.finfo(torch.float32).min, -torch.inf])
def test_a_masks_fill_excuses_nothing(fill):
    mask = torch.full((40, 40), fill).index_fill(1, torch.tensor([0, 1]), 0)
    assert_caught(lambda x: x * 2 + mask, add_at((5, 1), 0.01), torch.randn(40, 40))


def test_a_half_precision_output_loosens_no_other():
    assert_caught(lambda x: (x.sin(), x.bfloat16().cos()), lambda y: y * 1.001, torch.randn(50))


def test_tf32_excuses_only_what_a_matrix_product_went_into():
    torch.set_float32_matmul_precision("high")
    try:
        assert_caught(lambda x: (x.sin(), x @ x), lambda y: y * 1.001, torch.randn(9, 9))
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_result_that_is_closer_to_the_truth_than_eager_is_right():
    def stagnating(x):
        total = x * 256
        for _ in range(100):
            total = total + x  # in bfloat16 each step is rounded away
        return total

    assert decision_for(stagnating, lambda y: y + 100, torch.ones(4).bfloat16()).verified
    torch.compiler.reset()
    assert_caught(stagnating, lambda y: y + 1000, torch.ones(4).bfloat16())


def test_a_small_update_is_held_to_its_own_size():
    def doubles_the_update(run, weight):
        return run(weight), run(weight)

    backend("acme", lambda run, weight: doubles_the_update(run, weight)[0])
    weight = torch.ones(100)
    with falls_back("mutated input 0"):
        compilehub.compile(lambda weight: weight.sub_(4e-5) is None, backend="acme")(weight)
    assert torch.equal(weight, torch.ones(100) - 4e-5)


def test_dropped_running_statistics_are_wrong():
    backend("acme", lambda run, *args: run(*[arg.clone() for arg in args]))
    mean, variance = torch.zeros(3), torch.ones(3)
    with falls_back("mutated input"):
        compilehub.compile(lambda x: F.batch_norm(x, mean, variance, training=True), backend="acme")(torch.rand(8, 3))
    assert served() == ["eager"]


def test_a_mismatch_that_cannot_be_looked_into_does_not_serve(monkeypatch):
    def no_memory(mode, call):
        raise MemoryError

    monkeypatch.setattr(variations.Perturbed, "handle", no_memory)
    with falls_back("cannot be run again to tell why"):
        decision_for(lambda x: x.sin(), add_at(..., 1), torch.ones(3))
    assert codes(None) == [("acme", "unexplained"), ("eager", "served")]


def test_a_fault_in_torchs_own_compiler_is_caught():
    class Counting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.tensor(0))

        def forward(self, x, total):
            total.add_(x.detach())
            self.count += len(x)
            return x * self.count

    def call(model):
        return model(torch.ones(3, requires_grad=True), torch.ones(3, requires_grad=True).clone())

    if call(torch.compile(Counting(), backend="aot_eager")).shape == (3,):
        pytest.skip("this torch does not confuse the two outputs")
    with falls_back("aot_eager"):
        assert torch.equal(call(compilehub.compile(Counting(), backend="aot_eager")), call(Counting()))


def two_experts(x, router, experts):
    weights, chosen = (x @ router).softmax(-1).topk(2)
    return (experts[chosen] * weights[..., None]).sum(1)


@pytest.mark.parametrize("fault", [lambda y: y * 0, lambda y: y * 1.2, lambda y: y + 0.1])
def test_a_tie_among_many_choices_excuses_only_those_choices(fault):
    assert_caught(two_experts, fault, torch.randn(24, 16), torch.zeros(16, 8), torch.randn(8, 16))


def test_any_of_many_tied_choices_is_served_and_no_other():
    def best(x):
        return x.sin().argmax(-1)

    assert decision_for(best, lambda _: torch.arange(8), torch.ones(8, 8)).check == "partial"
    assert_caught(best, lambda y: y + 8, torch.ones(8, 8))


def test_the_smallest_numbers_of_float16_are_compared():
    assert_caught(lambda x: x * 5e-5, torch.zeros_like, torch.rand(64).half())


@pytest.mark.parametrize("value", [torch.tensor(5e6), torch.tensor(64.0).bfloat16(), torch.full((50,), 64.0).half()])
def test_an_update_as_small_as_rounding_may_not_be_skipped(value):
    backend("acme", lambda run, x: run(x.clone()))
    with falls_back("is left as it was"):
        compilehub.compile(lambda count: count.add_(1).sum() * 0, backend="acme")(value.clone())


def test_an_infinite_gradient_hides_no_other():
    def doubling_gradients(run, x):
        x = x.view_as(x)
        x.register_hook(lambda gradient: gradient * 2)
        return run(x)

    backend("acme", doubling_gradients)
    with falls_back("the gradient"):
        compilehub.compile(torch.sqrt, backend="acme")(torch.randn(512, 512).relu().requires_grad_())


def test_in_a_random_result_the_elements_that_no_draw_moves_are_compared():
    def joined(x):
        return torch.cat([x, F.dropout(x, 0.1)])

    def drawing_its_own(run, x):
        torch.rand(1)
        return [add_at(3, error)(*run(x))]

    backend("acme", drawing_its_own)
    error = 0.0
    assert_matches(joined, (torch.randn(640),), backend="acme")
    error = 0.05
    with falls_back(r"at index \[3\]"):
        compilehub.compile(joined, backend="acme")(torch.randn(640))


def test_a_backend_is_not_wrong_for_keeping_what_eagers_float16_loses():
    def normalize(x, squares):
        squares.add_(x * 1e-7 * 1e-7)
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True)), x * 1e-7 / squares.sqrt()

    def in_float32(run, *args):
        wide = [arg.float() for arg in args]
        outputs = run(*wide)
        return [output.half() for output in outputs]

    backend("acme", in_float32)
    compiled = compilehub.compile(normalize, backend="acme", strict=True)
    compiled((torch.randn(4, 64) * 200).half(), torch.zeros(4, 64).half())
    assert served(compiled) == ["acme"]


@pytest.mark.parametrize(
    "edge",
    [
        lambda n: torch.arange(16.0),
        lambda n: torch.arange(32)[::2] / 2,
        lambda n: n.new_ones(16).cumsum(0) * 0.5 * 2 - 1,
    ],
)
def test_a_tie_of_whole_numbers_is_exact(edge):
    backend("inclusive", lambda run, n: [(edge(n) <= n[:, None]).float()])
    with falls_back("is off by"):
        compilehub.compile(lambda n: (edge(n) < n[:, None]).float(), backend="inclusive")(torch.tensor([3.0, 5, 9]))


def test_no_tie_explains_one_index_twice():
    assert_caught(lambda x: x.softmax(-1).topk(2).indices, torch.zeros_like, torch.zeros(6, 4))


@pytest.mark.parametrize("function", [lambda x: x.var(-1), lambda x: torch.layer_norm(x, (16,))])
@pytest.mark.parametrize(("dtype", "mean"), [(torch.float16, 300), (torch.bfloat16, 100), (torch.float32, 1e4)])
def test_a_large_mean_excuses_no_scale(function, dtype, mean):
    assert_caught(function, lambda y: y * 1.2, (torch.randn(8, 16) + mean).to(dtype))


@pytest.mark.parametrize("factor", [0, 2])
def test_a_tie_shares_a_gradient_out_and_keeps_its_sum(factor):
    backend("acme", lambda run, x: [y.detach() + factor * (y - y.detach()) for y in run(x)])
    with falls_back("another sum"):
        compilehub.compile(lambda x: x.sin().amax(-1), backend="acme")(torch.randn(4, 4).repeat(1, 2).requires_grad_())


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_a_scale_before_a_cast_to_8_bits_is_caught(dtype):
    assert_caught(lambda x: x.sin().to(dtype), lambda y: (y.float() * 1.3).to(dtype), torch.randn(256))


def test_a_mild_mask_hides_no_unmasked_value():
    x, mask = torch.randn(64, 16).bfloat16(), torch.rand(64, 16).lt(0.7).bfloat16()
    assert_caught(lambda x, mask: x.tanh() - mask * 100, lambda y: torch.where(y > -50, -y, y), x, mask)


def test_only_the_marked_arguments_get_gradients():
    args = torch.randn(4, 3, requires_grad=True), torch.tensor([0, 1, 2, 1]), torch.rand(3)
    loss = torch.nn.functional.cross_entropy
    assert_matches(loss, args, backend="aot_eager", gradients=True)
    backend("acme", lambda run, *args: [2 * y - y.detach() for y in run(*args)])
    with pytest.raises(AssertionError, match="the gradient of floating-point input 0"):
        assert_matches(loss, args, backend="acme", gradients=True)


def test_a_gradient_that_forgets_the_conjugate_is_caught():
    backend("acme", lambda run, x: [y.detach() + (y - y.detach()).conj() for y in run(x)])
    with falls_back("the gradient of input 0"):
        compilehub.compile(lambda x: torch.fft.rfft(x), backend="acme")(torch.randn(3, 16, requires_grad=True))
