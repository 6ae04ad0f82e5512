"""`load` refuses a model that was edited after `save`, even where the made-up call has the same answers."""

import os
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


@pytest.fixture
def model_of(monkeypatch):
    def make(source, name):
        module = types.ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec(source, vars(module))
        return module.Model().eval()

    return make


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
def test_load_knows_the_operations_of_an_installed_model(tmp_path, model_of, edit):
    path = tmp_path / "saved"
    compilehub.save(compilehub.tune(model_of(INSTALLED, "acme"), [(torch.ones(2),)], backend="onnxruntime"), path)
    loaded = compilehub.load(path, model_of(INSTALLED, "acme"))
    assert loaded(torch.ones(2))[0] == 3 and answered(loaded) == 1
    with pytest.raises(compilehub.CompilehubError, match="other operations"):
        compilehub.load(path, model_of(INSTALLED.replace(*edit), "acme"))
