import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import backend, codes, fail, fails_on, falls_back, gate, mlp, off_by_one, outcomes, same_gradients, served
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.comptime import comptime

import compilehub
from compilehub import CompilehubError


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


@pytest.mark.slow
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


def test_a_rebuild_that_fails_hands_over_to_eager():
    def picky(graph, inputs):
        return fail() if inputs[0].shape[0] == 7 else graph.forward

    backend("picky", compile=picky, capabilities={"dynamic_shapes": False})
    compiled = compilehub.compile(gate, backend="picky", dynamic=True)
    with falls_back("planted fault"):
        for rows in (3, 5, 7, 3):
            torch.testing.assert_close(compiled(x := torch.randn(rows, 2)), gate(x))
    assert codes(compiled) == [("picky", "build_failed"), ("eager", "served")]


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("spares", [["spare"], []])
@pytest.mark.parametrize(("fault", "verify"), [(off_by_one, "always"), (fail, "always"), (fail, True)])
def test_two_threads_that_see_one_fault_demote_one_backend(fault, verify, spares):
    meeting, x = threading.Barrier(2), torch.ones(3)

    def around(run, arg):
        if arg is not x:  # a trial, or the first call
            return run(arg)
        meeting.wait(30)
        return fault(run, arg)

    backend("flaky", around), backend("spare")
    compiled = compilehub.compile(gate, backend=["flaky", *spares], verify=verify)
    compiled(x.clone())
    with ThreadPoolExecutor(2) as pool:
        torch.testing.assert_close(list(pool.map(compiled, [x, x])), [gate(x)] * 2)
    assert [name for name, _ in codes(compiled)] == ["flaky", *(spares or ["eager"])]


@pytest.mark.parametrize("switches", [False, True])
@torch.no_grad()
def test_an_error_leaves_the_modes_as_this_call_found_them(switches):
    def look_up(index):
        with torch.autocast("cpu", torch.float16), torch.enable_grad():
            return table(index) * 2

    def modes():
        torch.autocast_increment_nesting()
        return torch.autocast_decrement_nesting(), torch.get_autocast_dtype("cpu"), torch.is_grad_enabled()

    backend("acme")
    table = nn.Embedding(4, 4)
    compiled = compilehub.compile(look_up if switches else table, backend="acme")
    with torch.autocast("cpu"):
        with torch.autocast("cpu"):
            compiled(torch.tensor([1]))
        before = modes()
        with pytest.raises(IndexError):
            compiled(torch.tensor([9]))
        assert modes() == before and served(compiled) == ["acme"]


@pytest.mark.parametrize("keywords", [{}, {"capabilities": {"dynamic_shapes": False}}], ids=["traced", "late"])
def test_a_build_that_runs_out_of_memory_demotes_nobody(keywords):
    def build(graph, inputs):
        if errors:
            raise errors.pop()
        return graph.forward

    errors = [torch.OutOfMemoryError("no room")]
    backend("hungry", compile=build, **keywords)
    compiled = compilehub.compile(gate, backend="hungry", dynamic=True)
    with pytest.raises(torch.OutOfMemoryError):
        compiled(torch.ones(2))
    compiled(torch.ones(2))
    assert codes(compiled) == [("hungry", "served")]


def test_each_cause_is_warned_of_once():
    def no_kernel(graph, inputs):
        raise RuntimeError(f"no kernel for {list(graph.graph.nodes)[-2].target} at {len(inputs[0])} rows")

    compiled = compilehub.compile(in_two_graphs, backend=no_kernel, dynamic=False)
    with falls_back() as caught:
        compiled(torch.ones(2)), compiled(torch.ones(3))
    assert [str(warning.message).split()[6] for warning in caught] == ["sin", "cos"]


def test_a_recompile_limit_is_told_after_a_tracing_failure():
    def broken(x):
        comptime(fail)
        return x + 1

    def counted(x, tag):
        return x + len(tag)

    def model(x, tag):
        return counted(broken(x), tag)

    compiled = compilehub.compile(model, backend="aot_eager")
    with falls_back("tracing model raised"):
        compiled(torch.ones(2), "")
    with falls_back("recompile limit"):
        for length in range(10):
            compiled(torch.ones(2), "x" * length)


def test_a_reset_is_heard_where_no_graph_ever_arrived():
    def broken(x):
        comptime(fail)
        return x + 1

    compiled = compilehub.compile(broken, backend="aot_eager")
    for _ in range(3):
        torch.compiler.reset()
        with falls_back("'dynamo' failed"):
            compiled(torch.ones(2))
        assert codes(compiled) == [("dynamo", "trace_failed"), ("eager", "served")]


@pytest.mark.parametrize(
    ("manifest", "code"),
    [
        ({"requires": ["absent"]}, "not_installed"),
        ({"probe": lambda device: "no driver"}, "unusable"),
        ({"devices": {"cuda": 1}}, "incapable"),
        ({"compile": fail}, "build_failed"),
        ({"around": fail}, "run_failed"),
        ({"around": off_by_one}, "wrong"),
    ],
)
def test_an_attempts_code_says_what_happened(manifest, code):
    backend("acme", **manifest)
    with falls_back():
        (compiled := compilehub.compile(gate, backend="acme"))(torch.ones(2))
    assert codes(compiled) == [("acme", code), ("eager", "served")]


def test_a_frame_that_torch_wraps_is_named_after_the_module():
    backend("quick", devices={"cpu": 100})
    torch.compile(nn.Linear(2, 2), backend="compilehub")(torch.ones(2))
    assert compilehub.report().graphs[-1].frame == "Linear.forward"
