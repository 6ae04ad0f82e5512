"""Backends that declare `[operators]`. The CPU route by operator is in isolated/on_bare_device.py."""

import copy
import operator
from types import SimpleNamespace

import pytest
import torch
from exporting import exporter
from helpers import backend, codes, falls_back, mlp, same_gradients, served
from hypothesis import given, settings
from torch import nn

import compilehub
from compilehub._catalog.operators import matches
from compilehub._cli import doctor
from compilehub.testing import assert_matches, programs

BASIC = ["aten.add", "aten.mul", "aten.sub", "aten.div", "aten.neg", "aten.exp", "aten.sin", "aten.tanh", "aten.sum"]
MATRICES = ["aten.mm", "aten.addmm", "aten.bmm", "aten.t", "aten.view", "aten.transpose", "aten.permute", "aten.expand"]


def chip(supported=None, *, around=None, keys=None, **table):
    """Register a backend that holds the hub to its side of the bargain, and lays its results out in its own way."""
    seen = SimpleNamespace(pieces=[], operators=set(), runs=0)

    def compile_graph(graph, example_inputs, **keywords):
        calls = [node for node in graph.graph.nodes if node.op == "call_function" and node.target != operator.getitem]
        assert supported is None or all(matches(str(node.target), supported) for node in calls)
        assert all("val" in node.meta for node in calls) and not any(node.target._schema.is_mutable for node in calls)
        seen.pieces.append((graph, example_inputs)), seen.operators.update(str(node.target) for node in calls)

        def run(*args):
            seen.runs += 1
            return [value.clone(memory_format=torch.contiguous_format) for value in (around or graph)(*args)]

        return run

    table = {"supported": supported, **table} if supported else table
    manifest = {"schema": 2, "compile": compile_graph, "devices": {"cpu": 0}, "operators": table, **(keys or {})}
    compilehub.register("chip", manifest)
    return seen


def decision(function, *args, **keywords):
    compiled = compilehub.compile(function, backend="chip", strict=True, **keywords)
    torch.testing.assert_close(compiled(*copy.deepcopy(args)), function(*copy.deepcopy(args)))
    return compilehub.report(compiled).graphs[-1]


def test_the_rest_runs_in_eager_and_is_reported():
    seen = chip(BASIC)
    found = decision(lambda x, y: ((x.sin() + 1).sort().values * 2, y.sort().values, x + y), *torch.randn(2, 5))
    assert (found.backend, found.verified, found.on_cpu) == ("chip", True, False) and seen.runs
    assert (found.pieces, found.eager_ops) == (2, {"aten.sort.default": 2})
    assert "4 of 6 operators (66%) in 2 piece(s); left to eager: aten.sort.default x2" in found.attempts[-1].reason


def test_an_operator_is_decomposed_only_where_that_ends_in_declared_ones():
    seen = chip(["aten.mm", "aten.add", "aten.mul", "aten.permute", "aten.tanh"])
    assert decision(mlp().requires_grad_(False), torch.randn(3, 4)).eager_ops == {}
    assert "aten.mm.default" in seen.operators
    assert decision(lambda x: (x + 1).softmax(-1), torch.randn(3)).eager_ops == {"aten._softmax.default": 1}


@pytest.mark.parametrize("dynamic_shapes", [True, False])
@pytest.mark.slow
def test_a_transformer_trains_at_any_size(dynamic_shapes):
    seen = chip(BASIC + MATRICES, keys={"capabilities": {"dynamic_shapes": dynamic_shapes}})
    plain = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)
    compiled = compilehub.compile(model := copy.deepcopy(plain), backend="chip", strict=True, dynamic=True)
    for shape in ((2, 5, 8), (3, 7, 8)):
        x = torch.randn(shape)
        for each in (compiled, plain):
            each(x).sin().sum().backward()
    same_gradients(model, plain, rtol=1e-4, atol=1e-4)
    assert served(compiled) == ["chip"] and "backward only" in str(compilehub.report(compiled))
    assert any(isinstance(value, torch.SymInt) for _, inputs in seen.pieces for value in inputs) == dynamic_shapes


def test_a_backend_that_declares_everything_gets_one_piece_for_each_pass():
    chip(unsupported=[])
    found = decision(
        lambda x: (x.repeat(2, 1).sin() @ x.t()).flatten(), torch.randn(3, 4, requires_grad=True), dynamic=True
    )
    assert (found.pieces, found.eager_ops) == (2, {})


def test_mutation_aliases_and_the_order_of_random_draws_are_eagers():
    def update(x, y):
        x.mul_(2)
        z = (x + y).t()
        return y[1], z, z[0], torch.rand_like(z.sort().values), torch.rand(3)

    chip(["aten.mul", "aten.add", "aten.t", "aten.select", "aten.rand"], keys={"capabilities": {"mutation": False}})
    compiled, args = compilehub.compile(update, backend="chip", strict=True), [torch.randn(2, 3), torch.randn(2, 3)]
    twins, results = copy.deepcopy(args), []
    for function, given_args in ((compiled, args), (update, twins)):
        torch.manual_seed(1)
        results.append(function(*given_args))
    torch.testing.assert_close([results[0][:3], results[0][4], args], [results[1][:3], results[1][4], twins])
    assert results[0][0].data_ptr() == args[1][1].data_ptr() and results[0][1].data_ptr() == results[0][2].data_ptr()
    assert served(compiled) == ["chip"]


@pytest.mark.parametrize(
    ("declaration", "left"),
    [
        ({"check": lambda node: "no alpha" if node.kwargs else None}, "aten.add.Tensor x1 (no alpha)"),
        ({"keys": {"capabilities": {"dtypes": ["float32"]}}}, "aten.exp.default x1 (its dtypes leave out float64)"),
        ({"keys": {"capabilities": {"training": False}}}, "aten.cos.default x1 (backward only)"),
        ({"min_piece": 2}, "(in a piece smaller than min_piece)"),
    ],
)
def test_limits_apply_to_each_operator(declaration, left):
    chip(["aten.add", "aten.sin", "aten.cos", "aten.exp"], **declaration)
    x = torch.randn(3, requires_grad=True)
    assert left in decision(lambda x: torch.add(x, x, alpha=2).sin().double().exp(), x).attempts[-1].reason


def test_a_graph_with_no_declared_operator_goes_on_even_under_strict():
    chip(["aten.mm"])
    compiled = compilehub.compile(lambda x: x.sin(), backend=["chip", "aot_eager"], strict=True)
    compiled(torch.ones(2))
    assert codes(compiled) == [("chip", "no_operators"), ("aot_eager", "served")]
    with pytest.raises(AssertionError, match=r"no backend was tested.*aten\.sin"):
        assert_matches(torch.sin, (torch.ones(2),), backend="chip")


def test_a_wrong_piece_costs_the_whole_candidate():
    chip(["aten.sin"], around=lambda x: [x])
    with falls_back("is wrong"):
        compilehub.compile(lambda x: x.sin().cos(), backend="chip")(torch.ones(2))
    assert served() == ["eager"] and compilehub.report().graphs[0].pieces == 0


@torch.no_grad()
def test_frozen_pieces_hold_their_weights():
    seen, model = chip(MATRICES, keys={"weights": "either"}), mlp()
    assert decision(model, torch.randn(3, 4), frozen=True).pieces == 2
    assert [len(list(graph.parameters())) for graph, _ in seen.pieces] == [2, 2]


def test_a_custom_op_runs_once_between_pieces():
    calls = []

    @torch.library.custom_op("split::count", mutates_args=())
    def count(x: torch.Tensor) -> torch.Tensor:
        calls.append(1)
        return x + 1

    count.register_fake(torch.empty_like)
    chip(unsupported=[], keys={"capabilities": {"custom_ops": False}})
    found = decision(lambda x: count(x.sin()) * 2, torch.ones(2))
    assert (found.pieces, found.eager_ops, len(calls)) == (2, {"split.count.default": 1}, 2)


@pytest.mark.slow
@settings(max_examples=12)
@given(programs())
def test_random_programs_survive_a_split(program):
    chip(BASIC + MATRICES)
    assert_matches(program, program.inputs, backend="chip", gradients=True, dynamic=len(program.operators) == 2)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"supported": ["aten.add"], "unsupported": []}, "keep one"),
        ({"suported": ["aten.add"]}, "is 'suported' a typo"),
        ({"supported": "aten.add"}, "must be a list"),
        ({"unsupported": [], "min_piece": 0}, "1 or more"),
    ],
)
def test_a_bad_table_is_refused(table, message):
    with pytest.raises(compilehub.CompilehubError, match=message):
        chip(**table) if "supported" not in table else chip(table.pop("supported"), **table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"check": lambda node: True}, "must return None to take a node"),
        ({"check": lambda node: node.meta["vall"]}, "its check raised KeyError.*aten.sin"),
        ({"around": lambda x: [SimpleNamespace(clone=lambda **_: x.numpy())]}, "must return tensors, not ndarray"),
    ],
)
def test_an_authors_slip_is_named(table, message):
    chip(BASIC, **table)
    with pytest.raises(compilehub.CompilehubError, match=message):
        decision(lambda x: x.sin(), torch.ones(3))


def test_doctor_does_not_call_a_backend_ok_that_it_never_ran():
    chip(["aten.erf"])
    assert doctor._compile_a_graph("chip", "cpu")[0] == "untested"


def test_three_operators_are_enough_to_train_a_linear_layer():
    backend("three", schema=3, operators={"supported": ["aten.mm", "aten.add", "aten.permute"]})
    compiled = compilehub.compile(nn.Linear(4, 3), backend="three", strict=True)
    compiled(torch.randn(5, 4, requires_grad=True)).sum().backward()
    (graph,) = compilehub.report(compiled).graphs
    assert graph.verified and not {"aten.addmm.default", "aten.t.default"} & set(graph.eager_ops)


@pytest.mark.parametrize("scale", [1.5, 3])
def test_nearest_upsampling_does_not_depend_on_how_a_backend_rounds(scale, inference):
    def a_last_bit_lower(outputs):
        return [each * (1 - 1e-7) if each.is_floating_point() else each for each in outputs]

    declared = ["aten.mul", "aten.add", "aten.arange", "aten.expand", "aten.unsqueeze", "aten.view", "aten.clone"]
    exporter("rounding", a_last_bit_lower, operators={"supported": declared})
    compiled = compilehub.compile(
        lambda x: nn.functional.interpolate(x * 2, scale_factor=scale), backend="rounding", strict=True
    )
    compiled(torch.randn(1, 2, 4, 4))
    assert compilehub.report(compiled).graphs[0].verified
