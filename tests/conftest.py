import gc
import os
import sys
import types

# Before any vendor is imported: no telemetry, no cloud metadata, and ranks on loopback.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", PJRT_DEVICE="CPU", TPU_SKIP_MDS_QUERY="1")
os.environ.update(MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME="lo", HF_HUB_DISABLE_TELEMETRY="1")

import pytest
import torch
from hypothesis import HealthCheck, settings

import compilehub
from compilehub._catalog import registry
from compilehub._catalog import settings as _settings
from compilehub._conformance import GENERATED

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# What is in isolated/ changes its whole process, so other tests run it in a child.
collect_ignore = ["regressions/cases", "isolated"]


@pytest.fixture(autouse=True, scope="module")
def imports_frozen():
    """Keep what is imported so far out of later garbage collections, which would each walk millions of objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def clean_hub(clean_compiler, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("COMPILEHUB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("COMPILEHUB_CACHE_DIR", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(registry, "_registered", {})
    _settings._read_file.cache_clear()
    torch._dynamo.utils.counters.clear()
    # For one metric, Dynamo flushes the processor's cache after each compile, which took a tenth of the tests' time.
    monkeypatch.setattr("torch._dynamo.guards.profile_guard_manager", lambda *arguments: 0.0, raising=False)
    torch.manual_seed(0)
    # On torch 2.10, threads that call a model with dynamic=True at once leave this setting changed.
    with torch._dynamo.config.patch(assume_static_by_default=True):
        yield


@pytest.fixture
def inference():
    with torch.no_grad():
        yield


@pytest.fixture
def runtime_answers(request, name):
    """The test fails unless the backend `name` has answered a call, since eager compared with eager proves nothing."""
    yield
    if not request.node.get_closest_marker("unanswered"):
        assert any(graph.backend == name and graph.calls for graph in compilehub.report().graphs), "it answered no call"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An empty folder for distributions, which this process and its children search."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")]))
    registry._installed.cache_clear()
    yield folder
    registry._installed.cache_clear()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:  # generated programs take a real compiler many minutes
        if hasattr(item.cls, "_compilehub_conformance") and item.name.removeprefix("test_") in GENERATED:
            item.add_marker("slow"), item.add_marker("exhaustive")


def pytest_runtest_setup(item):
    stands_in = os.environ.get("TEST_DEVICE") == "cpu" and item.path.parent.name == "gpu"
    if item.get_closest_marker("gpu") and not stands_in and not torch.cuda.is_available():
        pytest.skip("no CUDA or ROCm device")


@pytest.fixture
def model_of(monkeypatch):
    """A function that runs source text as a module of some name, and returns its `Model`."""

    def make(source, name):
        module = types.ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec(source, vars(module))
        return module.Model().eval()

    return make
