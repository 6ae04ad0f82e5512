import gc
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import backend, fail, gate, mlp, needs, served

import compilehub
from compilehub._dynamo.supervisor import Supervisor
from compilehub._search import store


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("name", ["acme", "inductor", pytest.param("openvino", marks=needs("openvino"))])
def test_eight_threads_make_their_first_call_at_once(name):
    backend("broken", fail)
    backend("acme")
    model = mlp()
    start = threading.Barrier(8)
    compiled = compilehub.compile(model, backend=["broken", name])

    @torch.no_grad()
    def call(x):
        start.wait()
        return [compiled(x) for _ in range(5)], [model(x)] * 5

    with ThreadPoolExecutor(8) as pool:
        for got, want in pool.map(call, torch.randn(8, 3, 4).unbind()):
            torch.testing.assert_close(got, want)
    assert served(compiled) == [name]


@pytest.mark.parametrize("moment", ["before it asks for a graph", "before the other's graph is added"])
def test_a_thread_that_is_held_up_compiles_no_second_graph(moment, monkeypatch):
    """Dynamo looks a graph up, and adds one, outside its lock. Here one thread is stopped in each of those gaps."""
    seen = backend("acme")
    supervise = Supervisor.__call__
    has_looked = threading.Event()
    has_traced = threading.Event()
    has_ended = threading.Event()

    def held_up(supervisor, frame):
        if threading.current_thread() is not threading.main_thread():
            has_looked.set()
            (has_ended if moment == "before it asks for a graph" else has_traced).wait(60)
            return supervise(supervisor, frame)
        answer = supervise(supervisor, frame)
        has_traced.set()
        time.sleep(0.2)
        return answer

    monkeypatch.setattr(Supervisor, "__call__", held_up)
    compiled = compilehub.compile(gate, backend="acme")
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(compiled, torch.ones(3))
        has_looked.wait(60)
        compiled(torch.ones(3))
        has_ended.set()
        other.result()
    assert seen.builds == 1
    assert [graph.calls for graph in compilehub.report(compiled).graphs] == [2]


@pytest.mark.parametrize(("count", "keywords"), [(500, {}), (500, {"inplace": True}), (30, {"frozen": True})])
@torch.no_grad()
@pytest.mark.slow
def test_dropped_models_are_freed(count, keywords):
    backend("acme", weights="either")
    weights = []
    objects = []
    for number in range(count):
        model = mlp()
        compiled = compilehub.compile(model, backend="acme", strict=True, **keywords)
        compiled(torch.ones(4))
        assert served(compiled) == ["acme"]
        weights.append(torch.multiprocessing.reductions.StorageWeakRef(model[0].weight.untyped_storage()))
        if number in (count // 2, count - 1):
            gc.collect()
            gc.collect()
            objects.append(len(gc.get_objects()))
    assert sum(not weight.expired() for weight in weights) <= 2
    if not keywords.get("frozen"):  # Dynamo keeps a little of each compile
        assert objects[1] - objects[0] < 4 * count


def test_ctrl_c_during_a_compile_demotes_nobody():
    interrupts = [KeyboardInterrupt()]

    def build(graph, inputs):
        if interrupts:
            raise interrupts.pop()
        return graph.forward

    backend("acme", compile=build)
    compiled = compilehub.compile(gate, backend="acme")
    x = torch.randn(3)
    with pytest.raises(KeyboardInterrupt):
        compiled(x)
    torch.testing.assert_close(compiled(x), gate(x))
    assert served(compiled) == ["acme"]


WRITER = """
from compilehub._catalog.plan import Candidate
from compilehub._records.evaluation import Evaluation
from compilehub._search.store import save
for count in range(10**9):
    save({"key": 1}, "frame", [Evaluation(Candidate("acme"), "served", "x" * 100_000)], 300)
    if count == 20:
        print(flush=True)
"""


@pytest.mark.filterwarnings("error")
def test_writers_that_race_and_are_killed_leave_a_whole_decision():
    writers = [subprocess.Popen([sys.executable, "-c", WRITER], stdout=subprocess.PIPE) for _ in range(3)]
    try:
        for writer in writers:
            writer.stdout.readline()
        assert all(store.read(store.files()[0]) for _ in range(100))
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    assert store.read(store.files()[0])["standings"][0]["backend"] == "acme"
    assert len(store.files()) == 1
