"""The testing tools and `warmup` on models that keep a cache, wherever they keep it."""

import collections
import random
import types

import pytest
import torch
from helpers import backend, off_by_one, run
from torch import nn

import compilehub
from compilehub.testing import Input, assert_matches, check_shapes

KEYS = []


def attend(x, keys):
    """Attention over the cache. When compiled, it has a planted bug: it sees only the last five keys."""
    if torch.compiler.is_compiling() and attend.is_buggy:
        keys = keys[-5:]
    return (x @ keys.T).softmax(-1) @ keys


class InList(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.cache = []

    def forward(self, x):
        self.cache.append(super().forward(x))
        return attend(x, torch.cat(self.cache))

    def length(self):
        return len(self.cache)


class InBuffer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(16, 4))
        self.filled = 0

    def forward(self, x):
        self.keys[self.filled : self.filled + len(x)] = x
        self.filled += len(x)
        return attend(x, self.keys[: self.filled].clone())

    def length(self):
        return max(self.filled, int(self.keys.any(1).sum()))


class Slots:
    __slots__ = ("keys",)


class InObject(nn.Module):
    def __init__(self):
        super().__init__()
        self.holder = types.SimpleNamespace(layers={"first": collections.deque([Slots()])})
        self.holder.layers["first"][0].keys = torch.zeros(0, 4)

    def forward(self, x):
        layer = self.holder.layers["first"][0]
        layer.keys = torch.cat([layer.keys, x])
        return attend(x, layer.keys)

    def length(self):
        return len(self.holder.layers["first"][0].keys)


class InClass(nn.Module):
    cache = []

    def forward(self, x):
        self.cache.append(x)
        return attend(x, torch.cat(self.cache))

    def length(self):
        return len(self.cache)


class InGlobal(nn.Module):
    def forward(self, x):
        KEYS.append(x)
        return attend(x, torch.cat(KEYS))

    def length(self):
        return len(KEYS)


def in_closure():
    keys = torch.zeros(0, 4)

    def step(x):
        nonlocal keys
        keys = torch.cat([keys, x])
        return attend(x, keys)

    step.length = lambda: len(keys)
    return step


each_model = pytest.mark.parametrize("make", [InList, InBuffer, InObject, InClass, InGlobal, in_closure])


@pytest.fixture(autouse=True)
def sound(monkeypatch):
    monkeypatch.setattr(attend, "is_buggy", False, raising=False)


def prefill_and_decode(model, *rest, **keywords):
    calls = [((torch.randn(length, 4), *rest), {}) for length in (4, 1, 1)]
    assert_matches(model, *calls[-1], earlier=calls[:-1], **keywords)


@each_model
@pytest.mark.parametrize("gradients", [False, True])
def test_a_bug_that_needs_the_earlier_calls_is_found_and_the_model_is_left_alone(make, gradients):
    model = make()
    seen = backend("acme")
    prefill_and_decode(model, backend="acme", gradients=gradients)
    attend.is_buggy = True
    with pytest.raises(AssertionError, match="in call 3 of 3, output is off"):
        prefill_and_decode(model, backend="acme", gradients=gradients)
    assert model.length() == 0 and seen.runs >= 6


@each_model
def test_state_excuses_no_wrong_backend(make):
    backend("acme", off_by_one)
    with pytest.raises(AssertionError, match="off by 1"):
        assert_matches(make(), (torch.randn(3, 4),), backend="acme")


@each_model
def test_warmup_leaves_the_model_alone(make):
    model = make()
    seen = backend("acme")
    with torch.no_grad():
        compilehub.warmup(compilehub.compile(model, backend="acme"), [(torch.ones(2, 4),), (torch.ones(1, 4),)])
    assert model.length() == 0 and seen.runs


def with_argument(x, cache):
    cache.append(x)
    return attend(x, torch.cat(cache))


def test_a_cache_that_the_calls_share_as_an_argument():
    backend("acme")
    cache = []
    prefill_and_decode(with_argument, cache, backend="acme")
    attend.is_buggy = True
    with pytest.raises(AssertionError, match="in call 3 of 3"):
        prefill_and_decode(with_argument, cache, backend="acme")
    assert cache == []


@pytest.mark.slow
def test_check_shapes_fills_a_cache_and_starts_afresh_when_it_is_full():
    backend("acme")
    model = InBuffer()
    options = {"dims": {"n": (2, 5)}, "backend": "acme", "max_examples": 9}
    check_shapes(model, Input("n 4"), **options)
    attend.is_buggy = True
    with pytest.raises(AssertionError, match="earlier call"):
        check_shapes(model, Input("n 4"), **options)
    assert model.length() == 0


def test_a_wrong_entry_in_the_cache_is_found_at_once():
    backend("acme", lambda run, *args: [run(*args)[0], *(value * 2 for value in run(*args)[1:])])
    with pytest.raises(AssertionError, match=r"the attribute cache\[0\]"):
        assert_matches(InList(), (torch.randn(3, 4),), backend="acme")


@pytest.mark.parametrize("seed", [0, 10, 23])  # with the last two, eager's first results lie close together
def test_a_model_that_eager_cannot_repeat_is_refused(seed):
    backend("acme", off_by_one)
    random.seed(seed)
    noise = torch.compiler.disable(lambda: random.random() * 100)
    with pytest.raises(ValueError, match="other results each time"):
        assert_matches(lambda x: x.sin() + noise(), (torch.ones(3),), backend="acme")


def test_a_random_model_is_judged():
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.BatchNorm1d(4))
    x = torch.randn(9, 4)
    assert_matches(model, (x,), earlier=[((x,), {})], backend="aot_eager", gradients=True)
    backend("acme", lambda run, *args: [value * 1.01 for value in run(*args)])
    with pytest.raises(AssertionError, match="off by"):
        assert_matches(model, (x,), backend="acme")


def test_a_size_at_which_eager_raises_is_shrunk():
    def skip_connection(x):
        return x + x[::2].repeat_interleave(2)

    with pytest.raises(AssertionError, match=r"(?s)eager itself fails on n=3.*in skip_connection.*smallest.*n=3:"):
        check_shapes(skip_connection, Input("n"), dims={"n": (2, 99)}, backend="aot_eager")


@pytest.mark.slow
def test_a_failure_prints_a_screenful(tmp_path):
    (tmp_path / "test_it.py").write_text("""
import torch
from compilehub.testing import Input, check_shapes

def wrong(graph, inputs):
    return lambda *args: [value + (len(value) > 20) for value in graph(*args)]

def test_it():
    check_shapes(torch.nn.Softplus(), Input("n"), dims={"n": (2, 99)}, backend=wrong)
""")
    # Where CI is set, pytest's summary would print the whole message a second time.
    output = run("-m", "pytest", "-q", "-p", "no:cacheprovider", "--disable-warnings", "-rN", cwd=tmp_path, status=1)
    assert "n=21" in output and len(output.splitlines()) < 30


def test_an_optimizers_state_is_matched_whatever_its_weights_hold():
    weight = nn.Parameter(torch.randn(32, 32).half())
    weight.grad = torch.randn_like(weight)
    optimizer = torch.optim.AdamW([weight], lr=1e-2)
    optimizer.step()

    def step():
        optimizer.step()

    assert_matches(step, (), backend="aot_eager")


@pytest.mark.parametrize("kept", [lambda x: x.sum().item(), torch.Tensor.numpy, torch.Tensor.tolist])
def test_state_that_is_no_tensor_is_compared(kept):
    class Metric(torch.nn.Module):
        def forward(self, x):
            self.last = kept(x.cos())
            return x

    def sine_for_cosine(graph, inputs):
        for node in graph.graph.find_nodes(op="call_method", target="cos"):
            node.target = "sin"
        graph.recompile()
        return graph.forward

    assert_matches(Metric(), (torch.ones(3),), backend="aot_eager")
    with pytest.raises(AssertionError, match="the attribute last"):
        assert_matches(Metric(), (torch.ones(3),), backend=sine_for_cosine)
