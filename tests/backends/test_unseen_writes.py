"""Writes to a weight that leave its copy-on-write bit set. The CPU stands in for a GPU."""

import gc

import numpy as np
import pytest
import torch
from helpers import served

import compilehub
from compilehub import _torch
from compilehub._graphs import gpu_writes
from compilehub._graphs.weights import WeightWatcher, borrowed


@pytest.fixture
def as_gpu(monkeypatch):
    monkeypatch.setattr(gpu_writes, "_GPUS", ("cpu",))


@pytest.fixture
def graph_class(monkeypatch, as_gpu):
    """A stand-in for torch's CUDA graph, whose replay calls a function."""

    class Graph:
        def __init__(self, work):
            self.work = work

        def replay(self):
            self.work()

    gpu_writes._watch_writers()
    monkeypatch.setattr(torch._C, "_CUDAGraph", Graph, raising=False)
    _torch.call_after_replays(gpu_writes._note_replay)
    return Graph


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_write_by_address_is_noticed_by_samples(as_gpu, dtype):
    tensors = [torch.randn(size).to(dtype) for size in (0, 1, 4096)]
    watchers = [WeightWatcher(tensors) for _ in range(2)]
    unseen = borrowed(tensors[2], keep_alive=True)
    for factor, is_same in ((1, True), (1, True), (2, False), (0.5, True), (1.01, False)):
        unseen.mul_(factor)
        assert [watcher.unchanged(tensors) for watcher in watchers] == [is_same] * 2


def test_a_write_by_address_is_noticed_by_its_version(as_gpu):
    table = torch.randn(5000, 8)
    watcher = WeightWatcher([table])
    assert watcher.unchanged([table])
    borrowed(table, keep_alive=True)[1] += 1
    torch.autograd.graph.increment_version(table)
    assert not watcher.unchanged([table])


@pytest.mark.parametrize(
    "write",
    [
        lambda table: table[1, 3].add_(1),
        lambda table: table[-1, -1].add_(1),
        lambda table: table[1:3].neg_(),
        lambda table: table[1:3].copy_(table[1:3].flip(0)),
    ],
)
def test_a_replay_that_changes_a_few_elements_is_noticed(graph_class, write):
    table = torch.randn(5000, 8)
    watcher = WeightWatcher([table])
    graph_class(lambda: None).replay()
    assert watcher.unchanged([table])
    graph_class(lambda: write(borrowed(table, keep_alive=True))).replay()
    assert not watcher.unchanged([table])


def test_a_replay_that_keeps_weights_causes_no_sums(graph_class, monkeypatch):
    table, graph = torch.randn(50, 8), graph_class(lambda: None)
    watcher = WeightWatcher([table])
    assert watcher.unchanged([table])
    monkeypatch.delattr(gpu_writes, "_sums")
    graph.compilehub_keeps_weights = True
    graph.replay()
    assert watcher.unchanged([table])


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_a_foreach_kernel_that_does_not_ask_for_memory_is_noticed(as_gpu):
    def add_by_address(tensors, number):
        borrowed(tensors[0], keep_alive=True).add_(number)

    table = torch.nn.Parameter(torch.randn(5000, 8))
    watcher = WeightWatcher([table])
    assert watcher.unchanged([table])
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_foreach_add_.Scalar", add_by_address, "CPU")
        torch._foreach_add_([table.data[1]], 1)
    assert not watcher.unchanged([table])


@pytest.mark.parametrize("keywords", [{"foreach": True}, {"fused": True}])
def test_optimizers_work_as_before_once_their_kernels_ask(as_gpu, keywords):
    WeightWatcher([torch.ones(1)])
    weights = [torch.nn.Parameter(torch.ones(3)) for _ in range(3)]
    for weight in weights:
        weight.grad = torch.arange(3.0)
    torch.optim.Adam(weights[:1], foreach=False).step()
    torch.optim.Adam(weights[1:2], **keywords).step()
    step = compilehub.compile(torch.optim.Adam(weights[2:], foreach=True).step, backend="aot_eager")
    step()
    torch.testing.assert_close(weights[1:], weights[:1] * 2)
    assert "aot_eager" in served()


@pytest.mark.parametrize("is_made_first", [True, False])
@pytest.mark.parametrize("kind", [torch.nn.Parameter, torch.clone])
def test_a_write_through_dlpack_is_noticed(is_made_first, kind):
    weight = kind(torch.randn(100))

    def export():
        return torch.from_dlpack(weight.detach() if weight.requires_grad else weight)

    view = export() if is_made_first else None
    watcher = WeightWatcher([weight])
    view = view if is_made_first else export()
    assert watcher.unchanged([weight]) and watcher.unchanged([weight])
    view[3] += 1
    assert not watcher.unchanged([weight])


def test_a_weight_is_not_read_again_for_a_state_dict_a_live_graph_or_a_dead_view():
    layer = torch.nn.Linear(4, 4)
    np.from_dlpack(layer.weight.detach())
    gc.collect()
    held = layer.state_dict(), layer(torch.ones(1, 4, requires_grad=True))
    WeightWatcher([layer.weight, layer.bias])
    assert held and _torch.is_copy_on_write(layer.weight) and _torch.is_copy_on_write(layer.bias)


def test_a_buffer_is_not_read_again_for_being_a_view_or_having_one():
    view, base = torch.ones(4).view(2, 2), torch.ones(2, 2)
    held = base[0], torch.nn.functional.linear(torch.ones(1, 2, requires_grad=True), base)
    WeightWatcher([view, base])
    assert held and _torch.is_copy_on_write(view) and _torch.is_copy_on_write(base)


def test_a_watched_weight_can_be_swapped():
    layer = torch.nn.Linear(4, 4)
    held = layer.state_dict()
    watcher = WeightWatcher([layer.bias])
    torch.utils.swap_tensors(layer.bias, torch.nn.Parameter(held["bias"] + 1))
    assert not watcher.unchanged([layer.bias])


def test_a_conjugate_view_is_another_weight():
    weight = torch.randn(3, dtype=torch.complex64)
    assert not WeightWatcher([weight]).has_contents_of([weight.conj()])


@pytest.mark.parametrize(
    "resize",
    [
        lambda weight: weight.resize_(40),
        lambda weight: weight.data.resize_as_(torch.ones(40)),
        lambda weight: weight.set_(weight.untyped_storage(), 0, (40,)),
        lambda weight: weight.untyped_storage().resize_(0).resize_(16),
    ],
)
def test_a_watched_weight_can_be_resized_and_written_to(resize):
    weight = torch.zeros(4)
    watcher = WeightWatcher([weight])
    resize(weight)
    assert weight.fill_(2).mean() == 2 and not watcher.unchanged([weight])


def test_a_weight_that_grew_past_the_hooks_is_writable_after_the_next_call():
    weight = torch.zeros(4)
    watcher = WeightWatcher([weight])
    torch.ops.aten.resize_(weight, [40])
    assert not watcher.unchanged([weight])
    assert weight.fill_(2).mean() == 2


def test_a_subclass_is_handed_torchs_own_resize():
    class Recording(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            return function

    WeightWatcher([torch.ones(1)])
    assert torch.ones(1).as_subclass(Recording).resize_(2) is torch._C.TensorBase.resize_


def test_an_empty_watched_buffer_can_take_a_result():
    buffer = torch.empty(0)
    watcher = WeightWatcher([buffer])
    assert watcher.unchanged([buffer])
    torch.arange(3.0, out=buffer)
    assert buffer.add_(1).tolist() == [1, 2, 3] and not watcher.has_contents_of([buffer])


@pytest.mark.skipif(torch.__version__ < "2.13", reason="older releases do not have the bug")
def test_torch_still_needs_the_hook_on_resizes():
    assert _torch.resize_breaks_marked_storage()


def test_a_resize_is_compiled_as_before_it_was_hooked():
    def refill(x):
        size = x.untyped_storage().size()
        x.untyped_storage().resize_(0)
        x.untyped_storage().resize_(size)
        return x.new_empty(0).resize_(3).fill_(1) * 2

    WeightWatcher([torch.ones(1)])
    assert compilehub.compile(refill, backend="eager")(torch.ones(2)).tolist() == [2, 2, 2]


def mapped(tensor, folder):
    torch.save(tensor, folder / "weight.pt")
    return torch.load(folder / "weight.pt", mmap=True)


@pytest.mark.parametrize("is_base_written", [False, True])
def test_a_view_of_a_checkpoint_is_marked_and_still_shares_memory_with_its_base(is_base_written, tmp_path):
    base = mapped(torch.arange(6.0), tmp_path)
    view = base[2:]
    watcher = WeightWatcher([view])
    assert watcher.unchanged([view]) and _torch.is_copy_on_write(view)
    (base if is_base_written else view)[-1] = 9
    assert not watcher.unchanged([view])
    assert base.tolist() == [0, 1, 2, 3, 4, 9] and view.tolist() == [2, 3, 4, 9]


@pytest.mark.parametrize("export", [torch.Tensor.numpy, torch.from_dlpack])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_write_through_an_export_of_a_views_base_is_noticed(export, is_mapped, tmp_path):
    base = mapped(torch.zeros(6), tmp_path) if is_mapped else torch.zeros(6)
    view, exported = base[2:], export(base)
    watcher = WeightWatcher([view])
    assert watcher.unchanged([view]) and watcher.unchanged([view])
    exported[-1] = 9
    assert view[-1] == 9 and not watcher.unchanged([view])


def test_a_conjugate_weight_from_a_checkpoint_keeps_its_values(tmp_path):
    weight = mapped(torch.tensor([1 + 2j]).conj(), tmp_path)
    assert WeightWatcher([weight]).unchanged([weight])
    assert weight.item() == 1 - 2j


def test_a_weight_in_a_numpy_memmap_stays_there(tmp_path):
    np.save(tmp_path / "weight.npy", np.zeros(6, np.float32))
    array = np.load(tmp_path / "weight.npy", mmap_mode="c")
    weight = torch.from_numpy(array)
    watcher = WeightWatcher([weight])
    assert watcher.unchanged([weight])
    array[0] = 9
    assert weight[0] == 9 and not watcher.unchanged([weight])


@pytest.mark.parametrize("start", [0, 2])
def test_a_mapped_weight_keeps_sharing_memory_with_a_tensor_on_another_storage(start, tmp_path):
    (tmp_path / "file").write_bytes(bytes(64))
    file = torch.UntypedStorage.from_file(str(tmp_path / "file"), nbytes=64)
    weight, other, neighbor = (torch.empty(0).set_(file[4 * a : 4 * b]) for a, b in [(0, 4), (start, 6), (6, 8)])
    watcher = WeightWatcher([weight, neighbor])
    assert watcher.unchanged([weight, neighbor])
    assert _torch.is_copy_on_write(neighbor)
    other.fill_(9)
    assert weight[-1] == 9
    assert not watcher.unchanged([weight, neighbor])


def test_a_mapped_weight_keeps_a_storage_that_the_user_holds(tmp_path):
    weight = mapped(torch.zeros(4), tmp_path)
    storage = weight.untyped_storage()
    watcher = WeightWatcher([weight])
    assert watcher.unchanged([weight])
    storage.copy_(torch.ones(4).untyped_storage())
    assert weight.tolist() == [1] * 4
    assert not watcher.unchanged([weight])
