"""`save` and `load`."""

import copy
import errno
import functools
import inspect
import json
import shutil

import pytest
import torch
from exporting import Build, exporter
from helpers import TESTS, falls_back, mlp, needs, python, served
from torch import nn

import compilehub
from compilehub import CompilehubError
from compilehub._catalog import registry

pytestmark = pytest.mark.usefixtures("inference")


@pytest.fixture
def saved(tmp_path):
    exporter()
    model = mlp().eval()
    compilehub.save(compilehub.tune(model, [(torch.randn(1, 4),)], backend="plain"), tmp_path / "saved")
    return tmp_path / "saved", model


def test_it_loads_with_and_without_the_model_and_can_be_saved_again(saved):
    (path, model), x = saved, torch.randn(6, 4)
    compilehub.save(compilehub.load(path), again := path.with_name("again"))
    for loaded in (compilehub.load(path, model, strict=True), compilehub.load(again, model), compilehub.load(again)):
        torch.testing.assert_close(loaded(x), model(x))
        assert served(loaded) == ["plain"] and compilehub.report(loaded).graphs[0].calls == 1
    with pytest.raises(CompilehubError, match="Pass the model"):
        loaded(x.double())
    with pytest.raises(CompilehubError, match="other weights"):
        compilehub.load(path, mlp().eval())
    with pytest.raises(CompilehubError, match="never overwrites"):
        compilehub.save(loaded, path)


def edit(**changes):
    def apply(path):
        index = json.loads((path / "compilehub.json").read_text())
        (path / "compilehub.json").write_text(json.dumps({k: v for k, v in (index | changes).items() if v is not None}))

    return apply


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no whole saved folder"),
        (lambda path: next(path.rglob("program.pt2")).unlink(), "no whole saved folder.*program.pt2"),
        (lambda path: next(path.rglob("program.pt2")).write_bytes(b"PK"), "checksum"),
        (lambda path: (path / "compilehub.json").write_text('{"format": 1, "exp'), "damaged"),
        (lambda path: (path / "export0/link").symlink_to(path.parent), "outside the folder"),
        (edit(format=3), "upgrade compilehub"),
        (edit(metadata="mine now"), "does not have its checksum"),
        (edit(format=1, checksum=None, checksums={"../secret": ""}), "outside the folder"),
        (edit(format=1, checksum=None, exports=[{"contract": 3}]), "damaged"),
    ],
)
def test_a_bad_folder_is_refused_with_the_cause(saved, damage, message):
    damage(saved[0])
    with pytest.raises(CompilehubError, match=message):
        compilehub.load(saved[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: registry._registered.pop("plain"), "install it"),
        (lambda: exporter(edit=lambda outputs: [y * 1.1 for y in outputs]), "computes otherwise here"),
    ],
)
def test_where_the_build_cannot_serve_the_model_does(saved, change, message):
    (path, model), _ = saved, change()
    with pytest.raises(CompilehubError, match=message):
        compilehub.load(path)
    with falls_back(message):
        loaded = compilehub.load(path, model)
    assert torch.equal(loaded(x := torch.ones(2, 4)), model(x)) and served(loaded) == ["eager"]


def test_a_failed_save_leaves_nothing(tmp_path, monkeypatch):
    def fill_the_disk(self, folder):
        (folder / "half").write_text("")
        raise OSError(errno.ENOSPC, "No space left on device")

    exporter(), monkeypatch.setattr(Build, "save", fill_the_disk)
    fast = compilehub.tune(mlp().eval(), [(torch.ones(2, 4),)], backend="plain")
    with pytest.raises(CompilehubError, match="No space left"):
        compilehub.save(fast, tmp_path / "models/saved")
    assert not list((tmp_path / "models").iterdir())
    monkeypatch.delattr(Build, "save")
    with pytest.raises(CompilehubError, match="no build of it can be saved"):
        compilehub.save(fast, tmp_path / "saved")


each_runtime = pytest.mark.parametrize("name", [pytest.param(n, marks=needs(n)) for n in ("openvino", "onnxruntime")])


def with_the_samples_weights(model):
    for number, weight in enumerate(model.parameters()):
        weight.copy_(((torch.arange(weight.numel()) * 37 + 11 * number) % 64 / 32 - 1).view(weight.shape))
    return model.eval()


@each_runtime
def test_format_1_with_replay_data_serves_and_raises_for_a_bad_index(name, tmp_path):
    model = with_the_samples_weights(nn.Sequential(nn.Embedding(10, 4), nn.ReLU(), nn.Linear(4, 2)))
    path, ids = TESTS / f"data/saved-1/{name}-replay", torch.tensor([[1, 9, 4, 4]])
    compilehub.save(compilehub.load(path), tmp_path / "again")
    for folder in (path, tmp_path / "again"):
        loaded = compilehub.load(folder, model)
        torch.testing.assert_close(loaded(ids), model(ids))
        assert served(loaded) == [name] and compilehub.report(loaded).graphs[0].calls == 1
        for bad in (ids + 1, ids + (1 << 32)):
            with pytest.raises(compilehub.CompilehubError, match="does not cover"):
                compilehub.load(folder)(bad)
    model[1] = nn.Tanh().eval()
    with pytest.raises(CompilehubError, match="is not the one saved"):
        compilehub.load(path, model)


@each_runtime
def test_a_decoder_of_format_1_generates(name):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 32, "n_positions": 32, "n_embd": 8, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=1, eos_token_id=2, pad_token_id=0)
    model, ids = with_the_samples_weights(transformers.GPT2LMHeadModel(config)), torch.tensor([[9, 3, 4, 8]])
    if "cache" not in inspect.signature(model.forward).parameters:
        pytest.skip("the sample is of a later GPT-2, whose forward has other parameters")
    loaded = compilehub.load(TESTS / f"data/saved-1/{name}-decoder", model, strict=True)
    got, want = (each.generate(ids, max_new_tokens=6, min_new_tokens=6) for each in (loaded, model))
    assert torch.equal(got, want)
    assert served(loaded) == [name] and compilehub.report(loaded).graphs[0].calls == 6


@each_runtime
@pytest.mark.slow
def test_format_1_loads_without_dynamo(name):
    output = python(f"""
        import sys, torch, compilehub
        loaded = compilehub.load({str(TESTS / "data/saved-1" / name)!r})
        print(loaded(torch.ones(3, 2))["sum"].tolist(), "torch._dynamo" in sys.modules)
        print(compilehub.report(loaded).graphs[0].backend)
    """)
    assert f"[[4.0], [4.0], [4.0]] False\n{name}" in output


@pytest.mark.parametrize(
    "change",
    [lambda m: m.__setitem__(1, torch.nn.Softplus().eval()), lambda m: m[0].register_forward_hook(lambda *a: a[2] * 2)],
)
def test_a_model_with_the_same_weights_that_computes_otherwise_is_refused(saved, change):
    path, model = saved
    compilehub.save(compilehub.load(path), again := path.with_name("again"))
    change(model)
    for folder in (path, again):
        with pytest.raises(CompilehubError, match="is not the one saved"):
            compilehub.load(folder, model)


class Normalizing(nn.Linear):
    def __call__(self, x):
        return super().__call__(x).softmax(-1)


class Wrapping(nn.Linear):
    @functools.wraps(nn.Module.__call__)
    def __call__(self, x):
        return super().__call__(x) * 2


class Doubling(nn.Linear):
    def _call_impl(self, x):
        return super()._call_impl(x) * 2


@pytest.mark.parametrize("around", ["hook", "pre_hook", Normalizing, Wrapping, Doubling])
def test_a_folder_needs_the_model_for_code_around_its_forward(around, tmp_path):
    exporter()
    model, x = (nn.Linear if isinstance(around, str) else around)(4, 3).eval(), torch.randn(5, 4)
    tuned = compilehub.tune(model, [(x,)], backend="plain")
    if around == "hook":
        tuned.register_forward_hook(lambda module, args, result: result.softmax(-1))
    elif around == "pre_hook":
        model.register_forward_pre_hook(lambda module, args: args[0] / 255)
    with pytest.warns(UserWarning, match="must be given the model"):
        compilehub.save(tuned, tmp_path / "saved")
    with pytest.raises(CompilehubError, match=r"does not hold .*(hooks|call)"):
        compilehub.load(tmp_path / "saved")
    loaded = compilehub.load(tmp_path / "saved", model, strict=True)
    torch.testing.assert_close(loaded(x), model(x))
    assert served(loaded) == ["plain"] and compilehub.report(loaded).graphs[0].calls == 1


@pytest.mark.parametrize("added", ["hook", "forward", "global hook"])
def test_what_is_added_to_a_loaded_model_is_not_dropped_by_a_copy_or_a_save(added, saved, tmp_path, request):
    loaded, x = compilehub.load(saved[0]), torch.randn(2, 4)
    want, forward = loaded(x) * 2, loaded.forward
    if added == "hook":
        loaded.register_forward_hook(lambda module, args, result: result * 2)
    elif added == "forward":
        loaded.forward = lambda x: forward(x) * 2
    else:
        doubling = nn.modules.module.register_module_forward_hook(
            lambda module, args, result: result * 2 if isinstance(module, type(loaded)) else None
        )
        request.addfinalizer(doubling.remove)
    torch.testing.assert_close(copy.deepcopy(loaded)(x), want)
    with pytest.warns(UserWarning, match="must be given the model"):
        compilehub.save(loaded, tmp_path / "again")
    with pytest.raises(CompilehubError, match="does not hold"):
        compilehub.load(tmp_path / "again")


def test_a_traced_model_loads_without_itself(tmp_path):
    exporter()
    model, x = torch.fx.symbolic_trace(mlp()).eval(), torch.randn(2, 4)
    compilehub.save(compilehub.tune(model, [(x,)], backend="plain"), tmp_path / "saved")
    torch.testing.assert_close(compilehub.load(tmp_path / "saved")(x), model(x))
