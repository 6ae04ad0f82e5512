import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers import cli, run

from compilehub._cli import run_startup

PROGRAM = """
import sys, torch, neighbor
from torch import nn

@torch.compile(dynamic=False)
def double(x):
    return x * 2

x = torch.ones(2)
wrapped = torch.compile(nn.Linear(2, 2), backend="inductor")
in_place = nn.Sequential(nn.Linear(2, 2))
in_place.compile()
double(x)
wrapped(x)
in_place(x)
assert torch.cond(x.sum() > 0, lambda x: x + 1, lambda x: x - 1, (x,))[0] == 2
import copy, pickle
assert torch.equal(pickle.loads(pickle.dumps(copy.deepcopy(wrapped))).weight, wrapped.weight)
assert b"compilehub" not in pickle.dumps(in_place) and "forward" not in vars(in_place)

class State:
    pass

import atexit
atexit.register(lambda: print("saved", bool(pickle.dumps(State()))))
print(__name__, sys.argv[1:], list(wrapped.state_dict()))
sys.exit(3)
"""


@pytest.mark.parametrize("form", [["train.py"], ["-m", "train"]], ids=["script", "module"])
@pytest.mark.slow
def test_an_unmodified_program(tmp_path, form):
    (tmp_path / "train.py").write_text(PROGRAM)
    (tmp_path / "neighbor.py").touch()
    flags = ["--backend", "aot_eager", "--report", "report.json"]
    output = run("-m", "compilehub", "run", *flags, *form, "--report", "-m", "--", "x y", cwd=tmp_path, status=3)
    assert "__main__ ['--report', '-m', '--', 'x y'] ['_orig_mod.weight', '_orig_mod.bias']" in output
    assert "saved True" in output
    report = json.loads((tmp_path / "report.json").read_text())
    assert [graph["backend"] for graph in report["graphs"]] == ["aot_eager"] * 3


def test_a_programs_error_is_its_own_and_the_report_still_prints(tmp_path):
    (tmp_path / "broken.py").write_text("open('absent.txt')")
    output = run("-m", "compilehub", "run", tmp_path / "broken.py", status=1)
    assert "FileNotFoundError" in output
    assert "runpy" not in output
    assert "no graph has run" in output


@pytest.mark.parametrize("arguments", [[], ["absent.py"], ["-m", "absent"], ["--backend", "inducter", __file__]])
def test_bad_usage(arguments, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    assert cli("run", *arguments, status=2).err.startswith("compilehub: error: ")


WITH_WORKERS = """
import multiprocessing, signal, subprocess, sys, torch

class Decoder(torch.nn.Linear):
    def generate(self, x):
        return self(x)

def work(*rank):
    torch.compile(torch.nn.Linear(4, 2))(torch.ones(3, 4))

if sys.argv[1:] == ["worker"]:
    work()
elif __name__ == "__main__":
    (forked := multiprocessing.get_context("fork").Process(target=work)).start()
    forked.join()
    torch.multiprocessing.spawn(work, nprocs=1)
    subprocess.run([sys.executable, __file__, "worker"], check=True)
    work()
    torch.compile(Decoder(2, 2)).generate(torch.ones(2))
    signal.raise_signal(signal.SIGTERM)
"""


@pytest.mark.slow
def test_workers_a_bypass_and_sigterm(tmp_path):
    (tmp_path / "train.py").write_text(WITH_WORKERS)
    command = [sys.executable, "-m", "compilehub", "run", "--backend", "aot_eager", "--report", "out.json", "train.py"]
    assert subprocess.run(command, cwd=tmp_path).returncode == -signal.SIGTERM
    report = json.loads((tmp_path / "out.json").read_text())
    assert [(each["backend"], each["calls"]) for each in report["graphs"]] == [("aot_eager", 1)] * 4
    assert sum("[worker" in each["frame"] for each in report["graphs"]) == 3
    assert "Decoder.generate ran uncompiled" in report["notes"][0]


def test_a_worker_may_look_for_torch_before_it_imports_it(tmp_path):
    shutil.copy(run_startup.__file__, tmp_path / "sitecustomize.py")
    (tmp_path / "torch.py").write_text("def compile(): pass")
    code = "import importlib.util; importlib.util.find_spec('torch'); import torch; torch.compile.__wrapped__"
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "PYTHONPATH": str(tmp_path)}, check=True)
