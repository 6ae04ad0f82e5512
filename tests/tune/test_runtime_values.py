"""Values and processes that each real runtime would get wrong by itself."""

import multiprocessing
import shutil
import threading
import time
import warnings

import pytest
import torch
from helpers import needs, python
from torch import nn
from tuned_calls import answered

import compilehub

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inference")]
RUNTIMES = [pytest.param(name, marks=needs(name)) for name in ("openvino", "onnxruntime")]


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, *args):
        return self.function(*args)


def tuned(name, model, *example):
    """The tuned model, which has answered its example."""
    fast = compilehub.tune(model, [example], backend=name, verify=True)
    fast(*example)
    assert [(graph.backend, graph.calls) for graph in compilehub.report(fast).graphs] == [(name, 1)]
    return fast


def attend(x):
    keys = torch.cat([x, x[:1] * 0 + 1])[None, None]
    return nn.functional.scaled_dot_product_attention(torch.ones(1, 1, 2, 3), keys, keys).relu()


LARGE = torch.tensor([3, 1 << 40, (1 << 24) + 1])


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("name", RUNTIMES)
@pytest.mark.parametrize(
    ("function", "later"),
    [
        (lambda x: (x.softmax(-1) + 1e-8).log(), [[30.0, 0, -20]]),
        (lambda x: (2 * (1 - x.sigmoid()) + 1e-8).log(), [[30.0, 0, -20]]),
        (lambda x: nn.functional.rms_norm(x, [3], eps=1e-8), [[0.0, 0, 0]]),
        (lambda x: (-x).exp().argmax(-1), [[95.0, 93, 97]]),
        (lambda x: x.argmax(-1), [[1e-42, 3e-42, 2e-42]]),
        (lambda x: (x * 9).long() * 70000 * 70 % 7, [[1e3, 2e3, 3e3]]),
        (lambda x: LARGE[(x > 5).long()] % 1000 + x.sin(), [[9.0, 9, 9]]),
        (lambda x: x[:, -x.shape[1] // 2 :].sum(1), [[1.0, 2, 3, 4, 5]]),
        (lambda x: nn.functional.interpolate(x[None], scale_factor=1.3) + 1, [list(map(float, range(20)))]),
        (lambda x: nn.functional.interpolate(x[None, None], scale_factor=2.0), [[1.0, 2, 3, 4, 5]]),
        (
            lambda x: nn.functional.interpolate(x[None, None] * 2, scale_factor=1.5, mode="bilinear") + 1,
            [[1.0, 2, 3, 4, 5]],
        ),
        (lambda x: nn.functional.instance_norm(x[None]), [[0.75 + 2**-20] * 2**14]),
        (lambda x: nn.functional.max_pool2d(x[None, None], 2, 2, 1, ceil_mode=True), [[-1.0, -2, 3, 4, -5]]),
        (lambda x: nn.functional.max_pool1d(x[None], 3, 2, 1, ceil_mode=True), [[-1.0, -2, 3, 4, -5, -6]]),
        (lambda x: x.long().sum(), [[2.0**24, 1, -(2.0**24)]]),
        (lambda x: nn.functional.interpolate(x[None], 7, mode="linear"), [[1.0, torch.inf, 2]]),
        (attend, [[1.0, torch.nan, 2]]),
    ],
)
def test_later_values_get_eagers_answer(name, function, later):
    fast = tuned(name, Calling(function), torch.rand(2, 3) / 4)
    torch.testing.assert_close(fast(x := torch.tensor(later * 2)), function(x), equal_nan=True)


@pytest.mark.parametrize("name", RUNTIMES)
@pytest.mark.parametrize("kind", ["T5EncoderModel", "MPNetModel"])
def test_encoders_with_relative_positions_are_served(name, kind):
    model_class = getattr(pytest.importorskip("transformers"), kind)
    config = model_class.config_class(vocab_size=64, hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    model, ids = model_class(config).eval(), torch.randint(3, 60, (2, 11))
    fast = tuned(name, model, ids[:1, :5])
    torch.testing.assert_close(fast(ids)[0], model(ids)[0], rtol=1e-4, atol=1e-4)
    assert compilehub.report(fast).graphs[0].calls == 2


@needs("openvino")
@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_transformers_bookkeeping_is_no_change(tmp_path):
    transformers, ids = pytest.importorskip("transformers"), torch.randint(60, (2, 7))
    config = transformers.BertConfig(vocab_size=64, hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    fast = tuned("openvino", transformers.BertModel(config).eval(), ids)
    fast.save_pretrained(tmp_path)
    fast(ids, output_hidden_states=True)
    fast(ids)
    assert compilehub.report(fast).graphs[0].calls == 2


@pytest.mark.parametrize("name", [*RUNTIMES, "inductor"])
def test_negated_views_bad_indices_and_other_threads(name):
    def compute(x, rows):
        return (x[rows] @ weight).relu().mean(0)

    weight, rows = torch.randn(512, 512), torch.arange(4)
    fast = tuned(name, Calling(compute), x := torch.randn(4, 512), rows)
    torch.testing.assert_close(fast(torch._neg_view(x), rows), compute(-x, rows), rtol=1e-4, atol=1e-4)
    with pytest.raises(IndexError):
        fast(x, rows + 1)

    turns, many = 0, rows.repeat(1000)
    (call := threading.Thread(target=torch.no_grad()(fast), args=(x, many))).start()
    while call.is_alive():
        turns += 1
        time.sleep(0.001)
    assert turns > 3 and compilehub.report(fast).graphs[0].calls == 3


def test_an_aotinductor_folder_takes_more_threads_and_needs_no_compiler(tmp_path):
    compilehub.save(tuned("inductor", Calling(lambda x: x - x.mean()), torch.rand(512, 512)), tmp_path / "saved")
    output = python(f"""
        import os, torch, compilehub
        os.environ["PATH"] = ""
        loaded, x = compilehub.load({str(tmp_path / "saved")!r}), torch.rand(512, 512) + 5
        for threads in (1, os.cpu_count() + 2):
            torch.set_num_threads(threads)
            print("close:", torch.allclose(loaded(x), x - x.mean(), atol=1e-3))
    """)
    assert output.count("close: True") == 2


@pytest.mark.parametrize("name", [*RUNTIMES, "inductor"])
def test_a_forked_worker_serves_a_folder_that_is_gone_or_says_why_not(name, tmp_path):
    def work():
        torch.set_num_threads(1)
        if name == "openvino":
            with pytest.raises(compilehub.CompilehubError, match="load it after the fork"):
                loaded(x)
        else:
            torch.testing.assert_close(loaded(x), want)

    model, x = nn.Linear(64, 64).eval(), torch.randn(3, 64)
    compilehub.save(tuned(name, model, x), tmp_path / "saved")
    loaded, want = compilehub.load(tmp_path / "saved"), model(x)
    shutil.rmtree(tmp_path / "saved")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        (worker := multiprocessing.get_context("fork").Process(target=work, daemon=True)).start()
    worker.join(60)
    assert worker.exitcode == 0
    assert name != "openvino" or any("onnxruntime" in str(warning.message) for warning in caught)


@needs("onnxruntime")
def test_flushing_denormals_stays_on():
    assert "flushed" in python("""
        import torch, compilehub
        is_possible = torch.set_flush_denormal(True)
        compilehub.tune(torch.nn.Linear(4, 4).eval(), [(torch.randn(2, 4),)], backend="onnxruntime", strict=True)
        print("flushed" if not is_possible or (torch.tensor([1e-39]) * 1.0).item() == 0 else "")
    """)


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("name", RUNTIMES)
@pytest.mark.parametrize(
    "check",
    [
        lambda ids: torch._assert_async((ids > 0).all()),
        lambda ids: nn.functional.one_hot(ids - 1, 5),
        lambda ids: nn.functional.embedding(ids - 1, torch.ones(5, 2)).sum(),
        lambda ids: 6 // ids,
    ],
)
def test_an_error_in_what_is_never_used_is_raised(name, check):
    fast = tuned(name, Calling(lambda ids: (check(ids), ids * 2.0)[1]), torch.tensor([1, 2, 3]))
    with pytest.raises((RuntimeError, IndexError)):
        fast(torch.tensor([1, 0, 3]))


@pytest.mark.parametrize("name", RUNTIMES)
@pytest.mark.parametrize("pool", [nn.MaxPool1d(2), nn.MaxPool1d((3,), 2, 1)])
def test_a_pool_over_time_serves_any_length(name, pool):
    fast, x = tuned(name, nn.Sequential(pool).eval(), torch.randn(2, 3, 20)), torch.randn(3, 3, 31)
    assert torch.equal(fast(x), pool(x)) and compilehub.report(fast).graphs[0].calls == 2


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("name", RUNTIMES)
def test_attention_with_a_padding_mask_is_served_and_keeps_the_fast_paths_nan(name):
    attention = nn.MultiheadAttention(4, 2, batch_first=True).eval()
    model = Calling(lambda x, mask: attention(x, x, x, key_padding_mask=mask, need_weights=False)[0])
    model.attention = attention
    x = torch.randn(2, 5, 4)
    fast = tuned(name, model, x, torch.arange(5) >= torch.tensor([[5], [3]]))
    mask = torch.arange(5) >= torch.tensor([[0], [3]])
    torch.testing.assert_close(fast(x, mask), model(x, mask), equal_nan=True)


@needs("openvino")
def test_openvino_survives_a_size_that_is_both_a_number_and_a_tensor():
    def peak(x):
        place = x.flatten(1).argmax(1)
        return place % (x.shape[1] * x.shape[2]) // x.shape[2] * (8 / x.shape[1]), place % x.shape[2]

    x = torch.randn(3, 4, 9)
    torch.testing.assert_close(tuned("openvino", Calling(peak), torch.randn(2, 5, 7))(x), peak(x))


@pytest.mark.parametrize("scale", [None, 0.2])
@pytest.mark.parametrize("name", RUNTIMES)
def test_masked_attention_without_heads_is_served(name, scale):
    def attention(x, mask):
        return nn.functional.scaled_dot_product_attention(*model.linear(x).chunk(3, -1), mask[:, None], scale=scale)

    model = Calling(attention)
    model.linear = nn.Linear(4, 12).eval()
    fast = tuned(name, model, torch.randn(2, 5, 4), torch.arange(5) < torch.tensor([[5], [3]]))
    x, mask = torch.randn(3, 7, 4), torch.arange(7) < torch.tensor([[0], [2], [7]])
    torch.testing.assert_close(fast(x, mask), model(x, mask))
    assert answered(fast) == 2 and "left to eager" not in str(compilehub.report(fast))
    x[0, 1, 2] = torch.nan
    with pytest.warns(compilehub.FallbackWarning):
        torch.testing.assert_close(fast(x, mask), model(x, mask), equal_nan=True)


@needs("onnxruntime")
def test_examples_that_were_declined_do_not_decide_for_later_ones():
    model = Calling(lambda x: x.sin())
    with pytest.raises(compilehub.CompilehubError, match="declines most of the examples"):
        compilehub.tune(model, [(torch.full((4,), 1e9),)], backend="onnxruntime", strict=True)
    fast = compilehub.tune(model, [(torch.ones(4),)], backend="onnxruntime", strict=True)
    torch.testing.assert_close(fast(torch.ones(4)), torch.ones(4).sin())
    assert answered(fast) == 1
