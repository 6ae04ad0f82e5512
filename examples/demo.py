"""Compile all-MiniLM-L6-v2, compare it with eager, and print who served it."""

from typing import Any

import torch

import compilehub

NAME = "sentence-transformers/all-MiniLM-L6-v2"


def load() -> tuple[torch.nn.Module, dict[str, Any]]:
    try:
        from transformers import AutoModel, AutoTokenizer

        tokens = AutoTokenizer.from_pretrained(NAME)(["One line, on any device."], return_tensors="pt")
        return AutoModel.from_pretrained(NAME), dict(tokens)
    except Exception as error:
        print(f"{NAME} cannot be loaded without the network ({type(error).__name__}); using a small built-in model.")
        return torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), {"src": torch.randn(1, 8, 64)}


model, inputs = load()
compiled = compilehub.compile(model.eval())
print(f"Compiling {type(model).__name__}; the first call takes a while.", flush=True)
with torch.no_grad():
    got, want = compiled(**inputs)[0], model(**inputs)[0]
torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-4)
print(f"The result is eager's: the largest difference is {(got - want).abs().max():.1e}.\n")
print(compilehub.report(compiled))
