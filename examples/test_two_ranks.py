"""Shape tests of a tensor-parallel decoder. Run it with:

torchrun --nproc-per-node=2 --master-addr=127.0.0.1 -m pytest examples/test_two_ranks.py
"""

from collections.abc import Iterator

import pytest
import torch
from torch import distributed, nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import compilehub
from compilehub.testing import Input, check_generation, check_shapes


@pytest.fixture(scope="module")
def mesh() -> Iterator[DeviceMesh]:
    distributed.init_process_group("gloo")
    yield init_device_mesh("cpu", (distributed.get_world_size(),))
    distributed.destroy_process_group()


@pytest.fixture
def decoder(mesh: DeviceMesh) -> nn.Module:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(50, 16), nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 50))
    return parallelize_module(model.eval(), mesh, {"1": ColwiseParallel(), "3": RowwiseParallel()})


def test_shapes(decoder: nn.Module, compile_backend: str) -> None:
    tokens = Input("batch seq", torch.long, high=50)
    check_shapes(decoder, tokens, dims={"batch": (2, 4), "seq": (2, 33)}, backend=compile_backend, max_examples=8)


def test_generation(decoder: nn.Module, compile_backend: str) -> None:
    check_generation(decoder, [(2, 8, 3), (3, 16, 2)], backend=compile_backend)


def test_warmup(decoder: nn.Module, compile_backend: str) -> None:
    compiled = compilehub.compile(decoder, backend=compile_backend)
    with torch.no_grad():
        compilehub.warmup(compiled, [(torch.zeros(2, length, dtype=torch.long),) for length in (4, 8)])
    everyone = compilehub.gather_reports(compiled)
    assert {graph.backend for graph in everyone.graphs} == {compile_backend}
    assert not everyone.disagreements
