"""OpenVINO and ONNX Runtime, for real. The conformance suite covers more, in test_conformance.py."""

import gc
import importlib
import logging
import threading
import warnings

import pytest
import torch
from helpers import falls_back, gate, mlp, needs, outcomes, python, served
from torch.multiprocessing.reductions import StorageWeakRef

import compilehub

pytestmark = [
    pytest.mark.parametrize("name", [pytest.param(n, marks=needs(n)) for n in ("openvino", "onnxruntime")]),
    pytest.mark.usefixtures("runtime_answers"),
]


@torch.no_grad()
@pytest.mark.slow
def test_shapes_vary_weights_are_current_and_outputs_are_fresh(name):
    model, kept = mlp(), []
    compiled = compilehub.compile(model, backend=name, strict=True)
    for shape in ((2, 3), (2, 3), (2, 5), (3, 9), (3, 9)):
        x = torch.randn(4, *shape).permute(1, 2, 0)
        model[0].weight.data.add_(0.1)
        kept.append((compiled(x), model(x)))
    torch.testing.assert_close(*zip(*kept, strict=True))
    assert set(served(compiled)) == {name}


def test_an_output_that_copies_a_strided_input_is_whole(name):
    compiled = compilehub.compile(lambda x: x.clone(), backend=name, strict=True)
    for _ in range(20):
        x = torch.randn(4, 5, 6).transpose(1, 2)
        torch.testing.assert_close(compiled(x), x)
    assert served(compiled) == [name]


def test_successive_bounds_apply_in_order(name):
    def compute(x):
        clip = torch.nn.functional.hardtanh
        return (
            x.clamp(-1, 1).clamp(2, 3),
            (x + 1).clamp(2, 3).clamp(-1, 1),
            (x + 2).clamp(-3, -1).relu(),
            (x + 3).relu().clamp(-3, -1),
            clip(clip(x + 4, -1, 1), 2, 3),
            clip(x + 5, -3, -1).relu(),
            (x + 6).clamp(max=1).clamp(min=2),
            (x + 7).clamp(min=2).clamp(max=1),
        )

    compiled, x = compilehub.compile(compute, backend=name, strict=True), torch.linspace(-12, 12, 25)
    torch.testing.assert_close(compiled(x), compute(x))
    assert served(compiled) == [name]


def test_views_sizes_and_numbers(name):
    def compute(x, scale):
        y = x.t() * scale
        row = y[0]
        y.add_(1)
        return y, row, x[1:], x.shape[0] * 2, x.sum()

    compiled = compilehub.compile(compute, backend=name, strict=True, dynamic=True)
    for rows, scale in ((3, 0.5), (5, 0.5), (5, 2.0)):
        x = torch.randn(rows, 4)
        got, want = compiled(x, scale), compute(x, scale)
        torch.testing.assert_close(got, want)
        assert got[1].data_ptr() == got[0].data_ptr() and got[2].data_ptr() == want[2].data_ptr()
    assert set(served(compiled)) == {name}


def test_values_that_the_trial_did_not_meet(name):
    def compute(x, mask):
        attend, bias = torch.nn.functional.scaled_dot_product_attention, torch.where(mask, 0, -torch.inf)
        return attend(x, x, x, mask), attend(x, x, x, attn_mask=bias), torch.nn.functional.logsigmoid(x)

    compiled = compilehub.compile(compute, backend=name, strict=True, dynamic=True)
    x, mask = torch.randn(2, 3, 5, 4), torch.ones(5, 5, dtype=torch.bool)
    compiled(x, mask)
    mask[:2], x[0, 0, 0, 0] = False, -200  # as under left padding
    torch.testing.assert_close(compiled(x, mask), compute(x, mask), rtol=1e-4, atol=1e-4)
    assert served(compiled) == [name]


@pytest.mark.slow
def test_negative_indices_and_pooling_at_other_sizes(name):
    def compute(x, rows, columns):
        return x[0, 0][rows, columns], torch.nn.functional.adaptive_avg_pool2d(x, 7)

    compiled, rows = compilehub.compile(compute, backend=name, strict=True, dynamic=True), torch.arange(3)
    for size, columns in ((14, rows + 1), (14, rows - 2), (28, rows - 5)):
        x = torch.randn(1, 2, size, size)
        torch.testing.assert_close(compiled(x, rows, columns), compute(x, rows, columns))
    assert set(served(compiled)) == {name}


@pytest.mark.slow
def test_a_repeat_over_five_dimensions(name):
    def tiled(x):
        return x.repeat(1, 2, 2, 2, 2) + 1

    compiled, x = compilehub.compile(tiled, backend=name, strict=True), torch.randn(8, 3, 2, 5)
    assert torch.equal(compiled(x), tiled(x))
    assert served(compiled) == [name]


@pytest.mark.slow
def test_an_operator_that_it_lacks_or_gets_wrong_costs_only_itself(name):
    @torch.library.custom_op(f"{name}::shift", mutates_args=())
    def shift(x: torch.Tensor) -> torch.Tensor:
        return x + 1

    def scans(x):
        return (x.relu().cummax(0).values.reshape(-1) * 2).byte() + 200

    shift.register_fake(torch.empty_like)
    for function, left in ((scans, "aten.cummax.default"), (lambda x: shift(x * 2).tanh(), f"{name}.shift.default")):
        compiled = compilehub.compile(function, backend=name, strict=True, dynamic=True)
        for rows in range(2, 22):
            torch.testing.assert_close(compiled(x := torch.rand(rows, 3) * 100), function(x))
        (decision,) = compilehub.report(compiled).graphs
        assert (decision.backend, decision.pieces) == (name, 2) and left in decision.eager_ops


SPECIAL = torch.tensor([torch.nan, -torch.inf, torch.inf, 1.0, 0.0, -0.0])


@pytest.mark.parametrize(
    ("function", "later"),
    [
        (lambda x: (x.min(0).indices, x.argmax()), torch.tensor([1.0, 1, 0, 0, 0, 1])),
        (lambda x: torch.logaddexp(x, x.flip(0)) + x.logsumexp(0), torch.linspace(-150, 120, 6)),
        (lambda x: torch.atan2(x.relu(), x), torch.linspace(-2, 3, 6)),
        (lambda x: (x * 1e6).long() * 3, torch.full((6,), 3600.0)),
        (lambda x: x.sigmoid().log(), torch.linspace(-25, -14, 6)),
        (lambda x: (x.relu(), x.amax()), SPECIAL),
        (lambda x: torch.cat([x[1:], x[:1]]) ** x, -torch.arange(6.0) / 4),
        (
            lambda x: (lambda y: (y != 1, y.min()))((x[:, None] @ x[None]).softmax(-1) @ x.expand(6, 6)),
            torch.ones(6) * 2,
        ),
        (lambda x: x.log().clamp(min=0), -torch.ones(6)),
    ],
)
@pytest.mark.slow
def test_later_values_get_eagers_answer(name, function, later):
    compiled = compilehub.compile(function, backend=name, strict=True)
    for x in (torch.rand(6) + 0.5, later):
        torch.testing.assert_close(compiled(x), function(x), equal_nan=True)
    assert served(compiled) == [name]


@torch.no_grad()
def test_no_graph_is_skipped_for_a_false_reason_and_nothing_is_kept_or_locked(name):
    def compute(x):
        return model(x), model.weight[:2]

    model = torch.nn.Linear(4, 4)
    torch.nn.utils.vector_to_parameters(torch.randn(20), model.parameters())  # so they lie at offsets
    compiled = compilehub.compile(compute, backend=name, strict=True)
    compiled(x := torch.randn(9, 4)[2:4].detach())
    assert served(compiled) == [name] and all(t.untyped_storage().resizable() for t in (x, model.weight))
    memory, model = StorageWeakRef(model.weight.untyped_storage()), None
    gc.collect()
    assert memory.expired()


def test_an_index_out_of_range_raises_as_in_eager(name):
    compiled = compilehub.compile(torch.nn.Embedding(4, 2).requires_grad_(False), backend=name, strict=True)
    compiled(torch.tensor([1, 3]))
    with pytest.raises(IndexError):
        compiled(torch.tensor([1, 4]))
    assert served(compiled) == [name]


@pytest.mark.unanswered
def test_gradients_are_declined(name):
    compiled = compilehub.compile(mlp(), backend=name)
    with falls_back("training = false"):
        compiled(torch.ones(4))
    assert outcomes(compiled) == [(name, "skipped"), ("eager", "served")]


def test_a_change_in_place_is_made(name):
    x = torch.ones(4)
    assert compilehub.compile(lambda x: x.add_(1) * 3, backend=name, strict=True)(x).tolist() == [6] * 4
    assert x.tolist() == [2] * 4


def converting(name, monkeypatch, first):
    """Have `first` called before each conversion."""
    adapter = importlib.import_module(f"compilehub_backends.{name}")
    convert = adapter.convert
    monkeypatch.setattr(adapter, "convert", lambda *args: (first(), convert(*args)))


def test_a_conversion_is_stored_and_a_damaged_one_is_made_again(name, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    exports = []
    converting(name, monkeypatch, lambda: exports.append(1))
    for expected in (1, 1, 2):
        torch.compiler.reset()
        torch.testing.assert_close(compilehub.compile(gate, backend=name, strict=True)(x := torch.randn(5)), gate(x))
        assert len(exports) == expected
        if len(served()) == 2:
            next(tmp_path.glob("compilehub/*.zip")).write_bytes(b"PK")


@pytest.mark.unanswered
@pytest.mark.slow
def test_telemetry_is_off_before_the_import(name):
    variable = {"openvino": "OPENVINO_TELEMETRY_OPTOUT", "onnxruntime": "ORT_DISABLE_TELEMETRY"}[name]
    output = python(f"""
        import os, sys, compilehub, torch
        del os.environ[{variable!r}]

        class Watch:  # it ends the process before the runtime is really imported
            def find_spec(self, name, path, target=None):
                if name == {name!r}:
                    print("found", os.environ.get({variable!r}), flush=True)
                    os._exit(0)

        compiled = compilehub.compile(lambda x: x + 1, backend={name!r})
        sys.meta_path.insert(0, Watch())
        compiled(torch.ones(2))
    """)
    assert "found 1" in output


def test_an_export_silences_no_other_thread(name, tmp_path, monkeypatch, caplog):
    def speak():
        logging.getLogger("app").warning("a request failed"), warnings.warn("low on disk", stacklevel=1)

    def chatter():
        warnings.warn("the exporter's chatter", stacklevel=1)
        (thread := threading.Thread(target=speak)).start(), thread.join()

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    converting(name, monkeypatch, chatter)
    with pytest.warns(UserWarning) as caught:
        compilehub.compile(gate, backend=name, strict=True)(torch.ones(3))
    assert [str(warning.message) for warning in caught] == ["low on disk"] and "a request failed" in caplog.text
