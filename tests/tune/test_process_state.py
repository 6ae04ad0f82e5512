"""A tuned model notices a change to what its code asks torch or Python about the process."""

import abc
import functools
import importlib
import logging
import sys
import types
import typing
from unittest import mock

import pytest
import torch
from helpers import falls_back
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


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("change", ["new base", "other order", "code"])
def test_a_change_of_a_class_that_is_then_undone(change):
    class Doubling:
        def scale(self, x):
            return x * 2

    class Tripling:
        def scale(self, x):
            return x * 3

    bases = (Doubling, Tripling, torch.nn.Module) if change == "other order" else (Doubling, torch.nn.Module)

    class Model(*bases):
        def forward(self, x):
            return self.scale(x)

    x, code = torch.ones(3), Doubling.scale.__code__
    fast = tuned(Model().eval(), (x,))
    assert fast(x)[0] == 2
    if change == "code":
        Doubling.scale.__code__ = Tripling.scale.__code__
    else:
        Model.__bases__ = (Tripling, Doubling, torch.nn.Module)
    assert fast(x)[0] == 3
    Model.__bases__, Doubling.scale.__code__ = bases, code
    assert fast(x)[0] == 2 and answered(fast) == 2


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("change", ["name", "metaclass", "registration"])
def test_what_a_class_is(change):
    class Small(type):
        gain = 1

    class Large(type):
        gain = 2

    class Doubled(metaclass=abc.ABCMeta):  # noqa: B024
        pass

    class Model(nn.Module, metaclass=Small):
        def forward(self, x):
            return x * len(type(self).__name__) * type(self).gain * (2 if isinstance(self, Doubled) else 1)

    x = torch.ones(3)
    fast = tuned(Model().eval(), (x,))
    assert fast(x)[0] == 5 and answered(fast) == 1
    if change == "name":
        Model.__name__ = "OtherModel"
    elif change == "metaclass":
        Model.__class__ = Large
    else:
        Doubled.register(Model)
    assert fast(x)[0] == 10


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("owner", ["instance", "class"])
def test_a_member_that_a_protocol_asks_for(owner):
    @typing.runtime_checkable
    class HasGain(typing.Protocol):
        gain: float

    class Config:
        pass

    config, x = Config(), torch.ones(3)
    fast = tuned(Calling(lambda x: x * (3 if isinstance(config, HasGain) else 2)), (x,))
    assert fast(x)[0] == 2 and answered(fast) == 1
    (config if owner == "instance" else Config).gain = 1.0
    assert fast(x)[0] == 3


def test_a_forward_that_getattribute_wraps_is_refused():
    class Wrapping(nn.Identity):
        def __getattribute__(self, name):
            found = super().__getattribute__(name)
            return (lambda x: found(x) * 2) if name == "forward" else found

    with pytest.raises(compilehub.CompilehubError, match="its forward is no plain method"):
        tuned(Wrapping().eval(), (torch.ones(3),))
