"""The first checks: one tiny graph, and small whole models, which other checks use too."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .checks import check
from .context import CheckContext


class Decoder(nn.Module):
    """One layer of a causal transformer."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(30, 16)
        self.norm = nn.LayerNorm(16)
        self.project = nn.Linear(16, 48)
        self.head = nn.Linear(16, 30)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        query, key, value = self.project(self.norm(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.head(F.gelu(x + attended.transpose(1, 2).flatten(2)))  # type: ignore[no-any-return]


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4))


def convnet() -> nn.Module:
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 5))


@check()
def first_graph(context: CheckContext) -> None:
    context.compare(lambda x, y: (x + y).relu() * 2, [context.floats((4, 8), (4, 8)) for _ in range(3)])


@check()
def small_models(context: CheckContext) -> None:
    context.compare(context.place(Decoder()), [[torch.randint(30, (2, 7))] for _ in range(2)])
    context.compare(context.place(convnet().eval()), [context.floats((2, 3, 12, 10)) for _ in range(2)])
