"""Compile and then tune all-MiniLM-L6-v2, compare each with eager, and print who served it and how fast."""

import statistics
import timeit
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

import compilehub

NAME = "sentence-transformers/all-MiniLM-L6-v2"


def seconds_per_call(model: torch.nn.Module, inputs: dict[str, Any]) -> float:
    return min(timeit.repeat(lambda: model(**inputs), number=1, repeat=20))


def compare_with_eager(faster: torch.nn.Module, eager: torch.nn.Module, inputs: dict[str, Any]) -> None:
    """Check that both models give the same result, and print the report and the speed-up."""
    got = faster(**inputs)[0]
    want = eager(**inputs)[0]
    torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-4)
    print(compilehub.report(faster))
    speed = statistics.median(seconds_per_call(eager, inputs) / seconds_per_call(faster, inputs) for _ in range(9))
    print(f"It runs at {speed:.2f} times eager's speed, and differs from it by {(got - want).abs().max():.1e}.\n")


tokenizer = AutoTokenizer.from_pretrained(NAME)
inputs = dict(tokenizer(["One line, on any device."], return_tensors="pt"))
model = AutoModel.from_pretrained(NAME).eval()
with torch.no_grad():
    print(f"compilehub.compile({type(model).__name__}); the first call takes a while.", flush=True)
    compare_with_eager(compilehub.compile(model), model, inputs)
    print(f"compilehub.tune({type(model).__name__}); it builds and times each runtime.", flush=True)
    compare_with_eager(compilehub.tune(model, [inputs]), model, inputs)
