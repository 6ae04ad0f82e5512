"""The search with the real backends and the real clock. The machine decides who wins."""

import pytest
import torch
from helpers import mlp, needs

import compilehub


@needs("openvino")
@needs("onnxruntime")
@torch.no_grad()
@pytest.mark.slow
def test_every_runtime_races_with_frozen_weights_and_the_winner_stays_right():
    model, x = mlp(64, 256, 8).eval(), torch.randn(4, 64)
    for is_stored in (False, True):
        torch.compiler.reset()
        compiled = compilehub.compile(model, backend="fastest", frozen=True, strict=True)
        for _ in range(2):
            torch.testing.assert_close(compiled(x), model(x))
            model[0].reset_parameters()
        (graph,) = compilehub.report(compiled).graphs
        timed = {attempt.backend: attempt for attempt in graph.attempts if attempt.seconds}
        assert timed.keys() >= {"inductor", "openvino", "onnxruntime", "eager"}
        assert timed[graph.backend].code == "served" and (graph.verified or graph.backend == "eager")
        assert ("stored decision" in timed[graph.backend].reason) == is_stored
