"""The bugs of torch's that we work around: each is avoided under the hub, and still there without it."""

import functools
import os
import subprocess
import sys
import textwrap
from collections import OrderedDict, deque
from unittest import mock

import pytest
import torch
from compilehub_backends import _inductor_workarounds
from helpers import served

import compilehub
from compilehub._torch.workarounds import WORKAROUNDS


def move_to_end(compile):
    def look_up(tables):
        tables.move_to_end("en")
        return tables["en"] * 2

    tables = OrderedDict(en=torch.ones(1), fr=torch.ones(1))
    compile(look_up, backend="aot_eager")(tables)
    return list(tables) == ["fr", "en"]


def late_backwards(compile):
    settings = {"scale": 1.0}

    class Reversal(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            return -gradient * settings["scale"]

    class Either(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, first, second):
            return first * 2 if second is None else second * 3

    x = torch.ones(1, requires_grad=True)
    loss = compile(lambda x: Either.apply(Reversal.apply(x * 1))[0] + 1, backend="aot_eager")(x)
    settings["scale"] = 5.0
    loss.backward()
    return x.grad.item() == -10


def nested_regions(compile):
    layers = [torch.nn.Dropout(0.0), torch.nn.Dropout(0.5)]
    inner = torch.compiler.nested_compile_region(lambda layer, x: -x if layer.p else x * 2)
    outer = torch.compiler.nested_compile_region(lambda layer, x: inner(layer, x) + 1)
    compiled = compile(lambda x: outer(layers[1], outer(layers[0], x)), backend="aot_eager")
    return compiled(torch.ones(1)).item() == -2


def inlined_functions(compile):
    sizes = []

    class Meter:
        def note(self, x):
            sizes.append(len(x))

        def squash(self, x):
            return x.tanh()

    meter, x = Meter(), torch.ones(2)
    compiled = compile(lambda x: Meter().note(x) or meter.squash(x), backend="aot_eager")
    compiled(x)
    Meter.squash.__code__ = (lambda self, x: x * 3).__code__
    return torch.equal(compiled(x), x * 3) and sizes == [2, 2]


def bounded_deque(compile):
    def scaled(x):  # this is compiled even if Dynamo gives up on the frame that has the deque
        return x * 9

    def push(history, x):
        history.appendleft(scaled(x))
        return history[-1] + 0

    history = deque(torch.arange(3.0).clone().unbind(), maxlen=3)
    return compile(push, backend="aot_eager")(history, torch.ones(())) == 1 and history[0] == 9


def copied_deque(compile):
    def total(x):
        window = deque([1, 2], 2).copy()
        window.append(4)
        return x * sum(window)

    return compile(total, backend="aot_eager")(torch.ones(())) == 6


def negative_zero(compile):
    compiled = compile(lambda x, scale: 1 / (x * scale), backend="aot_eager")
    return compiled(torch.ones(()), 0.0) > 0 > compiled(torch.ones(()), -0.0)


def shadowed_child(compile):
    class Net(torch.nn.Module):
        def forward(self, x):
            return self.act(x) + 1

    model, x = Net(), -torch.ones(1)
    model.act = torch.nn.ReLU()
    compiled = compile(model, backend="aot_eager")
    compiled(x)
    vars(model)["act"] = torch.nn.Identity()
    return compiled(x) == 0


def cached_functions(compile):
    @functools.cache
    def total(size):
        return torch.zeros(size)

    compiled = compile(lambda x: total(2).add_(x) * 1, backend="aot_eager", fullgraph=True)
    sums = [compiled(torch.ones(2))[0].item() for _ in range(3)]
    total.cache_clear()
    return [*sums, compiled(torch.ones(2))[0].item()] == [1, 2, 3, 1]


def late_hooks(compile):
    settings = {"scale": 1.0}

    def scaled(x):
        hidden = x * 2
        hidden.register_hook(lambda gradient: gradient * settings["scale"])
        return hidden + 1

    x = torch.ones(1, requires_grad=True)
    loss = compile(scaled, backend="aot_eager")(x)
    settings["scale"] = -2.0
    loss.backward()
    return x.grad.item() == -4


def unused_subscript(compile):
    compiled = compile(lambda x, index: x + len(x[index][0]), backend="aot_eager")
    compiled(torch.ones(2, 2), torch.tensor([1]))
    try:
        compiled(torch.ones(2, 2), torch.tensor([2]))
    except IndexError:
        return True
    return False


def absent_key(compile):
    compiled = compile(lambda x: x * int(os.environ.get("GAIN", "1")), backend="aot_eager")
    compiled(torch.ones(1))
    with mock.patch.dict(os.environ, GAIN="2"):
        return compiled(torch.ones(1)).item() == 2


def global_hooks(compile):
    def doubled(module, args, output):
        return output * 2 if module is layer else None

    layer = torch.nn.ReLU()
    compiled = compile(lambda x: layer(x), backend="aot_eager")
    compiled(torch.ones(1))
    with torch.nn.modules.module.register_module_forward_hook(doubled):
        return compiled(torch.ones(1)).item() == 2


def abandoned_generator(compile):
    closed = []

    def doubled(x):  # this is compiled even where the frame that calls it is not
        return x * 2

    def steps(x):
        try:
            yield from (x, x)
        finally:
            closed.append(True)

    def first(x):
        for value in steps(x):
            x = x + value
            break
        return doubled(x)

    return compile(first, backend="aot_eager")(torch.ones(1)).item() == 4 and closed == [True]


# By the workaround's name: a function that takes a `compile`, and returns whether the result was right.
IN_DYNAMO = (
    abandoned_generator,
    late_hooks,
    unused_subscript,
    absent_key,
    global_hooks,
    cached_functions,
    late_backwards,
    move_to_end,
    nested_regions,
    inlined_functions,
    bounded_deque,
    copied_deque,
    negative_zero,
    shadowed_child,
)
REPRODUCTIONS = {each.__name__: each for each in IN_DYNAMO}


@pytest.fixture(params=WORKAROUNDS, ids=lambda workaround: workaround.name)
def workaround(request):
    if all(torch.__version__ < version for version in request.param.versions):
        pytest.skip("this torch is older than any that the workaround is for")
    return request.param


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_the_hub_avoids_the_bug(workaround):
    assert REPRODUCTIONS[workaround.name](compilehub.compile), workaround.bug
    assert "aot_eager" in served()


def test_torch_still_needs_the_workaround(workaround):
    is_fixed = REPRODUCTIONS[workaround.name](torch.compile)
    assert not is_fixed, f"torch {torch.__version__} no longer needs {workaround.name!r} ({workaround.upstream})"


@pytest.mark.parametrize(
    "unused",
    [
        lambda x, ids: torch.multinomial(ids.float(), 1),
        lambda x, ids: torch.searchsorted(x, x, sorter=ids),
        lambda x, ids: x.masked_scatter(ids < 1, x[:1]),
        lambda x, ids: torch.nn.functional.multi_margin_loss(x.expand(3, 3), ids),
    ],
)
def test_an_unused_call_raises_on_any_backend(unused):
    compiled = compilehub.compile(lambda x, ids: (unused(x, ids), x + 1)[1], backend="aot_eager")
    compiled(torch.arange(3.0), torch.arange(3))
    with pytest.raises(RuntimeError):
        compiled(torch.arange(3.0), torch.tensor([0, 1, -1]))
    assert served() == ["aot_eager"]


@pytest.mark.slow
def test_inductor_refuses_a_fill_value_that_overflows():
    compiled = compilehub.compile(lambda x, value: x.masked_fill(x > 1, value), dynamic=True)
    x = torch.arange(3.0).half()
    assert compiled(x, -2).tolist() == [0, 1, -2]
    assert served() == ["inductor"]
    with pytest.raises(RuntimeError, match="overflow"):
        compiled(x, -100_000)


@pytest.mark.parametrize("package", [compilehub, torch])
def test_padding_of_a_margin_loss_counts_only_without_the_hub(package):
    loss = torch.nn.MultiLabelMarginLoss(reduction="none")
    scores = torch.tensor([[2.0, 1, 0], [5, 4, 3]], requires_grad=True)
    compiled = package.compile(loss, backend="aot_eager")
    compiled(scores, torch.tensor([[0, 1, 2], [2, 2, 1]]))
    padded = torch.tensor([[1, -1, 0], [-1, 0, 0]])
    got, want = compiled(scores, padded), loss(scores, padded)
    assert torch.allclose(got, want) == (package is compilehub)
    if package is compilehub:
        torch.testing.assert_close(torch.autograd.grad(got.sum(), scores), torch.autograd.grad(want.sum(), scores))
        assert served() == ["aot_eager"]


@pytest.mark.slow
@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="the bug is torch 2.13's")
def test_a_mutating_custom_op_reads_its_snapshot():
    """The workaround for this one is in inductor's adapter."""

    @torch.library.custom_op("workarounds::shift", mutates_args=("ring",))
    def shift(ring: torch.Tensor, old: torch.Tensor) -> None:
        for index in range(len(ring)):
            ring[index] = old[index - 1]

    ring = torch.arange(3.0)
    compilehub.compile(lambda ring: shift(ring, ring.clone()))(ring)
    assert ring.tolist() == [2, 0, 1]
    assert served() == ["inductor"]


# By the name of a workaround of inductor's: a function, its first arguments and later ones.
IN_INDUCTOR = {
    "parallel_throw": """
        def function(table, ids, weights):
            torch._assert_async((weights >= 0).all(), "negative")
            return (table[ids] * weights[:, None]).sin()

        first = torch.randn(10, 64), torch.arange(4096) % 10, torch.ones(4096)
        later = [(first[0], first[1] + 1, first[2]), (*first[:2], -first[2]), first]
    """,
    "truncating_division": """
        def function(a, b):
            return torch.div(a, b, rounding_mode="trunc"), a.float().sin()

        first = torch.arange(-50_000, 50_003), torch.full((100_003,), 7)
        later = [(first[0], first[1] * 0), first]
    """,
    "reduction_tail": """
        def function(image):
            active = torch.nn.functional.gelu(image)
            matrices = torch.nn.functional.pad(active, (0, 0, 0, 0, 0, 26), value=1.0)
            return matrices @ torch.nn.functional.pad(active.permute(3, 2, 1, 0), (0, 0, 0, 26), value=1.0)

        first = (torch.randn(1, 8, 34, 34).to(memory_format=torch.channels_last),)
        later = [first]
    """,
    "times_zero": """
        function, first, later = lambda x: 1 + x * 0, (torch.ones(2),), [(torch.tensor([1, torch.inf]),)]
    """,
    "plus_zero": """
        function, first, later = lambda x: 1 / (x + torch.zeros_like(x)), (torch.ones(2),), [(-torch.zeros(2),)]
    """,
    "lost_checks": """
        F = torch.nn.functional
        operators = [
            lambda x, ids: x.index_select(0, ids),
            lambda x, ids: x.clone().index_add_(0, ids, x),
            lambda x, ids: x.index_copy(0, ids, x * 2),
            lambda x, ids: x.index_reduce(0, ids, x, "mean"),
            lambda x, ids: F.max_unpool2d(x[:2, :2].reshape(1, 1, 2, 2), ids.view(1, 1, 2, 2), 2),
            lambda x, ids: F.embedding(ids, x)[0] + 1,
            lambda x, ids: F.embedding_bag(ids[None], x).new_ones(1),
            lambda x, ids: x.gather(1, ids[:, None].expand(4, 2)),
            lambda x, ids: torch.zeros(4, 4).scatter(1, ids[:, None], 1.0) + 1,
            lambda x, ids: F.cross_entropy(x, ids, ignore_index=4),
            lambda x, ids: F.multi_margin_loss(x, ids),
            lambda x, ids: F.multilabel_margin_loss(x[0], ids),
            lambda x, ids: F.one_hot(ids, 4),
            lambda x, ids: F.nll_loss(x, ids, ignore_index=-1),
            lambda x, ids: x.index_fill(0, ids, 2.0),
            lambda x, ids: torch.ones_like(x[:, ids]),
            lambda x, ids: x[0].take(ids)[0] + 1,
            lambda x, ids: (ids // (ids + 1))[0] + 1,
            lambda x, ids: ids / (ids + 1),
            lambda x, ids: F.binary_cross_entropy(ids / 3.5, x[0].sigmoid()),
            lambda x, ids: torch.bernoulli(ids / 3) > 2,
            lambda x, ids: torch.normal(x[0], ids.float()).isnan(),
            lambda x, ids: x.repeat_interleave(ids, 0, output_size=6),
        ]

        def function(x, *ids):
            return [operator(x, each) for operator, each in zip(operators, ids)]

        first = torch.randn(4, 4), *(torch.arange(4) for _ in operators)
        later = [
            (*first[:at], torch.tensor([0, 1, 2, last]), *first[at + 1 :])
            for at in range(1, len(first))
            for last in (-1, 4, -5)
        ]
    """,
}
CALLS = """
torch.set_num_threads(2)
compiled = {0}.compile(function)
compiled(*first)
for call in later:
    try:
        want = function(*call)
    except (RuntimeError, IndexError):
        with pytest.raises((RuntimeError, IndexError)):
            compiled(*call)
    else:
        torch.testing.assert_close(compiled(*call), want, rtol=1e-3, atol=1e-3, equal_nan=True)
assert "{0}" == "torch" or [graph.backend for graph in compilehub.report().graphs] == ["inductor"]
"""


@pytest.mark.slow
@pytest.mark.parametrize("package", ["compilehub", pytest.param("torch", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("bug", _inductor_workarounds.WORKAROUNDS, ids=lambda workaround: workaround.name)
def test_inductor_has_each_bug_only_without_the_hub(bug, package):
    if all(torch.__version__ < version for version in bug.versions):
        pytest.skip("this torch is older than any that the workaround is for")
    code = f"import pytest, torch, compilehub\n{textwrap.dedent(IN_INDUCTOR[bug.name])}{CALLS.format(package)}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode == 0) == (package == "compilehub"), done.stderr or f"torch no longer needs {bug.name!r}"
