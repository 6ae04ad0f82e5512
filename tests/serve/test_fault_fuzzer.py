"""Backends with random faults, called with changing shapes and weights, from several threads."""

import copy
import itertools
import warnings
from concurrent.futures import ThreadPoolExecutor

import torch
from helpers import backend, fail, fails_on, off_by_one
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import compilehub


def failing_build(number):
    count = itertools.count(1)
    return lambda graph, inputs, frozen=False: fail() if next(count) == number else copy.deepcopy(graph).forward


faults = st.one_of(
    st.sampled_from([{}, {"probe": fail}, {"around": off_by_one}]),
    st.builds(lambda number: {"compile": failing_build(number)}, st.integers(1, 3)),
    st.builds(lambda *when: {"around": fails_on(*when)}, st.integers(1, 8), st.sampled_from(["before", "after"])),
)
kinds = st.sampled_from([{}, {"capabilities": {"dynamic_shapes": False}}, {"weights": "either"}, {"weights": "baked"}])
rounds = st.lists(st.tuples(st.lists(st.integers(2, 5), min_size=1, max_size=3), st.booleans()), min_size=2, max_size=4)


class Step(nn.Linear):
    def forward(self, x, counter):
        if counter is not None:
            counter.add_(1)
        return super().forward(x)


@settings(max_examples=70)
@given(
    st.lists(st.tuples(faults, kinds), min_size=1, max_size=3), rounds, st.booleans(), st.sampled_from([True, "always"])
)
def test_results_are_eagers_effects_happen_once_and_no_sound_backend_is_blamed(backends, rounds, mutates, verify):
    torch.compiler.reset()
    names, model = [f"backend{number}" for number in range(len(backends))], Step(7, 3)
    for name, (fault, kind) in zip(names, backends, strict=True):
        backend(name, **fault, **kind)
    compiled = compilehub.compile(model, backend=names, verify=verify, frozen=True, dynamic=True)

    @torch.no_grad()
    def call(rows):
        x, counter = torch.randn(rows, 7), torch.zeros(()) if mutates else None
        try:
            result = compiled(x, counter)
        except RuntimeError as error:
            assert mutates and "planted fault" in str(error) and counter <= 1
        else:
            assert torch.equal(result, model(x, None)) and (not mutates or counter == 1)

    with warnings.catch_warnings(), ThreadPoolExecutor(3) as pool:
        warnings.simplefilter("ignore")
        for sizes, changes_weights in rounds:
            list(pool.map(call, sizes))
            if changes_weights:
                model.reset_parameters()

    (graph,) = compilehub.report(compiled).graphs
    tried = [attempt.backend for attempt in graph.attempts]
    assert tried == [*names, "eager"][: len(tried)] and graph.backend == tried[-1]
    assert all(fault for fault, _ in backends[: len(tried) - 1])
