"""openxla on torch_xla's CPU runtime: `make test-xla`. Importing torch_xla changes Dynamo's settings for good."""

import pytest
from helpers import TESTS, backend, needs, run

import compilehub
from compilehub._catalog import registry
from compilehub._catalog import spmd as _spmd


@needs("openxla")
@pytest.mark.parametrize("name", ["on_xla", "on_xla_spmd"])
def test_on_the_real_runtime(name):
    assert "skipped" not in run("-m", "pytest", "-q", TESTS / "isolated" / f"{name}.py", env={"CPU_NUM_DEVICES": "4"})


def test_spmd_without_a_backend_says_what_to_install(monkeypatch):
    monkeypatch.setitem(vars(registry.backends()["openxla"]), "_why_absent", "pip install 'compilehub[xla]'")
    with pytest.raises(compilehub.CompilehubError, match=r"pip install 'compilehub\[xla\]'"):
        compilehub.use_spmd()
    assert not compilehub.is_spmd()


def test_any_backend_may_declare_spmd(monkeypatch):
    monkeypatch.setattr(registry, "_installed", lambda: registry._Installed({}, []))
    monkeypatch.setattr(_spmd, "_entered", set())
    entries = []
    backend("sharding", spmd={"enter": lambda: entries.append(True)})
    compilehub.use_spmd(), compilehub.use_spmd()
    assert compilehub.is_spmd() and len(entries) == 1
