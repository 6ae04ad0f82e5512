import copy

import pytest
import torch
from helpers import mlp, same_gradients, served

import compilehub

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    "keywords", [{}, {"mode": "reduce-overhead"}, {"backend": "cudagraphs"}, {"backend": "fastest"}], ids=str
)
def test_training_on_the_gpu(keywords):
    model = mlp(64, 64, 8).cuda()
    plain, compiled = copy.deepcopy(model), compilehub.compile(model, strict=True, **keywords)
    for x in torch.randn(4, 16, 64, device="cuda"):
        for each in (compiled, plain):
            each.zero_grad()
            each(x).square().sum().backward()
        same_gradients(model, plain, rtol=1e-3, atol=1e-3)
    (graph,) = compilehub.report(compiled).graphs
    assert graph.device == ("rocm" if torch.version.hip else "cuda")
    assert (
        graph.backend
        in {"fastest": ["inductor", "eager"], "cudagraphs": ["cudagraphs"], None: ["inductor"]}[keywords.get("backend")]
    )


def test_the_cpu_route_from_the_gpu():
    model, x = mlp().cuda(), torch.randn(3, 4, device="cuda")
    compiled = compilehub.compile(model, backend="cpu")
    torch.testing.assert_close(compiled(x), model(x))
    assert served(compiled) == ["inductor"] and compilehub.report(compiled).graphs[0].on_cpu
