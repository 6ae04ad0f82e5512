"""`tune` on the real runtimes, and on models as people call them."""

import multiprocessing
import warnings

import pytest
import torch
from helpers import falls_back, mlp, needs, served
from torch import nn

import compilehub
from compilehub._tune.tuning import Tuning
from compilehub.testing import check_generation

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
@pytest.mark.parametrize("kind", ["SentenceTransformer", "CrossEncoder"])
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


def tiny(kind, **more):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 99, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "pad_token_id": 0}
    sizes |= {} if kind in ("gpt2", "t5") else {"intermediate_size": 24, "num_key_value_heads": 1, "head_dim": 8}
    config = transformers.AutoConfig.for_model(kind, **sizes, **more, bos_token_id=1, eos_token_id=2)
    return (transformers.AutoModelForSeq2SeqLM if kind == "t5" else transformers.AutoModelForCausalLM).from_config(
        config
    )


def generate(model, ids, count=4, **keywords):
    torch.manual_seed(0)
    return model.generate(ids, attention_mask=(ids != 0).long(), max_new_tokens=count, min_new_tokens=count, **keywords)


@pytest.mark.slow
@needs("openvino")
@pytest.mark.parametrize(
    "kind",
    ["gpt2", "llama"]
    + [
        pytest.param(kind, marks=pytest.mark.exhaustive)
        for kind in ("qwen2", "qwen3", "gemma", "phi", "gpt_neox", "olmo2")
    ],
)
def test_generate_gives_eagers_tokens_from_one_export(kind, tmp_path):
    model, padded = tiny(kind).eval(), torch.tensor([[0, 0, 5, 6], [7, 8, 9, 10], [0, 0, 0, 11]])
    fast = compilehub.tune(model, lambda m: generate(m, padded[1:2]), backend="openvino", strict=True)
    compilehub.save(fast, tmp_path / "saved")
    for ids, keywords in (
        (padded, {}),
        (padded[2:, 3:], {}),
        (padded, {"num_beams": 3}),
        (padded, {"do_sample": True}),
    ):
        assert torch.equal(generate(fast, ids, 9, **keywords), generate(model, ids, 9, **keywords))

    def two_turns(model):
        first = generate(model, padded[1:2], return_dict_in_generate=True)
        field, cache = next(item for item in first.items() if hasattr(item[1], "layers"))
        return generate(model, torch.cat([first.sequences, padded[1:2]], 1), **{field: cache})

    assert torch.equal(two_turns(compilehub.load(tmp_path / "saved", model, strict=True)), two_turns(model))
    check_generation(fast, [(2, 5, 3)])
    assert calls(fast) == [("openvino", True, 0)]


@pytest.mark.slow
@needs("openvino")
@pytest.mark.parametrize(
    ("kind", "more", "server", "reason"),
    [
        ("mistral", {"sliding_window": 12}, "openvino", "window is full"),
        ("t5", {"decoder_start_token_id": 0, "num_decoder_layers": 2}, "eager", "Cache"),
    ],
)
def test_a_cache_that_is_not_covered_runs_on_the_plain_model(kind, more, server, reason):
    model, ids = tiny(kind, **more).eval(), torch.tensor([[5, 6, 7]])
    fast = compilehub.tune(model, lambda m: generate(m, ids), backend="openvino")
    with falls_back(reason):
        assert torch.equal(generate(fast, ids, 15), generate(model, ids, 15))
    assert served(fast) == [server] and "not covered" in str(compilehub.report(fast))
    assert server == "eager" or calls(fast)[0][1]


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
    monkeypatch.setattr(Tuning, "_takes_varying_sizes", lambda self, example: False)
    fast = compilehub.tune(model, [(ids, torch.ones_like(ids))], backend=name, strict=True)
    torch.testing.assert_close(fast(ids, torch.ones_like(ids))[0], model(ids)[0], rtol=1e-4, atol=1e-4)
    assert calls(fast) == [(name, True, 0)]
