"""`tune`, on a backend that runs the exported program as it is. test_runtimes.py has the real ones."""

import copy
import dataclasses
import pickle
from collections import UserDict, defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from exporting import exporter, slow_mlp
from helpers import codes, fail, falls_back, mlp, served
from torch import nn

import compilehub
from compilehub import CompilehubError

pytestmark = pytest.mark.usefixtures("inference")


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.layer = function, nn.Linear(4, 4)
        self.eval()

    def forward(self, *args, **kwargs):
        return self.function(self.layer, *args, **kwargs)


def tuned(model, *calls, **keywords):
    return compilehub.tune(model, list(calls), **{"backend": "plain", "strict": True, **keywords})


def decision(model):
    return compilehub.report(model).graphs[0]


def test_one_export_serves_every_size_whatever_the_examples():
    seen, model = exporter(), mlp().eval()
    fast = tuned(model, (torch.randn(1, 1, 4),))
    for shape in ((1, 1, 4), (7, 1, 4), (1, 9, 4), (3, 300, 4)):
        torch.testing.assert_close(fast(x := torch.randn(shape)), model(x))
    torch.testing.assert_close(fast(input=x), model(x))
    found = decision(fast)
    assert (found.backend, found.verified, found.calls, found.inputs) == ("plain", True, 5, ["float32[s0, s1, 4]"])
    assert seen.builds == 1 and isinstance(fast, nn.Sequential)


def test_a_branch_on_a_size_gets_an_export_of_its_own_or_the_plain_model():
    def branching(layer, x):
        return layer(x) * (2 if len(x) == 1 else 3 if len(x) > 10 else 4)

    exporter()
    fast = tuned(model := Calling(branching), (torch.ones(3, 4),), (torch.ones(20, 4),), strict=False)
    for rows in (2, 10, 11, 99):
        torch.testing.assert_close(fast(x := torch.randn(rows, 4)), model(x))
    with falls_back("its sizes are outside") as caught:
        for _ in range(2):
            torch.testing.assert_close(fast(x := torch.randn(1, 4)), model(x))
    assert served(fast) == ["plain"] * 2 and decision(fast).uncovered_calls == 2 and len(caught) == 1
    torch.testing.assert_close(tuned(model, (x,))(x), model(x))


@dataclasses.dataclass
class Result:
    value: torch.Tensor
    label: str


def test_types_are_kept_and_changes_to_the_arguments_are_made():
    def step(layer, features, state, scale=1):
        features["hidden"] = layer(features.pop("x")) * scale
        state[0].add_(1), state.append(features["hidden"].t() + 1)
        return features, Result(state[0] * 2, features["name"]), features["hidden"].max(1)

    def call(rows):
        return UserDict(x=torch.ones(rows, 4), name="text"), [torch.zeros(rows)]

    exporter()
    fast = compilehub.tune(model := Calling(step), lambda m: [m(*call(2)), m(*call(2), scale=2.0)], backend="plain")
    (ours, theirs), keywords = (call(5), call(5)), {"scale": 2.0}
    got, want = fast(*ours, **keywords), model(*theirs, **keywords)
    assert got[0] is ours[0] and list(ours[0]) == ["name", "hidden"] and list(map(type, got)) == list(map(type, want))
    torch.testing.assert_close((ours[1], got[1].value, got[2]), (theirs[1], want[1].value, want[2]), check_stride=True)
    assert [graph.calls for graph in compilehub.report(fast).graphs] == [0, 1]


def stepped(model):
    with torch.enable_grad():
        model(torch.ones(1, 4)).sum().backward()
    torch.optim.Adam(model.parameters(), fused=True).step()


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.load_state_dict(mlp().state_dict()),
        lambda m: m.load_state_dict(mlp().state_dict(), assign=True),
        lambda m: m.double(),
        lambda m: m[0].register_forward_hook(lambda *_: torch.ones(3, 8)),
        lambda m: m.__setitem__(1, nn.ReLU().eval()),
        lambda m: setattr(m[1], "forward", torch.relu),
        lambda m: setattr(m[2], "bias", None),
        lambda m: m.train(),
        stepped,
    ],
)
def test_a_tuned_model_is_never_stale_in_silence(change):
    exporter()
    fast = tuned(model := mlp().eval(), (x := torch.randn(3, 4),), strict=False)
    change(model)
    for each in (fast, copy.deepcopy(fast)):
        with falls_back("does not cover this call"):
            assert torch.equal(each(x := x.to(model[0].weight)), model(x))
    assert (decision(fast).calls, decision(fast).uncovered_calls) == (0, 1)


@pytest.mark.parametrize(
    ("mode", "reason"), [(torch.enable_grad, "gradients"), (lambda: torch.autocast("cpu"), "autocast")]
)
def test_a_mode_that_the_export_ignores_is_not_covered(mode, reason):
    exporter()
    fast = tuned(mlp().eval(), (x := torch.randn(3, 4),))
    with mode(), pytest.raises(CompilehubError, match=reason):
        fast(x)


def test_its_own_hooks_copies_and_threads_are_served():
    exporter()
    fast = tuned(model := mlp().eval(), (x := torch.randn(3, 4),))
    with pytest.raises(CompilehubError, match=r"compilehub\.save"):
        pickle.dumps(fast)
    fast.register_forward_hook(lambda module, args, output: output + 1), model.train().eval()
    twin = copy.deepcopy(fast)
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(torch.no_grad()(twin), [x] * 20)), [model(x)] * 20)
    assert (decision(twin).calls, decision(fast).calls) == (20, 0)


def test_the_fastest_right_one_wins_and_each_has_its_time():
    exporter("wrong", lambda outputs: [y + 1 for y in outputs]), exporter("plain"), exporter("slow", delay=0.02)
    with falls_back("'wrong' is wrong"):
        fast = compilehub.tune(slow_mlp(), [(torch.randn(rows, 4),) for rows in (2, 3)])
    assert sorted(codes(fast)) == [("eager", "slower"), ("plain", "served"), ("slow", "slower"), ("wrong", "wrong")]
    assert all(attempt.seconds for attempt in decision(fast).attempts if attempt.code != "wrong")


def test_a_later_failure_demotes_but_a_users_error_or_a_declined_call_does_not():
    def moody(outputs):
        if len(outputs[0]) == 7:
            raise FloatingPointError("not this one")
        return fail() if len(outputs[0]) == 8 else outputs

    exporter("plain", moody)
    fast = tuned(model := nn.Embedding(5, 2).eval(), (torch.arange(3),), strict=False)
    fast(torch.arange(2))
    with pytest.raises(IndexError):
        fast(torch.tensor([1, 9]))
    for rows, message, server in ((7, "not this one", "plain"), (8, "planted fault", "eager")):
        with falls_back(message):
            assert torch.equal(fast(ids := torch.ones(rows).long()), model(ids))
        assert served(fast) == [server]


def counting(layer, x):
    layer.calls = getattr(layer, "calls", 0) + 1
    return layer(x)


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (mlp(), {}, r"model\.eval\(\)"),
        (mlp().eval(), {"calls": []}, "no examples"),
        (mlp().eval(), {"calls": lambda model: None}, "never ran forward"),
        (mlp().eval(), {"tolerance": 0.1}, "pass both"),
        (mlp().eval(), {"backend": "aot_eager"}, r"no \[export\]"),
        (
            Calling(lambda layer, x: layer(x) if x.sum() > 0 else x),
            {},
            r"test_tune.py:\d+: .*x.sum\(\) > 0.*frozen=True",
        ),
        (Calling(lambda layer, x: layer(x) + torch.rand(4)), {}, "random numbers"),
        (Calling(counting), {}, "own state"),
        (torch.sin, {}, "must be an nn.Module"),
    ],
)
def test_bad_input(model, keywords, message):
    exporter()
    with pytest.raises(CompilehubError, match=message):
        compilehub.tune(model, **{"calls": [(torch.ones(2, 4),)], "backend": "plain", "strict": True, **keywords})


def test_which_arguments_are_one_tensor_is_part_of_a_call():
    exporter()
    x, y = torch.randn(2, 3, 4)
    model = Calling(lambda layer, query, key: layer(query) if query is key else layer(query) + key)
    fast = tuned(model, (x, x), (x, y))
    for call in ((y, y), (y, x)):
        torch.testing.assert_close(fast(*call), model(*call))
    assert served(fast) == ["plain"] * 2
    with pytest.raises(CompilehubError, match="the very same tensor"):
        tuned(model, (x, y))(x, x)
    with pytest.raises(CompilehubError, match="share memory"):
        tuned(Calling(lambda layer, a, b: layer(a.add_(1) + b)), (x.clone(), y.clone()))(x, x[:])


@pytest.mark.parametrize(
    ("batch", "scale", "message"),
    [
        ({"x": torch.ones(2, 4).double()}, 1, r"\[0\]\['x'\] is float64 on cpu, and was float32 on cpu"),
        ({"y": torch.ones(2, 4)}, 1, r"has \['y'\], and had \['x'\]"),
        ({"x": torch.ones(2, 4)}, 2, "scale is 2, and was 1"),
        ({"x": torch.ones(2, 5)}, 1, r"\[2, 5\], for float32\[s0, 4\]"),
    ],
)
def test_a_call_that_is_not_covered_is_told_how_it_differs(batch, scale, message):
    exporter()
    model = Calling(lambda layer, batch, scale: layer(batch["x"]) * scale)
    fast = compilehub.tune(model, lambda m: m({"x": torch.ones(2, 4)}, scale=1), backend="plain", strict=True)
    with pytest.raises(CompilehubError, match=message):
        fast(batch, scale=scale)


def test_forward_can_be_wrapped_but_the_model_cannot_be_swapped():
    exporter()
    model, x = mlp().eval(), torch.ones(2, 4)
    want, fast = model(x) * 2, tuned(model, (x,), strict=False)
    with pytest.raises(CompilehubError, match="tune that model"):
        fast._orig_mod = mlp().eval()
    inner = fast.forward
    fast.forward = lambda x: inner(x) * 2
    with falls_back("model.forward has changed"):
        torch.testing.assert_close(fast(x), want)


def test_what_an_export_would_get_wrong_is_refused_quietly(capfd):
    exporter()
    x, logging = torch.ones(2, 3, 4), Calling(lambda layer, x: logging._seen.append(1) or layer(x))
    logging._seen = []
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
    padded = {"src": x, "src_key_padding_mask": torch.zeros(2, 3, dtype=torch.bool)}
    for model, call, message in (
        (logging, (x,), "own state"),
        (Calling(lambda layer, x: {layer(x)}), (x,), "cannot be put together"),
        (Calling(lambda layer, x: defaultdict(list, y=layer(x))), (x,), "cannot be put together"),
        (Calling(lambda layer, x: layer(x) if x.sum() > 0 else x), (x,), "does not export whole"),
        (mlp().eval(), {"x": x}, r"\[\(batch,\)\]"),
        (encoder, padded, "use_nested_tensor = False"),
    ):
        with pytest.raises(CompilehubError, match=message):
            tuned(model, call)
    assert "def forward" not in capfd.readouterr().err
    encoder.use_nested_tensor = False
    assert served(tuned(encoder, padded)) == ["plain"]


def test_compiling_or_exporting_the_same_model_is_no_change():
    exporter()
    fast = tuned(model := mlp().eval(), (x := torch.ones(2, 4),))
    for other in (torch.compile(model, backend="eager"), compilehub.compile(model, backend="aot_eager", frozen=True)):
        other(x)
    torch.export.export(model, (x,))
    torch.testing.assert_close(fast(x), model(x))
    assert decision(fast).calls == 1
