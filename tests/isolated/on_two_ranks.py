import copy
import datetime

import pytest
import torch
from helpers import backend, fail, mlp, off_by_one, served
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

import compilehub
from compilehub.testing import Input, check_generation, check_shapes

distributed.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
RANK, MESH = distributed.get_rank(), init_device_mesh("cpu", (2,))
pytestmark = pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")


def blocks():
    return nn.Sequential(*(mlp(64, 4096, 64) for _ in range(3)))


def in_buckets(model):
    return DistributedDataParallel(model, bucket_cap_mb=1)


def tensor_parallel(model, first="0", second="2"):
    return parallelize_module(model, MESH, {first: ColwiseParallel(), second: RowwiseParallel()})


def train(model, plain, rows=((4, 4),) * 2, same_batch=False):
    """`plain` sees every rank's batch, so its gradients are the right sums."""
    for sizes in rows:
        batches = [torch.randn(size, 64) for size in sizes]
        batches = batches[:1] * 2 if same_batch else batches
        model.zero_grad(), plain.zero_grad()
        model(batches[RANK]).square().sum().backward()
        (sum(plain(batch).square().sum() for batch in batches) / 2).backward()
        gradients = [getattr(p.grad, "full_tensor", p.grad.detach)() for p in model.parameters()]
        torch.testing.assert_close(gradients, [p.grad for p in plain.parameters()], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("compile_first", [False, True])
def test_ddp(compile_first):
    plain = blocks()
    model = copy.deepcopy(plain)
    model = in_buckets(compilehub.compile(model)) if compile_first else compilehub.compile(in_buckets(model))
    train(model, plain)
    assert set(served(model)) == {"inductor"} and len(served(model)) > 1
    assert all(graph.verified and graph.rank == RANK for graph in compilehub.report(model).graphs)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("compile_first", [False, True])
def test_fsdp2(compile_first, inplace):
    plain = blocks()
    model = copy.deepcopy(plain)
    steps = [lambda block: compilehub.compile(block, inplace=inplace), lambda block: fully_shard(block, mesh=MESH)]
    for step in steps if compile_first else steps[::-1]:
        for index, block in enumerate(model):
            model[index] = step(block)
    train(fully_shard(model, mesh=MESH), plain)
    assert set(served(model)) == {"inductor"}


def test_tensor_parallel():
    plain = mlp(64, 64, 64)
    model = compilehub.compile(tensor_parallel(copy.deepcopy(plain)))
    train(model, plain, same_batch=True)
    assert served(model) == ["inductor"] and not compilehub.report(model).graphs[0].verified


@pytest.mark.parametrize("fault", [{"compile": fail}, {"around": fail}, {"around": off_by_one}])
def test_a_backend_that_fails_on_one_rank(fault):
    backend("acme", **(fault if RANK == 1 else {}))
    plain = blocks()
    model = compilehub.compile(in_buckets(copy.deepcopy(plain)), backend=["acme", "aot_eager"])
    with pytest.warns(compilehub.FallbackWarning, match=r"\[rank 1\]") if RANK else torch.enable_grad():
        train(model, plain)
    everyone = compilehub.gather_reports(model)
    assert {(graph.rank, graph.backend) for graph in everyone.graphs} == {(0, "acme"), (1, "aot_eager")}
    assert "rank 1: aot_eager" in everyone.disagreements[0] and "disagree" in str(everyone)


def test_a_graph_with_collectives_is_never_run_an_extra_time():
    seen = backend("acme", **({"compile": fail} if RANK == 1 else {}))

    def total(x):
        y = x * 2
        distributed.all_reduce(y)
        return y

    for name in ("acme", "fastest"):
        compiled = compilehub.compile(total, backend=name)
        assert [compiled(torch.tensor([step + RANK])).item() for step in (1.0, 10.0)] == [6, 42]
    assert seen.runs == (0 if RANK else 2)


def test_a_recompile_on_one_rank():
    plain = blocks()
    model = compilehub.compile(in_buckets(copy.deepcopy(plain)), backend="aot_eager")
    train(model, plain, rows=[(4, 4), (4, 6), (4, 7)])
    assert set(served(model)) == {"aot_eager"} and compilehub.gather_reports(model).disagreements


def test_fastest_with_a_shared_store(monkeypatch, tmp_path):
    distributed.broadcast_object_list(folder := [str(tmp_path)])
    monkeypatch.setenv("COMPILEHUB_CACHE_DIR", folder[0])
    for _ in range(2):
        torch.compiler.reset()
        plain = blocks()
        train(model := compilehub.compile(in_buckets(copy.deepcopy(plain)), backend="fastest"), plain)
        assert set(served(model)) <= {"inductor", "eager"}
    assert "stored decision" in " ".join(str(compilehub.report(model)).split())


def wrong_from_six_rows(run, *args):
    return [value.flip(-1) if value.shape[-2] >= 6 else value for value in run(*args)]


def raises_from_six_rows(run, *args):
    return fail() if any(type(a) is torch.Tensor and a.shape[0] >= 6 for a in args) else run(*args)


@pytest.mark.parametrize("around", [wrong_from_six_rows, raises_from_six_rows])
def test_all_ranks_shrink_in_step_and_name_the_faulty_one(around):
    backend("acme", around if RANK == 1 else None)
    with pytest.raises(AssertionError, match=r"(?s)^rank 1: .* batch=6: "):
        check_shapes(tensor_parallel(mlp()), Input("batch 4"), dims={"batch": (2, 12)}, backend="acme")


def test_generation_fails_on_all_ranks_together():
    backend("acme", wrong_from_six_rows if RANK == 1 else None)
    decoder = tensor_parallel(nn.Sequential(nn.Embedding(20, 4), *mlp(4, 8, 20)), "1", "3")
    with pytest.raises(AssertionError, match=r"(?s)^rank 1: .*\(2, 8, 2\)"):
        check_generation(decoder, [(2, 2, 2), (2, 8, 2)], backend="acme")
