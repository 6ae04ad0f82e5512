"""Sampling, the log, the report's counts, and what the comparison must not excuse."""

import contextvars
import itertools
import logging
import types

import pytest
import torch
from helpers import backend, codes, fails_on, falls_back, gate, mlp, served

import compilehub
from compilehub._builds import frozen_budget
from compilehub._serve import checks


def test_sampling_demotes_a_backend_that_goes_wrong_later(monkeypatch):
    clock = itertools.count()  # each look at it takes a millisecond
    monkeypatch.setattr(checks, "time", types.SimpleNamespace(monotonic=lambda: next(clock) / 1000))
    seen = backend("acme", lambda run, x: [y + (x[0] > 5) for y in run(x)])
    compiled = compilehub.compile(gate, backend="acme", verify="sampled")
    for _ in range(1000):
        compiled(torch.ones(3))
    assert served(compiled) == ["acme"] and seen.runs == 1001  # an audit takes no extra run
    with falls_back("is wrong"):
        results = [compiled(torch.full((3,), 9.0)) for _ in range(200)]
    assert served(compiled) == ["eager"] and torch.equal(results[-1], gate(torch.full((3,), 9.0)))


def test_rows_can_be_told_apart_and_each_decision_is_logged(caplog):
    backend("acme", fails_on(6)), caplog.set_level(logging.INFO, "compilehub")
    compiled = compilehub.compile(mlp(), backend="acme")
    for rows in (2, 2, 3):
        compiled(torch.ones(rows, 4))
    with falls_back("planted fault"):
        compiled(torch.ones(5, 4))
    first, second = compilehub.report(compiled).graphs
    assert (first.inputs, first.calls, first.recompile_reason) == (["float32[2, 4]"], 2, None)
    assert (second.inputs, second.calls, second.backend) == (["float32[s0, 4]"], 1, "eager")
    assert "size mismatch at index 0" in second.recompile_reason and first.compile_seconds > 0
    records = [
        (record.levelname, record.compilehub["backend"]) for record in caplog.records if record.name == "compilehub"
    ]
    assert records == [("INFO", "acme"), ("INFO", "acme"), ("INFO", "eager"), ("WARNING", "eager")]


@pytest.mark.parametrize(
    ("function", "fault", "message"),
    [
        (lambda x: x.clone(), lambda run, x: [x], "output 0 shares memory with input 0"),
        (lambda x: (x + 1, x + 1), lambda run, x: [run(x)[0]] * 2, "output 1 shares memory with output 0"),
        (lambda x: (x * 10).long(), lambda run, x: [run(x)[0].index_fill(0, torch.tensor([0]), 1000)], "off by 990"),
    ],
)
def test_new_aliases_and_far_integers_are_wrong(function, fault, message):
    backend("acme", fault)
    with falls_back(message):
        compilehub.compile(function, backend="acme")(torch.ones(40))


def test_outputs_that_lie_side_by_side_in_one_buffer_are_no_aliases():
    backend("acme", lambda run, x: torch.stack(run(x), -1).unbind(-1))
    compilehub.compile(lambda x: (x + 1, x * 3), backend="acme", strict=True)(torch.ones(4))
    assert compilehub.report().graphs[0].verified


def test_audits_leave_no_context_variables_behind():
    compiled, counts = compilehub.compile(mlp(), backend="aot_eager", verify="always"), []
    for _ in range(6):
        compiled(torch.ones(2, 4)), counts.append(len(contextvars.copy_context()))
    assert counts[-1] == counts[2] and codes(compiled) == [("aot_eager", "served")]


@torch.no_grad()
def test_only_a_few_graphs_of_a_large_model_bake_its_weights(monkeypatch):
    seen, baked = backend("acme", weights="either"), []
    monkeypatch.setattr(frozen_budget, "_SMALL_BYTES", 0)
    compiled = compilehub.compile(mlp(), backend="acme", frozen=True, dynamic=False)
    for rows in (2, 3, 4):
        compiled(torch.ones(rows, 4)), baked.append("frozen" in seen.keywords)
    assert baked == [True, False, False] and served(compiled) == ["acme"] * 3
