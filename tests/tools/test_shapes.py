"""`check_shapes`, `check_generation`, the strategies for tensors, and the pytest plugin."""

import textwrap

import pytest
import torch
from helpers import backend, fail, gate, mlp, python, run, served
from hypothesis import find, given
from hypothesis import strategies as st
from torch import nn

import compilehub
from compilehub import CompilehubError
from compilehub.testing import (
    Input,
    assert_matches,
    check_generation,
    check_shapes,
    input_sequences,
    inputs,
    programs,
    tensors,
)

DIMS = {"batch": (1, 8), "seq": (1, 130)}


@given(
    inputs(
        "batch seq 3",
        Input("seq", torch.long, low=5, high=7),
        dims={"batch": (0, 99), "seq": range(64, 9999, 64)},
        max_elements=5000,
    )
)
def test_names_are_shared_and_constraints_hold(drawn):
    x, ids = drawn
    assert x.shape[1:] == (len(ids), 3) and len(ids) % 64 == 0 and x.numel() + ids.numel() <= 5000
    assert set(ids.tolist()) <= {5, 6}


@pytest.mark.parametrize(
    ("condition", "shape"),
    [
        (lambda x: x.numel() == 0, (0, 0)),
        (lambda x: x.shape[1] >= 70, (0, 70)),
        (lambda x: x.shape[1] == 65, (0, 65)),
        (lambda x: x.numel() and x.storage_offset(), (1, 1)),
        (lambda x: x.numel() and x.dtype == torch.half and x.stride(0) == 0, (2, 1)),
    ],
)
def test_strategies_reach_the_edges_and_shrink(condition, shape):
    strategy = tensors(
        Input("rows columns", [torch.float, torch.half], layouts="all"), dims={"rows": (0, 9), "columns": (0, 130)}
    )
    assert find(strategy, condition).shape == shape


@given(input_sequences("", "n", dims={"n": [1, 8]}))
def test_sequences(calls):
    assert len(calls) >= 2 and all(scalar.dim() == 0 and len(vector) in (1, 8) for scalar, vector in calls)


def wrong_where(condition):
    """A hook for `backend` that adds 1 to the outputs wherever the first tensor meets `condition`."""

    def around(run, *args):
        x = next(arg for arg in args if type(arg) is torch.Tensor)
        return [value + 1 if condition(x) else value for value in run(*args)]

    return around


def failure(model, *specs, **keywords):
    """The message of a failing `check_shapes`. Its snippet must fail too, and pass with a right backend."""
    with pytest.raises(AssertionError) as caught:
        check_shapes(model, *specs, **{"dims": DIMS, "backend": "acme", **keywords})
    message = str(caught.value)
    code = textwrap.dedent(message.partition("To reproduce:\n")[2])
    with pytest.raises((AssertionError, CompilehubError)):
        exec(code, {"model": model, "gate": gate})
    if "recompile limit" not in message:
        exec(code.replace("'acme'", "'eager'"), {"model": model, "gate": gate})
    return message


def test_an_honest_backend_passes_with_nested_outputs_keywords_and_gradients():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Embedding(9, 4), mlp())

        def forward(self, ids, *, mask, scale):
            mask.mul_(scale)
            return {"hidden": (self.layers(ids) * mask[..., None], None), "length": ids.shape[1]}

    model = Net()
    ids = Input("batch seq", torch.long, high=9)
    check_shapes(
        model, ids, mask=Input("batch seq"), kwargs={"scale": 2}, dims=DIMS, backend="aot_eager", gradients=True
    )
    assert set(served()) == {"aot_eager"} and all(weight.grad is None for weight in model.parameters())


@pytest.mark.parametrize(
    ("condition", "smallest"),
    [
        (lambda x: True, "batch=1, seq=1"),
        (lambda x: x.shape[1] > 99, "batch=1, seq=100"),
        (lambda x: x.shape[0] > 2 and x.shape[1] % 64 == 1 and x.shape[1] > 1, "batch=3, seq=65"),
    ],
)
def test_a_wrong_backend_shrinks_to_the_smallest_input(condition, smallest):
    backend("acme", wrong_where(condition))
    assert f"smallest failing input is {smallest}:" in failure(gate, Input("batch seq"))


def test_layouts_and_dtypes_shrink_too():
    backend("acme", wrong_where(lambda x: x.storage_offset()))
    spec = Input("batch seq", [torch.float, torch.double], layouts="all")
    assert "batch=1, seq=1: float32 (1, 1) sliced" in failure(gate, spec)


@pytest.mark.parametrize(
    ("model", "specs"),
    [
        (lambda x: {"outer": {"inner": x * 2}}, [Input("batch")]),
        (lambda x, weights: x * weights[0].sum(), [Input("batch"), (torch.ones(3),)]),
        (lambda x: x * 1e-8, [Input("batch")]),
        (lambda x: x.log(), [Input("9 batch")]),
        (lambda x: (x > 0.7) * 1.0, [Input("batch", low=0, high=0.5, transform=gate)]),
    ],
    ids=["nested", "constant", "small", "nan", "transform"],
)
def test_the_snippet_reproduces(model, specs):
    backend("acme", lambda run, *args: [value * 1.5 for value in run(*args)])
    assert "output" in failure(model, *specs)


@pytest.mark.slow
def test_each_call_gets_its_own_copy_of_the_constants():
    def step(x, cache):
        cache.append(cache[0].add_(1))
        return x * sum(cache)

    cache = [torch.zeros(1)]
    check_shapes(step, Input("batch"), cache, dims=DIMS, backend="aot_eager", rtol=1e-4)
    assert cache == [0] and set(served()) == {"aot_eager"}


def test_a_fault_that_takes_a_second_shape():
    def static_only(graph, inputs):
        return fail() if any(isinstance(value, torch.SymInt) for value in inputs) else graph.forward

    backend("acme", compile=static_only)
    message = failure(gate, Input("batch seq"))
    assert "there was a fallback" in message and "after 1 earlier call" in message


def test_the_recompile_limit_is_a_failure():
    backend("acme")
    assert "recompile limit" in failure(gate, Input("batch seq"), dynamic=False)


def test_dropped_mutations_and_wrong_gradients():
    backend("acme", lambda run, *args: run(*(arg.clone() if torch.is_tensor(arg) else arg for arg in args)))
    assert "afterwards, args[0]" in failure(lambda x: x.add_(1) * 2, Input("batch"))
    assert "the buffer" in failure(nn.BatchNorm1d(3), Input("2 3 batch"))
    backend("acme", lambda run, *args: [2 * value - value.detach() for value in run(*args)])
    check_shapes(mlp(), Input("batch 4"), dims=DIMS, backend="acme")
    assert "the gradient of" in failure(mlp(), Input("batch 4"), gradients=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Input("batch, seq"), "malformed at 'batch,'"),
        (lambda: Input("batch -1"), "malformed"),
        (lambda: Input((2, 3)), "malformed"),
        (lambda: Input("n", torch.long, low=5, high=5), "empty"),
        (lambda: Input("n", layouts=["transpose"]), "did you mean 'transposed'"),
        (lambda: tensors("batch", dims={"bacth": (1, 2)}), "unbound.*'bacth' a typo"),
        (lambda: tensors("n", dims={"n": (8, 1)}), "empty range"),
        (lambda: tensors("9999 9999"), "max_elements"),
        (lambda: check_shapes(mlp(), Input("batch 5"), dims=DIMS), "eager itself fails on batch=1"),
        (lambda: check_shapes(gate, Input("3"), backend="inducter"), "did you mean"),
        (lambda: check_shapes(gate, Input("3"), rtol="1e-3"), "rtol must be a number"),
        (lambda: check_shapes(gate, Input("3"), seed=None), "seed must be a whole number"),
        (lambda: check_generation(mlp(), [(1, 2, 3)], vocab_size=-1), "vocab_size must be"),
        (lambda: check_generation(mlp(), [(1, 2)]), "batch, prompt length, new tokens"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(CompilehubError, match=message):
        call()


@given(st.text(" ab1-,²", max_size=8))
def test_any_shape_string_is_read_or_refused(text):
    try:
        assert len(Input(text)._shape) == len(text.split())
    except CompilehubError as error:
        assert "malformed" in str(error)


def test_generation_forgives_near_ties_but_not_wrong_logits():
    head = mlp(4, 8, 20)
    decoder = nn.Sequential(nn.Embedding(20, 4), head)
    shapes = [(2, 9, 3), (1, 4, 3), (1, 8, 4)]
    backend("acme", lambda run, *args: [y.flip(-1) if y.shape[1] > 7 else y for y in run(*args)])
    with pytest.raises(AssertionError, match=r"(?s)logits .* shape is \(1, 8, 4\).*2 of 3"):
        check_generation(decoder, shapes, backend="acme")
    head[-1].bias.data[[0, -1]] = -1e9  # masked tokens must not widen the tolerance
    with pytest.raises(AssertionError, match="2 of 3"):
        check_generation(decoder, iter(shapes), backend="acme")
    nn.init.zeros_(head[-1].weight)
    nn.init.ones_(head[-1].bias)
    backend("acme", lambda run, *args: [y + torch.arange(20) * 1e-6 for y in run(*args)])
    check_generation(decoder, shapes, backend="acme")
    assert served()[-1] == "acme"


def test_missing_hypothesis_names_the_extra():
    output = python("import sys; sys.modules['hypothesis'] = None; import compilehub.testing", status=1)
    assert "pip install 'compilehub[testing]'" in output


@pytest.mark.slow
def test_the_pytest_plugin(tmp_path):
    (tmp_path / "test_idle.py").write_text("import sys\ndef test_idle(): assert 'torch' not in sys.modules")
    (tmp_path / "test_using.py").write_text(
        textwrap.dedent("""
        import compilehub, pytest, torch
        from hypothesis import given, strategies as st

        @pytest.mark.parametrize("turn", [1, 2])
        def test_preferred(turn):
            compilehub.compile(lambda x: x + 1)(torch.ones(2))
            assert [graph.backend for graph in compilehub.report().graphs] == ["aot_eager"]

        @given(turn=st.booleans())
        def test_fixtures(compile_backend, compile_device, turn):
            assert (compile_backend, compile_device) == ("aot_eager", "cpu")
        """)
    )
    assert "1 passed" in run("-m", "pytest", "test_idle.py", cwd=tmp_path)
    assert "3 passed" in run("-m", "pytest", "test_using.py", "--compile-backend=aot_eager", cwd=tmp_path)
    assert "did you mean" in run("-m", "pytest", "test_idle.py", "--compile-backend=inducter", cwd=tmp_path, status=4)


def off_by_one(graph, inputs):
    return lambda *args: [value + 1 for value in graph(*args)]


@pytest.mark.parametrize("shown", [3, 12])
@pytest.mark.parametrize("fill", [lambda x: torch.finfo(x.dtype).min, lambda x: -1e12, lambda x: -1e30])
def test_a_masks_fill_excuses_no_error_elsewhere(shown, fill):
    def scores(x, hidden):
        return (x @ x.T).masked_fill(hidden, fill(x))

    args = torch.randn(4, 8), torch.arange(16).view(4, 4) >= shown
    assert_matches(scores, args, backend="aot_eager")
    with pytest.raises(AssertionError, match="is off by 1 "):
        assert_matches(scores, args, backend=off_by_one)


def test_a_cache_in_a_plain_attribute_is_compared_and_put_back():
    class Caching(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.total = torch.zeros(3)
            self.seen = None

        def forward(self, x):
            self.seen = x * 1 if self.seen is None else torch.cat([self.seen, x])
            return self.total.add_(x) * 2, self.seen * 2

    def loses_writes(graph, inputs):
        return lambda *args: graph(*[value.clone() for value in args])

    model = Caching()
    assert_matches(model, (torch.ones(3),), backend="aot_eager")
    assert model.seen is None and not model.total.any()
    with pytest.raises(AssertionError, match="the attribute total"):
        assert_matches(model, (torch.ones(3),), backend=loses_writes)


def test_a_misspelt_operator_is_not_dropped():
    with pytest.raises(CompilehubError, match=r"did you mean aten\.softmax"):
        programs(operators=["aten.tanh", "aten.sofmax"])


def test_a_backend_that_builds_for_each_shape_takes_more_shapes_than_the_recompile_limit():
    seen = backend("static", capabilities={"dynamic_shapes": False})
    check_shapes(lambda x: x * 2, Input("n 3"), dims={"n": (2, 99)}, backend="static", max_examples=14)
    assert seen.builds > 8 and seen.runs >= 14


def test_a_compiled_model_keeps_its_options_beside_a_guard_filter():
    seen = backend("acme")
    options = {"level": 3, "guard_filter_fn": lambda guards: [True] * len(guards)}
    compiled = compilehub.compile(lambda x: x + 1, backend="acme", options=options)
    assert_matches(compiled, (torch.ones(2),))
    assert seen.keywords == {"options": {"level": 3}}
