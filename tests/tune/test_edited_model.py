"""`load` refuses a model that was edited after `save`, even where the made-up call has the same answers."""

import functools
import os
import runpy
import sys
import types
from unittest import mock

import pytest
import torch
from helpers import needs
from torch import nn
from tuned_calls import answered

import compilehub

pytestmark = [pytest.mark.usefixtures("inference"), needs("onnxruntime")]


def upgrade_python(monkeypatch):
    for module in ("settings", "watcher"):
        monkeypatch.setattr(f"compilehub._tune.{module}.CODE", "code for another Python")


class Capped(nn.Module):
    def forward(self, x):
        return x.clamp(max=float(os.environ.get("CAP", "1000")))


def test_load_refuses_a_model_with_another_variable_or_other_code(tmp_path, monkeypatch):
    def forward(self, x):
        return x.clamp(max=50)

    model = Capped().eval()
    compilehub.save(compilehub.tune(model, [(torch.ones(2),)], backend="onnxruntime"), tmp_path / "saved")
    compilehub.load(tmp_path / "saved", model)
    with mock.patch.dict(os.environ, CAP="50"), pytest.raises(compilehub.CompilehubError, match="variable CAP"):
        compilehub.load(tmp_path / "saved", model)
    monkeypatch.setattr(Capped, "forward", forward)
    with pytest.raises(compilehub.CompilehubError, match=r"Capped\.forward"):
        compilehub.load(tmp_path / "saved", model)


SETTINGS = """
import enum, functools, numpy, torch
LIMIT = 100
Over = enum.Enum("Over", "CLIP DROP")

WINDOW = slice(0, 64)
EXCEEDS = torch.gt
OPTIONS = {'name': 'a'}
RULES = {940: 941, 941: 942}

def capped(method):
    return functools.wraps(method)(lambda self: min(method(self), 700))

Token = enum.IntEnum("Token", {"LAST": 400})

class Base(torch.nn.Module):
    @capped
    def most(self):
        return self.size

class Model(Base):
    TOP = 200.0

    def __init__(self):
        super().__init__()
        self.over = Over.CLIP
        self.act = torch.nn.functional.relu
        self.steps = torch.nn.Sequential(torch.nn.ReLU())
        self.size = numpy.int64(600)
        self.bounds = numpy.array([300.0])

    def forward(self, x):
        from limits import LEAST
        for old, new in RULES.items():
            x = torch.where(x == old, new, x).clamp(min=LEAST)
        x = self.steps(self.act(x))
        limit = min(getattr(self, 'cap', 900), 50 if 'cap' in OPTIONS else 900)
        limit = min(limit, LIMIT, self.TOP, float(self.bounds[0]), int(Token.LAST), int(self.most()))
        return torch.where(EXCEEDS(x[WINDOW], limit), limit if self.over is Over.CLIP else 0.0, x[WINDOW])
"""


def test_load_knows_the_settings_of_a_script_that_is_now_imported(tmp_path, monkeypatch, model_of):
    limits = types.ModuleType("limits")
    limits.LEAST = -800
    monkeypatch.setitem(sys.modules, "limits", limits)
    path = tmp_path / "saved"
    compilehub.save(compilehub.tune(model_of(SETTINGS, "script"), [(torch.ones(2),)], backend="onnxruntime"), path)
    loaded = compilehub.load(path, model_of(SETTINGS, "imported"))
    assert loaded(torch.full((2,), 500.0))[0] == 100 and answered(loaded) == 1
    edits = [(number, "50") for number in ("100", "200", "300", "400", "600")]
    edits += [("= Over.CLIP", "= Over.DROP"), ("0, 64", "0, 32"), ("torch.gt", "torch.ge")]
    edits += [("    TOP", "    def most(self): return 50\n    TOP")]
    edits += [("functional.relu", "functional.relu6"), ("ReLU())", "ReLU(), torch.nn.ReLU6())")]
    edits += [("'a'}", "'a', 'cap': 1}"), ("self.over = ", "self.cap = 50; self.over = ")]
    edits += [("@capped", ""), ("940: 941, 941: 942", "941: 942, 940: 941")]
    for edit in edits:
        with pytest.raises(compilehub.CompilehubError, match=r"has another value|runs a function"):
            compilehub.load(path, model_of(SETTINGS.replace(*edit), "imported"))
    limits.LEAST = -700
    with pytest.raises(compilehub.CompilehubError, match="LEAST has another value"):
        compilehub.load(path, model_of(SETTINGS, "imported"))


LOOKUPS = """
import contextvars, functools, torch, limits
ROWS = contextvars.ContextVar("rows", default=900)

class Act(torch.nn.ReLU):
    def forward(self, x): return x.relu() if len(x) < 900 else x

class Model(torch.nn.Module):
    # a class attribute

    def __init__(self):
        super().__init__()
        self.act = Act()
        self.last = torch.nn.ReLU()
        self.rows = self.many
        # an attribute

    def few(self): return 800
    def many(self): return 900

    def forward(self, x):
        self.few(), self.many()
        rows = min(getattr(self, "most", 900), getattr(limits, "MOST", 900), ROWS.get(), self.rows())
        return self.last(self.act(x)) if len(x) < rows else -x
"""


def test_load_knows_settings_that_only_decide_on_sizes(tmp_path, monkeypatch, model_of):
    limits = types.ModuleType("limits")
    monkeypatch.setitem(sys.modules, "limits", limits)
    path = tmp_path / "saved"
    compilehub.save(compilehub.tune(model_of(LOOKUPS, "script"), [(torch.ones(2),)], backend="onnxruntime"), path)
    loaded = compilehub.load(path, model_of(LOOKUPS, "imported"))
    assert loaded(torch.ones(60)).sum() == 60 and answered(loaded) == 1
    edits = [
        ("def forward(self, x): return x.relu() if len(x) < 900 else x", "pass"),
        ("# a class attribute", "most = 50"),
        ("# an attribute", "self.last.forward = functools.partial(torch.clamp, min=0)"),
        ("= self.many", "= self.few"),
        ("default=900", "default=50"),
    ]
    for edit in edits:
        with pytest.raises(compilehub.CompilehubError, match="has another value"):
            compilehub.load(path, model_of(LOOKUPS.replace(*edit), "imported"))
    limits.MOST = 50
    with pytest.raises(compilehub.CompilehubError, match=r"limits\.MOST"):
        compilehub.load(path, model_of(LOOKUPS, "imported"))


INSTALLED = """
import torch
__file__ = torch.__file__

class Model(torch.nn.Module):
    def forward(self, x):
        low, high = x.clamp(min=-900.0), x.clamp(max=900.0)
        return low + high * 2
"""


@pytest.mark.parametrize(
    "edit", [("max=900.0", "max=50.0"), ("low + high", "high + low"), ("clamp(min=", "clamp_min(")]
)
def test_load_knows_the_operations_of_a_model_with_no_code_to_compare(tmp_path, model_of, monkeypatch, edit):
    path = tmp_path / "saved"
    compilehub.save(compilehub.tune(model_of(INSTALLED, "acme"), [(torch.ones(2),)], backend="onnxruntime"), path)
    upgrade_python(monkeypatch)
    loaded = compilehub.load(path, model_of(INSTALLED, "acme"))
    assert loaded(torch.ones(2))[0] == 3 and answered(loaded) == 1
    with pytest.raises(compilehub.CompilehubError, match="other operations"):
        compilehub.load(path, model_of(INSTALLED.replace(*edit), "acme"))


PACKAGE = """
import functools, time, types, torch
__file__ = torch.__file__
__package__ = "acme"
ROWS = 901

@functools.cache
def settings():
    return types.SimpleNamespace(rows=902)

class Model(torch.nn.Module):
    MOST = 903

    def forward(self, x):
        from .limits import LONGEST
        return x * 2 if len(x) < min(ROWS, settings().rows, self.MOST, LONGEST, 904) else -x
"""


@pytest.fixture
def limits(monkeypatch):
    module = types.ModuleType("acme.limits")
    module.__file__ = torch.__file__
    module.LONGEST = 905
    monkeypatch.setitem(sys.modules, "acme.limits", module)
    return module


def test_load_knows_a_threshold_on_sizes_in_an_installed_package(tmp_path, model_of, limits):
    path = tmp_path / "saved"
    compilehub.save(compilehub.tune(model_of(PACKAGE, "acme"), [(torch.ones(2),)], backend="onnxruntime"), path)
    loaded = compilehub.load(path, model_of(PACKAGE, "acme"))
    assert loaded(torch.ones(60)).sum() == 120 and answered(loaded) == 1
    for number in ("901", "902", "903", "904"):
        with pytest.raises(compilehub.CompilehubError, match="has another value"):
            compilehub.load(path, model_of(PACKAGE.replace(number, "50"), "acme"))
    limits.LONGEST = 50
    with pytest.raises(compilehub.CompilehubError, match="LONGEST has another value"):
        compilehub.load(path, model_of(PACKAGE, "acme"))


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_a_tuned_model_follows_the_settings_of_an_installed_package(model_of, limits):
    tuned = compilehub.tune(model_of(PACKAGE, "acme"), [(torch.ones(2),)], backend="onnxruntime")
    for holder, name in [(limits, "LONGEST"), (sys.modules["acme"].settings(), "rows")]:
        with mock.patch.object(holder, name, 50):
            assert tuned(torch.ones(60)).sum() == -60
    assert tuned(torch.ones(60)).sum() == 120 and answered(tuned) == 1


def test_tune_declines_an_installed_model_that_reads_the_clock(model_of, limits):
    model = model_of(PACKAGE.replace("904", "time.time()"), "acme")
    with pytest.raises(compilehub.CompilehubError, match="calls time of time"):
        compilehub.tune(model, [(torch.ones(2),)], backend="onnxruntime")


THRESHOLD = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        # a comment
        return sum([x for _ in range(2)]) if len(x) < 900 else -x
"""


def test_load_compares_the_source_under_another_python(tmp_path, monkeypatch):
    def model_in(name, source):
        (tmp_path / name).write_text(source)
        return runpy.run_path(str(tmp_path / name))["Model"]().eval()

    path = tmp_path / "saved"
    compilehub.save(compilehub.tune(model_in("a.py", THRESHOLD), [(torch.ones(2),)], backend="onnxruntime"), path)
    upgrade_python(monkeypatch)
    loaded = compilehub.load(path, model_in("b.py", THRESHOLD.replace("a comment", "reworded")))
    assert loaded(torch.ones(60)).sum() == 120 and answered(loaded) == 1
    with pytest.raises(compilehub.CompilehubError, match="source code: forward"):
        compilehub.load(path, model_in("c.py", THRESHOLD.replace("900", "50")))


INDIRECT = """
import functools, os, torch, limits
OPTIONS = {"rows": 901, "process": 1}

@functools.cache
def setting(name):
    return int(os.environ.get(name, 900))

class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2 if len(x) < min(setting("MOST_ROWS"), limits.most, OPTIONS.get("rows", 5)) else -x
"""


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_cached_numbers_and_the_class_of_a_module_are_settings(tmp_path, monkeypatch, model_of):
    class Defaults(types.ModuleType):
        most = 900

    limits = Defaults("limits")
    monkeypatch.setitem(sys.modules, "limits", limits)
    path = tmp_path / "saved"
    tuned = compilehub.tune(model_of(INDIRECT, "script"), [(torch.ones(2),)], backend="onnxruntime")
    compilehub.save(tuned, path)
    setting = sys.modules["script"].setting
    edits = [mock.patch.object(holder, "most", 50) for holder in (Defaults, limits)]
    for edit in [*edits, mock.patch.dict(os.environ, MOST_ROWS="50")]:
        with edit:
            setting.cache_clear()
            setting("MOST_ROWS")
            assert tuned(torch.ones(60)).sum() == -60
            with pytest.raises(compilehub.CompilehubError, match="has another value"):
                compilehub.load(path, model_of(INDIRECT, "script"))
    setting.cache_clear()
    assert [tuned(torch.ones(60)).sum() for _ in range(2)] == [120, 120] and answered(tuned) == 1

    loaded = compilehub.load(path, model_of(INDIRECT.replace('"process": 1', '"process": 2'), "script"))
    assert loaded(torch.ones(60)).sum() == 120 and answered(loaded) == 1
    with pytest.raises(compilehub.CompilehubError, match="'rows'"):
        compilehub.load(path, model_of(INDIRECT.replace("901", "50"), "script"))


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("function", [os.getenv, os.environ.get, functools.partial(os.getenv)])
def test_a_tuned_model_follows_a_cache_around_any_callable(function, monkeypatch):
    setting = functools.cache(function)

    class Scaled(nn.Module):
        def forward(self, x):
            return x * int(setting("SCALE", "2"))

    tuned = compilehub.tune(Scaled().eval(), [(torch.ones(2),)], backend="onnxruntime")
    assert tuned(torch.ones(2))[0] == 2 and answered(tuned) == 1
    monkeypatch.setenv("SCALE", "5")
    setting.cache_clear()
    assert [tuned(torch.ones(2))[0] for _ in range(3)] == [5, 5, 5]


CHOSEN = """
import functools, os, types, torch

class Base:
    rows = 900
class Long(Base):
    pass
class Short(Base):
    rows = 50
class Reader:
    @functools.cache
    def rows(self):
        return int(os.environ.get("METHOD", 900))

@functools.lru_cache
def setting(name, default):
    return int(os.environ.get(name, default))

Chosen = Long
INSTANCE = Long()
READER = Reader()
A, B = types.SimpleNamespace(rows=900), types.SimpleNamespace(rows=50)
PROFILE = A

class Model(torch.nn.Module):
    def forward(self, x):
        assert A.rows and B.rows and Long.rows and Short.rows
        rows = min(Chosen.rows, INSTANCE.rows, PROFILE.rows, READER.rows(), setting("KEYWORD", default=900))
        return x * 2 if len(x) < rows else -x
"""


def test_load_knows_a_setting_that_is_now_kept_elsewhere(tmp_path, model_of):
    path = tmp_path / "saved"
    compilehub.save(compilehub.tune(model_of(CHOSEN, "script"), [(torch.ones(2),)], backend="onnxruntime"), path)
    loaded = compilehub.load(path, model_of(CHOSEN, "imported"))
    assert loaded(torch.ones(60)).sum() == 120 and answered(loaded) == 1
    edits = [("Chosen = Long", "Chosen = Short"), ("Long()", "Short()"), ("Long()", "Long(); INSTANCE.rows = 50")]
    edits += [("PROFILE = A", "PROFILE = B"), ("pass", "rows = 50")]
    for edit in edits:
        with pytest.raises(compilehub.CompilehubError, match="has another value"):
            compilehub.load(path, model_of(CHOSEN.replace(*edit), "imported"))
    with mock.patch.dict(os.environ, METHOD="50"), pytest.raises(compilehub.CompilehubError, match="another value"):
        compilehub.load(path, model_of(CHOSEN, "imported"))
    with mock.patch.dict(os.environ, KEYWORD="50"), pytest.raises(compilehub.CompilehubError, match="another value"):
        compilehub.load(path, model_of(CHOSEN, "imported"))


LIBRARY = INSTALLED + "__version__ = '1.0'"


@pytest.mark.parametrize(
    "edit, cause",
    [
        (("1.0", "2.0"), r"saved with timm 1\.0, and this is timm 2\.0"),
        (("max=900.0", "max=50.0"), "other operations"),
    ],
)
def test_the_model_answers_if_its_library_has_another_release_or_other_operations(tmp_path, model_of, edit, cause):
    path = tmp_path / "saved"
    compilehub.save(compilehub.tune(model_of(LIBRARY, "timm"), [(torch.ones(2),)], backend="onnxruntime"), path)
    x = torch.full((2,), 100.0)
    for same in (compilehub.load(path, model_of(LIBRARY, "timm")), compilehub.load(path)):
        assert same(x)[0] == 300 and answered(same) == 1

    changed = model_of(LIBRARY.replace(*edit), "timm")
    with pytest.warns(compilehub.FallbackWarning, match=cause):
        loaded = compilehub.load(path, changed)
    assert torch.equal(loaded(x), changed(x)) and answered(loaded) == 0
    with pytest.raises(compilehub.CompilehubError, match="tune and save the model again"):
        compilehub.load(path, changed, strict=True)


def test_a_librarys_release_counts_where_its_code_runs_no_operation(tmp_path, model_of):
    caller = "import timm, torch\nclass Model(torch.nn.Module):\n def forward(self, x): return timm.shift(x * 2)"
    library = LIBRARY + "\ndef shift(y): return y + 1 if len(y) > 16 else y"
    model_of(library, "timm")
    compilehub.save(compilehub.tune(model_of(caller, "own"), [(torch.ones(3),)], backend="onnxruntime"), tmp_path / "a")
    model_of(library.replace("1.0", "2.0").replace("16", "8"), "timm")
    with pytest.warns(compilehub.FallbackWarning, match="saved with timm 1"):
        loaded = compilehub.load(tmp_path / "a", model_of(caller, "own"))
    assert loaded(torch.ones(3))[0] == 2 and loaded(torch.ones(12))[0] == 3
