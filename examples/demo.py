"""Compile and then tune all-MiniLM-L6-v2, compare each with eager, and print who served it and how fast."""

import statistics
import timeit
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

import compilehub

NAME = "sentence-transformers/all-MiniLM-L6-v2"


def load() -> tuple[torch.nn.Module, dict[str, Any]]:
    tokens = AutoTokenizer.from_pretrained(NAME)(["One line, on any device."], return_tensors="pt")
    return AutoModel.from_pretrained(NAME), dict(tokens)


def show(faster: torch.nn.Module) -> None:
    got, want = faster(**inputs)[0], model(**inputs)[0]
    torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-4)
    print(compilehub.report(faster))
    speed = statistics.median(seconds(model) / seconds(faster) for _ in range(9))
    print(f"It runs at {speed:.2f} times eager's speed, and differs from it by {(got - want).abs().max():.1e}.\n")


def seconds(each: torch.nn.Module) -> float:
    return min(timeit.repeat(lambda: each(**inputs), number=1, repeat=20))


model, inputs = load()
with torch.no_grad():
    print(f"compilehub.compile({type(model).__name__}); the first call takes a while.", flush=True)
    show(compilehub.compile(model.eval()))
    print(f"compilehub.tune({type(model).__name__}); it builds and times each runtime.", flush=True)
    show(compilehub.tune(model, [inputs]))
