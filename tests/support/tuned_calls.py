"""Tuning a function on a backend that runs the exported program as it is, and counting who answered."""

from exporting import exporter
from torch import nn

import compilehub


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def tuned(model, *calls, **keywords):
    exporter()
    return compilehub.tune(model, list(calls), **{"backend": "plain", "verify": True, **keywords})


def answered(fast):
    return sum(graph.calls for graph in compilehub.report(fast).graphs if graph.backend != "eager")


def uncovered(fast):
    return compilehub.report(fast).graphs[0].uncovered
