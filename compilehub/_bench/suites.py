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
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 8)), torch.randn(1, 64)


def _convnet() -> Workload:
    layers: list[nn.Module] = []
    for inner, outer in ((3, 32), (32, 64), (64, 128)):
        layers += [nn.Conv2d(inner, outer, 3, padding=1, bias=False), nn.BatchNorm2d(outer), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)), torch.randn(4, 3, 64, 64)


class _Block(nn.Module):
    """One block of a transformer's encoder."""

    def __init__(self, width: int = 256, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.out = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width)), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> Any:
        query, key, value = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def _transformer() -> Workload:
    return nn.Sequential(_Block(), _Block()), torch.randn(2, 64, 256)


def _pretrained(name: str, head: str, tokens: int = 0) -> Workload:
    import transformers

    model = getattr(transformers, f"AutoModel{head}").from_pretrained(name)
    if not tokens:
        return model, {"pixel_values": torch.randn(1, 3, 224, 224)}
    model.config.use_cache = False
    ids = torch.randint(1000, 20_000, (1, tokens))
    return model, {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


_SUITES: dict[str, dict[str, Callable[[], Workload]]] = {
    "builtin": {"mlp": _mlp, "convnet": _convnet, "transformer": _transformer},
    "pretrained": {
        "minilm": functools.partial(_pretrained, "sentence-transformers/all-MiniLM-L6-v2", "", 32),
        "distilgpt2": functools.partial(_pretrained, "distilbert/distilgpt2", "ForCausalLM", 64),
        "resnet50": functools.partial(_pretrained, "microsoft/resnet-50", "ForImageClassification"),
        "vit": functools.partial(_pretrained, "google/vit-base-patch16-224", "ForImageClassification"),
    },
}


def load_function(target: str) -> Callable[..., Any]:
    """The function named by "module:function" or "path/to/file.py:function"."""
    home, _, name = target.rpartition(":")
    try:
        function = runpy.run_path(home)[name] if home.endswith(".py") else load_target(target)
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
    made = load_function(suite)()
    named = made if isinstance(made, Mapping) else {suite.rpartition(":")[2]: made}
    for value in named.values() or [None]:
        if not (isinstance(value, tuple | list) and len(value) == 2 and callable(value[0])):
            raise CompilehubError(f"{suite} must return (model, arguments), or a dict of such pairs by name")
    return {str(name): functools.partial(tuple, value) for name, value in named.items()}


def model_names(suite: str) -> list[str]:
    return list(workloads(suite))
