"""`measure`, and what a report says to change."""

import contextlib
import copy
import itertools
import time
import types

import pytest
import torch
from helpers import falls_back, gate, mlp, served

import compilehub
from compilehub import CompilehubError
from compilehub._api import measure


@pytest.fixture
def clock(monkeypatch):
    """A clock on which a run takes 4 ms, and `clock.now` can be moved."""
    clock, ticks = types.SimpleNamespace(now=0.0), itertools.count()
    read = lambda: clock.now + next(ticks) * 0.004  # noqa: E731
    monkeypatch.setattr(measure, "time", types.SimpleNamespace(perf_counter=read, monotonic=time.monotonic))
    monkeypatch.setattr(measure, "_ROUNDS", range(5, 6))
    return clock


def taking(clock, more_seconds):
    def build(graph, inputs):
        def run(*args):
            clock.now += more_seconds
            return graph.forward(*args)

        return run

    return build


def test_it_says_whether_it_helped_and_when_it_pays(clock):
    compiled = compilehub.compile(gate, backend=taking(clock, -0.002))
    report = compilehub.measure(compiled, [(torch.ones(3),)])
    assert report.speedup == pytest.approx(2) and report.break_even_calls >= report.graphs[0].compile_seconds / 0.002
    assert str(report).startswith("It helped: it has 2.00 times the plain model's speed. Compiling pays after")

    report = compilehub.measure(compilehub.compile(gate, backend=taking(clock, 0.004)), [(torch.ones(3),)])
    assert (report.speedup, report.break_even_calls) == (pytest.approx(0.5), None)
    assert "did not help" in str(report).splitlines()[0] and "never pays" in str(report)


def test_a_training_step_leaves_no_trace(clock):
    def step(model):
        model(torch.randn(3, 4)).sum().backward()
        optimizer.step()

    model = mlp()
    optimizer, before = torch.optim.Adam(model.parameters()), copy.deepcopy(model.state_dict())
    report = compilehub.measure(compilehub.compile(model, backend="aot_eager"), step)
    assert report.speedup and report.graphs[0].backend == "aot_eager" and report.graphs[0].calls > 2
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert not optimizer.state and model[0].weight.grad is None


def test_advice_leaves_out_what_was_done(clock):
    model, calls = mlp().eval(), [(torch.ones(2, 4),)]
    assert "torch.no_grad()" in str(compilehub.measure(compilehub.compile(model, backend="aot_eager"), calls))
    with torch.no_grad():
        text = str(compilehub.measure(compilehub.compile(model, backend="aot_eager"), calls))
    assert "no_grad" not in text and "compilehub.tune" in text


@pytest.mark.parametrize(
    ("calls", "message"), [([], "is empty"), (torch.ones(2), "must be a list"), (mlp(), "a module")]
)
def test_bad_calls(calls, message):
    with pytest.raises(CompilehubError, match=message):
        compilehub.measure(compilehub.compile(gate, backend="aot_eager"), calls)


def test_a_graph_break_has_its_line_and_reason():
    def step(x):
        x = x.sin()
        print(end="")
        return x.cos()

    compiled = compilehub.compile(step, backend="aot_eager")
    compiled(torch.ones(3))
    report = compilehub.report(compiled)
    (found,) = report.graph_breaks
    assert (found.file, found.line) == (__file__, step.__code__.co_firstlineno + 2) and "print" in found.reason
    assert f"1. Take the graph break out of {__file__}" in " ".join(str(report).split())
    assert report.to_dict()["graph_breaks"][0]["line"] == found.line


@pytest.mark.parametrize("dynamic", [False, True])
def test_calls_past_the_recompile_limit_are_counted(dynamic):
    compiled = compilehub.compile(lambda x, name: x + len(name), backend="aot_eager", dynamic=dynamic)
    with falls_back("recompile limit"):
        for size in range(2, 22):
            compiled(torch.ones(2 if dynamic else size), "a" * size if dynamic else "")
    report = compilehub.report(compiled)
    assert (report.graphs[-1].calls, sum(graph.calls for graph in report.graphs)) == (12, 20)
    assert "1. 12 call(s) of" in str(report) and ("dynamic=True" in str(report)) != dynamic


def test_a_function_that_is_only_defined_inside_a_try_is_compiled():
    table, ids = torch.randn(4, 2), torch.tensor([1])
    try:

        def look_up(ids):
            return table[ids]

        functions = look_up, lambda ids: table[ids] + 1
    except IndexError:
        raise AssertionError from None
    for function in functions:
        compiled = compilehub.compile(function, backend="aot_eager", strict=True)
        assert torch.equal(compiled(ids), function(ids))
        assert served(compiled) == ["aot_eager"]


def on_an_exit_stack(table, ids):
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.suppress(IndexError))
        table = table[ids]
    return table


def returning_in_finally(table, ids):
    try:
        table = table[ids]
    finally:
        return table  # noqa: B012


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("function", [on_an_exit_stack, returning_in_finally])
def test_an_error_is_suppressed_without_an_except(function):
    table, compiled = torch.randn(4, 2), compilehub.compile(function, backend="aot_eager")
    for ids in torch.tensor([[1], [9]]):
        assert torch.equal(compiled(table, ids), function(table, ids))


def test_an_except_inside_is_reached():
    def factor(covariance):
        try:
            return torch.linalg.cholesky(covariance)
        except torch.linalg.LinAlgError:
            return torch.eye(2) * 7

    def only_type_errors(x):
        try:
            return torch.linalg.cholesky(x)
        except TypeError:
            return x

    compiled = compilehub.compile(factor, backend="aot_eager")
    with falls_back("must reach its except"):
        compiled(torch.eye(2))
    assert compiled(torch.zeros(2, 2))[0, 0] == 7
    (other := compilehub.compile(only_type_errors, backend="aot_eager"))(torch.eye(2))
    assert served(other) == ["aot_eager"]


@pytest.mark.skipif(not hasattr(torch.compiler, "set_default_backend"), reason="torch 2.13 brought it")
def test_options_reach_torchs_default_backend():
    seen, before = [], torch.compiler.get_default_backend()
    torch.compiler.set_default_backend(lambda graph, inputs, options=None: seen.append(options) or graph.forward)
    try:
        compilehub.compile(gate, options={"level": 2})(torch.ones(3))
    finally:
        torch.compiler.set_default_backend(before)
    assert seen == [{"level": 2}]
