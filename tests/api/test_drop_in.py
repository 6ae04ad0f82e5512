"""What works under `torch.compile` works here, and what is not compiled is said."""

import copy
import inspect
import warnings

import cloudpickle
import pytest
import torch
from helpers import ROOT, backend, fail, falls_back, gate, mlp, python, run, served
from torch import nn
from torch.nn.utils import parametrize
from torch.nn.utils.parametrizations import weight_norm

import compilehub
from compilehub.testing import Input, check_shapes


def spy(seen, name=None):
    def compile_graph(graph, inputs):
        seen.append(name or [node.name for node in graph.graph.nodes if node.op.startswith("call")])
        return graph.forward

    return compile_graph


def test_a_compiled_function_passes_for_torchs():
    compiled = compilehub.compile(gate, backend="aot_eager", fullgraph=True)
    theirs = torch.compile(gate, backend="aot_eager", fullgraph=True)
    assert inspect.isfunction(compiled)
    assert inspect.signature(compiled) == inspect.signature(gate)
    for name in ("aot_compile", "get_compiler_config"):
        assert hasattr(compiled, name) == hasattr(theirs, name)
    twin = cloudpickle.loads(cloudpickle.dumps(compiled))
    x = torch.randn(3)
    torch.testing.assert_close(twin(x), gate(x))
    assert served(twin) == ["aot_eager"]


@pytest.mark.parametrize("fullgraph", [True, False])
@pytest.mark.parametrize("plain", [mlp(), gate], ids=["module", "function"])
def test_torch_compile_over_ours(plain, fullgraph):
    seen = []
    ours = compilehub.compile(plain, backend=spy(seen, "library"))
    torch.compile(ours, backend=spy(seen, "user"), fullgraph=fullgraph)(torch.ones(2, 4))
    assert seen == ["user"]


def test_a_modules_own_call_is_compiled():
    class Net(nn.Module):
        def __call__(self, x):
            return super().__call__(x.sin()).exp()

        def forward(self, x):
            return x * 2

    seen = []
    compilehub.compile(Net(), backend=spy(seen))(torch.ones(3))
    assert seen == [["sin", "mul", "exp"]]


def test_a_walk_over_the_modules_meets_their_exact_types():
    model = nn.Sequential(compilehub.compile(nn.Linear(2, 2)))
    model.apply(lambda module: nn.init.ones_(module.weight) if type(module) is nn.Linear else None)
    assert model[0].weight.eq(1).all()
    assert list(map(type, model.modules())) == [nn.Sequential, nn.Linear]


@pytest.mark.parametrize("through_view", [True, False])
def test_a_parametrization_reaches_both_twins(through_view):
    model = nn.Linear(4, 4)
    x = torch.ones(4)
    compiled = compilehub.compile(model, backend="aot_eager")
    weight_norm(compiled if through_view else model)
    torch.testing.assert_close((compiled.weight, compiled(x)), (model.weight, model(x)))
    parametrize.remove_parametrizations(compiled if through_view else model, "weight")
    torch.testing.assert_close(compiled(x), model(x))
    assert type(model) is nn.Linear
    assert set(served()) == {"aot_eager"}


def test_torchs_checkpoint_keeps_its_modules_versions():
    class Versioned(nn.Linear):
        _version = 7

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            self.loaded = metadata.get("version")
            super()._load_from_state_dict(state, prefix, metadata, *rest)

    for model in (Versioned(2, 2), nn.Sequential(Versioned(2, 2))):
        compilehub.compile(model).load_state_dict(torch.compile(copy.deepcopy(model)).state_dict())
        assert [*model.modules()][-1].loaded == 7


@pytest.mark.parametrize("size", [2, 30])
def test_late_hooks_fire_in_small_and_large_trees(size):
    model = nn.Sequential(*(nn.Identity() for _ in range(size)), nn.Tanh())
    x = torch.ones(2)
    compiled = compilehub.compile(model, backend="aot_eager")
    compiled(x)
    handle = model[1].register_forward_hook(lambda module, args, output: -output)
    torch.testing.assert_close(compiled(x), -x.tanh())
    handle.remove()
    torch.testing.assert_close(compiled(x), x.tanh())
    hooked = nn.Identity()
    hooked.register_forward_pre_hook(lambda module, args: args[0] * 2)
    compiled(x)
    model[0] = hooked
    torch.testing.assert_close(compiled(x), (2 * x).tanh())
    assert set(served(compiled)) == {"aot_eager"}


def test_reset_revives_a_frame_that_dynamo_gave_up_on():
    shared_backend = spy([])
    first = compilehub.compile(gate, backend=shared_backend)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.func.grad(lambda x: first(x).sum())(torch.ones(3))
    torch.compiler.reset()
    second = compilehub.compile(gate, backend=shared_backend)
    second(torch.ones(3))
    assert served(second) == ["compile_graph"]


def test_a_model_with_no_graph_warns_even_under_strict():
    compiled = compilehub.compile(nn.Sequential(nn.Linear(4, 4), nn.LSTM(4, 4)), backend="aot_eager", strict=True)
    with falls_back("captured no graph"):
        compiled(torch.randn(2, 4))
    assert "captured no graph" in str(compilehub.report(compiled))


def test_an_empty_report_gives_its_cause(monkeypatch):
    inner = compilehub.compile(mlp(), backend="aot_eager")
    x = torch.ones(4)
    assert "never called" in str(compilehub.report(inner))
    torch.compile(lambda x: inner(x) + 1, backend="eager")(x)
    assert "inside another compiled function" in str(compilehub.report(inner))
    assert "disable=True" in str(compilehub.warmup(compilehub.compile(mlp(), disable=True), [x]))
    with torch.compiler.set_stance("force_eager"):
        assert "force_eager" in str(compilehub.warmup(compilehub.compile(mlp()), [x]))
    with torch._dynamo.config.patch(disable=True):
        assert "TORCH_COMPILE_DISABLE" in str(compilehub.warmup(compilehub.compile(mlp()), [x]))
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    assert "TORCHDYNAMO_DISABLE" in str(compilehub.warmup(compilehub.compile(mlp(), strict=True), [x]))


def test_a_shape_test_does_not_pass_with_compilation_off(monkeypatch):
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    with pytest.raises((AssertionError, compilehub.CompilehubError), match="TORCHDYNAMO_DISABLE"):
        check_shapes(gate, Input("n"), dims={"n": (1, 4)}, backend="aot_eager")


def test_the_report_names_a_part_that_another_method_ran_uncompiled():
    class Translator(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = mlp(4, 4, 4)
            self.decoder = mlp()

        def forward(self, memory):
            return self.decoder(memory)

        def generate(self, x):
            return self(self.encoder(x))

    compiled = compilehub.compile(Translator(), backend="aot_eager")
    compiled.generate(torch.ones(4))
    assert "'encoder' ran uncompiled" in str(compilehub.report(compiled))
    compilehub.compile(compiled.get_submodule("encoder"), backend="aot_eager", inplace=True)
    compiled.generate(torch.ones(4))
    assert compilehub.report(compiled).notes == []
    assert served(compiled) == ["aot_eager"] * 2


def test_control_characters_reach_no_terminal():
    def raise_loudly(*args):
        raise RuntimeError("boom \x1b[2J")

    backend("loud\x1b[2J", raise_loudly)
    with falls_back() as said:
        compilehub.compile(gate, backend="loud\x1b[2J")(torch.ones(2))
    assert "boom \\x1b" in str(compilehub.report())
    assert "\x1b" not in f"{compilehub.report()}{said[0].message}"


@pytest.mark.parametrize(("name", "meant"), [("cup", "cpu"), ("gpu", "cuda"), ("cuda:0", "cuda"), ("nuron", "neuron")])
def test_a_mistyped_device_in_a_manifest_is_named(name, meant):
    backend("acme", fail, devices={name: 90, "CPU": 0, "apu": 1})
    with pytest.warns(UserWarning, match=f"did you mean '{meant}'") as said:
        compilehub.compile(gate)
    assert len(said) == 1
    assert "cpu" in compilehub.list_backends()[0].devices


def test_a_device_that_plugs_into_inductor_gets_it():
    output = python("""
        import torch, types, compilehub
        print(compilehub.preferred_backend("chip", usable=False))
        torch.chip = types.SimpleNamespace(Scheduling=object, is_available=lambda: True)
        print(compilehub.preferred_backend("chip"))
    """)
    assert output.split()[-2:] == ["eager", "inductor"]


@pytest.mark.slow
def test_a_type_checker_catches_a_mistyped_keyword(tmp_path):
    pytest.importorskip("mypy")
    code = "import compilehub\ncompilehub.compile(len, fullgraph=True)\ncompilehub.compile(len, fulgraph=True)\n"
    (tmp_path / "user.py").write_text(code)
    output = run("-m", "mypy", tmp_path / "user.py", "--follow-imports=silent", status=1, cwd=ROOT)
    assert "user.py:3: error" in output
    assert "user.py:2: error" not in output
