"""A small model, compiled or tuned on a backend whose calls can be counted."""

import torch
from exporting import exporter
from helpers import backend
from torch import nn

import compilehub


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 2)
        self.eval()

    def forward(self, x, scale=1.0):
        return self.layer(x) * scale

    def predict(self, x):
        return self(x).argmax(-1)


def compiled(model):
    backend("plain", devices={"cpu": 90})
    return compilehub.compile(model, strict=True)


def tuned(model):
    exporter()
    return compilehub.tune(model, [(torch.ones(3, 4),)], backend="plain", strict=True)


def backend_calls(model, name="plain"):
    return sum(graph.calls for graph in compilehub.report(model).graphs if graph.backend == name)
