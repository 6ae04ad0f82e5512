import copy

import pytest
import torch
from helpers import backend, mlp, outcomes, served

import compilehub
from compilehub.testing import Input, check_shapes

compilehub.use_spmd()

import torch_xla  # noqa: E402
from torch_xla.distributed import spmd  # noqa: E402

MESH = spmd.Mesh(list(range(4)), (2, 2), ("data", "model"))


def by_rows(tensor):
    spmd.mark_sharding(tensor, MESH, ("data", None))
    return tensor


@pytest.fixture
def models():
    plain = mlp(8, 16, 4)
    model = copy.deepcopy(plain).to("xla")
    spmd.mark_sharding(model[0].weight, MESH, ("model", None))
    return model, plain


@pytest.mark.filterwarnings("error")
def test_it_may_be_called_again():
    torch.ones(1, device="xla").cpu()
    compilehub.use_spmd()
    assert compilehub.is_spmd()


def test_a_sharded_graph_goes_only_to_a_backend_that_declares_spmd(models):
    backend("unsharded", devices={"xla": 99})
    (model, plain), x = models, torch.randn(8, 8)
    compiled = compilehub.compile(model, strict=True)
    output = compiled(by_rows(x.to("xla")))
    torch.testing.assert_close(output.cpu(), plain(x))
    output.square().sum().backward(), plain(x).square().sum().backward()
    torch.testing.assert_close(model[0].weight.grad.cpu(), plain[0].weight.grad)
    assert outcomes(compiled) == [("unsharded", "skipped"), ("openxla", "served")]
    assert "devices=" in torch_xla._XLAC._get_xla_sharding_spec(model[0].weight)


def test_check_shapes(models):
    check_shapes(models[0], Input("batch 8", transform=by_rows), dims={"batch": range(2, 9, 2)}, max_examples=5)
    assert set(served()) == {"openxla"}
