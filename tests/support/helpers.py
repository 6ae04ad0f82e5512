import contextlib
import importlib
import io
import itertools
import os
import socket
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import compilehub
from compilehub._catalog import registry
from compilehub._cli import main

TESTS = Path(__file__).parent.parent
ROOT = TESTS.parent


def mlp(*widths):
    widths = widths or (4, 8, 2)
    return nn.Sequential(nn.Linear(*widths[:2]), nn.Tanh(), nn.Linear(*widths[1:]))


def gate(x):
    return x.sigmoid() * x + 1


def backend(name, around=None, *, devices=None, **manifest):
    """Register a backend that runs the graph through `around(run, *args)`, and count what it does."""
    seen = SimpleNamespace(builds=0, runs=0, keywords=None)

    def compile_graph(graph, example_inputs, **keywords):
        seen.builds, seen.keywords = seen.builds + 1, keywords

        def run(*args):
            seen.runs += 1
            return around(graph.forward, *args) if around else graph.forward(*args)

        return run

    compilehub.register(name, {"schema": 1, "compile": compile_graph, "devices": devices or {"cpu": 0}, **manifest})
    return seen


def fail(*args, **kwargs):
    raise RuntimeError("planted fault")


def fails_on(call, when="before"):
    count = itertools.count(1)

    def around(run, *args):
        is_due = next(count) == call
        outputs = fail() if is_due and when == "before" else run(*args)
        return fail() if is_due else outputs

    return around


def off_by_one(run, *args):
    return [value + 1 for value in run(*args)]


def served(compiled=None):
    """Who serves each graph. A backend that has declined every call is not named."""
    graphs = compilehub.report(compiled).graphs
    return ["nobody" if graph.uncovered.get("declined") and not graph.calls else graph.backend for graph in graphs]


def outcomes(compiled, graph=0):
    return [(attempt.backend, attempt.outcome) for attempt in compilehub.report(compiled).graphs[graph].attempts]


def codes(compiled, graph=0):
    return [(attempt.backend, attempt.code) for attempt in compilehub.report(compiled).graphs[graph].attempts]


def falls_back(match=None):
    return pytest.warns(compilehub.FallbackWarning, match=match)


def needs(name):
    reason = registry.backends()[name].why_unusable()
    return pytest.mark.skipif(bool(reason), reason=str(reason))


def same_gradients(model, plain, **tolerances):
    torch.testing.assert_close(*([p.grad for p in each.parameters()] for each in (model, plain)), **tolerances)


def run(*command, status=0, env=None, cwd=None, timeout=500):
    """Python in a child process. Returns all that it printed."""
    environment = {**os.environ, **(env or {})}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [environment.get("PYTHONPATH"), str(TESTS / "support")]))
    done = subprocess.run(
        [sys.executable, *map(str, command)], env=environment, cwd=cwd, timeout=timeout, capture_output=True, text=True
    )
    assert done.returncode == status, (done.stdout + done.stderr)[-12000:]
    return done.stdout + done.stderr


def python(code, **keywords):
    return run("-c", textwrap.dedent(code), **keywords)


def torchrun(*command, **keywords):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return run(*launcher, *command, **keywords)


def cli(*arguments, status=0):
    """The command, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main(list(map(str, arguments)))
    assert code == status, out.getvalue() + err.getvalue()
    return SimpleNamespace(out=out.getvalue(), err=err.getvalue())


def install(site, project, files, entry_points="", version="1.0"):
    """Lay a distribution out as an installer does."""
    info = f"{project.replace('-', '_')}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n"
    for name, content in {**files, f"{info}/METADATA": metadata, f"{info}/entry_points.txt": entry_points}.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    importlib.invalidate_caches()
    registry._installed.cache_clear()
