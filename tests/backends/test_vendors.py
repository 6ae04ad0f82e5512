"""Vendors whose hardware is absent, against stand-in packages with the real ones' imports, options and faults.

Each runs in a child process, since a vendor's import registers names with torch for good.
"""

import textwrap

import pytest
import torch
from compilehub_backends import inductor
from helpers import install, needs, python

import compilehub

MINOR = ".".join(torch.__version__.split(".")[:2])
PRELUDE = """
import os, sys, types, warnings, torch, compilehub, helpers
warnings.simplefilter("ignore")
def reason(name): return next(b for b in compilehub.list_backends() if b.name == name).why_unusable()
def serve(device, sizes=(4,), **keywords):
    torch.compiler.reset()
    compiled = compilehub.compile(helpers.gate, **keywords)
    for x in map(torch.randn, sizes):
        torch.testing.assert_close(compiled(x.to(device)).cpu(), helpers.gate(x))
    return compilehub.report(compiled).graphs[-1]
"""
# The device's compiler, as every stand-in has it.
COMPILER = """
import os, sys, types, warnings, torch, torch._dynamo
calls = []
def compiled(graph, **keywords):
    calls.append(keywords)
    def run(*args):
        return [y.to(args[-1].device) for y in graph(*[x.cpu() if torch.is_tensor(x) else x for x in args])]
    return run
def add_device(name):
    import fake_device
    fake_device.set_up(name)
"""
has_devices = pytest.mark.skipif(
    not hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot make a device in Python",
)


def script(code, **keywords):
    return python(PRELUDE + textwrap.dedent(code) + "\nprint('finished')", **keywords)


def habana(site, built_for=MINOR):
    code = f"""
assert torch.__version__.startswith("{built_for}"), "this build needs torch {built_for}"
torch.hpu = types.SimpleNamespace(is_available=lambda: not os.environ.get("NO_DRIVER"))
torch._dynamo.register_backend(lambda graph, inputs, **kw: compiled(graph, **kw), "hpu_backend")
"""
    files = {"habana_frameworks/__init__.py": "", "habana_frameworks/torch/__init__.py": COMPILER + code}
    install(site, "habana-torch-plugin", files, version="1.19.0.561")


@pytest.mark.slow
def test_hpu_backend(site):
    habana(site)
    assert "finished" in script("""
        os.environ["PT_HPU_LAZY_MODE"] = "1"
        assert "lazy mode" in reason("hpu_backend") and "habana_frameworks" not in sys.modules
        assert compilehub.preferred_backend("hpu") == "eager"
        del os.environ["PT_HPU_LAZY_MODE"]
        assert compilehub.preferred_backend("hpu") == "hpu_backend" and os.environ["PT_HPU_LAZY_MODE"] == "0"

        # torch reserves the device's name, so the graph is on the CPU and is only said to be on a Gaudi.
        from compilehub._graphs import capture
        from compilehub._util import device as _platform
        capture.as_device = lambda device: _platform.Device("hpu")
        assert serve("cpu", mode="max-autotune").backend == "hpu_backend"
        assert serve("cpu", backend="hpu_backend", options={"use_eager_fallback": False}).verified
        assert sys.modules["habana_frameworks.torch"].calls == [{}, {"options": {"use_eager_fallback": False}}]

        os.environ["NO_DRIVER"] = "1"
        assert "no Gaudi device" in reason("hpu_backend")
        del os.environ["PT_HPU_LAZY_MODE"]  # imported without it, this bridge is lazy
        assert "lazy mode" in reason("hpu_backend")
    """)


def test_mismatched_and_broken_packages_are_reasons_in_the_list(site):
    habana(site, built_for="1.0")
    install(site, "torch-npu", {"torch_npu/__init__.py": "import sys; sys.exit('CANN is missing')"})
    install(site, "torch-neuronx", {"torch_neuronx/__init__.py": "print('a banner')"})
    install(site, "torch-xla", {"torch_xla/__init__.py": "import os; os._exit(9)"}, version="1.0.0")
    install(site, "zentorch", {"zentorch/__init__.py": "import os; os._exit(9)"}, version="1.0.0")
    output = python("import sys; from compilehub._cli import main; sys.exit(main(['list']))")
    for reason in ("needs torch 1.0", "CANN is missing", "older, XLA-based", "torch-xla 1.0.0 is", "zentorch 1.0.0 is"):
        assert reason in output
    assert "Traceback" not in output


@pytest.mark.slow
def test_sendnn(site):
    code = """
import contextlib
warming = []
@contextlib.contextmanager
def warmup_mode():
    warming.append(True)
    yield
    warming.pop()
def backend(graph, inputs, options=None):
    assert warming and (options or not any(isinstance(value, torch.SymInt) for value in inputs))
    return compiled(graph)
torch._dynamo.register_backend(backend, "sendnn")
"""
    install(site, "ibm-aiu", {"torch_sendnn/__init__.py": "", "torch_sendnn/torch_sendnn.py": COMPILER + code})
    assert "finished" in script("""
        assert reason("sendnn") is None and compilehub.preferred_backend("cpu") == "inductor"
        compilehub.set_preferred_backend("cpu", "sendnn")
        compiled = compilehub.compile(helpers.gate, strict=True)
        compilehub.warmup(compiled, [(torch.ones(size),) for size in (64, 128, 192)])
        compiled(torch.ones(64))
        compiled(torch.ones(128))
        compiled = compilehub.compile(helpers.gate, backend="sendnn", options={"sendnn.dynamic": True}, dynamic=True)
        compilehub.warmup(compiled, [(torch.ones(2),)])
        compiled(torch.ones(77))
        assert set(helpers.served()) == {"sendnn"}
    """)


@pytest.mark.slow
def test_tensorrt_may_not_fall_back_in_silence(site):
    code = """
def backend(graph, inputs, **keywords):
    options = keywords["options"] if list(keywords) == ["options"] else {}
    if os.environ.get("BUILD_FAILS"):
        if options.get("pass_through_build_failures"):
            raise AssertionError("Halting compilation on build failure")
        return graph
    for node in graph.graph.find_nodes(op="placeholder"):
        if isinstance(node.meta["example_value"], torch.SymInt):
            graph.graph.erase_node(node)
    lowered = torch.fx.GraphModule(graph, graph.graph)
    if len(graph.graph.nodes) >= options.get("min_block_size", 5):
        lowered.add_module("_run_on_acc_0", torch.nn.Identity())
    return lowered
torch._dynamo.register_backend(backend, "tensorrt")
"""
    install(site, "torch-tensorrt-rtx", {"torch_tensorrt/__init__.py": COMPILER + code})
    assert "finished" in script("""
        from compilehub._catalog import registry as _registry
        import dataclasses
        backend = _registry.backends()["tensorrt"]
        assert torch.cuda.is_available() or "no NVIDIA GPU" in reason("tensorrt")
        backend._manifest = dataclasses.replace(backend._manifest, devices={"cpu": 0}, probe=None)
        assert serve("cpu", backend="tensorrt").backend == "tensorrt"
        assert serve("cpu", (3, 4), backend="tensorrt", dynamic=True, strict=True).verified
        assert "uncompiled" in serve("cpu", backend="tensorrt", options={"min_block_size": 50}).attempts[0].reason
        os.environ["BUILD_FAILS"] = "1"
        assert "build failure" in serve("cpu", backend="tensorrt", mode="max-autotune").attempts[0].reason
    """)


@has_devices
@pytest.mark.slow
def test_npu_without_torchair_does_not_count_as_serving(site):
    code = """
add_device("npu")
torch._dynamo.register_backend(lambda graph, inputs: graph if os.environ.get("NO_AIR") else compiled(graph), "npu")
"""
    install(site, "torch-npu", {"torch_npu/__init__.py": COMPILER + code})
    assert "finished" in script("""
        assert compilehub.preferred_backend("npu") == "npu" and serve("npu:0").backend == "npu"
        os.environ["NO_AIR"] = "1"
        helpers.backend("quick", devices={"cpu": 90})
        graph = serve("npu:0")
        assert "torchair" in graph.attempts[0].reason and graph.on_cpu
    """)


@has_devices
@pytest.mark.slow
def test_neuron_never_sees_a_dynamic_graph(site):
    code = """
add_device("neuron")
def backend(graph, inputs, **keywords):
    assert not any(isinstance(value, torch.SymInt) for value in inputs), "dynamic shapes are not supported"
    return compiled(graph)
torch._dynamo.register_backend(backend, "neuron")
"""
    install(site, "torch-neuronx", {"torch_neuronx/__init__.py": COMPILER + code})
    assert "finished" in script("""
        import torch_neuronx
        assert serve("neuron:0", (3, 4, 5, 4), dynamic=True, strict=True).backend == "neuron"
        assert len(torch_neuronx.calls) == 3
    """)


ZENTORCH = """
    from torch._inductor import config
    model, x = helpers.mlp(64, 64, 64).eval(), torch.randn(8, 64)
    weights = [weight.clone() for weight in model.parameters()]
    with torch.no_grad():
        compiled = compilehub.compile(model, backend="zentorch", strict=True)
        for _ in range(3):
            torch.testing.assert_close(compiled(x), model(x))
    assert helpers.served() == ["zentorch"] and config.joint_custom_post_pass is None
    assert all(map(torch.equal, weights, model.parameters()))
"""


def test_an_old_telemetry_package_keeps_openvino_from_being_imported(site):
    install(site, "openvino", {"openvino/__init__.py": "import os; os._exit(9)"}, version="2026.5")
    install(site, "openvino-telemetry", {}, version="2025.2.0")
    assert "finished" in script("assert 'cannot be turned off' in reason('openvino')")


@pytest.mark.slow
def test_zentorch_stand_in(site):
    code = """
def backend(graph, inputs):
    from torch._inductor import config
    assert os.environ["ZENDNNL_MATMUL_WEIGHT_CACHE"] == "0"
    config.joint_custom_post_pass = print
    return compiled(graph)
torch._dynamo.register_backend(backend, "zentorch")
"""
    install(site, "zentorch-weekly", {"zentorch/__init__.py": COMPILER + code}, version=f"{MINOR}.0.2")
    assert "finished" in script(ZENTORCH)


@needs("zentorch")
def test_zentorch_for_real():
    assert "finished" in script(ZENTORCH)


@pytest.fixture
def gpu(monkeypatch):
    def pretend(hip=None, capability=(8, 0)):
        monkeypatch.setattr(torch.version, "hip", hip)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Old Card")
        monkeypatch.setattr(
            torch.cuda, "get_device_properties", lambda _: type("", (), {"gcnArchName": "gfx942:xnack-"})
        )
        monkeypatch.setattr(inductor.importlib.util, "find_spec", lambda name: None)
        return next(backend for backend in compilehub.list_backends() if backend.name == "inductor")

    compilehub.list_backends()
    yield pretend
    monkeypatch.undo()


def test_inductors_probes_name_the_remedy(gpu):
    assert "pip install triton" in gpu().why_unusable("cuda")
    assert "Old Card is too old" in gpu(capability=(6, 1)).why_unusable("cuda")
    assert "rocm (gfx942)" in gpu(hip="6.4", capability=(6, 1)).why_unusable("cuda:0")
    with torch._inductor.config.patch({"cpp.cxx": ("no-such-compiler",)}):
        assert "set CXX" in gpu().why_unusable("cpu")


def test_cudagraphs_that_skip_the_capture_do_not_count(monkeypatch):
    from compilehub_backends import cudagraphs

    def skipping(graph, inputs):
        torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] += 1
        return lambda *args: graph(*args)

    monkeypatch.setattr(cudagraphs, "look_up", lambda name: skipping)
    compilehub.register("graphs", {"schema": 1, "compile": cudagraphs.compile_graph, "devices": {"cpu": 0}})
    with pytest.raises(compilehub.CompilehubError, match="cannot capture"):
        compilehub.compile(lambda x: x + 1, backend="graphs", strict=True)(torch.ones(2))
