"""A backend with `[export]`, as a third party would write one."""

import time
from types import SimpleNamespace

import torch
from torch import nn

import compilehub
from compilehub._catalog import registry


class Build:
    def __init__(self, program, edit=list, delay=0):
        self.program, self.module, self.edit, self.delay = program, program.module(), edit, delay

    def __call__(self, *tensors):
        time.sleep(self.delay)
        return self.edit(self.module(*tensors))

    def save(self, folder):
        torch.export.save(self.program, folder / "program.pt2")


def exporter(name="plain", edit=list, delay=0, **manifest):
    """Register one, in place of the bundled ones. A variant's `noise` is added to its outputs, and makes it quick."""
    seen = SimpleNamespace(builds=0, examples=[])

    def build(program, examples, options=None):
        seen.builds, seen.examples = seen.builds + 1, examples
        return Build(program, lambda ys: [y + options["noise"] for y in ys]) if options else Build(program, edit, delay)

    def load(folder):
        return Build(torch.export.load(folder / "program.pt2"), edit)

    for bundled in ("inductor", "onnxruntime", "openvino", "tvm_relax", "iree", "executorch"):
        registry._registered[bundled] = registry.undeclared(bundled)
    compilehub.register(
        name, {"schema": 2, "devices": {"cpu": 0}, "export": {"build": build, "load": load}, **manifest}
    )
    return seen


class _Pause(nn.Module):
    def forward(self, x):
        time.sleep(0.008)
        return x


def slow_mlp():
    """A model that eager is slow at, and whose export is not."""
    return nn.Sequential(nn.Linear(4, 8), _Pause(), nn.Linear(8, 2)).eval()
