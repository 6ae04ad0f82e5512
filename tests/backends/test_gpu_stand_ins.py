"""What only a GPU or Windows would show, as far as a CPU and stand-ins can."""

import contextlib
import json
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from compilehub_backends import _cuda_graphs, _hardware, _lower_precision, aoti
from exporting import exporter
from helpers import falls_back, mlp

import compilehub
from compilehub._search import timing
from compilehub._tune.folder_devices import on_device
from compilehub._util.device import as_device
from compilehub._util.threads import has_other_threads
from compilehub._verify.host_checks import HostChecks
from compilehub._verify.reference import Reference
from compilehub._verify.variations import Perturbed

pytestmark = pytest.mark.usefixtures("inference")


def test_a_folder_moves_to_another_gpu_and_to_no_other_type():
    stored = {
        "search": {"device": "cuda"},
        "contract": {"key": ["", ["x", "note"], "float32 on cuda:0", ["str", "made on cuda:0 today"], "int64 on cpu"]},
        "build": {"steps": [{"kwargs": {"device": "cuda:0"}}]},
        "replay": {"inputs": [{"device": "cuda:0"}], "arguments": ["named", "torch:cuda:0"]},
    }
    assert on_device(stored, None)[1].for_torch == "cuda:0"
    moved, device = on_device(stored, as_device("cuda:3"))
    text = json.dumps(moved)
    assert (device.for_torch, text.count("cuda:3"), text.count("cuda:0")) == ("cuda:3", 4, 1)
    with pytest.raises(compilehub.CompilehubError, match="tuned on cuda"):
        on_device(stored, as_device("cpu"))


def test_load_takes_a_device(tmp_path):
    exporter()
    model, x = mlp().eval(), torch.randn(3, 4)
    compilehub.save(compilehub.tune(model, [(x,)], backend="plain"), tmp_path / "saved")
    loaded = compilehub.load(tmp_path / "saved", device="cpu")
    torch.testing.assert_close(loaded(x), model(x))
    assert compilehub.report(loaded).graphs[0].calls == 1
    with pytest.raises(compilehub.CompilehubError, match="tuned on cpu"):
        compilehub.load(tmp_path / "saved", device="meta")


def test_a_bad_index_raises_on_the_host_before_its_kernel_runs():
    table = torch.empty(3, 4, device="meta")  # its kernels check nothing, as a GPU's raise nothing in time
    with HostChecks():
        assert table[torch.tensor([2, -3])].shape == (2, 4)
        for call in (lambda ids: table[ids], lambda ids: torch.nn.functional.embedding(ids, table)):
            with pytest.raises(IndexError):
                call(torch.tensor([0, 3]))


def test_the_host_sees_the_values_that_the_checker_has_altered():
    table = torch.empty(3, 4, device="meta")

    def run(modes):
        with contextlib.ExitStack() as stack:
            for mode in modes:
                stack.enter_context(mode)
            return table[(torch.full((50,), 2.9999998) * 1).long()]

    with pytest.raises(IndexError):
        Reference({}, run, device=torch.device("cuda")).rerun(Perturbed(0))


def test_the_host_takes_offsets_for_no_positions_and_draws_nothing():
    rows, experts, offsets = torch.ones(8, 16), torch.ones(2, 16, 16), torch.tensor([3, 8], dtype=torch.int32)
    torch.manual_seed(0)
    want = torch.bernoulli(rows / 2)
    torch.manual_seed(0)
    with HostChecks():
        assert torch.equal(torch.bernoulli(rows / 2), want)
        if torch.__version__ >= "2.10":
            assert torch._grouped_mm(rows, experts, offsets).eq(16).all()


def test_a_label_of_one_is_not_perturbed():
    with Perturbed(0):
        loss = torch.nn.functional.binary_cross_entropy(torch.full((50,), 0.5), torch.ones(50))
    assert loss.item() == pytest.approx(0.6931, abs=1e-3)


def test_save_keeps_from_the_build_an_input_that_eager_refused(tmp_path):
    class Tabular(torch.nn.Embedding):
        def forward(self, x):
            return super().forward(x[:, 0].long()) * x[:, 1:]

    exporter()
    x = torch.tensor([[0.0, 50.0], [4.0, 90.0]])
    compilehub.save(compilehub.tune(Tabular(5, 3).eval(), [(x,)], backend="plain"), tmp_path / "saved")
    (export,) = json.loads((tmp_path / "saved" / "compilehub.json").read_text())["exports"]
    assert export["replay"]["outputs"] is None and compilehub.load(tmp_path / "saved")(x).shape == (2, 3)


def test_tf32_can_be_read_by_both_of_torchs_settings_and_is_undone():
    def settings():
        return torch.get_float32_matmul_precision(), torch.backends.cuda.matmul.fp32_precision

    before = settings()
    with _lower_precision.allowing_tf32():
        assert settings() == ("high", "tf32") and torch.backends.cuda.matmul.allow_tf32
    assert settings() == before


def test_a_thread_that_only_passes_data_is_not_the_users(monkeypatch):
    queue, done = multiprocessing.Queue(), threading.Event()
    queue.put(1)
    queue.get()
    threads = [thread for thread in threading.enumerate() if thread.name == "QueueFeederThread"]
    monkeypatch.setattr(threading, "enumerate", lambda: threads)
    assert threads and not has_other_threads()
    threads.append(threading.Thread(target=done.wait))
    threads[-1].start()
    assert has_other_threads()
    done.set()
    queue.close()


def test_building_needs_the_toolkit_and_loading_does_not(monkeypatch):
    from torch.utils import cpp_extension

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(cpp_extension, "CUDA_HOME", None)
    monkeypatch.setattr("compilehub_backends.inductor.why_no_cxx", lambda: None)
    gpu = as_device("cuda")
    assert aoti.why_cannot_load(gpu) is None and "CUDA toolkit" in aoti.why_cannot_build(gpu)
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        reasons = [probe(as_device("cpu")) for probe in (aoti.why_cannot_load, aoti.why_cannot_build)]
    assert all("Windows" in reason for reason in reasons)


def test_a_library_is_refused_on_a_gpu_of_another_generation(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    _hardware.write_needs(tmp_path, aoti._versions("cuda"))
    _hardware.require_needs(tmp_path, aoti._versions("cuda"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (8, 6))
    with pytest.raises(RuntimeError, match=r"compute-capability-9\.0"):
        _hardware.require_needs(tmp_path, aoti._versions("cuda"))


def test_an_accelerator_is_waited_for_once_after_a_burst(monkeypatch):
    events = []
    monkeypatch.setattr(torch, "chip", SimpleNamespace(synchronize=lambda: events.append("wait")), raising=False)
    monkeypatch.setattr(timing, "_TURN_SECONDS", 1000)
    timing.time_turn(lambda: events.append("launch"), as_device("chip"))
    assert events[-1001:] == ["launch"] * 1000 + ["wait"]


def test_a_candidate_that_runs_out_of_memory_leaves_the_race_to_the_others():
    def build(program, examples):
        raise torch.OutOfMemoryError("CUDA out of memory")

    exporter()
    compilehub.register("greedy", {"schema": 3, "devices": {"cpu": 0}, "export": {"build": build}})
    with falls_back("out of memory"):
        tuned = compilehub.tune(mlp().eval(), [(torch.randn(3, 4),)], backend=["greedy", "plain"])
    assert compilehub.report(tuned).graphs[0].backend == "plain"


def test_a_tolerance_with_no_variant_to_try_says_so():
    exporter(variants={"half": {"precision": "float16", "options": {"noise": 0}, "probe": lambda device: "too old"}})
    calls = [(torch.randn(2, 4),) for _ in range(16)]
    with falls_back("no variant to try.*too old"):
        compilehub.tune(mlp().eval(), calls, backend="plain", tolerance=0.1, metric=torch.dist)


@pytest.fixture
def recordings(monkeypatch):
    """As a CUDA graph does, this stand-in reads the tensors that it was recorded with, and overwrites its outputs."""
    made = []

    def capture(function, inputs):
        outputs = function(*inputs)
        made.append(inputs)
        replay = lambda: torch._foreach_copy_(outputs, function(*inputs))  # noqa: E731
        return _cuda_graphs._Recording(inputs, replay, outputs, memory=outputs[0].numel() / 1e6)

    earlier = set(threading.enumerate()) - {threading.current_thread()}  # which other tests have left
    monkeypatch.setattr(threading, "enumerate", lambda every=threading.enumerate: list(set(every()) - earlier))
    monkeypatch.setattr(_cuda_graphs, "capture", capture)
    monkeypatch.setattr(_cuda_graphs, "_stream_to_replay_on", lambda args: "a stream")
    return made


def test_replayed_calls_have_outputs_of_their_own_and_follow_their_weights(recordings):
    weight = torch.randn(4, 4)
    replayed = _cuda_graphs.Replayed(lambda x, w: [x @ w], in_place=[1])
    inputs = [torch.randn(rows, 4) for rows in (2, 2, 3, 2)]
    torch.testing.assert_close([replayed(x, weight) for x in inputs], [[x @ weight] for x in inputs])
    assert len(recordings) == 2
    for other in (weight.mul_(2), torch.randn(4, 4)):
        torch.testing.assert_close(replayed(inputs[0], other), [inputs[0] @ other])
    expanded = torch.randn(4).expand(2, 4)
    torch.testing.assert_close(replayed(expanded, weight), [expanded @ weight])
    for rows in range(4, 40):
        assert replayed(torch.ones(rows, 4), weight)[0].shape == (rows, 4)
    assert len(recordings) == 15
    with pytest.raises(NotImplementedError, match="shares memory"):
        _cuda_graphs.Replayed(lambda x: [x.t()])(weight)


def test_a_lasting_change_of_grad_mode_is_never_captured(recordings):
    with pytest.raises(NotImplementedError, match="grad mode"):
        _cuda_graphs.Replayed(lambda x: (torch.set_grad_enabled(True), [x * 2])[1])(torch.ones(1))
    assert not recordings and not torch.is_grad_enabled()


def test_recordings_hold_only_so_much_memory(recordings):
    replayed = _cuda_graphs.Replayed(lambda x: [x * 2])
    for size in (9000, 50_000, 9001, 9002, 10):
        assert replayed(torch.ones(size))[0].sum() == 2 * size
    assert [len(each.outputs[0]) for each in replayed._recordings.values() if each] == [9000, 9001, 10]


def test_tune_leaves_a_full_device_alone(monkeypatch):
    exporter()
    monkeypatch.setattr(torch.cpu, "mem_get_info", lambda ordinal: (10**8, 10**9), raising=False)
    with pytest.raises(compilehub.CompilehubError, match=r"no room|out of memory"):
        compilehub.tune(mlp().eval(), [(torch.randn(3, 4),)], backend="plain", strict=True)


@pytest.mark.parametrize(
    "waiting", [torch.nonzero, torch.histc, torch.linalg.inv, lambda x: x[x > 0], lambda x: x * x.sum().item()]
)
def test_what_waits_for_the_gpu_is_never_captured(recordings, waiting):
    with pytest.raises(NotImplementedError, match="waits for the GPU"):
        _cuda_graphs.Replayed(lambda x: [waiting(x)])(torch.eye(3))
    assert not recordings


def test_nothing_is_captured_while_another_thread_works(recordings):
    replayed = _cuda_graphs.Replayed(lambda x: [x * 2])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(replayed, torch.ones(1)).result()[0] == 2
        assert replayed(torch.ones(1))[0] == 2 and not recordings


@pytest.mark.slow
def test_inductors_replayed_variant_through_the_hub(recordings):
    model, inputs = mlp().eval(), torch.randn(3, 5, 4)
    compiled = compilehub.compile(model, options={"replay_cuda_graphs": True}, strict=True)
    torch.testing.assert_close([compiled(x) for x in inputs], [model(x) for x in inputs])
    assert recordings and compilehub.report(compiled).graphs[0].verified


@pytest.mark.slow
def test_a_less_precise_library_rounds_its_products_and_returns_float32(tmp_path):
    """torch emulates bfloat16 where the CPU lacks it."""
    model, x = mlp(32, 64, 8).eval(), torch.randn(5, 32)
    aoti.convert(torch.export.export(model, (x,)), [], tmp_path, options={"precision": "bfloat16"})
    (got,) = aoti.load(tmp_path)(x)
    assert got.dtype == torch.float32 and 1e-5 < (got - model(x)).abs().max() < 0.03
