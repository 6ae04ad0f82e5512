"""The probe of AWS's `neuron` backend."""

import importlib
from typing import Any

import torch


def why_unusable(device: Any) -> str | None:
    importlib.import_module("torch_neuronx")
    if not hasattr(torch, "neuron"):
        return "this torch-neuronx is the older, XLA-based one; use the xla device, or Neuron SDK 2.33 or later"
    return None if torch.neuron.is_available() else "torch sees no Neuron device; check the driver with neuron-ls"
