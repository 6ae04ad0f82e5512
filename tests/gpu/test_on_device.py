"""What must work on a GPU. `make test-gpu` runs these, and with `DEVICE=cpu` shows that they work."""

import copy
import os
import statistics
import time

import pytest
import torch
from compilehub_backends._cuda_graphs import Replayed
from helpers import mlp, python, same_gradients, served
from torch import nn

import compilehub

pytestmark = pytest.mark.gpu
DEVICE = torch.device(os.environ.get("TEST_DEVICE", "cuda"))
ON_CPU = DEVICE.type == "cpu"


def encoder(dropout=0.0):
    layer = nn.TransformerEncoderLayer(64, 4, 128, dropout, batch_first=True)
    return nn.Sequential(nn.Embedding(100, 64), layer, nn.Linear(64, 100)).to(DEVICE)


def tokens(batch=4, length=16):
    return torch.randint(100, (batch, length), device=DEVICE)


def only_graph(compiled):
    (graph,) = compilehub.report(compiled).graphs
    assert graph.calls, "it answered no call"
    return graph


def test_inference(inference):
    model = encoder().eval()
    compiled = compilehub.compile(model, strict=True, dynamic=True)
    for x in (tokens(), tokens(3, 9)):
        torch.testing.assert_close(compiled(x), model(x), rtol=1e-3, atol=1e-3)
    assert (only_graph(compiled).backend, only_graph(compiled).verified) == ("inductor", True)


def test_training_with_dropout():
    model = encoder(dropout=0.1)
    compiled, optimizer = compilehub.compile(model, strict=True), torch.optim.AdamW(model.parameters(), 0.01)
    x, losses = tokens(), []
    for _ in range(20):
        optimizer.zero_grad()
        losses.append(nn.functional.cross_entropy(compiled(x).flatten(0, 1), x.flatten()))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 2
    assert (only_graph(compiled).backend, only_graph(compiled).check) == ("inductor", "spread")


def test_convolutions_train_under_autocast():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.1), nn.Conv2d(8, 4, 3)).to(
        DEVICE
    )
    compiled = compilehub.compile(model, strict=True)
    with torch.autocast(DEVICE.type, torch.bfloat16):
        output = compiled(torch.randn(4, 3, 16, 16, device=DEVICE))
    output.float().square().mean().backward()
    assert model[0].weight.grad.abs().sum() > 0 and only_graph(compiled).check == "spread"


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("width", [4, 1 << 16])
def test_a_build_that_meets_a_bad_index_leaves_the_device_usable(inference, width):
    """AOTInductor tries its kernels on zeros. It folds the weights of only a large model."""

    class Positions(nn.Embedding):
        def forward(self, x):
            return x + super().forward(self.numbers - 1)

    model, x = Positions(31, width).to(DEVICE).eval(), torch.randn(16, width, device=DEVICE)
    model.register_buffer("numbers", torch.arange(1, 17, device=DEVICE))
    tuned = compilehub.tune(model, [(x,)], backend="inductor")
    torch.testing.assert_close(tuned(x), model(x))
    assert only_graph(tuned).backend == "inductor" or (width == 4 and not ON_CPU)


def test_checking_a_loss_on_probabilities_trips_no_assert():
    model = nn.Sequential(nn.Linear(8, 32), nn.Dropout(), nn.Linear(32, 1), nn.Sigmoid()).to(DEVICE)
    compiled = compilehub.compile(lambda x, y: nn.functional.binary_cross_entropy(model(x), y), strict=True)
    x = torch.randn(64, 8, device=DEVICE)
    compiled(x, (x[:, :1] > 0).float()).backward()
    assert model[0].weight.grad.isfinite().all() and only_graph(compiled).check == "spread"


@pytest.mark.parametrize("way", ["reduce-overhead", "cudagraphs", "fastest"])
def test_gradients(way):
    if way == "cudagraphs" and ON_CPU:
        pytest.skip("that backend takes only a GPU")
    model = mlp(64, 64, 8).to(DEVICE)
    keywords = {"mode": way} if way == "reduce-overhead" else {"backend": way}
    plain, compiled = copy.deepcopy(model), compilehub.compile(model, strict=True, **keywords)
    for x in torch.randn(4, 16, 64, device=DEVICE):
        for each in (compiled, plain):
            each.zero_grad()
            each(x).square().sum().backward()
        same_gradients(model, plain, rtol=1e-3, atol=1e-3)
    tried = {attempt.backend for attempt in only_graph(compiled).attempts if attempt.outcome in ("served", "slower")}
    assert ("cudagraphs" if way == "cudagraphs" else "inductor") in tried


def test_the_race_for_inference_keeps_earlier_outputs(inference, record_property):
    model = mlp(64, 64, 8).to(DEVICE).eval()
    compiled = compilehub.compile(model, backend="fastest")
    inputs = torch.randn(4, 16, 64, device=DEVICE)
    torch.testing.assert_close([compiled(x) for x in inputs], [model(x) for x in inputs], rtol=1e-3, atol=1e-3)
    timed = [attempt for attempt in only_graph(compiled).attempts if attempt.seconds]
    record_property("report", str(compilehub.report(compiled)))
    assert len(timed) > 1 and (ON_CPU or any("'cuda-graphs'" in attempt.reason for attempt in timed))


@pytest.mark.skipif(ON_CPU, reason="tests/backends/test_gpu_stand_ins.py has a stand-in for CUDA graphs")
def test_replayed_calls_keep_their_outputs_and_a_refused_capture_does_no_harm(inference):
    model = mlp(64, 64, 8).to(DEVICE).eval()
    compiled = compilehub.compile(model, options={"replay_cuda_graphs": True}, strict=True)
    inputs = [torch.randn(rows, 64, device=DEVICE) for rows in (4, 4, 9, 4, 9)]
    torch.testing.assert_close([compiled(x) for x in inputs], [model(x) for x in inputs], rtol=1e-3, atol=1e-3)
    assert {graph.backend for graph in compilehub.report(compiled).graphs} == {"inductor"}
    with pytest.raises(NotImplementedError, match="waits for the GPU"):
        Replayed(lambda x: [x.nonzero()])(inputs[0])
    assert torch.cuda.current_stream() == torch.cuda.default_stream() and torch.randn(9, device=DEVICE).any()
    torch.testing.assert_close(compiled(inputs[0]), model(inputs[0]), rtol=1e-3, atol=1e-3)


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_an_optimizers_step_reaches_a_frozen_and_a_tuned_model(inference):
    model, x = mlp(64, 64, 8).to(DEVICE).eval(), torch.randn(4, 64, device=DEVICE)
    fast = compilehub.compile(model, frozen=True), compilehub.tune(model, [(x,)], backend="inductor", verify=True)
    for weight in model.parameters():
        weight.grad = torch.ones_like(weight)
    for keywords in ({"foreach": True}, {"fused": True}, {}):
        torch.testing.assert_close([each(x) for each in fast], [model(x)] * 2, rtol=1e-3, atol=1e-3)
        torch.optim.AdamW(model.parameters(), 0.1, **keywords).step()
    assert only_graph(fast[1]).backend == "inductor"


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_a_write_to_one_row_by_foreach_or_by_a_replay_reaches_a_frozen_model(inference):
    table, ids = torch.nn.Embedding(5000, 8).to(DEVICE), torch.tensor([1], device=DEVICE)
    writes = [lambda: torch._foreach_add_([table.weight.data[1]], 1)]
    if table.weight.is_cuda:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            table.weight.data[1] += 1
        writes.append(graph.replay)
    frozen = compilehub.compile(table, frozen=True)
    for write in writes:
        frozen(ids)
        write()
        torch.testing.assert_close(frozen(ids), table(ids))
    assert only_graph(frozen).backend == "inductor"


def test_each_exact_variant_has_a_turn_in_tunes_race(inference, monkeypatch, record_property):
    monkeypatch.setenv("COMPILEHUB_SEARCH_SECONDS", "400")
    model = mlp(64, 64, 8).to(DEVICE).eval()
    inputs = [torch.randn(rows, 64, device=DEVICE) for rows in (4, 9)]
    tuned = compilehub.tune(model, [(x,) for x in inputs], strict=True)
    torch.testing.assert_close([tuned(x) for x in inputs], [model(x) for x in inputs], rtol=1e-3, atol=1e-3)
    record_property("report", str(compilehub.report(tuned)))
    timed = [attempt for attempt in only_graph(tuned).attempts if attempt.backend == "inductor" and attempt.seconds]
    assert len(timed) == (1 if ON_CPU else 3)


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_a_candidate_that_lacks_memory_and_a_random_model(inference):
    def build(program, examples):
        torch.empty(1 << 45, device=DEVICE)

    compilehub.register("greedy", {"schema": 3, "devices": {DEVICE.type: 0}, "export": {"build": build}})
    x = torch.randn(3, 4, device=DEVICE)
    tuned = compilehub.tune(mlp().to(DEVICE).eval(), [(x,)], backend=["greedy", "eager"])
    assert [attempt.code for attempt in compilehub.report(tuned).graphs[0].attempts] == ["out_of_memory", "served"]

    class Noisy(nn.Module):
        def forward(self, x):
            return x + torch.rand_like(x)

    with pytest.raises(compilehub.CompilehubError, match="random numbers"):
        compilehub.tune(Noisy().eval(), [(x,)], backend="inductor", strict=True)


def test_the_cpu_route():
    model, x = mlp().to(DEVICE), torch.randn(3, 4, device=DEVICE)
    compiled = compilehub.compile(model, backend="cpu")
    torch.testing.assert_close(compiled(x), model(x))
    assert served(compiled) == ["inductor"] and compilehub.report(compiled).graphs[0].on_cpu != ON_CPU


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_tune_save_and_load(dtype, inference, tmp_path):
    model = mlp(64, 128, 8).to(DEVICE, dtype).eval()
    x = torch.randn(9, 64, device=DEVICE, dtype=dtype)
    tuned = compilehub.tune(model, [(x[:4],)], backend="inductor", strict=True)
    compilehub.save(tuned, tmp_path / "saved")
    last = DEVICE if ON_CPU else torch.device(DEVICE.type, torch.cuda.device_count() - 1)
    for each, device in ((tuned, DEVICE), (compilehub.load(tmp_path / "saved", device=last), last)):
        tolerance = 1e-4 if dtype == torch.float32 else 0.05
        torch.testing.assert_close(each(x.to(device)), model(x).to(device), rtol=tolerance, atol=tolerance)
        assert only_graph(each).backend == "inductor"


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_a_budget_tries_each_precision_or_says_that_it_has_none(inference, record_property):
    model = mlp(256, 512, 8).to(DEVICE).eval()
    calls = [(torch.randn(8 + count % 2, 256, device=DEVICE),) for count in range(24)]
    tuned = compilehub.tune(model, calls, backend="inductor", tolerance=0.05, metric=lambda a, b: (a - b).abs().mean())
    assert (tuned(*calls[0]) - model(*calls[0])).abs().mean() < 0.05
    record_property("report", str(compilehub.report(tuned)))
    tried = {attempt.precision for attempt in only_graph(tuned).attempts if attempt.metric_value is not None}
    assert "float16" in tried or (ON_CPU and (tried or "no variant to try" in str(compilehub.report(tuned))))
    assert not [attempt for attempt in only_graph(tuned).attempts if attempt.outcome in ("failed", "wrong")]


def test_generate(inference):
    transformers = pytest.importorskip("transformers", "5.0")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=100, num_hidden_layers=1, **sizes)
    model = transformers.LlamaForCausalLM(config).to(DEVICE).eval()

    def generate(module, ids):
        return module.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=5, do_sample=False, pad_token_id=0
        )

    tuned = compilehub.tune(model, lambda module: generate(module, tokens(1, 6)), backend="inductor", strict=True)
    prompt = tokens(2, 11)
    assert torch.equal(generate(tuned, prompt), generate(model, prompt))
    assert only_graph(tuned).backend == "inductor"


def test_invented_inputs_leave_the_device_usable(inference):
    class Columns(nn.Module):
        def __init__(self):
            super().__init__()
            self.small, self.large, self.places = nn.Embedding(3, 4), nn.Embedding(999, 4), nn.Embedding(5, 4)

        def forward(self, pairs):
            return (
                self.small(pairs[:, 0]) + self.large(pairs[:, 1]) + self.places(torch.arange(len(pairs), device=DEVICE))
            )

    model = Columns().to(DEVICE).eval()
    pairs = torch.tensor([[2, 998], [0, 500], [1, 7], [2, 0], [0, 3]], device=DEVICE)  # one more row is out of range
    tuned = compilehub.tune(model, [(pairs,)], backend="inductor", strict=True)
    torch.testing.assert_close(tuned(pairs), model(pairs))
    assert only_graph(tuned).backend == "inductor"


def test_a_bad_index_raises_as_in_eager():
    """On a GPU it is a device assert, after which the process cannot use the device."""
    program = f"""
        import torch, compilehub
        table = torch.nn.Embedding(5, 4, device="{DEVICE}")
        compiled = compilehub.compile(lambda ids: table(ids) * 2, strict=True)
        with torch.no_grad():
            compiled(torch.tensor([1, 2], device="{DEVICE}"))
            print(compilehub.report(compiled).graphs[0].backend)
            try:
                compiled(torch.tensor([1, 9], device="{DEVICE}")).cpu()
            except (IndexError, RuntimeError):
                print("it raised")
    """
    printed = python(program)
    assert "inductor" in printed and "it raised" in printed


def test_time_and_memory_beside_torch_compile(record_property):
    """A short benchmark. It records ratios, and asserts only who answered."""
    model, x = encoder(), tokens(32, 128)
    ours = compilehub.compile(model, strict=True)
    ways = {"compilehub": ours, "torch.compile": torch.compile(copy.deepcopy(model)), "eager": model}

    def step(module):
        start = time.perf_counter()
        module(x).square().mean().backward()
        torch.get_device_module(DEVICE).synchronize()
        return time.perf_counter() - start

    def peak_bytes(module):
        with torch.profiler.profile(profile_memory=True) as profile:
            step(module)
        changes = sorted(profile.events(), key=lambda event: event.time_range.start)
        held = [each.self_cpu_memory_usage if ON_CPU else each.self_device_memory_usage for each in changes]
        return int(torch.tensor(held).cumsum(0).max())

    for name, module in ways.items():
        record_property(f"first step of {name}, in seconds", step(module))
    rounds = [{name: step(module) for name, module in ways.items()} for _ in range(25)]
    for name in ("torch.compile", "eager"):
        ratio = statistics.median(each["compilehub"] / each[name] for each in rounds)
        record_property(f"time over that of {name}", ratio)
        record_property(f"peak memory over that of {name}", peak_bytes(ours) / peak_bytes(ways[name]))
    assert only_graph(ours).backend == "inductor"
