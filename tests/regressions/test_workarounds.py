"""The bugs of Dynamo's that we work around: each is avoided under the hub, and still there without it."""

import functools
import os
from collections import OrderedDict, deque
from unittest import mock

import pytest
import torch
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


def hook_on_last_operator(compile):
    class Scaled(torch.nn.Module):
        def forward(self, x):
            return (x * 5).relu()

    model = Scaled()
    compiled = compile(model, backend="aot_eager")
    x = torch.ones(1, requires_grad=True)
    compiled(x)
    model.register_backward_hook(lambda module, inputs, outputs: (inputs[0].clamp(max=0.5),))
    compiled(x).backward()
    return x.grad.item() == 2.5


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


def reentrant_checkpoint(compile):
    first = torch.nn.Linear(2, 2)
    last = torch.nn.Linear(2, 1)

    def head(x):
        return last(x)

    def model(x):
        return head(torch.utils.checkpoint.checkpoint(first, x, use_reentrant=True))

    compile(model, backend="aot_eager")(torch.ones(2)).sum().backward()
    return first.weight.grad is None


def truncated_quotient(compile):
    def step(x):
        return x + 1 if int((5 - x.shape[0]) / 2) == -1 else x - 1

    compiled = compile(step, backend="aot_eager", dynamic=True)
    return [compiled(torch.ones(size))[0].item() for size in (7, 6)] == [2, 0]


def patched_layer(compile):
    model, x = torch.nn.Sequential(torch.nn.Conv1d(1, 1, 1), torch.nn.Tanh()), torch.ones(1, 1, 2)
    compiled = compile(lambda x: model(x) + 1, backend="aot_eager")
    are_right = []
    for kind, name in [(torch.nn.Tanh, "forward"), (torch.nn.Tanh, "__call__"), (torch.nn.Conv1d, "_conv_forward")]:
        are_right.append(torch.equal(compiled(x), model(x) + 1))
        with mock.patch.object(kind, name, lambda self, x, *weights: x * 7):
            are_right.append(torch.equal(compiled(x), model(x) + 1))
    with mock.patch.object(torch.nn.Conv1d, "bias", property(lambda self: None), create=True):
        are_right.append(torch.equal(compiled(x), model(x) + 1))
    with mock.patch.object(torch.nn.Sequential, "__iter__", lambda self: iter(())):
        are_right.append(torch.equal(compiled(x), model(x) + 1))
    return all(are_right)


def reordered_dict(compile):
    def apply(x, gains):
        for gain in gains.values():
            x = x * gain + 1
        return x

    compiled, gains, x = compile(apply, backend="aot_eager"), OrderedDict(a=2, b=3, c=5), torch.ones(1)
    are_right = []
    for key in "abc":
        are_right.append(torch.equal(compiled(x, gains), apply(x, gains)))
        gains.move_to_end(key)
    return all(are_right)


# By the workaround's name: a function that takes a `compile`, and returns whether the result was right.
IN_DYNAMO = (
    patched_layer,
    reordered_dict,
    truncated_quotient,
    abandoned_generator,
    reentrant_checkpoint,
    late_hooks,
    hook_on_last_operator,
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
    if workaround.fixed_in and torch.__version__ >= workaround.fixed_in:
        assert is_fixed
        return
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
