"""Checks of the op families that real models use. A result's key names the op, so a failure does too."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .harness import Bench, check

Named = dict[str, Any]


FAMILIES: dict[str, tuple[Callable[..., Named], tuple[tuple[int, ...], ...]]] = {}


def family(*shapes: tuple[int, ...]) -> Callable[[Any], Any]:
    """A check that calls the function twice, on random floats of these shapes."""

    def add(function: Any) -> Any:
        check(name=function.__name__)(lambda bench: bench.compare(function, [bench.floats(*shapes) for _ in range(2)]))
        FAMILIES[function.__name__] = function, shapes
        return function

    return add


@family((5, 19))
def unary_ops(x: Tensor) -> Named:
    positive, halves = x.abs() + 0.1, (x * 4).floor() / 2
    results = {name: getattr(x, name)() for name in ("neg", "abs", "exp", "sin", "cos", "erf", "sign", "floor", "ceil")}
    results |= {name: getattr(positive, name)() for name in ("log", "log1p", "sqrt", "rsqrt", "reciprocal")}
    return results | {"round": halves.round(), "square": x**2, "cube": x**3, "clamp": x.clamp(-0.5, 0.7)}


@family((5, 19))
def activations(x: Tensor) -> Named:
    x = x * 3
    results = {name: getattr(F, name)(x) for name in ("relu", "gelu", "silu", "softplus", "elu", "hardswish", "relu6")}
    results |= {"tanh": x.tanh(), "sigmoid": x.sigmoid(), "leaky_relu": F.leaky_relu(x, 0.2)}
    return results | {"tanh gelu": F.gelu(x, approximate="tanh"), "idle dropout": F.dropout(x, 0.5, training=False)}


@family((3, 5, 7), (5, 1), (7,))
def binary_ops(x: Tensor, y: Tensor, z: Tensor) -> Named:
    results = {"add": x + y, "sub": x - z, "mul": y * z, "div": x / (y.abs() + 1), "rsub": 1 - x}
    results |= {"alpha": torch.add(x, z, alpha=3), "pow": (x.abs() + 0.1) ** z, "maximum": torch.maximum(x, y)}
    results |= {"minimum": torch.minimum(x, z), "where": torch.where(x > z, x, y), "less": x < y}
    return results | {"masked_fill": x.masked_fill(y > 0, -2.0), "logic": ((x >= 0) & (y <= 0)) | ~(z != 0)}


@family((4, 6, 19))
def reductions(x: Tensor) -> Named:
    results = {"sum": x.sum(), "sum of one dim": x.sum(1), "mean": x.mean((0, 2), keepdim=True), "var": x.var(-1)}
    results |= {"std": x.std(0, correction=0), "amax": (x - 9).amax(1), "amin": (x + 9).amin(2), "max": x.max(1)[0]}
    results |= {"argmax": x.argmax(-1), "argmin": x.argmin(0), "cumsum": x.cumsum(1), "norm": x.norm(dim=-1)}
    return results | {"prod": x.prod(0), "any": (x > 1).any(0), "all": (x > -1).all(1), "count": (x > 0).sum(-1)}


@family((2, 9, 33), (33, 17), (17,), (16, 16))
def matmuls(x: Tensor, weight: Tensor, bias: Tensor, square: Tensor) -> Named:
    results = {"matmul": x @ weight, "linear": F.linear(x, weight.t(), bias), "bmm": torch.bmm(x, x.mT)}
    results |= {"addmm": torch.addmm(bias, x[0], weight, beta=0.5, alpha=2), "vector": weight @ bias}
    return results | {"einsum": torch.einsum("bik,kj->bji", x, weight), "square": square @ (square + 1)}


@family((3, 7, 7))
def softmaxes(x: Tensor) -> Named:
    results = {f"softmax over {dim}": x.softmax(dim) for dim in (0, 1, -1)}
    results |= {"log_softmax": x.log_softmax(1), "softmax of large values": (x * 10 + 200).softmax(-1)}
    return results | {
        "logsumexp": (x * 50).logsumexp(-1),
        "masked": x.masked_fill(x.tril() == 0, -torch.inf).softmax(-1),
    }


@family((2, 6, 5, 8), (8,), (6,))
def normalizations(x: Tensor, last: Tensor, channel: Tensor) -> Named:
    return {
        "layer_norm": F.layer_norm(x, (8,), last, -last),
        "layer_norm's eps": F.layer_norm(x / 100, (5, 8), eps=1e-3),
        "group_norm": F.group_norm(x, 3, channel, -channel),
        "batch_norm": F.batch_norm(x, channel.detach(), channel.detach().abs() + 0.1, channel * 2, -channel),
        "instance_norm": F.instance_norm(x, eps=0.1),
        "rms norm": x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * last,
        "normalize": F.normalize(x, dim=1),
    }


@family((2, 4, 11, 9), (6, 4, 3, 3), (6,))
def convolutions(x: Tensor, weight: Tensor, bias: Tensor) -> Named:
    return {
        "conv2d": F.conv2d(x, weight, bias, padding=1),
        "strided": F.conv2d(x, weight, stride=2, padding=(1, 0)),
        "dilated": F.conv2d(x, weight, dilation=2),
        "grouped": F.conv2d(x, weight[:, :2], bias, groups=2),
        "depthwise": F.conv2d(x, weight[:4, :1], groups=4),
        "transposed": F.conv_transpose2d(x, weight[:4], stride=2),
        "conv1d": F.conv1d(x[:, :, 0], weight[:, :, 0], bias),
    }


@family((2, 3, 10, 8))
def pooling_and_padding(x: Tensor) -> Named:
    return {
        "max_pool2d": F.max_pool2d(x - 5, 3, stride=2, padding=1),
        "avg_pool2d": F.avg_pool2d(x, 3, stride=2, padding=1),
        "ceil_mode": F.max_pool2d(x, 3, stride=2, ceil_mode=True),
        "count_include_pad": F.avg_pool2d(x, 3, stride=2, padding=1, count_include_pad=False),
        "align_corners": F.interpolate(x, size=(15, 12), mode="bilinear", align_corners=True),
        "replicate": F.pad(x, (2, 1, 1, 2), mode="replicate"),
        "adaptive_avg_pool2d": F.adaptive_avg_pool2d(x, 1),
        "nearest": F.interpolate(x, scale_factor=2.0),
        "bilinear": F.interpolate(x, size=(15, 12), mode="bilinear"),
        "pad": F.pad(x, (1, 2, 0, 3), value=0.5),
        "reflect": F.pad(x, (2, 1, 1, 2), mode="reflect"),
    }


@family((2, 3, 9, 8), (2, 3, 9, 8), (2, 3, 9, 8), (9, 9))
def attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Named:
    attend = F.scaled_dot_product_attention
    return {
        "plain": attend(query, key, value),
        "causal": attend(query, key, value, is_causal=True),
        "fewer queries": attend(query[:, :, :4], key, value, is_causal=True),
        "grouped queries": attend(torch.cat([query, -query], 1), key, value, enable_gqa=True),
        "boolean mask": attend(query, key, value, attn_mask=bias >= bias.mean(-1, keepdim=True)),
        "bias and scale": attend(query, key, value, attn_mask=bias, scale=0.2),
    }


@family((4, 6, 5))
def shape_ops(x: Tensor) -> Named:
    first, second = x.split([2, 4], dim=1)
    results = {"permute": x.permute(2, 0, 1).reshape(5, -1), "cat": torch.cat([second, first], 1), "flip": x.flip(1)}
    results |= {"stack": torch.stack(x.unbind(0), -1), "step": x[1:, ::2, -3:] + 1, "roll": x.roll(2, 2)}
    results |= {"repeat": x[0].repeat(2, 3), "expand": x[:, :1].expand(4, 3, 5) * 2, "triu": x.triu(1)}
    return results | {"arange": x + torch.arange(5, device=x.device), "full": torch.full_like(x, 1.5)}


@family((5, 23))
def sorting(x: Tensor) -> Named:
    results = {"topk": tuple(x.topk(4)), "smallest": tuple(x.topk(2, dim=0, largest=False))}
    return results | {"sort": tuple(x.sort(descending=True)), "argsort": x.argsort(0)}


def look_up(table: Tensor, ids: Tensor) -> Named:
    """`ids` has repeats, and zeros for padding."""
    results = {"embedding": F.embedding(ids, table, padding_idx=0), "index": table[ids[0] - 11]}
    results |= {"gather": table.gather(0, ids), "index_select": table.index_select(0, ids[1])}
    results |= {"scatter_add": table.scatter_add(0, ids, table[:3])}
    results |= {"accumulate": table.index_put((ids[0],), table[:6], accumulate=True)}
    results |= {"cross_entropy": F.cross_entropy(table.t()[:3], ids[:, 0])}
    return results | {"ignore_index": F.cross_entropy(table.t(), ids[0], ignore_index=0)}


def look_up_arguments(bench: Bench) -> list[Tensor]:
    ids = torch.randint(11, (3, 6))
    ids[0, :3] = torch.tensor([0, 4, 4])
    return [*bench.floats((11, 6)), ids]


@check()
def indexing(bench: Bench) -> None:
    bench.compare(look_up, [look_up_arguments(bench) for _ in range(2)])


@check()
def integers(bench: Bench) -> None:
    def compute(a: Tensor, b: Tensor, large: Tensor, flags: Tensor, x: Tensor) -> Named:
        results = {"floor_divide": a // b, "remainder": a % b, "trunc": torch.div(a, b, rounding_mode="trunc")}
        results |= {"past float32's integers": large + a, "int32": a.int() * 3, "to int": (x * 5).long()}
        return results | {"equal": a == b, "bool": flags ^ (a > 0), "promotion": a * x, "cumsum": flags.cumsum(0)}

    def call() -> list[Tensor]:
        numbers = torch.randint(-20, 20, (37,)), torch.randint(1, 7, (37,)), torch.randint(2**24, 2**30, (37,))
        return [*numbers, torch.rand(37) > 0.5, *bench.floats((37,))]

    bench.compare(compute, [call(), call()])
    bench.compare(lambda a: a * 3 + 1, [[torch.randint(-(2**28), 2**28, (5, 7))]])


class Decoder(nn.Module):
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
