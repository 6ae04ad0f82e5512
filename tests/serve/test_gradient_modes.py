"""Forward-mode differentiation, and a backward after an output has been changed in place."""

import pytest
import torch
from functorch.compile import aot_module_simplified, min_cut_rematerialization_partition, nop
from helpers import served
from torch.autograd import forward_ad

import compilehub


def test_a_tangent_passes_through_a_compiled_function():
    compilehub.register(
        "opaque", {"schema": 2, "compile": lambda *_: lambda x: (x.detach().sin() * 2,), "devices": {"cpu": 0}}
    )
    compiled = compilehub.compile(lambda x: x.sin() * 2, backend="opaque")
    compiled(torch.zeros(3))
    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.zeros(3), torch.ones(3))
        assert forward_ad.unpack_dual(x + compiled(x)).tangent.tolist() == [3, 3, 3]
    graphs = compilehub.report(compiled).graphs
    assert (graphs[0].backend, graphs[0].calls) == ("opaque", 1)
    assert [graph.uncovered for graph in graphs if graph.uncovered] == [{"mode": 1}]


@pytest.mark.parametrize("rows", [3, 10_000])
def test_a_changed_output_that_eager_saved_raises(rows):
    def function(x, first, last):
        hidden = (x @ first).tanh()
        return hidden @ last, hidden

    weights = [torch.randn(4, 4, requires_grad=True) for _ in range(2)]
    output, hidden = compilehub.compile(function, backend="aot_eager")(torch.randn(rows, 4), *weights)
    hidden.mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        output.sum().backward()
    assert served() == ["aot_eager"]


def test_a_changed_output_raises_though_the_build_saved_only_its_mask():
    def backend(graph, inputs):
        return aot_module_simplified(graph, inputs, nop, partition_fn=min_cut_rematerialization_partition)

    compilehub.register("recomputing", {"schema": 2, "compile": backend, "devices": {"cpu": 0}})
    output = compilehub.compile(lambda x: (x * 2).relu(), backend="recomputing")(torch.ones(2, requires_grad=True))
    output.mul_(3)
    with pytest.raises(RuntimeError, match="inplace"):
        output.sum().backward()
    assert served() == ["recomputing"]


def test_an_overflowed_step_with_dropout_and_an_unused_output_gives_its_gradients():
    def function(x):
        hidden = torch.nn.functional.dropout(x * 2)
        return hidden.sum(), hidden.square().mean()

    x = torch.ones(64, requires_grad=True)
    loss, _ = compilehub.compile(function, backend="aot_eager")(x)
    (loss * torch.inf).backward()
    assert not x.grad.isfinite().any() and served() == ["aot_eager"]
