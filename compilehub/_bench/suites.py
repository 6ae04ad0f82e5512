"""The models to measure: two suites of ours, or the user's function."""

import functools
import importlib.util
import os
import runpy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from .._catalog.manifest import load_target
from .._errors import CompilehubError, MissingExtra, unknown

Workload = tuple[Callable[..., Any], Any]  # a model, and its arguments: a tensor, a tuple or a dict


def _mlp() -> Workload:
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 8))
    return model, torch.randn(1, 64)


def _convnet() -> Workload:
    layers: list[nn.Module] = []
    for in_channels, out_channels in ((3, 32), (32, 64), (64, 128)):
        convolution = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(out_channels), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))
    return model, torch.randn(4, 3, 64, 64)


class _EncoderBlock(nn.Module):
    """One block of a transformer's encoder."""

    def __init__(self, width: int = 256, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> Any:
        query, key, value = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query, key, value)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def _transformer() -> Workload:
    return nn.Sequential(_EncoderBlock(), _EncoderBlock()), torch.randn(2, 64, 256)


def _text_model(checkpoint: str, auto_class: str, tokens: int) -> Workload:
    import transformers

    model = getattr(transformers, auto_class).from_pretrained(checkpoint)
    model.config.use_cache = False
    input_ids = torch.randint(1000, 20_000, (1, tokens))
    return model, {"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids)}


def _image_classifier(checkpoint: str) -> Workload:
    import transformers

    model = transformers.AutoModelForImageClassification.from_pretrained(checkpoint)
    return model, {"pixel_values": torch.randn(1, 3, 224, 224)}


_SUITES: dict[str, dict[str, Callable[[], Workload]]] = {
    "builtin": {"mlp": _mlp, "convnet": _convnet, "transformer": _transformer},
    "pretrained": {
        "minilm": functools.partial(_text_model, "sentence-transformers/all-MiniLM-L6-v2", "AutoModel", tokens=32),
        "distilgpt2": functools.partial(_text_model, "distilbert/distilgpt2", "AutoModelForCausalLM", tokens=64),
        "resnet50": functools.partial(_image_classifier, "microsoft/resnet-50"),
        "vit": functools.partial(_image_classifier, "google/vit-base-patch16-224"),
    },
}


def load_function(target: str) -> Callable[..., Any]:
    """The function named by "module:function" or "path/to/file.py:function"."""
    source, _, name = target.rpartition(":")
    try:
        function = runpy.run_path(source)[name] if source.endswith(".py") else load_target(target)
    except (ImportError, AttributeError, KeyError, OSError) as error:
        raise CompilehubError(f"cannot load {target!r} from {os.getcwd()}: {error!r}; write module:function") from None
    return function  # type: ignore[no-any-return]


def workloads(suite: str) -> dict[str, Callable[[], Any]]:
    """A suite's models by name, each as a function that makes the model and its arguments."""
    if suite == "pretrained" and importlib.util.find_spec("transformers") is None:
        raise MissingExtra("the pretrained suite needs transformers: pip install 'compilehub[bench]'")
    if suite in _SUITES:
        return _SUITES[suite]
    if ":" not in suite:
        raise CompilehubError(unknown("suite", suite, [*_SUITES, "module:function"]))
    return _user_workloads(suite)


def _user_workloads(target: str) -> dict[str, Callable[[], Any]]:
    """The models that the user's function returns. A single model takes the function's name."""
    returned = load_function(target)()
    function_name = target.rpartition(":")[2]
    by_name = returned if isinstance(returned, Mapping) else {function_name: returned}
    if not by_name or not all(map(_is_workload, by_name.values())):
        raise CompilehubError(f"{target} must return (model, arguments), or a dict of such pairs by name")
    return {str(name): functools.partial(tuple, workload) for name, workload in by_name.items()}


def _is_workload(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2 and callable(value[0])


def model_names(suite: str) -> list[str]:
    """The names of a suite's models."""
    return list(workloads(suite))
