"""What the hub adds where it has most to do: many small modules, many layers, and splitting a graph."""

import time
from collections.abc import Callable
from typing import Any

import torch
from timed import compare
from torch import nn

import compilehub
from compilehub._bench.suites import workloads

BASIC = ["aten.addmm", "aten.mm", "aten.add", "aten.mul", "aten.view", "aten.t", "aten.transpose", "aten.tanh"]


def first_calls(title: str, compilers: dict[str, Callable[[], Any]], *args: Any, **kwargs: Any) -> None:
    """The least of two first calls of each, taken in turns."""
    best = dict.fromkeys(compilers, float("inf"))
    for name in [*compilers] * 2:
        torch.compiler.reset()
        start = time.perf_counter()
        compilers[name]()(*args, **kwargs)
        best[name] = min(best[name], time.perf_counter() - start)
    first = next(iter(best.values()))
    print(f"{title}: {', '.join(f'{k} {v:.2f} s ({v / first:.2f})' for k, v in best.items())}", flush=True)


def layers(count: int) -> nn.Module:
    return nn.Sequential(*(layer for _ in range(count // 2) for layer in (nn.Linear(8, 8), nn.Tanh()))).eval()


def declaring(name: str, **operators: Any) -> None:
    manifest = {"schema": 2, "compile": lambda graph, inputs: graph.forward, "devices": {"cpu": 0}}
    compilehub.register(name, {**manifest, "operators": operators})


def chain(x: torch.Tensor, count: int) -> torch.Tensor:
    for _ in range(count // 10):
        x = ((((x + 1) * 2).tanh() + x).tanh() * x + 1).tanh().cos().cos()
    return x


with torch.no_grad():
    x, model = torch.randn(1, 8), layers(400)
    ours, torchs = compilehub.compile(model, backend="aot_eager"), torch.compile(model, backend="aot_eager")
    compare("a call of 400 modules", {"torch.compile": lambda: torchs(x), "hub": lambda: ours(x)}, 41)

    model = layers(800)
    both = {"torch.compile": torch.compile, "hub": compilehub.compile}
    first_calls("800 layers", {k: lambda f=f: f(model, backend="aot_eager") for k, f in both.items()}, x)

    declaring("few", supported=BASIC), declaring("all", unsupported=[])
    model, inputs = workloads("pretrained")["distilgpt2"]()
    names = ("aot_eager", "few", "all")
    first_calls("distilgpt2", {n: lambda n=n: compilehub.compile(model.eval(), backend=n) for n in names}, **inputs)
    for count in (1000, 10_000):
        compilers = {n: lambda n=n: compilehub.compile(chain, backend=n, dynamic=False) for n in names[:2]}
        first_calls(f"{count} nodes", compilers, x, count)
