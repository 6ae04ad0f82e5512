"""Random programs, `assert_matches` and `minimize`."""

import dataclasses
import pickle

import pytest
import torch
from helpers import backend, fail, gate, off_by_one
from hypothesis import HealthCheck, Phase, find, given, settings
from hypothesis.vendor.pretty import pretty
from torch import nn

from compilehub import CompilehubError
from compilehub._fuzz.generate import ProgramGenerator
from compilehub.testing import Input, Program, assert_matches, check_shapes, inputs, minimize, programs


def mistakes(name, replacement):
    """A backend that computes `replacement` wherever the graph calls `name`."""

    def compile_graph(graph, example_inputs):
        for node in graph.graph.nodes:
            if node.op.startswith("call") and getattr(node.target, "__name__", node.target) == name:
                node.op = "call_function"
                node.target = replacement
        graph.recompile()
        return graph.forward

    return compile_graph


@settings(max_examples=40)
@given(programs())
def test_a_program_is_its_script_and_leaves_its_inputs_alone(program):
    scope = {}
    before = program.inputs
    exec(str(program), scope)
    want = scope["function"](*scope["inputs"])
    for twin in (program, eval(repr(program)), pickle.loads(pickle.dumps(program))):
        torch.testing.assert_close(twin(*twin.inputs), want, rtol=0, atol=0)
    torch.testing.assert_close(program.inputs, before, rtol=0, atol=0, check_stride=True)
    assert 1 <= len(program.operators) <= 8


@pytest.mark.slow
def test_programs_span_many_operators():
    generator = ProgramGenerator()
    operators = set()
    for seed in range(100):
        operators.update(generator.program(generator.random_specs(seed, 8)).operators)
    assert len(operators) > 100


@settings(max_examples=15)
@given(programs(operators=["aten.add", "aten.sum.dim_IntList", "aten.sig*"], dtypes=[torch.float32], max_ops=3))
def test_operators_and_dtypes_narrow_the_draw(program):
    assert all(name.startswith(("aten.add.", "aten.sum.dim_IntList", "aten.sig")) for name in program.operators)
    assert {value.dtype for value in program.inputs} == {torch.float32} and len(program.operators) <= 3


# Hypothesis's own defaults, but for the time of a draw, which a busy machine decides.
@settings(max_examples=15, deadline=200, suppress_health_check=[HealthCheck.too_slow])
@given(programs())
def test_a_sound_backend_matches_inside_given(program):
    seen = backend("plain")
    assert_matches(program, program.inputs, backend="plain", gradients=True)
    assert seen.runs


def test_a_failure_shrinks_to_the_operator_at_fault():
    @settings(phases=[Phase.generate, Phase.shrink], report_multiple_bugs=False)
    @given(programs(operators=["aten.tanh", "aten.neg"], max_ops=3))
    def check(program):
        assert_matches(program, program.inputs, backend=mistakes("tanh", torch.sin))

    with pytest.raises(AssertionError, match="The program") as failure:
        check()
    assert str(failure.value).count("# aten.") == 1 and "# aten.tanh" in str(failure.value)


def test_a_wrong_answer_a_fallback_and_only_nan_each_fail():
    backend("wrong", off_by_one)
    backend("broken", fail)
    backend("plain")
    with pytest.raises(AssertionError, match="off by 1"):
        assert_matches(gate, (torch.ones(3),), backend="wrong")
    with pytest.raises(AssertionError, match=r"(?s)fallback.*planted fault.*helpers\.py"):
        assert_matches(gate, (torch.ones(3),), backend="broken")
    with pytest.raises(ValueError, match="all NaN"):
        assert_matches(torch.log, (-torch.ones(3),), backend="plain")


def test_a_function_that_calls_backward_is_told_what_it_needs():
    def step(x, detaches=True):
        loss = x.square().sum()
        loss.backward()
        return loss.detach() if detaches else loss

    backend("plain")
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(AssertionError, match=r"calls backward itself.*no_grad.*pass gradients=True"):
        assert_matches(step, (x,), backend="plain")
    with pytest.raises(AssertionError, match="detach the loss"):
        assert_matches(step, (x, False), backend="plain", gradients=True)
    assert_matches(step, (x,), backend="plain", gradients=True)


def test_a_model_is_cut_down_to_the_operator_at_fault():
    model = nn.TransformerEncoderLayer(16, 2, 32, 0.0, activation=lambda x: nn.functional.gelu(x), batch_first=True)
    faulty = mistakes("gelu", torch.relu)
    x = torch.randn(2, 5, 16)
    program = minimize(model.eval(), (x,), backend=faulty)
    assert program.operators == ("aten.gelu.default",)
    again = Program(str(program))
    with pytest.raises(AssertionError, match="off by"):
        assert_matches(again, again.inputs, backend=faulty)
    with pytest.raises(CompilehubError, match="nothing to minimize"):
        minimize(model, (x,), backend=mistakes("nothing", None))


@dataclasses.dataclass
class Cache:
    keys: object


def test_a_cached_attention_step_can_be_described():
    met = set()

    def step(query, cache, extras):
        keys = torch.cat([cache.keys, query], 1)
        if not torch.compiler.is_compiling():
            met.add(extras["mask"] is None)
            assert extras["mask"] is None or extras["mask"].shape[1] == keys.shape[1]
            assert extras["at"].max() < query.shape[1]
        scores = query[:, extras["at"]] @ keys.mT
        return scores if extras["mask"] is None else scores + extras["mask"][:, None]

    extras = {"mask": Input("b past+t", optional=True), "at": Input("2*t", torch.long, high="t")}
    seen = backend("plain")
    dims = {"b": (2, 3), "t": (2, 4), "past": (2, 5)}
    check_shapes(step, Input("b t 4"), Cache(Input("b past 4")), extras, dims=dims, backend="plain", max_examples=10)
    assert met == {True, False} and seen.runs


@pytest.mark.parametrize("shape", ["b t+", "b t**2", "b __import__('os')", "b t/2", "b 1.5"])
def test_a_bad_expression_is_named(shape):
    with pytest.raises(ValueError, match="malformed at"):
        Input(shape)


def test_a_failing_draw_can_be_pasted():
    (drawn,) = find(inputs(Input("a b", layouts="all"), dims={"a": (2, 4), "b": (2, 4)}), lambda x: x[0].stride(1) > 1)
    torch.testing.assert_close(eval(pretty(drawn)), drawn, rtol=0, atol=0, check_stride=True)


@pytest.mark.slow
def test_programs_keep_to_a_backends_manifest():
    limits = [{"tensor_dtypes": ["float32"]}, {"operators": ["aten.add"], "default_arguments": ["alpha"]}]
    backend("few", schema=3, operators={"supported": ["aten.add", "aten.sin", "aten.mm"], "limits": limits})

    @settings(max_examples=15)
    @given(programs(backend="few", max_ops=3))
    def keeps_to_it(program):
        assert {name.split(".")[1] for name in program.operators} <= {"add", "sin", "mm"}
        assert "alpha" not in str(program).replace("alpha=1)", "") and {each.dtype for each in program.inputs} == {
            torch.float32
        }

    keeps_to_it()


def test_minimize_says_when_it_stopped_early():
    backend("wrong", off_by_one)
    with pytest.warns(UserWarning, match="stopped early"):
        program = minimize(lambda x: x.sin().cos().exp(), torch.ones(3), backend="wrong", seconds=0)
    assert len(program.operators) == 3
