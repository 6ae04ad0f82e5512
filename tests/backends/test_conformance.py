"""The conformance suite: it catches each planted fault, and the bundled backends pass it."""

import json
import re

import planted
import pytest
import torch
from exporting import exporter
from helpers import backend, cli, needs

import compilehub
from compilehub._conformance import CHECKS, harness
from compilehub._conformance.checks import Check
from compilehub.testing import BackendConformance


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        (planted.ignores_strides, "transposed_inputs"),
        (planted.ignores_strides, "channels_last_inputs"),
        (planted.ignores_offsets, "storage_offsets"),
        (planted.fails_on_empty, "empty_tensors"),
        (planted.drops_the_tail, "many_shapes"),
        (planted.keeps_the_first_shape, "second_shape"),
        (planted.rounds_to_half, "float32"),
        (planted.narrows_float64, "float64"),
        (planted.drops_mutations, "mutated_inputs"),
        (planted.drops_mutations, "mutated_buffers"),
        (planted.bakes_weights, "changed_weights"),
        (planted.reuses_outputs, "first_graph"),
        (planted.damages_inputs, "first_graph"),
        (planted.detaches, "gradients"),
        (planted.shares_scratch, "threads"),
        (planted.tires, "many_calls"),
        (planted.hides_nan, "nan_and_infinity"),
        (planted.approximates_gelu, "activations"),
        (planted.shortens_long_products, "long_rows"),
        (planted.mistakes_silus_gradient, "gradients_of_activations"),
        (planted.overflows_in_softplus, "saturation"),
    ],
)
@pytest.mark.slow
def test_a_planted_fault_is_caught(fault, check):
    for each, status in ((planted.honest, "passed"), (fault, "failed")):
        compilehub.register("acme", planted.manifest(each))
        assert harness.run(check, "acme", "cpu").status == status


@pytest.mark.slow
def test_operator_samples_reach_a_backend_that_bakes_weights():
    backend("acme", lambda run, *args: [y + 1 for y in run(*args)], weights="baked", capabilities={"training": False})
    assert harness.run("opinfo:tanh", "acme", "cpu").kind == "wrong"


def test_a_backend_that_declines_every_call_passes_nothing():
    def declining(graph, args, state):
        raise FloatingPointError

    compilehub.register("acme", planted.manifest(declining, schema=2, operators={"unsupported": []}))
    statuses = [harness.run(name, "acme", "cpu").status for name in ("first_graph", "ties", "nan_and_infinity")]
    assert statuses == ["failed", "skipped", "skipped"]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_fault_that_takes_a_whole_batch_of_samples_is_found():
    def wrong_in_large_graphs(graph, args, state):
        if len(graph.graph.output_node().args[0]) < 20:
            return graph(*args)
        return planted.map_floats(graph(*args), lambda y: y * 2)

    compilehub.register("acme", planted.manifest(wrong_in_large_graphs))
    assert harness.run("operator_samples", "acme", "cpu", seconds=30).kind == "wrong"


def run_checks(*flags, status):
    """The rows of `compilehub check acme`, by the name of the check."""
    rows = json.loads(cli("check", "acme", "--json", *flags, status=status).out)
    return {row["check"]: row for row in rows}


@pytest.mark.slow
@pytest.mark.exhaustive
def test_an_honest_backend_passes_and_disclaimed_checks_are_skipped():
    compilehub.register("acme", planted.manifest(planted.honest, colour=1, capabilities={"random": False}))
    rows = run_checks(status=0)
    others = {name: row["status"] for name, row in rows.items() if row["status"] != "passed"}
    assert others == dict.fromkeys(
        (
            "declared_operators",
            "exported_models",
            "exported_threads_and_saving",
            "frozen_weights",
            "random_numbers",
            "gradients_of_dropout",
        ),
        "skipped",
    )
    assert "colour" in rows["manifest"]["detail"]


@pytest.mark.slow
def test_a_refusal_is_told_apart_and_hides_no_wrong_operator():
    compilehub.register("acme", planted.manifest(planted.lacks_silu_and_approximates_gelu, colour=1))
    rows = run_checks("--only=activations", "--only=manifest", status=1)
    row = rows["activations"]
    assert row["kind"] == "wrong" and re.search(r"wrong \(aten.gelu.*refused \(.*aten.silu", row["detail"])
    assert "def function(x0):" in row["evidence"] and "planted.py" in row["evidence"] and "giving up" in row["evidence"]
    assert "dtypes" not in row["detail"] and "colour" in rows["manifest"]["detail"]


@pytest.mark.slow
def test_torchs_own_samples_in_this_process():
    compilehub.register("acme", planted.manifest(planted.overflows_in_softplus))
    rows = run_checks("--in-process", "--only=opinfo:tanh", "--only=opinfo:nn.functional.softplus", status=1)
    assert [row["status"] for row in rows.values()] == ["passed", "failed"]


@pytest.mark.slow
def test_a_false_claim_names_the_line_to_change():
    compilehub.register(
        "acme", planted.manifest(planted.rounds_to_half, capabilities={"dtypes": ["float16", "float64"]})
    )
    rows = run_checks("--only", "float64", status=1)
    assert 'dtypes = ["float16"] under [capabilities]' in rows["float64"]["detail"]


@pytest.mark.parametrize(("fault", "detail"), [(planted.exits, "crashed"), (planted.hangs, "timed out")])
@pytest.mark.slow
def test_a_crash_or_a_hang_fails_only_its_check(fault, detail):
    compilehub.register("acme", planted.manifest(fault))
    rows = run_checks("--timeout=10", "--only=first_graph", "--only=empty_tensors", "--only=sorting", status=1)
    assert [row["status"] for row in rows.values()] == ["passed", "failed", "passed"]
    assert detail in rows["empty_tensors"]["detail"]


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize(("fault", "status"), [(planted.honest, 0), (planted.mistakes_hypot, 1)])
def test_each_declared_operator_is_exercised_or_listed(fault, status):
    declared = ["aten.select", "aten.tanh_backward", "aten.hypot", "aten.linear", "aten.tahn", "aten.add.Tensr"]
    compilehub.register("acme", planted.manifest(fault, schema=2, operators={"supported": declared, "min_piece": 5}))
    rows = run_checks("--only=manifest", "--only=declared_operators", "--only=ties", status=status)
    assert re.search(r"'aten.tahn'; did you mean .*aten.tanh.*aten.add.Tensor", rows["manifest"]["detail"])
    missed = "not exercised: aten.linear (torch turns it into other operators first), aten.tahn (unknown)"
    assert (
        missed in rows["declared_operators"]["detail"]
        and rows["declared_operators"]["status"] != "passed"
        and rows["ties"]["status"] == "skipped"
    )


@pytest.mark.slow
def test_an_export_that_reuses_its_outputs_is_caught():
    kept = {}

    def reuse(outputs):
        return [kept.setdefault(output.shape, output).copy_(output) for output in outputs]

    for edit, status, exit_status in ((list, "passed", 0), (reuse, "failed", 1)):
        exporter("acme", edit)
        rows = run_checks("--in-process", "--only=exported_models", "--only=first_graph", status=exit_status)
        assert [row["status"] for row in rows.values()] == [status, status]


def test_bad_usage():
    assert "did you mean 'inductor'" in cli("check", "inducter", status=2).err
    assert "accepts only" in cli("check", "npu", "--device", "cpu", status=2).err


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.xdist_group("inductor")
class TestInductor(BackendConformance):
    backend = "inductor"
    known_failures = {
        "aten.any": "any(dim) of uint8 returns bool, where eager returns uint8",
        "aten.replication_pad*": "its backward raises for a channels-last input",
    }


@pytest.mark.slow
@pytest.mark.xdist_group("openvino")
@needs("openvino")
class TestOpenVINO(BackendConformance):
    backend = "openvino"


@pytest.mark.slow
@pytest.mark.xdist_group("onnxruntime")
@needs("onnxruntime")
class TestONNXRuntime(BackendConformance):
    backend = "onnxruntime"


@needs("openxla")
class TestOpenXLA(BackendConformance):
    backend = "openxla"
    known_failures = {"many_shapes": "Dynamo cannot trace layer_norm on xla with dynamic=True"}


def test_the_operator_that_was_handed_over_is_blamed_in_the_backward_too(monkeypatch):
    def without_mul(graph, example_inputs):
        if graph.graph.find_nodes(op="call_function", target=torch.ops.aten.mul.Tensor):
            raise NotImplementedError("no mul")
        return graph.forward

    operators = {"supported": ["aten.tanh", "aten.mul.Tensor", "aten.rsub", "aten.sub"]}
    compilehub.register("acme", {"schema": 3, "compile": without_mul, "devices": {"cpu": 0}, "operators": operators})
    monkeypatch.setitem(
        CHECKS,
        "tanh",
        Check(lambda context: context.compare(lambda x: x.tanh(), [context.floats((3,))], gradients=True)),
    )
    result = harness.run("tanh", "acme", "cpu")
    assert result.operators == ("aten.mul.Tensor",) and "in the backward of aten.tanh" in result.detail
    assert "torch.ops.aten.mul.Tensor(" in result.evidence
