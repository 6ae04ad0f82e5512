"""`tune` on the real runtimes, and on models as people call them."""

import multiprocessing
import warnings

import pytest
import torch
from helpers import falls_back, mlp, needs
from torch import nn

import compilehub
from compilehub._autotune.remote import Remote
from compilehub._tune.tuning import Tuning

pytestmark = pytest.mark.usefixtures("inference")
RUNTIMES = [pytest.param(name, marks=needs(name)) for name in ("openvino", "onnxruntime")]
AOTI = [
    pytest.param("inductor", "cpu", marks=pytest.mark.slow),
    pytest.param("inductor", "cuda", marks=pytest.mark.gpu),
]


def calls(model):
    return [(graph.backend, graph.calls > 0, graph.uncovered_calls) for graph in compilehub.report(model).graphs]


@pytest.mark.parametrize(
    ("name", "device"), [*(pytest.param(*p.values, "cpu", marks=p.marks) for p in RUNTIMES), *AOTI]
)
def test_any_batch_fresh_outputs_and_a_saved_folder(name, device, tmp_path):
    model, batches = mlp().to(device).eval(), [torch.randn(rows, 4, device=device) for rows in (1, 9, 9, 2)]
    fast = compilehub.tune(model, [batches[:1]], backend=name, strict=True)
    compilehub.save(fast, tmp_path / "saved")
    for each in (fast, compilehub.load(tmp_path / "saved")):
        torch.testing.assert_close(list(map(each, batches)), list(map(model, batches)))
        assert calls(each) == [(name, True, 0)]
    assert all(weight.untyped_storage().resizable() for weight in model.parameters())


@pytest.mark.parametrize("name", RUNTIMES)
@pytest.mark.slow
def test_nan_and_a_forked_worker_get_eagers_answer(name):
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU()).eval()
    fast, x = compilehub.tune(model, [(torch.randn(2, 4),)], backend=name), torch.ones(2, 4)
    torch.testing.assert_close(fast(x), model(x))
    with falls_back("NaN"):
        assert fast(x * torch.nan).isnan().all()

    def work():
        warnings.simplefilter("ignore")
        torch.testing.assert_close(fast(x), model(x))

    (worker := multiprocessing.get_context("fork").Process(target=work, daemon=True)).start(), worker.join(60)
    assert worker.exitcode == 0 and calls(fast) == [(name, True, 1)]


@pytest.mark.slow
@needs("openvino")
@pytest.mark.parametrize("kind", ["SentenceTransformer", pytest.param("CrossEncoder", marks=pytest.mark.exhaustive)])
def test_sentence_transformers(kind):
    package, texts = pytest.importorskip("sentence_transformers"), ["One.", "A longer sentence than that one.", "Two."]
    if kind == "CrossEncoder":
        model, texts = package.CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2"), [("Which?", t) for t in texts]
    else:
        model = package.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")

    def use(model, texts=texts[:1]):
        return (model.predict if kind == "CrossEncoder" else model.encode)(texts, convert_to_tensor=True)

    fast = compilehub.tune(model.eval(), use, backend="openvino", strict=True)
    torch.testing.assert_close(use(fast, texts), use(model, texts), rtol=1e-4, atol=1e-4)
    assert calls(fast) == [("openvino", True, 0)]


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNTIMES)
def test_each_declared_variant_builds_and_is_measured(name):
    pytest.importorskip("nncf")
    layers = [nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.Flatten(), nn.Linear(256, 64), nn.Linear(64, 8)]
    examples = [(torch.randn(2 + index % 2, 3, 8, 8),) for index in range(16)]

    def distance(got, want):
        return (got - want).norm() / want.norm()

    fast = compilehub.tune(nn.Sequential(*layers).eval(), examples, backend=name, tolerance=0.2, metric=distance)
    errors = [
        attempt.metric_value for attempt in compilehub.report(fast).graphs[0].attempts if attempt.precision == "int8"
    ]
    assert len(errors) >= 3 and all(1e-5 < error < 0.2 for error in errors), compilehub.report(fast)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNTIMES)
def test_a_transformer_builds_for_its_exact_sizes(name, monkeypatch):
    transformers, ids = pytest.importorskip("transformers"), torch.randint(99, (1, 6))
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=99, **sizes)).eval()
    monkeypatch.setattr(Remote, "has_local_backend", True)
    monkeypatch.setattr(Tuning, "_takes_varying_sizes", lambda self: False)
    fast = compilehub.tune(model, [(ids, torch.ones_like(ids))], backend=name, strict=True)
    torch.testing.assert_close(fast(ids, torch.ones_like(ids))[0], model(ids)[0], rtol=1e-4, atol=1e-4)
    assert calls(fast) == [(name, True, 0)]


class Recurrent(nn.Module):
    def __init__(self, kind, **keywords):
        super().__init__()
        self.layers, self.head = kind(4, 3, **keywords), nn.LazyLinear(2)

    def forward(self, x):
        steps, final = self.layers(x)
        return self.head(steps), final


@pytest.mark.parametrize(
    ("name", "kind", "keywords", "in_eager"),
    [
        ("onnxruntime", nn.LSTM, {"num_layers": 2, "bidirectional": True, "batch_first": True}, False),
        pytest.param("onnxruntime", nn.GRU, {"bias": False, "bidirectional": True}, False, marks=pytest.mark.slow),
        pytest.param("onnxruntime", nn.GRU, {"num_layers": 2}, False, marks=pytest.mark.slow),
        pytest.param("openvino", nn.RNN, {"nonlinearity": "relu"}, True, marks=pytest.mark.slow),
        pytest.param("inductor", nn.LSTM, {}, True, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_recurrent_network_serves_any_length(name, kind, keywords, in_eager, tmp_path):
    pytest.importorskip(name.replace("inductor", "torch"))
    model, x = Recurrent(kind, **keywords).eval(), torch.randn(3, 5, 4)
    model(x)
    fast = compilehub.tune(model, [(x,)], backend=name, strict=True)
    compilehub.save(fast, tmp_path / "saved")
    for each in (fast, compilehub.load(tmp_path / "saved")):
        shortest = (
            2 if name == "inductor" else 1
        )  # its pieces differ from eager at a length of 1, and do not serve that
        for shape in ((1, shortest, 4), (2, 40, 4), (9, shortest, 4)):
            torch.testing.assert_close(each(x := torch.randn(shape)), model(x))
        assert calls(each) == [(name, True, 0)]
    assert any("compilehub" in each for each in compilehub.report(fast).graphs[0].eager_ops) == in_eager


@pytest.mark.parametrize("name", RUNTIMES)
def test_a_bfloat16_model_is_served_in_float32(name):
    model = nn.Sequential(nn.Linear(256, 128), nn.LayerNorm(128), nn.GELU(), nn.Linear(128, 4)).bfloat16().eval()
    fast = compilehub.tune(model, [(torch.randn(2, 256).bfloat16(),)], backend=name, strict=True)
    torch.testing.assert_close(fast(x := torch.randn(5, 256).bfloat16()), model(x), rtol=0.03, atol=0.03)
    assert calls(fast) == [(name, True, 0)]


@needs("onnxruntime")
@pytest.mark.slow
def test_a_bfloat16_models_casts_of_integers_round_as_in_eager():
    class Positions(nn.Linear):
        def forward(self, x):
            places = torch.arange(x.shape[0]).to(x.dtype)
            return super().forward(x) + places[:, None].sin(), places, (x * 100).long(), x == 0.1, (x * 3.3).floor()

    model, x = Positions(4, 4).bfloat16().eval(), torch.randn(600, 4).bfloat16()
    x[0] = 0.1
    fast = compilehub.tune(model, [(x[:3],)], backend="onnxruntime", strict=True)
    torch.testing.assert_close(fast(x), model(x), rtol=0, atol=0.05)
    assert calls(fast) == [("onnxruntime", True, 0)]


@needs("onnxruntime")
def test_a_layer_norm_and_an_abs_of_sizes_that_vary(tmp_path):
    class Normalized(nn.Module):
        def forward(self, x):
            return nn.functional.layer_norm(x, x.shape[1:]) * abs(x.shape[1] - 20)

    model = Normalized().eval()
    fast = compilehub.tune(model, [(torch.randn(3, 4),)], backend="onnxruntime", strict=True)
    compilehub.save(fast, tmp_path / "saved")
    loaded = compilehub.load(tmp_path / "saved")
    torch.testing.assert_close(loaded(x := torch.randn(5, 9)), model(x))
    assert calls(loaded) == [("onnxruntime", True, 0)]


@needs("onnxruntime")
def test_a_negative_quotient_of_sizes_is_truncated_as_in_python():
    class Stepped(nn.Module):
        def forward(self, x):
            return x + 1 if int((5 - x.shape[0]) / 2) == -1 else x - 1

    fast = compilehub.tune(Stepped().eval(), [(torch.ones(8),)], backend="onnxruntime", verify=False)
    assert [fast(torch.ones(size))[0] for size in (7, 8)] == [2, 2]
    assert calls(fast) == [("onnxruntime", True, 0)]
    with falls_back("sizes"):
        assert fast(torch.ones(6))[0] == 0
