"""Calls that cannot have an ordinary trial: declined ones, custom operators, and builds that may not run twice."""

import pytest
import torch
from helpers import backend, cli, falls_back, gate, mlp, off_by_one, python, served

import compilehub
from compilehub._verify import trial
from compilehub.testing import Input, assert_matches, check_shapes


def declining(when, around=None, **manifest):
    def run_or_decline(run, *args):
        if when(*args):
            raise FloatingPointError("not this one")
        return around(run, *args) if around else run(*args)

    return backend("acme", run_or_decline, schema=2, operators={"unsupported": []}, **manifest)


def decision():
    (graph,) = compilehub.report().graphs
    return graph


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_declined_call_is_counted_and_the_first_answer_is_checked(requires_grad):
    declining(lambda *args: any(arg.isnan().any() for arg in args))
    compiled = compilehub.compile(gate, backend="acme", strict=True)
    for _ in range(2):
        compiled(torch.full((3,), torch.nan, requires_grad=requires_grad))
    assert (decision().verified, decision().calls, decision().uncovered) == (False, 0, {"declined": 2})
    compiled(torch.ones(3, requires_grad=requires_grad))
    assert (decision().verified, decision().calls, decision().uncovered_calls) == (True, 1, 2)
    compiled(torch.full((3,), torch.nan, requires_grad=requires_grad))
    assert (decision().calls, decision().uncovered_calls) == (1, 3) and "3 call(s), declined" in str(
        compilehub.report()
    )


def test_declining_the_trial_does_not_get_a_wrong_backend_through():
    declining(lambda x: x[0] < 0, off_by_one)
    compiled = compilehub.compile(gate, backend="acme")
    compiled(-torch.ones(3))
    with falls_back("is wrong"):
        assert torch.equal(compiled(torch.ones(3)), gate(torch.ones(3)))


def test_the_tools_take_no_declined_call_for_evidence():
    declining(lambda *args: True)
    with pytest.raises(AssertionError, match="declined"):
        assert_matches(gate, (torch.ones(3),), backend="acme")
    with pytest.raises(AssertionError, match="declined every call"):
        check_shapes(gate, Input("n"), dims={"n": (2, 9)}, backend="acme", max_examples=3)
    assert "declined all" in cli("check", "acme", "--in-process", "--only", "first_graph", status=1).out
    assert "skipped" in cli("check", "acme", "--in-process", "--only", "vector_tails").out


def test_check_shapes_lets_a_backend_decline_some_calls():
    declining(lambda *args: len(args[-1]) == 2)
    check_shapes(gate, Input("n"), dims={"n": (2, 9)}, backend="acme", max_examples=4)
    assert sum(graph.calls for graph in compilehub.report().graphs) > 0


def without_trial(around):
    def compile_graph(graph, inputs):
        def run(*args):
            runs.append(1)
            return around(graph.forward, *args)

        run.compilehub_no_trial = "it may not run twice"
        return run

    runs = []
    backend("acme", compile=compile_graph)
    return runs


def test_a_build_that_may_not_run_twice_is_judged_on_the_real_call():
    runs = without_trial(lambda run, *args: run(*args))
    compiled = compilehub.compile(gate, backend="acme", strict=True)
    compiled(torch.ones(3)), compiled(torch.ones(3))
    assert decision().verified and len(runs) == 2


def test_a_wrong_real_call_is_undone():
    without_trial(off_by_one)
    x = torch.ones(3)
    with falls_back("is wrong"):
        result = compilehub.compile(lambda x: x.add_(1) * 2, backend="acme")(x)
    assert x.tolist() == [2] * 3 and result.tolist() == [4] * 3


def test_without_room_for_the_backward_the_forward_is_still_judged(monkeypatch):
    monkeypatch.setattr(trial, "free_memory", lambda: 100_000)
    backend("acme", off_by_one), backend("spare")
    with falls_back("is wrong"):
        compilehub.compile(mlp(200, 200, 200), backend=["acme", "spare"])(torch.ones(200))
    assert (decision().backend, decision().check) == ("spare", "partial")


calls = []


@torch.library.custom_op("tests::logged", mutates_args=("total",))
def logged(x: torch.Tensor, total: torch.Tensor) -> torch.Tensor:
    calls.append(1)
    total += x
    return x * 2


logged.register_fake(lambda x, total: torch.empty_like(x))


def around_a_custom_op(x, total):
    return logged(x.sin(), total).cos()


@pytest.mark.parametrize("name", ["aot_eager", "inductor"])
def test_a_graph_with_a_custom_op_is_verified_and_the_op_runs_once(name):
    calls.clear()
    compilehub.compile(around_a_custom_op, backend=name, strict=True)(x := torch.randn(5), total := torch.zeros(5))
    assert decision().verified and len(calls) == 1 and torch.allclose(total, x.sin())


def test_a_fault_after_a_custom_op_is_mended_without_running_it_again():
    calls.clear(), backend("acme", off_by_one)
    with falls_back("is wrong"):
        result = compilehub.compile(around_a_custom_op, backend="acme")(x := torch.randn(5), total := torch.zeros(5))
    assert len(calls) == 1 and torch.equal(total, x.sin()) and torch.equal(result, (x.sin() * 2).cos())


def test_a_fault_before_a_custom_op_raises_and_the_next_call_is_right():
    backend("acme", lambda run, x, total: run(x + 1, total))
    compiled, x, total = compilehub.compile(around_a_custom_op, backend="acme"), torch.randn(5), torch.zeros(5)
    with pytest.raises(compilehub.CompilehubError, match="a custom operator has run on wrong values"):
        compiled(x, total)
    with falls_back("is wrong"):
        compiled(x, total)
    assert torch.equal(total, x.sin()) and served() == ["eager"]


@pytest.mark.slow
def test_preferring_eager_ends_in_eagers_error():
    code = """
        import torch, compilehub
        a = torch.ones(2, 2, dtype=torch.bool)
        compilehub.compile(lambda a: a @ a)(a)
    """
    environment = {"COMPILEHUB_BACKEND": "eager", "CXX": "/no/such/compiler"}
    assert "not implemented for 'Bool'" in python(code, env=environment, status=1, timeout=200)


def test_a_backward_that_declines_the_trials_gradients_answers_no_others():
    declining(
        lambda *args: len(args) == 2 and args[-1].abs().max() > 0.5,
        lambda run, *args: [y * len(args) for y in run(*args)],
    )
    compiled = compilehub.compile(torch.sin, backend="acme")
    for _ in range(3):
        x = torch.randn(64, requires_grad=True)
        compiled(x).mean().backward()
        torch.testing.assert_close(x.grad, x.cos() / 64)
    assert (decision().calls, decision().uncovered) == (0, {"declined": 3})
