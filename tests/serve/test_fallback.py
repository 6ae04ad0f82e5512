import copy
import itertools
import warnings

import pytest
import torch
from helpers import backend, fail, falls_back, gate, mlp, off_by_one, outcomes, same_gradients, served
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.comptime import comptime

import compilehub
from compilehub import CompilehubError


def fails_on(call, when="before"):
    count = itertools.count(1)

    def around(run, *args):
        is_due = next(count) == call
        outputs = fail() if is_due and when == "before" else run(*args)
        return fail() if is_due else outputs

    return around


def in_two_graphs(x):
    y = x.sin()
    torch._dynamo.graph_break()
    return y.cos()


@pytest.mark.parametrize("fault", [{"compile": fail}, {"compile": lambda *_: None}, {"around": fail}])
@pytest.mark.parametrize("verify", [True, False])
def test_the_next_candidate_serves_with_one_warning(fault, verify):
    backend("broken", **fault)
    spare, x = backend("spare"), torch.randn(3)
    compiled = compilehub.compile(in_two_graphs, backend=["broken", "spare"], verify=verify)
    with falls_back("'broken' failed: .*Now served by 'spare'.*compilehub doctor") as caught:
        torch.testing.assert_close(compiled(x), x.sin().cos())
    assert [warning.filename for warning in caught if warning.category is compilehub.FallbackWarning] == [__file__]
    assert served(compiled) == ["spare", "spare"] and spare.runs


@pytest.mark.parametrize(
    "fault", [{"compile": fail}, {"around": fail}, {"around": off_by_one}, {"devices": {"cuda": 1}}]
)
def test_strict_raises_our_own_error_on_every_call(fault):
    backend("broken", **fault)
    compiled = compilehub.compile(gate, backend="broken", strict=True)
    for _ in range(2):
        with (
            pytest.raises(CompilehubError, match="'broken'") as caught,
            torch._dynamo.config.patch(suppress_errors=True),
        ):
            compiled(torch.ones(2))
        assert (str(caught.value.__cause__) == "planted fault") == (fail in fault.values())


def test_a_later_failure_moves_on():
    backend("flaky", fails_on(4))
    backend("spare")
    compiled, x = compilehub.compile(gate, backend=["flaky", "spare"]), torch.randn(3)
    compiled(x), compiled(x)
    with falls_back():
        torch.testing.assert_close(compiled(x), gate(x))
    assert outcomes(compiled) == [("flaky", "failed"), ("spare", "served")]


@pytest.mark.parametrize("backward", [fail, lambda graph, inputs: fail], ids=["compiling", "running"])
def test_a_failing_backward_is_found_before_the_users(backward):
    backend("half", compile=aot_autograd(fw_compiler=lambda graph, inputs: graph, bw_compiler=backward))
    model, x = mlp(), torch.randn(3, 4)
    plain, compiled = copy.deepcopy(model), compilehub.compile(model, backend=["half", "aot_eager"])
    with falls_back():
        compiled(x).sum().backward()
    plain(x).sum().backward()
    same_gradients(model, plain)
    assert served(compiled) == ["aot_eager"]


@pytest.mark.parametrize("bad_call", [0, 1])
def test_an_error_that_eager_raises_too_demotes_nobody(bad_call):
    backend("acme")
    compiled = compilehub.compile(nn.Embedding(4, 2), backend="acme", strict=True)
    for call in range(3):
        if call == bad_call:
            with pytest.raises(IndexError):
                compiled(torch.tensor([9]))
        else:
            compiled(torch.tensor([1]))
    assert outcomes(compiled) == [("acme", "served")]


def test_a_shape_error_is_eagers_and_the_frame_stays_compilable():
    backend("acme")
    compiled = compilehub.compile(mlp(), backend="acme", strict=True)
    with pytest.raises(RuntimeError, match="cannot be multiplied") as caught:
        compiled(torch.ones(3, 5))
    assert type(caught.value) is RuntimeError
    compiled(torch.ones(3, 4))
    assert served(compiled) == ["acme"]


def test_running_out_of_memory_passes_through():
    def hungry(run, *args):
        raise torch.OutOfMemoryError("out of memory")

    backend("hungry", hungry)
    compiled = compilehub.compile(gate, backend="hungry")
    with pytest.raises(torch.OutOfMemoryError):
        compiled(torch.ones(2))
    assert outcomes(compiled) == [("hungry", "served")]


def test_the_recompile_limit_is_a_fallback_that_names_the_guard():
    backend("acme")
    compiled = compilehub.compile(lambda x, tag: x + len(tag), backend="acme")
    with falls_back("recompile limit; the guard that kept failing: .*tag"):
        for length in range(12):
            assert compiled(torch.zeros(1), "x" * length).item() == length
    assert served(compiled) == ["acme"] * 8 + ["eager"]


def test_a_static_backend_is_built_per_shape_up_to_the_limit():
    def static(graph, inputs):
        assert all(isinstance(value, torch.Tensor) for value in inputs)
        shapes = [tuple(map(int, value.shape)) for value in inputs]
        return lambda *args: graph(*args) if [a.shape for a in args] == shapes else fail()

    backend("static", compile=static, capabilities={"dynamic_shapes": False})
    compiled = compilehub.compile(gate, backend="static", dynamic=True)
    for size in (*range(2, 10), 2):
        torch.testing.assert_close(compiled(x := torch.randn(size)), gate(x))
    with falls_back("built once per shape"):
        compiled(torch.randn(50))
    assert served(compiled) == ["static", "eager"]


def test_a_frame_that_cannot_be_traced_runs_as_python():
    def flatten(x):
        comptime(fail)  # it runs only while Dynamo traces
        return x.reshape(-1)

    x = torch.randn(3, 4).t()
    with falls_back("'dynamo' failed"):
        torch.testing.assert_close(compilehub.compile(flatten, backend="aot_eager")(x), x.reshape(-1))
    assert served() == ["eager"]
    with pytest.raises(CompilehubError, match="dynamo"):
        compilehub.compile(flatten, backend="aot_eager", strict=True)(x)


def test_a_backward_from_torchs_warm_cache_is_not_mistaken_for_ours():
    model, x = mlp(4, 16, 3), torch.randn(5, 4)
    torch.compile(model)(x).square().sum().backward()
    model.zero_grad()
    plain, compiled = copy.deepcopy(model), compilehub.compile(model, strict=True)
    for loss in (compiled(x).square().sum(), plain(x).square().sum()):
        loss.backward(retain_graph=True)
        loss.backward()
    same_gradients(model, plain)
    assert served(compiled) == ["inductor"]


faults = st.one_of(
    st.sampled_from([{}, {"compile": fail}, {"probe": fail}, {"around": off_by_one}]),
    st.builds(
        lambda call, when: {"around": fails_on(call, when)}, st.integers(1, 5), st.sampled_from(["before", "after"])
    ),
)


@settings(max_examples=60)
@given(st.lists(faults, min_size=1, max_size=3), st.booleans(), st.sampled_from([True, "always"]))
def test_results_are_eagers_and_effects_happen_once_whatever_fails(faults, mutates, verify):
    torch.compiler.reset()
    for number, fault in enumerate(faults):
        backend(f"faulty{number}", **fault)

    def step(x, counter, log):
        log.append(None)
        if mutates:
            counter.add_(1)
        return x * 2

    compiled = compilehub.compile(step, backend=[f"faulty{n}" for n in range(len(faults))], verify=verify)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(5):
            x, counter, log = torch.randn(3), torch.zeros(()), []
            try:
                result = compiled(x, counter, log)
            except RuntimeError as error:
                assert mutates and "planted fault" in str(error) and counter <= 1
            else:
                assert torch.equal(result, x * 2) and counter == mutates and len(log) == 1
    assert len(served(compiled)) == 1
