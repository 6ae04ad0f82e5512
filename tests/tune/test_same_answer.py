"""A tuned model gives the plain model's answer: whatever it read, whatever it does, and at any size."""

import collections
import copy
import functools
import gc
import json
import logging
import os
import shutil
import sys
import threading
import time
import types
import warnings
import weakref

import numpy
import pytest
import torch
from exporting import exporter
from helpers import TESTS, cli, falls_back, mlp, needs
from torch import nn
from tuned_calls import Calling, answered, tuned, uncovered
from tuned_machine import EDITS, HARMLESS, SOURCE, STEPS, arguments

import compilehub
from compilehub import CompilehubError

pytestmark = pytest.mark.usefixtures("inference")


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_each_edit_is_noticed_and_the_build_serves_again_once_it_is_undone():
    reading = [step for step in STEPS.strip().split("\n    ") if not {"n", "b", "ids"} & set(step.split())][:14]
    module = type(copy)("drawn")
    exec(SOURCE.format(body="\n        ".join([*reading, "return h"])), vars(module))
    model, (args, _) = module.Model().eval(), arguments(2, 6)
    fast = tuned(model, args)
    for change, undo in [*EDITS, *((line, "") for line in HARMLESS)]:
        for line, is_served in ((change, not undo), (undo, True)):
            before = answered(fast)
            exec(line, {"torch": torch, "module": module, "model": model})
            torch.testing.assert_close(fast(*args), model(*args), msg=line)
            assert (answered(fast) > before) == is_served, line
    assert uncovered(fast) == {"changed_model": len(EDITS)} and "training mode" in str(compilehub.report(fast))


def test_a_setting_that_is_read_by_a_computed_name_is_watched():
    class Gated(nn.Module):
        def forward(self, x):
            return x * getattr(self, f"gain_{self.kind}", 1.0)

    model, x = Gated().eval(), torch.ones(2, 3)
    model.kind, model.gain_b = "a", 5.0
    fast = tuned(model, (x,))
    model.gain_b = 6.0
    assert torch.equal(fast(x), x) and answered(fast) == 1
    model.gain_a = 2.0
    with falls_back("model.gain_a has changed"):
        assert torch.equal(fast(x), x * 2)


@pytest.mark.parametrize("decorator", ["", "@functools.cache"])
def test_equal_functions_in_two_modules_each_have_their_globals_watched(decorator):
    first, second = types.ModuleType("first"), types.ModuleType("second")
    for module in (first, second):
        exec(f"import functools\nFACTOR = 2\n{decorator}\ndef factor():\n    return FACTOR", vars(module))
    one, other = first.factor, second.factor
    model, x = Calling(lambda x: x * one() + other()), torch.randn(2, 3)
    fast = tuned(model, (x,))
    torch.testing.assert_close(fast(x), model(x))
    assert answered(fast) == 1
    second.FACTOR = 5
    with falls_back("FACTOR"):
        torch.testing.assert_close(fast(x), model(x))


def test_a_copy_has_weights_of_its_own():
    model, x = mlp().eval(), torch.randn(3, 4)
    twin, want = copy.deepcopy(tuned(model, (x,))), model(x)
    model[0].weight.data.zero_()
    torch.testing.assert_close(twin(x), want)
    assert answered(twin) == 1


def test_outputs_share_memory_as_in_eager():
    fast = tuned(Calling(lambda x: (y := x + 1, y[0], x[1:])), (torch.zeros(3, 2),))
    whole, row, rest = fast(x := torch.zeros(4, 2))
    row += 1
    rest += 5
    assert whole[0].tolist() == [2, 2] and x[1].tolist() == [5, 5] and answered(fast) == 1


class Doubling(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        return result * 2 if function is nn.functional.linear else result


@pytest.mark.parametrize("mode", [Doubling, lambda: torch.autocast("cpu")])
def test_a_mode_is_heeded_and_never_baked_in(mode):
    model, x = mlp().eval(), torch.randn(3, 4)
    fast = tuned(model, (x,))
    with mode():
        with falls_back("it is under"):
            assert torch.equal(fast(x), model(x))
        with pytest.raises(CompilehubError, match="call it outside"):
            tuned(model, (x,))
    assert uncovered(fast) == {"mode": 1}


SEEN = []
COUNTER = iter(range(99))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: SEEN.append(x) or x + 1, "own state"),
        (lambda x: x + next(COUNTER) * 0, "is an iterator"),
        (lambda x: x + float(numpy.random.rand() > 2), "random numbers"),
        (lambda x: x + len([name for name in os.environ if name == "GAIN"]), "goes through os.environ"),
        (lambda x: x + ("plugin" in sys.modules), "reads sys.modules"),
        (lambda x: (x.mul_(2).sin(), x[0]), "a view of an argument that it changes"),
        (lambda x: print(end="") or x + 1, "calls print"),
        (lambda x: x + 1 if torch.compiler.is_exporting() else x + 1.0 + (x > 9), "another branch"),
    ],
)
def test_what_an_export_would_leave_out_is_refused(function, message):
    with pytest.raises(CompilehubError, match=message):
        tuned(Calling(function), (torch.ones(2, 3),))


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if x.shape[0] * x.shape[1] > 10 else -x,
        lambda x: x * 2 if x.numel() > 3 else -x,
        lambda x: x * 2 if len(x) > 1 or x.shape[1] > 4 else -x,
        lambda x: x + x.flatten()[:4].mean(),
        lambda x: x[:, -x.shape[1] // 2 :].sum(1),
        lambda x: x[:, 1:].squeeze() + 1,
    ],
)
def test_conditions_on_sizes_hold_as_written(function):
    fast = tuned(Calling(function), (torch.randn(4, 16),))
    for shape in torch.cartesian_prod(torch.arange(5), torch.arange(13)).tolist():
        torch.testing.assert_close(fast(x := torch.randn(shape)), function(x), equal_nan=True)
    assert answered(fast) >= 24


def test_a_build_that_is_wrong_at_an_edge_does_not_serve():
    exporter(edit=lambda outputs: [y + 1 if len(y) == 11 else y for y in outputs])
    model = Calling(lambda x: x * 2 if len(x) > 10 else -x)
    with falls_back(r"at the sizes \[\[11\]\]"):
        compilehub.tune(model, [(torch.ones(40),)], backend="plain")


def test_a_model_that_exports_only_for_fixed_sizes_is_tuned_for_those():
    gains = {6: 2.0}
    fast = tuned(Calling(lambda x: x * gains[x.shape[1]]), (x := torch.ones(2, 6),))
    assert torch.equal(fast(x), x * 2) and answered(fast) == 1


def test_a_call_keeps_none_of_its_arguments():
    fast = tuned(Calling(lambda x, callback=None: x + 1), (x := torch.ones(2),))
    callback = weakref.ref(function := lambda: None)
    with warnings.catch_warnings(record=True):
        warnings.simplefilter("ignore")
        fast(x, function)
    del function
    gc.collect()
    assert callback() is None


def test_later_calls_are_sampled_by_default(monkeypatch):
    monkeypatch.setattr("compilehub._serve.checks._FIRST_WAIT", 0)
    exporter(edit=lambda outputs: [y.clamp(max=50) for y in outputs])
    model, x = Calling(lambda x: x * 2), torch.ones(3)
    unsampled, sampled = (compilehub.tune(model, [(x,)], backend="plain", verify=each) for each in (True, None))
    assert unsampled(x * 99).max() == 50
    with falls_back("'plain' is wrong"):
        assert sampled(x * 99).max() == 198


def test_a_variant_whose_error_grows_in_a_batch_serves_only_the_examples_batches():
    def build(program, examples, options=None):
        module = program.module()
        return lambda x: [y + len(x) * 0.01 for y in module(x)] if options else (time.sleep(0.01), module(x))[1]

    variants = {"rough": {"precision": "int8", "options": {"rough": True}}}
    compilehub.register("acme", {"schema": 3, "devices": {"cpu": 0}, "export": {"build": build}, "variants": variants})
    model, calls = mlp().eval(), [(torch.randn(2, 4),) for _ in range(16)]
    fast = compilehub.tune(model, calls, backend="acme", tolerance=0.05, metric=lambda a, b: (a - b).abs().max())
    torch.testing.assert_close(fast(x := torch.randn(2, 4)), model(x) + 0.02)
    x = torch.randn(9, 4)
    with falls_back("its sizes are outside"):
        assert torch.equal(fast(x), model(x))


def test_a_bare_loaded_model_raises_with_a_code(tmp_path):
    compilehub.save(tuned(mlp().eval(), (x := torch.randn(3, 4),)), tmp_path / "saved")
    loaded = compilehub.load(tmp_path / "saved")
    for call, code in ((x.clone().requires_grad_(), "gradients"), (x.double(), "arguments"), (x[:, :2], "sizes")):
        with torch.enable_grad(), pytest.raises(CompilehubError) as caught:
            loaded(call)
        assert caught.value.code == code


def test_metadata_is_shown_by_the_report_and_by_inspect(tmp_path):
    fast, path, metadata = tuned(mlp().eval(), (torch.randn(3, 4),)), tmp_path / "saved", {"run": "é7", "epoch": 3}
    with pytest.raises(CompilehubError, match="JSON data"):
        compilehub.save(fast, path, metadata={"step": torch.ones(1)})
    compilehub.save(fast, path, metadata=metadata)
    report, shown = compilehub.report(compilehub.load(path)), json.loads(cli("inspect", str(path), "--json").out)
    assert report.metadata == shown["metadata"] == metadata and report.weights_hash == shown["weights"]
    assert all(text in str(report) for text in ("é7", report.weights_hash, "torch 2."))
    assert "It can serve here." in cli("inspect", str(path)).out


@pytest.mark.parametrize("name", [pytest.param(name, marks=needs(name)) for name in ("openvino", "onnxruntime")])
def test_format_2_loads_and_owns_its_bytes(name, tmp_path):
    path = shutil.copytree(TESTS / "data/saved-2" / name, tmp_path / "saved")
    loaded = compilehub.load(path)
    for file in [file for file in path.rglob("*") if file.is_file()]:
        file.write_bytes(bytes(file.stat().st_size))
    compilehub.save(loaded, tmp_path / "again")
    for each in (loaded, compilehub.load(tmp_path / "again")):
        assert each(torch.tensor([[0, 2, 1]])).tolist() == [[[3.0], [11.0], [11.0]]]
        assert answered(each) == 1 and compilehub.report(each).metadata == {"sample": 2}


class Settings:
    gain = 2.0


def held(value, read, edit):
    return pytest.param(value, read, edit, id=type(value).__name__)


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize(
    ("value", "read", "edit"),
    [
        held(collections.UserDict(gain=2), lambda it: it["gain"], lambda it: it.update(gain=5)),
        held(types.MappingProxyType(table := {"gain": 2}), lambda it: it["gain"], lambda it: table.update(gain=5)),
        held(bytearray([2]), lambda it: it[0], lambda it: it.__setitem__(0, 5)),
        held({"gain": 2}.get, lambda it: it("gain"), lambda it: it.__self__.update(gain=5)),
        held(weakref.ref(kept := Settings()), lambda it: it().gain, lambda it: setattr(it(), "gain", 5)),
        held({Settings()}, lambda it: sum(each.gain for each in it), lambda it: setattr(*it, "gain", 5)),
        held(torch.distributions.Normal(torch.ones(3), 1, False), lambda it: it.mean, lambda it: it.loc.add_(2)),
        held(types.ModuleType("settings"), lambda it: getattr(it, "gain", 2), lambda it: setattr(it, "gain", 5)),
        held(Settings(), lambda it: float("{0.gain}".format(it)), lambda it: setattr(it, "gain", 5)),  # noqa: UP030, UP032
        held(
            nn.Parameter(torch.ones(1)), lambda it: 2 if it.grad is None else 5, lambda it: setattr(it, "grad", it * 1)
        ),
        held(threading.local(), lambda it: getattr(it, "gain", 2), lambda it: setattr(it, "gain", 5)),
        held(functools.cache(lambda: {"gain": 2}), lambda it: it()["gain"], lambda it: it().update(gain=5)),
        held(functools.lru_cache(lambda n: [n]), lambda it: it(2)[0], lambda it: it(2).insert(0, 5)),
        held(functools.lru_cache(lambda n: torch.ones(n)), lambda it: it(3), lambda it: it(3).add_(1)),
        held(numpy.array([{"gain": 2}]), lambda it: it[0]["gain"], lambda it: it[0].update(gain=5)),
        held(logging.getLogger("quiet"), lambda it: 5 if it.level else 2, lambda it: it.setLevel(5)),
        held(logging.getLogger("model"), lambda it: 5 if it.isEnabledFor(5) else 2, lambda it: it.setLevel(5)),
    ],
)
def test_a_change_inside_any_kind_of_object_is_noticed(value, read, edit):
    model, x = Calling(lambda x: x * read(value)), torch.ones(2, 3)
    fast = tuned(model, (x,))
    before = fast(x)
    edit(value)
    assert torch.equal(fast(x), model(x)) and not torch.equal(before, model(x)) and answered(fast) == 1


def test_a_flag_that_the_model_asks_about_is_heeded():
    fast = tuned(Calling(lambda x: x * (3 if torch.is_inference_mode_enabled() else 2)), (x := torch.ones(2),))
    with torch.inference_mode(), falls_back("inference mode"):
        assert fast(x).tolist() == [3, 3]
    assert fast(x).tolist() == [2, 2] and answered(fast) == 1


def test_a_size_in_a_string_is_fixed():
    fast = tuned(Calling(lambda x: x * {"n80": 5.0}.get(f"n{x.shape[0]}", 2.0)), (torch.ones(4),))
    with falls_back("its sizes are outside"):
        assert fast(torch.ones(80))[0] == 5


@pytest.mark.parametrize("other", [nn.ReLU6(), nn.Hardtanh(0, 90)])
def test_load_refuses_a_model_that_differs_only_for_larger_inputs(other, tmp_path):
    model = nn.Sequential(nn.Linear(4, 4), nn.Hardtanh(0, 80)).eval()
    compilehub.save(tuned(model, (torch.rand(2, 4),)), tmp_path / "saved")
    model[1] = other.eval()
    with pytest.raises(CompilehubError, match=r"model\.1.* has another value"):
        compilehub.load(tmp_path / "saved", model)


def test_weights_can_still_be_swapped():
    model, x = nn.Linear(4, 4).eval(), torch.ones(2, 4)
    fast = tuned(model, (x,))
    torch.utils.swap_tensors(model.weight, nn.Parameter(torch.ones(4, 4)))
    with falls_back("model.weight has changed"):
        assert torch.equal(fast(x), model(x))


@pytest.mark.parametrize(
    "read",
    [
        lambda: os.environ.get("GAIN", "2"),
        lambda: os.getenv("GAIN", "2"),
        lambda: "5" if "GAIN" in os.environ else "2",
    ],
)
def test_a_variable_of_the_environment_is_watched(read, monkeypatch):
    fast = tuned(Calling(lambda x: x * int(read())), (x := torch.ones(2),))
    monkeypatch.setenv("OTHER", "1")
    assert fast(x)[0] == 2 and answered(fast) == 1
    monkeypatch.setenv("GAIN", "5")
    with falls_back("the environment variable GAIN has changed"):
        assert fast(x)[0] == 5


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_outputs_that_share_memory_only_at_size_1_do_so():
    fast = tuned(Calling(lambda x: (hidden := x * 2, hidden[:, 0].contiguous())), (torch.ones(3, 5, 2),))
    for batch, expected in ((4, 2), (1, 0)):
        hidden, first = fast(torch.ones(batch, 5, 2))
        first.zero_()
        assert hidden[0, 0, 0] == expected and answered(fast) == 1


def test_data_in_pythons_own_modules_is_watched(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["serve"])
    fast = tuned(Calling(lambda x: x * (5 if "--loud" in sys.argv else 2)), (x := torch.ones(2),))
    assert fast(x)[0] == 2 and answered(fast) == 1
    sys.argv.append("--loud")
    with falls_back("sys.argv has changed"):
        assert fast(x)[0] == 5


def test_the_model_meets_no_invented_size_that_it_cannot_take():
    refused = []

    def second_column(rows):
        try:
            return rows[:, 0] + rows[:, 1]
        except IndexError:
            refused.append(rows.shape)
            raise

    fast = tuned(Calling(second_column), (x := torch.ones(5, 2),))
    assert torch.equal(fast(x), x.sum(1)) and answered(fast) == 1 and not refused


@pytest.mark.parametrize("dtype", [torch.int64, torch.float32])
def test_load_refuses_a_model_whose_own_table_differs_in_one_entry(dtype, tmp_path):
    if dtype == torch.int64 and torch.__version__ < "2.10":
        pytest.skip("this torch cannot load a program with integer parameters, as the stand-in does")

    class Remap(nn.Module):
        def forward(self, ids):
            return self.table[ids] * 2

    model = Remap().eval()
    model.register_buffer("table", torch.arange(1000).to(dtype), persistent=False)
    compilehub.save(tuned(model, (torch.arange(4),)), tmp_path / "saved")
    assert compilehub.load(tmp_path / "saved", model, strict=True)(torch.tensor([7, 8])).tolist() == [14, 16]
    model.table[123] = 122
    with pytest.raises(CompilehubError, match=r"model\.table.* has another value"):
        compilehub.load(tmp_path / "saved", model)
