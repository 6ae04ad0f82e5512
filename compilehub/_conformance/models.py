"""Checks of small whole models."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .harness import Bench, check


class Decoder(nn.Module):
    """One layer of a causal transformer."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.norm = nn.Embedding(30, 16), nn.LayerNorm(16)
        self.project, self.head = nn.Linear(16, 48), nn.Linear(16, 30)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        query, key, value = self.project(self.norm(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.head(F.gelu(x + attended.transpose(1, 2).flatten(2)))  # type: ignore[no-any-return]


def convnet() -> nn.Module:
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 5))


@check()
def small_models(bench: Bench) -> None:
    bench.compare(bench.place(Decoder()), [[torch.randint(30, (2, 7))] for _ in range(2)])
    bench.compare(bench.place(convnet().eval()), [bench.floats((2, 3, 12, 10)) for _ in range(2)])
