"""The worker process, and the cache of builds."""

import os
import subprocess
import sys
import textwrap
import time

import psutil
import pytest
import torch
from helpers import cli, falls_back, install, mlp, python, run

import compilehub
from compilehub._search import build_cache

pytest.importorskip("onnxruntime")
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inference")]

SERVICE = """
    import logging, os, sys, torch, compilehub
    print("the script has started", flush=True)
    logging.basicConfig(level=logging.INFO)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)

    class Net(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x).tanh()

    model, x = Net(4, 2).eval(), torch.randn(3, 4)
    tuned = compilehub.tune(model, backend="onnxruntime", strict=True)

    def serve():
        tuned(x)
        compilehub.warmup(tuned)
        torch.testing.assert_close(tuned(x), model(x))
        assert compilehub.report(tuned).graphs[0].calls == 1
"""


def script(folder, ending):
    path = folder / "service.py"
    path.write_text(textwrap.dedent(SERVICE) + textwrap.dedent(ending))
    return path


def test_a_preforked_server_with_no_main_guard_builds_once_and_leaves_nothing(tmp_path):
    ending = """
        child = os.fork()
        serve()
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if child else 0)
    """
    (temporary := tmp_path / "temporary").mkdir()
    printed = run(script(tmp_path, ending), env={"TMPDIR": str(temporary)})
    assert [printed.count(text) for text in ("has started", "building onnxruntime", "a cached build")] == [1, 1, 1]
    assert not list(temporary.glob("*compilehub*"))

    (entry,) = build_cache.entries()
    assert not any(path.stat().st_mode & 0o077 for path in (entry.parent, entry, *entry.rglob("*")))
    assert "onnxruntime" in cli("cache").out
    cli("cache", "clear")
    assert not build_cache.entries()


def test_a_worker_does_not_outlive_a_killed_parent(tmp_path):
    parent = psutil.Popen([sys.executable, script(tmp_path, "serve()")], stderr=subprocess.PIPE, text=True)
    next(line for line in parent.stderr if "exporting" in line)
    (worker,) = parent.children()
    assert worker.nice() > os.nice(0)
    parent.kill()
    parent.communicate()
    deadline = time.monotonic() + 30
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if worker.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(worker.pid)
            time.sleep(0.1)


def test_a_compilers_crash_costs_only_its_turn(site):
    manifest = 'schema = 3\ndevices = {cpu = 0}\nexport = {build = "crashy:end", load = "crashy:end"}'
    files = {"crashy/__init__.py": "import os\ndef end(*args):\n    os.abort()", "crashy/crashy.toml": manifest}
    install(site, "crashy", files, "[compilehub.backends]\ncrashy = crashy\n")
    with falls_back("SIGABRT"):
        tuned = compilehub.tune(mlp().eval(), [(torch.randn(3, 4),)], backend=["crashy", "onnxruntime"])
    tuned(torch.randn(2, 4))
    assert [(graph.backend, graph.calls) for graph in compilehub.report(tuned).graphs] == [("onnxruntime", 1)]


def test_the_cache_keeps_to_its_limit_and_tells_weights_apart(monkeypatch):
    def tune_another():
        model, x = mlp().eval(), torch.randn(3, 4)
        torch.testing.assert_close(compilehub.tune(model, [(x,)], backend="onnxruntime", strict=True)(x), model(x))

    tune_another()
    (first,) = build_cache.entries()
    monkeypatch.setenv("COMPILEHUB_CACHE_GIGABYTES", str(1.5 * build_cache.size_of(first) / 1e9))
    tune_another()
    assert len(build_cache.entries()) == 1 and not first.exists()


def test_a_library_in_a_builds_folder_survives_the_release_of_memory():
    python("""
        import shutil
        from compilehub._util.memory import release_memory
        from compilehub._util.scratch import Scratch
        import importlib.util, psutil._psutil_linux as original

        folder = Scratch()
        spec = importlib.util.spec_from_file_location(original.__name__, shutil.copy(original.__file__, folder.path))
        library = importlib.util.module_from_spec(spec)
        release_memory()
        assert library.users() == original.users()
    """)


def test_a_model_with_a_librarys_closures_is_the_same_in_the_worker():
    # A parametrization is a closure of torch's, and reads the globals that torch's other functions read.
    model = torch.nn.Sequential(torch.nn.utils.parametrizations.weight_norm(torch.nn.Conv1d(2, 2, 3))).eval()
    x = torch.randn(2, 2, 8)
    tuned = compilehub.tune(model, backend="onnxruntime", strict=True)
    tuned(x)
    compilehub.warmup(tuned)
    torch.testing.assert_close(tuned(x), model(x))
    (graph,) = compilehub.report(tuned).graphs
    assert (graph.backend, graph.calls) == ("onnxruntime", 1)
