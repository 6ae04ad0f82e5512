"""A loaded model gives its own model's answer where that has another threshold on sizes than the saved one."""

import pytest
import torch
from helpers import needs
from tuned_calls import answered

import compilehub
from compilehub._tune.checked_sizes import CheckedSizes

pytestmark = [pytest.mark.usefixtures("inference"), needs("onnxruntime")]

OPTIONAL = """
import torch

class Settings:
    pass

class Model(torch.nn.Module):
    def forward(self, x):
        rows = getattr(Settings, "rows", 900)
        BODY
"""


@pytest.fixture
def loaded_with_fewer_rows(tmp_path, model_of):
    def load(body):
        source = OPTIONAL.replace("BODY", body)
        tuned = compilehub.tune(model_of(source, "script"), [(torch.ones(2),)], backend="onnxruntime")
        compilehub.save(tuned, tmp_path / "saved")
        loaded = compilehub.load(tmp_path / "saved", model_of(source.replace("pass", "rows = 50"), "script"))
        assert [loaded(torch.ones(rows)).sum() for rows in (2, 40, 20)] == [4, 80, 40] and answered(loaded) == 3
        return loaded

    return load


def test_a_loaded_build_is_compared_with_the_model_at_a_larger_size(loaded_with_fewer_rows):
    loaded = loaded_with_fewer_rows("return x * (2 + len(x) // rows)")
    with pytest.warns(compilehub.FallbackWarning):
        assert loaded(torch.ones(60)).sum() == 180
    assert loaded(torch.ones(55)).sum() == 165


def test_values_on_which_two_branches_agree_do_not_hide_a_threshold(loaded_with_fewer_rows):
    loaded = loaded_with_fewer_rows("return x * 2 if len(x) < rows else -x")
    with pytest.warns(compilehub.FallbackWarning, match="another branch"):
        loaded(torch.zeros(80))
    assert loaded(torch.ones(60)).sum() == -60
    assert loaded(torch.ones(45)).sum() == 90 and answered(loaded) == 4


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_a_loaded_model_raises_at_its_own_limit(loaded_with_fewer_rows):
    loaded = loaded_with_fewer_rows("assert len(x) < rows, 'too long'; return x * 2")
    for rows in (80, 60):
        with pytest.raises(AssertionError, match="too long"):
            loaded(torch.ones(rows))


def test_load_refuses_an_override_in_a_dict_that_was_empty(tmp_path, model_of):
    source = OPTIONAL.replace("pass", "overrides = {}; key = 'rows'")
    source = source.replace("BODY", "return x * 2 if len(x) < Settings.overrides.get(Settings.key, rows) else -x")
    tuned = compilehub.tune(model_of(source, "script"), [(torch.ones(2),)], backend="onnxruntime")
    compilehub.save(tuned, tmp_path / "saved")
    with pytest.raises(compilehub.CompilehubError, match=r"overrides\.keys"):
        compilehub.load(tmp_path / "saved", model_of(source.replace("{}", "{'rows': 50}"), "script"))


def test_checked_sizes_surround_only_what_lies_between_two_of_them():
    checked = CheckedSizes(set())
    for sizes in [(2, 10), (8, 20), (4, 50)]:
        checked.add(sizes)
    assert all(map(checked.surround, [(2, 10), (3, 50), (8, 15)]))
    assert not any(map(checked.surround, [(8, 50), (1, 20), (4, 9), (9, 10)]))


def test_load_refuses_a_library_model_with_another_config(tmp_path):
    transformers = pytest.importorskip("transformers")

    def model_with(**settings):
        torch.manual_seed(0)
        sizes = {"vocab_size": 20, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
        heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
        config = transformers.MistralConfig(**sizes, **heads, **{"sliding_window": 48, "use_cache": False, **settings})
        return transformers.MistralModel(config).eval()

    tokens = torch.randint(20, (2, 6))
    compilehub.save(compilehub.tune(model_with(), [(tokens,)], backend="onnxruntime"), tmp_path / "saved")
    loaded = compilehub.load(tmp_path / "saved", model_with())
    loaded(tokens)
    assert answered(loaded) == 1
    for name, value in [("sliding_window", None), ("attn_implementation", "eager"), ("hidden_act", "swish")]:
        with pytest.raises(compilehub.CompilehubError, match="has another value"):
            compilehub.load(tmp_path / "saved", model_with(**{name: value}))
