"""The hub's overhead where it has most to do: many small modules, many layers, and splitting a graph."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from timed import compare
from torch import nn

import compilehub
from compilehub._bench.suites import workloads

BASIC_OPS = ["aten.addmm", "aten.mm", "aten.add", "aten.mul", "aten.view", "aten.t", "aten.transpose", "aten.tanh"]


def compare_first_calls(title: str, compilers: dict[str, Callable[[], Any]], *args: Any, **kwargs: Any) -> None:
    """Print the time that each takes to compile and make a first call: the better of two tries, taken in turns."""
    best = dict.fromkeys(compilers, float("inf"))
    for _ in range(2):
        for name, compile_model in compilers.items():
            torch.compiler.reset()
            start = time.perf_counter()
            compile_model()(*args, **kwargs)
            best[name] = min(best[name], time.perf_counter() - start)
    first = next(iter(best.values()))
    cells = [f"{name} {seconds:.2f} s ({seconds / first:.2f})" for name, seconds in best.items()]
    print(f"{title}: {', '.join(cells)}", flush=True)


def deep_mlp(layer_count: int) -> nn.Module:
    model = nn.Sequential()
    for _ in range(layer_count // 2):
        model.extend([nn.Linear(8, 8), nn.Tanh()])
    return model.eval()


def register_passthrough(name: str, **operators: list[str]) -> None:
    """Register a backend that declares `operators` and compiles nothing, so that only the splitting is timed."""
    manifest = {"schema": 2, "compile": lambda graph, inputs: graph.forward, "devices": {"cpu": 0}}
    compilehub.register(name, {**manifest, "operators": operators})


def pointwise_chain(x: torch.Tensor, node_count: int) -> torch.Tensor:
    """A graph in which eight basic operators alternate with two others."""
    for _ in range(node_count // 10):
        y = ((x + 1) * 2).tanh()
        y = (y + x).tanh()
        y = (y * x + 1).tanh()
        x = y.cos().cos()
    return x


def many_modules() -> None:
    x = torch.randn(1, 8)
    model = deep_mlp(400)
    by_hub = compilehub.compile(model, backend="aot_eager")
    by_torch = torch.compile(model, backend="aot_eager")
    compare("a call of 400 modules", {"torch.compile": lambda: by_torch(x), "hub": lambda: by_hub(x)}, rounds=41)


def many_layers() -> None:
    model = deep_mlp(800)
    compilers = {
        "torch.compile": partial(torch.compile, model, backend="aot_eager"),
        "hub": partial(compilehub.compile, model, backend="aot_eager"),
    }
    compare_first_calls("800 layers", compilers, torch.randn(1, 8))


def splitting() -> None:
    register_passthrough("few", supported=BASIC_OPS)
    register_passthrough("all", unsupported=[])
    model, inputs = workloads("pretrained")["distilgpt2"]()
    model.eval()
    compilers = {name: partial(compilehub.compile, model, backend=name) for name in ("aot_eager", "few", "all")}
    compare_first_calls("distilgpt2", compilers, **inputs)

    compile_chain = partial(compilehub.compile, pointwise_chain, dynamic=False)
    compilers = {name: partial(compile_chain, backend=name) for name in ("aot_eager", "few")}
    for node_count in (1000, 10_000):
        compare_first_calls(f"{node_count} nodes", compilers, torch.randn(1, 8), node_count)


if __name__ == "__main__":
    with torch.no_grad():
        many_modules()
        many_layers()
        splitting()
