"""`compilehub bench`."""

import copy
import json

import pytest
import torch
from helpers import backend, cli, install
from torch import nn

import compilehub
from compilehub._bench import measure
from compilehub._bench.records import Case, Measurement
from compilehub._results.files import load
from compilehub._util.device import as_device

MODELS = """
import os, torch
from torch import nn

def models():
    return {"linear": (nn.Linear(4, 2), torch.ones(3, 4)), "crash": (lambda x: os._exit(9), (torch.ones(2),))}

def right(model, args, kwargs): return lambda x: {"result": model(x)}
def wrong(model, args, kwargs): return lambda x: [model(x) + 1]
"""
WRONG = "def build(graph, inputs): return lambda *args: [y + 1 for y in graph(*args)]"


@pytest.mark.slow
def test_results_are_appended_and_a_crash_is_a_row(site, tmp_path):
    manifest = 'schema = 1\ncompile = "mine:build"\n[devices]\ncpu = 0'
    install(
        site,
        "mine",
        {"mine/__init__.py": MODELS + WRONG, "mine/liar.toml": manifest},
        "[compilehub.backends]\nliar = mine",
    )
    output = tmp_path / "results.jsonl"
    cli(
        "bench",
        "-o",
        output,
        "--suite",
        "mine:models",
        "--backend",
        "aot_eager",
        "--mode",
        "training",
        "--versus",
        "eager,liar,mine:right,mine:wrong",
    )
    output.write_text(output.read_text() + '{"timestamp": 17')
    assert "truncated" in cli("bench", "-o", output, "--suite=mine:models", "--model=linear", "--backend=liar").err

    good, crashed, wrong = load([output])
    assert (good.accuracy, good.served_by, good.configuration.mode) == ("pass", "aot_eager", "training")
    assert {"speedup", "speedup_over_eager", "compilation_latency"} <= good.metrics.keys() and good.spread is not None
    assert {name for name in good.metrics if "over" in name} == {"speedup_over_eager", "speedup_over_mine:right"}
    assert "liar is not timed: 'liar' is wrong" in good.reason and "mine:wrong is not timed" in good.reason
    assert crashed.accuracy == "fail_to_run" and "status 9" in crashed.reason
    assert (wrong.accuracy, wrong.served_by) == ("fail_accuracy", "eager")
    first = json.loads(output.read_text().splitlines()[0])
    assert first["schema_version"] == "v3" and first["runners"][0]["name"] == "cpu" and "torch" in first["dependencies"]


DECLINING = """
def build(graph, inputs):
    def run(*args): raise FloatingPointError
    return run
"""


@pytest.mark.slow
def test_a_backend_that_declines_the_call_has_no_speed(site, tmp_path):
    manifest = 'schema = 2\ncompile = "mine:build"\n[devices]\ncpu = 0\n[operators]\nunsupported = []'
    files = {"mine/__init__.py": MODELS + DECLINING, "mine/idle.toml": manifest}
    install(site, "mine", files, "[compilehub.backends]\nidle = mine")
    cli("bench", "-o", tmp_path / "results.jsonl", "--suite=mine:models", "--model=linear", "--backend=idle")
    (row,) = load([tmp_path / "results.jsonl"])
    assert row.accuracy == "fail_to_serve" and "speedup" not in row.metrics


def test_a_random_model_is_judged_and_left_as_it_was():
    def examine(name, contender):
        return measure._examine(name, contender, workload).accuracy

    workload = measure._Workload(Case("builtin", "mlp", "cpu", "training", "float32", "aot_eager"), as_device("cpu"))
    model = workload.model = nn.Sequential(nn.Linear(64, 64), nn.Dropout(), nn.Unflatten(1, (4, 16)), nn.BatchNorm1d(4))
    compiled = compilehub.compile(model, backend="aot_eager")
    workload.step_of(compiled)()
    state = copy.deepcopy(model.state_dict())
    gradient = model[0].weight.grad

    assert examine("aot_eager", compiled) == "pass"
    assert examine("mine:right", lambda x: {"result": model(x)}) == "pass"
    assert examine("mine:wrong", lambda x: [model(x) + 1]) == "fail_accuracy"
    assert examine("mine:empty", lambda x: []) == "fail_accuracy"
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert model[0].weight.grad is gradient


def test_a_rival_that_raises_is_left_out(tmp_path):
    rivals = tmp_path / "rivals.py"
    rivals.write_text(MODELS + "def no_export(*given): 1 / 0\ndef no_run(*given): return lambda x: {}[0]")
    versus = tuple(f"{rivals}:{name}" for name in ("no_export", "no_run", "right"))
    case = Case("builtin", "mlp", "cpu", "inference", "float32", "eager", versus)
    result = Measurement("pass")
    with torch.no_grad():
        steps = measure._prepare_rivals(case, measure._Workload(case, as_device("cpu")), result)
    assert list(steps) == [f"speedup_over_{rivals}:right"]
    assert "no_export is not timed: it raised ZeroDivisionError" in result.reason
    assert "no_run is not timed: it raised KeyError" in result.reason


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_a_backend_whose_name_starts_with_tune_may_not_fall_back():
    backend("tuned_acme", lambda run, *args: 1 / 0)
    compiled = compilehub.compile(nn.Linear(2, 2), backend="tuned_acme", strict=False)
    compiled(torch.ones(2))
    assert measure._examine_report("tuned_acme", compiled).accuracy == "fail_to_serve"


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--backend=inducter", "did you mean"), ("--mode=train", "'training'"), ("--suite=absent:models", "cannot load")],
)
def test_bad_usage_writes_nothing(tmp_path, flag, message):
    assert message in cli("bench", "-o", tmp_path / "results.jsonl", flag, status=2).err
    assert not list(tmp_path.iterdir())
