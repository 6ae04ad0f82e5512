import copy
import itertools

import numpy
import pytest
import torch
from helpers import backend, falls_back, gate, mlp, off_by_one, outcomes, same_gradients, served
from torch import nn

import compilehub
from compilehub._util import memory


def one_element_off(run, *args):
    output = run(*args)[0].clone()
    output[1, 2] += 0.01
    return [output]


def skews_gradients(run, *args):
    return [value + 0.01 * (value - value.detach()) for value in run(*args)]


def damages_its_input(run, *args):
    outputs = run(*args)
    args[0].data.zero_()
    return outputs


@pytest.mark.parametrize(
    ("around", "reason"),
    [
        (one_element_off, r"output 0 is off by 0.01 at index \[1, 2\]"),
        (lambda run, x: [run(x.bfloat16())[0].float()], "is off by"),
        (lambda run, x: [run(x)[0].double()], "dtype torch.float64"),
        (lambda run, x: [run(x)[0].t()], "shape"),
        (lambda run, x: [run(x)[0] * torch.nan], "nan"),
        (lambda run, x: [run(x)[0].detach()], "the gradient of input 0"),
        (skews_gradients, "the gradient of input 0"),
        (damages_its_input, "it changed input 0"),
    ],
)
def test_a_wrong_backend_is_passed_over(around, reason):
    backend("wrong", around)
    backend("spare")
    x = torch.randn(3, 4, requires_grad=True)
    before, compiled = x.detach().clone(), compilehub.compile(gate, backend=["wrong", "spare"])
    with falls_back(reason):
        torch.testing.assert_close(compiled(x), gate(before))
    assert outcomes(compiled) == [("wrong", "wrong"), ("spare", "served")]


def test_a_dropped_mutation_is_wrong():
    backend("pure", lambda run, *args: run(*[arg.clone() for arg in args]))
    x = torch.zeros(4, 6)
    with falls_back("mutated input 0"):
        compilehub.compile(lambda x: x.add_(1).sum(), backend="pure")(x[1:, ::2])
    assert x.sum() == 9


def test_the_trial_leaves_no_trace():
    model, x, fired = nn.Sequential(mlp(), nn.BatchNorm1d(2), nn.Dropout()), torch.randn(6, 4), []
    plain = copy.deepcopy(model)
    model[0][0].weight.register_hook(fired.append)
    seen = backend("acme")
    states = []
    for function in (compilehub.compile(model, backend="acme"), plain):
        torch.manual_seed(1)
        function(x).square().sum().backward()
        states.append(torch.get_rng_state())
    assert seen.runs == 2 and len(fired) == 1 and torch.equal(*states)
    torch.testing.assert_close(model.state_dict(), plain.state_dict())
    same_gradients(model, plain)
    assert compilehub.report().graphs[0].verified


def test_outputs_keep_eagers_strides():
    backend("dense", lambda run, *args: [value.contiguous() for value in run(*args)])
    compiled = compilehub.compile(gate, backend="dense")
    for rows in (3, 5, 7):
        x = torch.randn(rows, 4).t()
        assert compiled(x).stride() == gate(x).stride()
    assert set(served(compiled)) == {"dense"}


def test_always_catches_what_one_trial_misses():
    backend("moody", lambda run, x: off_by_one(run, x) if x.sum() > 100 else run(x))
    compiled, x = compilehub.compile(gate, backend="moody", verify="always"), torch.full((3,), 50.0)
    compiled(torch.ones(3))
    with falls_back("is wrong"):
        torch.testing.assert_close(compiled(x), gate(x))
    assert served(compiled) == ["eager"]


def test_without_verify_there_is_no_extra_run():
    seen = backend("acme")
    compilehub.compile(gate, backend="acme", verify=False)(torch.ones(2))
    assert seen.runs == 1 and not compilehub.report().graphs[0].verified


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x.softmax(-1).topk(5), torch.randn(64, 300).bfloat16()),
        (lambda x: (x * 1000).cumsum(0).sum() - (x * 1000).sum() * 3, torch.randn(20_000)),
        (lambda x: (x.unfold(0, 3, 1) * 2, x[:1].expand(4) + 1), torch.randn(12)[2::2]),
    ],
    ids=["near ties", "cancellation", "overlapping views"],
)
@pytest.mark.slow
def test_no_false_alarm_on_inductor(function, x):
    compiled = compilehub.compile(function, strict=True)
    compiled(x)
    assert served(compiled) == ["inductor"]


def test_a_bare_tensor_in_place_of_a_tuple_is_wrong():
    backend("bare", lambda run, *args: run(*args)[0])
    with falls_back("a tuple"):
        torch.testing.assert_close(compilehub.compile(gate, backend="bare")(x := torch.randn(3, 4)), gate(x))
    assert served() == ["eager"]


def peek(x):
    """It reads past its input's end, into storage that a copy need not have."""
    return x.as_strided((64,), (1,)) * 2


@pytest.mark.parametrize("around", [None, off_by_one])
def test_a_trial_that_fails_on_its_copies_says_so_and_the_real_call_is_judged(around):
    backend("acme", around)
    x, compiled = torch.arange(64.0)[:2], compilehub.compile(peek, backend="acme")
    with pytest.warns(compilehub.FallbackWarning) as caught:
        for _ in range(4):
            torch.testing.assert_close(compiled(x), peek(x))
    (graph,) = compilehub.report(compiled).graphs
    assert "the trial cannot run" in str(caught[0].message)
    assert (graph.backend, graph.verified) == (("eager", False) if around else ("acme", True))


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "used"),
    [("0::/pod/box", "pod", "memory.max", "anon"), ("4:memory:/box", "memory", "memory.limit_in_bytes", "total_rss")],
    ids=["v2", "v1"],
)
def test_no_trial_where_a_containers_limit_leaves_no_room(tmp_path, monkeypatch, membership, folder, limit, used):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / limit).write_text("9000000\n")
    (tmp_path / folder / "memory.stat").write_text(f"file 7\n{used} 8000000\n")
    (tmp_path / "cgroup").write_text(f"9:name=systemd:/\n{membership}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path), monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    seen = backend("acme")
    compiled = compilehub.compile(lambda x: (x[:, None] * x).sum(), backend="acme", dynamic=False, strict=True)
    compiled(torch.ones(10)), compiled(torch.ones(1000))  # only the activation is large
    small, large = compilehub.report(compiled).graphs
    assert small.verified and "does not fit" in large.attempts[0].reason and seen.runs == 3


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("wrap", [lambda tensor: tensor, torch.Tensor.detach], ids=["itself", "an alias"])
def test_a_backend_that_reuses_its_outputs_memory_is_wrong(count, wrap):
    buffers = itertools.cycle([torch.empty(3, 4) for _ in range(count)])
    backend("thrifty", lambda run, x: [wrap(next(buffers).copy_(run(x)[0]))])
    with falls_back("keeps the memory of output 0"):
        compilehub.compile(gate, backend="thrifty")(torch.randn(3, 4))


def test_a_runtimes_own_buffer_is_noticed_too():
    array = numpy.empty((3, 4), "float32")
    backend("thrifty", lambda run, x: [torch.from_numpy(array).copy_(run(x)[0])])
    with falls_back("keeps the memory of output 0"):
        compilehub.compile(gate, backend="thrifty")(torch.randn(3, 4))


def test_a_result_that_is_flushed_to_zero_is_not_verified():
    backend("flushing", lambda run, x: [run(x)[0] * 0])
    compiled = compilehub.compile(lambda x: x * 1e-40, backend="flushing")
    compiled(torch.ones(3))
    assert compilehub.report(compiled).graphs[0].check == "partial"


def test_a_tie_of_an_expression_with_itself_is_exact():
    backend("strict", lambda run, x: [x * (x.sigmoid() > x.sigmoid().amax(-1, keepdim=True))])
    compiled = compilehub.compile(lambda x: x * (x.sigmoid() >= x.sigmoid().amax(-1, keepdim=True)), backend="strict")
    with falls_back("is off by"):
        compiled(torch.randn(64, 8))


def boxes_and_scores(x):
    return torch.cat([x[:, :4].abs() * 300, x[:, 4:].sigmoid()], 1)


def without_sign(run, x):
    (loss,) = run(x)
    loss.register_hook(torch.abs)
    return [loss]


@pytest.mark.parametrize(
    ("function", "around", "x"),
    [
        (boxes_and_scores, lambda run, x: [run(x)[0] * x.new_tensor([1, 1, 1, 1, 0])], torch.ones(16, 5).bfloat16()),
        (lambda x: x.add_(1) * 0, lambda run, x: run(x.add_(1)), torch.tensor(1e5)),
        (lambda x: x.sin().sum(), without_sign, torch.zeros(3, requires_grad=True)),
    ],
    ids=["a small column", "a step of a large counter", "the sign of a loss's gradient"],
)
def test_a_fault_that_is_small_beside_its_neighbours_is_caught(function, around, x):
    backend("wrong", around)
    with falls_back("is off by"):
        compilehub.compile(function, backend="wrong")(x)


def test_assigning_to_data_is_a_change_of_the_input():
    def double(x):
        x.data = x.data * 2
        return x + 1

    compiled, x = compilehub.compile(double, backend="aot_eager", strict=True), torch.ones(2)
    assert compiled(x).tolist() == [3, 3] and x.tolist() == [2, 2] and served(compiled) == ["aot_eager"]
