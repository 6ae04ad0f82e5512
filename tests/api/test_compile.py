import abc
import contextlib
import copy
import functools
import gc
import inspect
import io
import json
import pickle

import pytest
import torch
from helpers import backend, fail, fails_on, falls_back, gate, mlp, outcomes, python, served
from small_models import Net
from torch import nn

import compilehub
from compilehub import CompilehubError


@pytest.fixture(autouse=True)
def quick():
    return backend("quick", devices={"cpu": 90})


@pytest.mark.parametrize(
    "make",
    [Net, mlp, lambda: gate, lambda: Net().predict, lambda: torch.sin, lambda: functools.partial(torch.add, other=2)],
)
def test_every_kind_of_callable(make):
    plain = make()
    x = torch.randn(3, 4)
    for compiled in (compilehub.compile(plain), compilehub.compile(dynamic=True)(plain)):
        torch.testing.assert_close(compiled(x), plain(x))
        assert served(compiled) == ["quick"]


def test_decorators_on_functions_and_methods():
    class Scaler:
        factor = 3

        @compilehub.compile
        def bare(self, x):
            return x * self.factor

        @staticmethod
        @compilehub.compile(fullgraph=True)
        def called(x, *, shift=1):
            """The doc."""
            return x + shift

    assert Scaler().bare(torch.ones(1)).item() == 3
    assert Scaler().called(torch.ones(1), shift=4).item() == 5
    assert Scaler.called.__doc__ == "The doc."
    assert list(inspect.signature(Scaler().bare).parameters) == ["x"]
    assert served(Scaler().bare) == served(Scaler.called) == ["quick"]


def test_the_view_is_the_model(quick):
    model = Net()
    x = torch.randn(3, 4)
    compiled = compilehub.compile(model)
    assert isinstance(compiled, Net)
    assert compiled._orig_mod is model
    assert type(model) is Net
    assert not compiled.eval().training
    assert not model.training
    assert len(compilehub.compile(mlp())) == 3
    model.predict(x)
    assert "no graph has run" in str(compilehub.report(compiled))
    compiled.predict(x)
    assert served(compiled) == ["quick"]
    other = Net()
    compiled.load_state_dict(torch.compile(other).state_dict())
    torch.testing.assert_close(compiled(x), other(x))
    third = Net()
    compiled._orig_mod = third
    torch.testing.assert_close(compiled(x), third(x))
    assert list(compiled.state_dict()) == ["layer.weight", "layer.bias"]


def test_a_forward_set_on_the_instance_is_compiled():
    model = Net()
    x = torch.randn(3, 4)
    compiled = compilehub.compile(model)
    model.forward = lambda x: model.layer(x) + 5
    torch.testing.assert_close(compiled(x), model.layer(x) + 5)
    assert served(compiled) == ["quick"]


@pytest.mark.parametrize("inplace", [False, True])
def test_copies_stay_compiled_on_their_own_weights(inplace):
    model = Net()
    x = torch.randn(3, 4)
    compiled = compilehub.compile(model, inplace=inplace)
    assert (compiled is model) == inplace
    compiled(x)
    file = io.BytesIO()
    torch.save(compiled, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for twin in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled)), loaded):
        nn.init.zeros_(twin.layer.weight)
        torch.testing.assert_close(twin(x), model.layer.bias.expand(3, 2))
        assert served(twin) == ["quick"]
        assert model.layer.weight.any()


def test_compiling_again_replaces_the_settings(quick):
    for first in (compilehub.compile(Net()), torch.compile(Net()), compilehub.compile(gate), torch.compile(gate)):
        second = compilehub.compile(first, backend="aot_eager")
        second(torch.randn(3, 4))
        assert served(second) == ["aot_eager"]
    assert quick.builds == 0


def test_a_compiled_child_joins_its_parents_graph():
    parent = compilehub.compile(nn.Sequential(compilehub.compile(Net()), nn.ReLU()), fullgraph=True)
    parent(torch.randn(3, 4))
    assert served() == ["quick"]


def test_lazy_and_parametrized_modules():
    lazy = compilehub.compile(nn.LazyLinear(2))
    x = torch.randn(3, 4)
    assert lazy(x).shape == (3, 2)
    assert served(lazy) == ["quick"]
    model = nn.Linear(4, 2)
    compiled = compilehub.compile(model)
    nn.utils.parametrizations.weight_norm(model)
    torch.testing.assert_close(compiled(x), model(x))
    assert served(compiled) == ["quick"]


def test_a_hook_finds_the_module_by_its_view_or_its_original():
    model = Net()
    seen = []
    compiled = compilehub.compile(model)
    for names in ({model: "model"}, {compiled: "view"}):
        with model.register_forward_hook(lambda module, *_, names=names: seen.append(names[module])):
            compiled(torch.ones(4))
            model(torch.ones(4))
    assert seen == ["model", "model", "view", "view"]
    assert compiled != Net()
    assert served(nn.ModuleList([model, compiled])) == ["quick"]


def test_a_forward_that_changes_on_the_class_is_followed():
    class Patched(Net):
        pass

    x = torch.ones(4)
    traced = torch.fx.symbolic_trace(nn.ReLU())
    patched = compilehub.compile(Patched())
    edited = compilehub.compile(traced)
    patched(x)
    edited(x)
    Patched.forward = lambda self, x: x * 5
    traced.graph.find_nodes(op="call_function", target=nn.functional.relu)[0].target = nn.functional.elu
    traced.recompile()
    torch.testing.assert_close((patched(x), edited(-x)), (x * 5, nn.functional.elu(-x)))
    assert set(served(patched) + served(edited)) == {"quick"}


@pytest.mark.parametrize(
    "members",
    [
        {"forward": staticmethod(gate)},
        {"forward": classmethod(lambda cls, x: gate(x))},
        {"forward": functools.singledispatchmethod(lambda self, x: gate(x))},
        {"forward": lambda self, x: gate(x), "__slots__": ("extra",)},
    ],
    ids=["static", "class", "dispatching", "slots"],
)
def test_modules_that_cannot_have_a_view(members):
    model = type("Odd", (nn.Module,), members)()
    x = torch.randn(3)
    model.extra = 7
    compiled = compilehub.compile(model)
    torch.testing.assert_close(compiled(x), gate(x))
    assert compiled.extra == 7
    assert served(compiled) == ["quick"]


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_a_module_that_cannot_be_hashed_is_compiled_where_torch_can():
    model = type("Record", (Net,), {"__hash__": None})()
    graphs = []

    def record(graph, inputs):
        graphs.append(graph)
        return graph

    with contextlib.suppress(Exception):
        torch.compile(model.forward, backend=record)(torch.ones(4))
    compiled = compilehub.compile(model)
    torch.testing.assert_close(compiled(torch.ones(4)), model(torch.ones(4)))
    assert served(compiled) == ["quick" if graphs else "eager"]


def test_the_views_class_goes_unnoticed():
    events = []

    class Registering(abc.ABCMeta):
        def __init__(cls, name, *args):
            events.append(name)

    class Model(Net, metaclass=Registering):
        def __del__(self):
            events.append("closed")

    model = Model()
    compiled = compilehub.compile(model)
    fresh = type(compiled)()
    del compiled
    gc.collect()
    assert events == ["Model"]
    assert type(copy.deepcopy(fresh)) is type(copy.copy(fresh)) is Model
    assert type(pickle.loads(pickle.dumps(type(compilehub.compile(Net()))()))) is Net


@pytest.mark.parametrize("name", ["Adam", "NAdam", "Adagrad"])
def test_an_optimizers_step_counts_once(name):
    weights = [nn.Parameter(torch.zeros(2)) for _ in range(2)]
    ours, plain = (getattr(torch.optim, name)([weight], lr=0.1) for weight in weights)
    step = compilehub.compile(ours.step)
    for weight in weights:
        weight.grad = torch.ones(2)
    for _ in range(2):
        step()
        plain.step()
    torch.testing.assert_close(ours.state[weights[0]], plain.state[weights[1]], check_dtype=False)
    torch.testing.assert_close(*weights)
    assert "quick" in served(step)


@pytest.mark.parametrize(("name", "server"), [(None, "eager"), ("fastest", "eager"), ("aot_eager", "aot_eager")])
def test_meta_tensors_give_their_shapes(name, server):
    compiled = compilehub.compile(Net().to("meta"), backend=name)
    assert compiled(torch.ones(3, 4, device="meta")).shape == (3, 2)
    assert served(compiled) == [server]


def test_different_code_never_shares_a_recompile_budget():
    for depth in range(1, 13):
        compiled = compilehub.compile(nn.Sequential(*(nn.Linear(2, 2) for _ in range(depth))), strict=True)
        compiled(torch.ones(2))
        assert served(compiled) == ["quick"]


def test_mode_and_options_reach_only_the_first_named(quick):
    first = backend("first", fail)
    with falls_back():
        compilehub.compile(gate, backend=["first", "quick"], options={"level": 3})(torch.ones(2))
    assert (first.keywords, quick.keywords) == ({"options": {"level": 3}}, {})
    compilehub.compile(gate, mode="max-autotune")(torch.ones(2))
    assert quick.keywords == {}


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"backend": "inducter"}, CompilehubError, "did you mean 'inductor'"),
        ({"backend": []}, CompilehubError, "non-empty list"),
        ({"mode": "max-autotun"}, CompilehubError, "max-autotune"),
        ({"options": {"max_autotun": True}}, CompilehubError, "did you mean 'max_autotune'"),
        ({"mode": "default", "options": {}}, CompilehubError, "Either mode or options"),
        ({"verify": "sometimes"}, CompilehubError, "always"),
        ({"fulgraph": True}, TypeError, "fulgraph"),
    ],
)
def test_a_typo_raises_at_once(keywords, error, message):
    with pytest.raises(error, match=message):
        compilehub.compile(Net(), **keywords)


def test_torchs_keywords_keep_their_meaning():
    def breaks(x):
        torch._dynamo.graph_break()
        return x + 1

    with pytest.raises(torch._dynamo.exc.Unsupported):
        compilehub.compile(breaks, fullgraph=True)(torch.ones(2))
    assert compilehub.compile(gate, disable=True) is gate


def test_a_callable_is_a_backend():
    def mine(graph, example_inputs):
        return graph.forward

    compiled = compilehub.compile(gate, backend=mine)
    compiled(torch.ones(2))
    assert served(compiled) == ["mine"]


@pytest.mark.slow
def test_through_torchs_entry_point_with_no_import():
    output = python("""
        import torch
        compiled = torch.compile(lambda x: x.sigmoid() * x + 1, backend="compilehub", mode="default")
        compiled(torch.randn(5))
        import compilehub
        print(compilehub.report(compiled))
    """)
    assert "inductor: served" in output


def test_no_global_setting_is_left_changed():
    configs = (torch._dynamo.config, torch._inductor.config, torch._functorch.config, torch.compiler.config)
    backend("broken", compile=fail)
    before = [config.get_config_copy() for config in configs]
    with falls_back():
        compilehub.compile(Net(), backend=["broken", "aot_eager"], frozen=True)(torch.randn(3, 4)).sum().backward()
    assert [config.get_config_copy() for config in configs] == before


def test_the_report_is_data_and_a_table():
    backend("picky", capabilities={"training": False}, devices={"cpu": 99})
    compiled = compilehub.compile(Net())
    compiled(torch.randn(3, 4))
    assert outcomes(compiled) == [("picky", "skipped"), ("quick", "served")]
    (graph,) = json.loads(json.dumps(compilehub.report(compiled).to_dict()))["graphs"]
    assert (graph["backend"], graph["device"], graph["verified"], graph["on_cpu"]) == ("quick", "cpu", True, False)
    assert "picky: skipped: the graph needs gradients" in str(compilehub.report(compiled))
    with pytest.raises(CompilehubError, match="not compiled by compilehub"):
        compilehub.report(Net())


def test_torchs_wrappers_each_have_their_own_report():
    models = [gate, lambda x: x.cos(), mlp(), mlp(4, 3, 2), Net()]
    wrappers = [torch.compile(model, backend="compilehub") for model in models]
    for wrapper in wrappers:
        assert served(wrapper) == []
        wrapper(torch.ones(4))
    assert [served(wrapper) for wrapper in wrappers] == [["quick"]] * 5
    assert len(served()) == 5


def test_a_report_does_not_change_once_it_is_returned():
    backend("flaky", fails_on(3))
    compiled = compilehub.compile(gate, backend="flaky")
    compiled(torch.ones(2))
    report = compilehub.report(compiled)
    before = report.to_dict()
    with falls_back():
        compiled(torch.ones(2))
    assert report.to_dict() == before
    assert served(compiled) == ["eager"]
