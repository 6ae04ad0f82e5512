"""A check is seen by nothing around it, and never calls a correct backend wrong."""

import functools
import gc
import weakref

import pytest
import torch
from helpers import backend, codes, fail, falls_back, gate, mlp, served
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import compilehub
from compilehub._graphs.tensors import copy_aliased
from compilehub._search import timing
from compilehub._util.device import as_device

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
each_device = pytest.mark.parametrize("device", DEVICES)
ANYWHERE = {"cpu": 0, "cuda": 0, "rocm": 0}


@pytest.mark.parametrize("verify", [True, "always"])
def test_selective_checkpointing_gets_the_right_gradients(verify):
    policy = functools.partial(create_selective_checkpoint_contexts, [torch.ops.aten.addmm.default])
    block, rest, x = mlp(8, 8, 8), mlp(8, 8, 8), torch.randn(4, 8)

    def gradients(first):
        y = checkpoint(lambda x: rest(first(x)).sin(), x, use_reentrant=False, context_fn=policy)
        return torch.autograd.grad(y.sum(), [*block.parameters(), *rest.parameters()])

    compiled = compilehub.compile(block, backend="aot_eager", verify=verify)
    torch.testing.assert_close(gradients(compiled), gradients(block))
    if torch.__version__ >= "2.10":  # an older one compiles nothing under that policy's mode
        assert served() == ["aot_eager"] and compilehub.report().graphs[0].verified


def test_a_dispatch_mode_sees_each_operator_once():
    seen = []

    class Counting(TorchDispatchMode):
        ignore_compile_internals = classmethod(lambda cls: True)

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    backend("acme")
    with Counting():
        compilehub.compile(gate, backend="acme")(torch.ones(3))
    assert seen.count(torch.ops.aten.sigmoid.default) == 1 and compilehub.report().graphs[0].verified


@each_device
def test_a_random_backward_leaves_the_random_state_alone(device):
    class Noise(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, gradient: gradient + torch.randn_like(gradient))

    draws = []
    for wrap in (torch.compile, compilehub.compile):
        torch.manual_seed(0)
        x = torch.ones(4, device=device, requires_grad=True)
        wrap(lambda x: Noise.apply(x).sin(), backend="aot_eager")(x).sum().backward()
        draws.append(torch.rand(2, device=device))
    assert torch.equal(*draws) and served() == ["aot_eager"]


@each_device
def test_capture_leaks_no_autocast(device):
    def function(x):
        with torch.autocast("cuda" if device == "cuda" else "cpu", torch.bfloat16):
            y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return y @ y

    states = []

    def spy(graph, inputs):
        states.append(torch.is_autocast_enabled(device))
        return graph.forward

    assert compilehub.compile(function, backend=spy)(torch.ones(3, 3, device=device)).dtype == torch.float32
    assert states == [False]


@each_device
@pytest.mark.parametrize("words", ["CUDA out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "Allocation failed"])
def test_a_trial_that_runs_out_of_memory_keeps_nothing(device, words):
    held = []

    def around(run, *args):
        if not held:
            held.append(weakref.ref(activation := torch.ones(9, device=device)))
            raise RuntimeError(words + str(activation.numel()))
        held.append(held[0]())
        return run(*args)

    backend("acme", around, devices=ANYWHERE)
    gc.disable()
    try:
        compilehub.compile(gate, backend="acme", strict=True)(torch.ones(3, device=device))
    finally:
        gc.enable()
    assert held[1] is None and served() == ["acme"] and not compilehub.report().graphs[0].verified


def as_tf32(run, *args):
    return run(*[value.half().float() for value in args])


@each_device
def test_tf32_is_not_wrong_where_it_is_allowed(device):
    backend("acme", as_tf32, devices=ANYWHERE)
    x = torch.randn(16, 16, device=device)
    torch.set_float32_matmul_precision("high")
    try:
        compilehub.compile(lambda x: x @ x, backend="acme", strict=True)(x)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert served() == ["acme"] and compilehub.report().graphs[0].verified


@pytest.mark.skipif(torch.__version__ < "2.10", reason="Dynamo cannot trace quantizing")
def test_a_small_error_without_a_reference_is_only_unverified():
    backend("acme", as_tf32)

    def function(x):  # quantizing has no float64 kernel
        return x @ x + torch.quantize_per_tensor(x, 9.0, 0, torch.qint8).dequantize() * 0

    compilehub.compile(function, backend="acme", strict=True)(torch.randn(16, 16))
    assert served() == ["acme"] and not compilehub.report().graphs[0].verified


def test_a_large_gradient_is_still_judged():
    def around(run, *args):
        weight = next(value for value in args if value.numel() > 1 << 18)
        return [run(*args)[0] + (weight[700, 5] - weight[700, 5].detach())]

    backend("acme", around)
    with falls_back("summed in runs"):
        compilehub.compile(torch.nn.Linear(512, 1024), backend="acme")(torch.randn(1, 512))
    assert served() == ["eager"]


@each_device
@pytest.mark.filterwarnings("ignore:.*flex_attention")
def test_eager_does_not_take_over_a_mask_that_it_would_ignore(device):
    backend("acme", devices=ANYWHERE, compile=fail)
    q, counts = torch.randn(1, 1, 256, 16, device=device), torch.ones(1, 1, 2, dtype=torch.int32, device=device)
    diagonal = BlockMask.from_kv_blocks(counts, torch.tensor([[[[0, 1], [1, 0]]]], dtype=torch.int32, device=device))
    compiled = compilehub.compile(lambda q, mask: flex_attention(q, q, q, block_mask=mask), backend="acme")
    with pytest.raises(compilehub.CompilehubError, match=r"planted fault.*unmasked"):
        compiled(q, diagonal)
    with falls_back("planted fault"):
        compiled(q, None)
        compiled(q, create_block_mask(lambda b, h, i, j: i >= j, 1, 1, 256, 256, device=device))


@torch.library.custom_op("tests::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)


@each_device
def test_a_custom_op_keeps_torchs_cache_and_says_why_it_is_not_searched(device):
    cached = []

    def spy(graph, inputs):
        cached.append(torch._functorch.config.enable_autograd_cache)
        return graph.forward

    compilehub.register("acme", {"schema": 1, "compile": spy, "devices": dict.fromkeys(ANYWHERE, 90)})
    (compiled := compilehub.compile(lambda x: twice(x) + 1, backend="fastest"))(torch.ones(2, device=device))
    assert cached == [True] and codes(compiled) == [("fastest", "untried"), ("acme", "served")]


@pytest.mark.gpu
@pytest.mark.parametrize("keywords", [{"mode": "reduce-overhead"}, {"backend": "cudagraphs"}], ids=str)
@pytest.mark.parametrize("search", [True, False])
def test_cuda_graphs_pay_for_no_trial(keywords, search, monkeypatch):
    monkeypatch.setattr("compilehub._verify.trial.Trial.check", fail)
    model = torch.nn.Sequential(mlp(), torch.nn.BatchNorm1d(2)).cuda()
    compiled = compilehub.compile(model, strict=True, **{"backend": "fastest" if search else None, **keywords})
    for x in torch.randn(3, 8, 4, device="cuda"):
        compiled(x).sum().backward()
    assert served(compiled) == [keywords.get("backend", "inductor")] and model[1].num_batches_tracked == 3
    assert compilehub.report(compiled).graphs[0].check == "partial"  # the real call's forward


@pytest.mark.gpu
def test_timing_waits_for_the_graphs_own_gpu():
    device = f"cuda:{torch.cuda.device_count() - 1}"
    x = torch.randn(8192, 8192, device=device)
    timing.synchronize(x @ x @ x, as_device(device))
    assert torch.cuda.current_stream(device).query()


@pytest.mark.gpu
def test_a_copy_of_a_view_takes_only_its_own_memory():
    view = torch.arange(1e6, device="cuda")[-10:]
    (copy,) = copy_aliased([view])
    assert torch.equal(copy, view) and copy.untyped_storage().nbytes() < 1024


@pytest.mark.gpu
def test_frozen_weights_follow_a_fused_step_on_the_gpu():
    model, x = torch.nn.Sequential(mlp(), torch.nn.BatchNorm1d(2)).cuda(), torch.randn(8, 4, device="cuda")
    compiled, optimizer = compilehub.compile(model, frozen=True), torch.optim.AdamW(model.parameters(), 1, fused=True)
    for _ in range(2):
        with torch.no_grad():
            torch.testing.assert_close(compiled.eval()(x), model(x), rtol=1e-3, atol=1e-3)
        model.train()(x).square().sum().backward()
        optimizer.step()
    assert served(compiled) == ["inductor"]
