"""A tuned model notices a change to what its code asks torch or Python about the process."""

import functools
import importlib
import logging
import os
import sys
import types
from unittest import mock

import pytest
import torch
from helpers import falls_back, needs
from torch import distributed, nn
from torch.backends import cuda, cudnn
from tuned_calls import Calling, answered, tuned

import compilehub

pytestmark = pytest.mark.usefixtures("inference")


def assert_watched(read, change, undo):
    x = torch.ones(2)
    fast = tuned(Calling(lambda x: x * (5 if read() else 2)), (x,))
    assert fast(x)[0] == 2
    change()
    try:
        with falls_back("has changed"):
            assert fast(x)[0] == 5
    finally:
        undo()
    assert fast(x)[0] == 2 and answered(fast) == 2


def world_size_or_one():
    try:
        return distributed.get_world_size()
    except (RuntimeError, ValueError):
        return 1


@pytest.mark.parametrize(
    "read",
    [
        lambda: distributed.is_initialized() and distributed.get_world_size() > 1,
        lambda: world_size_or_one() > 1,
        lambda: distributed.group.WORLD is not None,
    ],
)
def test_the_world_size(read):
    from torch.testing._internal.distributed.fake_pg import FakeStore

    assert_watched(
        read,
        lambda: distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=4),
        distributed.destroy_process_group,
    )


@pytest.mark.parametrize(
    ("read", "switch"),
    [
        (lambda: torch.is_anomaly_enabled(), torch.set_anomaly_enabled),
        (lambda: torch.are_deterministic_algorithms_enabled(), torch.use_deterministic_algorithms),
        (lambda: cudnn.benchmark, functools.partial(setattr, cudnn, "benchmark")),
        (lambda: cuda.matmul.allow_tf32, functools.partial(setattr, cuda.matmul, "allow_tf32")),
    ],
)
def test_a_switch_of_torchs(read, switch):
    assert_watched(read, lambda: switch(True), lambda: switch(False))


def test_a_logger_that_is_looked_up_in_the_call():
    logger = logging.getLogger("served")
    logger.setLevel(logging.ERROR)
    assert_watched(
        lambda: logging.getLogger("served").isEnabledFor(logging.DEBUG),
        lambda: logger.setLevel(logging.DEBUG),
        lambda: logger.setLevel(logging.ERROR),
    )


def test_a_module_that_is_imported_in_the_call(monkeypatch):
    settings = types.ModuleType("served_settings")
    settings.is_loud = False
    monkeypatch.setitem(sys.modules, settings.__name__, settings)
    assert_watched(
        lambda: importlib.import_module("served_settings").is_loud,
        lambda: setattr(settings, "is_loud", True),
        lambda: setattr(settings, "is_loud", False),
    )


def test_the_class_of_a_weight():
    class Other(nn.Parameter):
        pass

    model = nn.Linear(2, 2).eval()
    fast = tuned(model, (torch.ones(2),))
    model.weight.__class__ = Other
    with falls_back("the type of a weight"):
        fast(torch.ones(2))


def test_an_operator_of_tensors():
    x = torch.ones(2)
    fast = tuned(Calling(lambda x: x * 2), (x,))
    with mock.patch.object(torch.Tensor, "__mul__", torch.Tensor.add), falls_back("Tensor.__mul__ has changed"):
        assert fast(x)[0] == 3
    assert fast(x)[0] == 2 and answered(fast) == 1


class Capped(nn.Module):
    def forward(self, x):
        return x.clamp(max=float(os.environ.get("CAP", "1000")))


@needs("onnxruntime")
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


@needs("onnxruntime")
def test_load_knows_the_settings_of_a_script_that_is_now_imported(tmp_path, monkeypatch):
    def model_of(source, name):
        module = types.ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec(source, vars(module))
        return module.Model().eval()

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
