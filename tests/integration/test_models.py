"""Pretrained models, downloaded from the Hugging Face Hub."""

import itertools

import pytest
import torch
from helpers import ROOT, needs, run, served

import compilehub
from compilehub._bench.suites import workloads
from compilehub.testing import check_generation

pytestmark = pytest.mark.slow
pytest.importorskip("transformers")
MODELS = ["minilm", "distilgpt2", "resnet50"]
each_model = pytest.mark.parametrize("name", MODELS)


def load(name):
    return workloads("pretrained")[name]()


def matrix():
    """Every model, mode and precision. The usual run takes the quickest case."""
    for name, training, autocast in itertools.product(MODELS, [False, True], [False, True]):
        marks = () if (name, training, autocast) == ("distilgpt2", False, False) else pytest.mark.exhaustive
        label = f"{name}-{'training' if training else 'inference'}-{'autocast' if autocast else 'float32'}"
        yield pytest.param(name, training, autocast, id=label, marks=marks)


@pytest.mark.parametrize(("name", "training", "autocast"), list(matrix()))
def test_the_trial_raises_no_false_alarm_on_inductor(name, training, autocast):
    model, inputs = load(name)
    compiled = compilehub.compile(model.train(training), strict=True)
    with torch.set_grad_enabled(training), torch.autocast("cpu", enabled=autocast):
        output = compiled(**inputs)[0]
    if training:
        output.float().square().mean().backward()
    assert set(served(compiled)) == {"inductor"}
    assert training or all(graph.verified for graph in compilehub.report(compiled).graphs)


@each_model
@pytest.mark.parametrize("backend", [pytest.param(name, marks=needs(name)) for name in ("openvino", "onnxruntime")])
@torch.no_grad()
def test_the_exporting_backends_serve(name, backend):
    model, inputs = load(name)
    compiled = compilehub.compile(model.eval(), backend=backend, strict=True)
    torch.testing.assert_close(compiled(**inputs)[0], model(**inputs)[0], rtol=1e-3, atol=1e-3)
    assert served(compiled) == [backend]


@pytest.mark.exhaustive
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_check_generation_on_distilgpt2(backend):
    model = load("distilgpt2")[0].eval()
    model.config.use_cache = True
    check_generation(model, [(1, 64, 8), (2, 64, 8), (1, 128, 24)], backend=backend)
    assert set(served()) == {backend}


@pytest.mark.exhaustive
def test_the_demo():
    output = run(ROOT / "examples/demo.py")
    assert "compile(BertModel)" in output and "inductor: served" in output
    assert output.count("times eager's speed") == 2 and ": slower" in output
