"""Tuned decoders behind transformers' own `generate`."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import falls_back, needs

import compilehub
from compilehub._tune.buffers import Buffers, Layout
from compilehub.testing import check_generation

transformers = pytest.importorskip("transformers")
pytestmark = [pytest.mark.usefixtures("inference"), needs("openvino"), needs("onnxruntime")]
PADDED = torch.tensor([[0, 0, 5, 6], [7, 8, 9, 10], [0, 0, 0, 11]])
ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
SETTINGS = {
    "mistral": {"sliding_window": 6},
    "gemma3_text": {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]},
    "mixtral": {"num_local_experts": 4, "num_hidden_layers": 1},
    "phi3": {"original_max_position_embeddings": 8, "rope_parameters": {**ROPE, "original_max_position_embeddings": 8}},
    "t5": {"num_decoder_layers": 1, "d_ff": 16, "d_kv": 8, "decoder_start_token_id": 0},
    "bart": {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16},
}


def tiny(kind):
    sizes = {"vocab_size": 99, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "pad_token_id": 0}
    if kind not in ("gpt2", "t5", "bart"):
        sizes |= {"intermediate_size": 24, "num_key_value_heads": 1, "head_dim": 8, "initializer_range": 0.3}
    config = transformers.AutoConfig.for_model(kind, **sizes | SETTINGS.get(kind, {}), bos_token_id=1, eos_token_id=2)
    auto = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    return auto.from_config(config).eval()


def generate(model, ids, count=4, **keywords):
    torch.manual_seed(0)
    limits = {"max_new_tokens": count, "min_new_tokens": count, "output_logits": True, "return_dict_in_generate": True}
    return model.generate(ids, attention_mask=(ids != 0).long(), **limits, **keywords)


def agree(fast, *args, **keywords):
    got, want = (generate(each, *args, **keywords) for each in (fast, fast._orig_mod))
    torch.testing.assert_close((got.sequences, got.logits), (want.sequences, want.logits), rtol=1e-3, atol=1e-4)
    return got, want


def cache_in(output):
    return next(item for item in output.items() if isinstance(item[1], transformers.Cache))


def answers_all(fast, name):
    graphs = compilehub.report(fast).graphs
    return all(graph.backend == name and not graph.uncovered_calls for graph in graphs) and graphs[0].calls


def exhaustive(*kinds):
    return [pytest.param(kind, "openvino", marks=pytest.mark.exhaustive) for kind in kinds]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *[("gpt2", "onnxruntime"), ("mistral", "openvino")],
        *exhaustive("phi3", "t5", "qwen2", "qwen3", "gemma3_text", "phi", "gpt_neox", "olmo2", "mixtral", "bart"),
        pytest.param("llama", "inductor", marks=pytest.mark.exhaustive),
    ],
)
def test_generate_gives_eagers_tokens(kind, name, tmp_path):
    model = tiny(kind)
    # Phi-3 drops its cache as it switches its frequencies. That call is of another kind, with a mask and without.
    prompts = [PADDED[:1], PADDED[1:2]] if kind == "phi3" else [PADDED[:1]]
    fast = compilehub.tune(model, lambda m: [generate(m, each, 7) for each in prompts], backend=name, strict=True)
    agree(fast, PADDED, 70)
    agree(fast, PADDED[2:, 3:], 9)
    agree(fast, PADDED, 9, num_beams=3)
    agree(fast, PADDED, 9, do_sample=True)
    assert answers_all(fast, name)
    compilehub.save(fast, tmp_path / "saved")
    agree(loaded := compilehub.load(tmp_path / "saved", model, strict=True), PADDED, 9)
    assert answers_all(loaded, name)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_cache_is_one_that_the_plain_model_takes():
    model = tiny("llama")
    field, _ = cache_in(generate(model, PADDED))

    def step(cache, by, token=7):
        return by(torch.tensor([[token]]), **{field: cache}, use_cache=True).logits

    def use(model):
        step(cache_in(generate(model, PADDED[1:2]))[1], model)
        model.generate(PADDED[1:2].repeat(1, 3), max_new_tokens=12, prompt_lookup_num_tokens=3)

    fast = compilehub.tune(model, use, backend="openvino", strict=True)
    ours, theirs = (cache_in(each)[1] for each in agree(fast, PADDED[1:2], 6))

    memory, earlier = ours.layers[0].keys.data_ptr(), (ours.layers[0].keys, theirs.layers[0].keys)
    for edit in (
        lambda cache: None,
        lambda cache: cache.layers[1].values.mul_(2),
        lambda cache: cache.crop(-3),
        lambda cache: step(copy.deepcopy(cache), fast, 9),
        lambda cache: step(cache, model),
        lambda cache: cache.reorder_cache(torch.tensor([0])),
    ):
        edit(ours), edit(theirs)
        torch.testing.assert_close(step(ours, fast), step(theirs, model), rtol=1e-3, atol=1e-4)
        assert memory is None or ours.layers[0].keys.data_ptr() == memory
        memory = None
    torch.testing.assert_close(earlier[0], earlier[1], rtol=1e-3, atol=1e-4)

    assisted = fast.generate(PADDED[1:2].repeat(1, 3), max_new_tokens=12, prompt_lookup_num_tokens=3)
    assert torch.equal(assisted, model.generate(PADDED[1:2].repeat(1, 3), max_new_tokens=12))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda row: agree(fast, row[None], 20), PADDED))
    check_generation(fast, [(2, 5, 3)])
    assert answers_all(fast, "openvino")

    ours.layers[0].keys[0, 0, 0] = torch.nan
    with pytest.raises(compilehub.CompilehubError, match="NaN"):
        step(ours, fast)
    with pytest.raises(compilehub.CompilehubError, match="only a plain DynamicCache"):
        generate(fast, PADDED, cache_implementation="static")


@pytest.mark.slow
def test_one_word_on_a_bfloat16_checkpoint():
    model = tiny("llama").bfloat16()
    torch.compile(torch.sin, backend="eager")(torch.ones(1))  # Dynamo then patches nn.Module, here and in no worker
    fast = compilehub.tune(model, backend="openvino", strict=True)
    generate(fast, PADDED)
    compilehub.warmup(fast)
    got, want = (generate(each, PADDED, 1).logits for each in (fast, model))
    torch.testing.assert_close(got, want, rtol=0.05, atol=0.1)
    assert cache_in(generate(fast, PADDED))[1].layers[0].keys.dtype == torch.bfloat16
    assert [(graph.backend, graph.calls) for graph in compilehub.report(fast).graphs] == [("openvino", 5)]


def test_a_renamed_field_of_the_cache_is_noticed(monkeypatch):
    from compilehub._tune import caches

    update = transformers.cache_utils.DynamicLayer.update

    def counting(layer, keys, *args, **kwargs):
        layer.seen = getattr(layer, "seen", 0) + keys.shape[2]
        return update(layer, keys, *args, **kwargs)

    assert caches.why_unsupported() is None
    monkeypatch.setattr(transformers.cache_utils.DynamicLayer, "update", counting)
    monkeypatch.setattr(caches, "why_unsupported", caches.why_unsupported.__wrapped__)
    fast = compilehub.tune(tiny("gpt2"), backend="openvino")
    with falls_back(f"transformers {transformers.__version__} is not supported"):
        agree(fast, PADDED)


def test_buffers_grow_in_steps_and_keep_their_tokens():
    buffers = Buffers((Layout(1, 2, "float32"), Layout(1, 3, "float32")), 1, 0, torch.device("cpu"))
    capacities = set()
    for number in range(3000):
        buffers.append([torch.full((1, 1, 1, 1, width), number) for width in (2, 3)])
        capacities.add(buffers.tensors[0].shape[2])
    assert len(capacities) < 45 and max(capacities) < 3200
    assert buffers.filled()[1][0, 0, :, 2].tolist() == list(range(3000)) and not buffers.tensors[1][:, :, 3000:].any()
