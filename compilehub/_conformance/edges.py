"""Checks of the heavy ops where their fast paths end: long rows, other layouts, and extreme or equal values."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .checks import check
from .context import CheckContext

Outputs = dict[str, Tensor]  # a result's key names its op, so a failure does too


def _heavy_operators(x: Tensor, weight: Tensor, image: Tensor, kernel: Tensor) -> Outputs:
    heads = weight[None, None, :, :8]
    return {
        "matmul": x @ weight,
        "linear": F.linear(x, weight.t()),
        "softmax": x.softmax(-1),
        "layer_norm": F.layer_norm(x, x.shape[-1:]),
        "mean": x.mean(0),
        "argmax": x.argmax(-1),
        "cumsum": x.cumsum(-1),
        "cat": torch.cat([x, x * 2], -1),
        "reshape": x.reshape(-1) + 1,
        "conv2d": F.conv2d(image, kernel, padding=1),
        "max_pool2d": F.max_pool2d(image, 2),
        "group_norm": F.group_norm(image, 1),
        "mean over pixels": image.mean((2, 3)),
        "attention": F.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
    }


@check()
def long_rows(context: CheckContext) -> None:
    """Past the usual block sizes, and a multiple of none."""
    context.compare(_heavy_operators, [context.floats((131, 1031), (1031, 259), (2, 35, 37, 67), (67, 35, 3, 3))])


@check()
def strided_operands(context: CheckContext) -> None:
    for layout in ("transposed", "channels_last", "sliced"):
        context.compare(_heavy_operators, [context.floats((9, 9), (9, 9), (2, 4, 6, 6), (5, 4, 3, 3))], layout=layout)


@check()
def saturation(context: CheckContext) -> None:
    def compute(x: Tensor) -> Outputs:
        return {
            "gelu": F.gelu(x),
            "silu": F.silu(x),
            "softplus": F.softplus(x),
            "elu": F.elu(x),
            "logsigmoid": F.logsigmoid(x),
            "mish": F.mish(x),
            "tanh gelu": F.gelu(x, approximate="tanh"),
            "tanh": x.tanh(),
            "sigmoid": x.sigmoid(),
            "erf": x.erf(),
            "log_softmax": x.log_softmax(0),
        }

    x = torch.tensor([0, 0.5, 1, 2, 3, 12, 25, 50, 100, 200]).to(context.dtype)
    context.compare(compute, [[x], [-x]])


@check("float32")
def large_means(context: CheckContext) -> None:
    """A variance taken in one pass cancels to nothing here."""
    x = context.randn((4, 64), dtype=torch.float32)
    context.compare(lambda x: {"layer_norm": F.layer_norm(x, (64,)), "var": x.var(-1)}, [[x + 1000]])


@check()
def ties(context: CheckContext) -> None:
    compiled = context.compile(lambda x: (x.argmax(1), x.argmin(1)))
    x = (torch.arange(76).view(2, 38) % 3).to(context.device, context.dtype)
    context.require_close(compiled(x), (x.argmax(1), x.argmin(1)), "the first of equal values, output")
    context.require_served(compiled)


@check()
def masked_rows(context: CheckContext) -> None:
    """Under left padding, some queries attend to nothing."""
    mask = torch.ones(6, 6, dtype=torch.bool).tril()
    mask[:, :2] = False
    x = context.randn((2, 2, 6, 8))
    context.compare(lambda x, mask: F.scaled_dot_product_attention(x, x, x, mask), [[x, mask]])


@check("bfloat16", "float32")
def mixed_dtypes(context: CheckContext) -> None:
    low = context.randn((5, 19), torch.bfloat16)
    high = context.randn((5, 19), torch.float32)
    compiled = context.compile(lambda a, b: (a + b, b * a))
    outputs = compiled(low.to(context.device), high.to(context.device))
    context.require_close(outputs, (low + high, high * low), "with bfloat16 and float32 operands, output")


@check()
def large_integers(context: CheckContext) -> None:
    context.compare(lambda a: a * 3 + 1, [[torch.randint(2**54, 2**60, (9,))]])


@check()
def nan_and_infinity(context: CheckContext) -> None:
    def compute(x: Tensor) -> Outputs:
        return {
            "add": x + 1,
            "exp": x.exp(),
            "sum": x.sum(1),
            "isnan": x.isnan(),
            "isinf": x.isinf(),
            "less": x < 0,
            "where": torch.where(x.isfinite(), x, x.flip(0)),
            "masked_fill": x.masked_fill(~x.isfinite(), 0),
            "not at least": ~(x >= 0),
            "unequal": x != x,
            "tanh": x.tanh(),
            "sigmoid": x.sigmoid(),
        }

    ordinary, special = context.floats((4, 9), (4, 9))
    special[0, 1] = torch.nan
    special[1, 2] = torch.inf
    special[2, 8] = -torch.inf
    context.compare(compute, [[ordinary], [special]])


@check()
def nan_through_maxima(context: CheckContext) -> None:
    x = context.randn((4, 9))
    x[0, 1] = torch.nan
    context.compare(lambda x: {"relu": x.relu(), "amax": x.amax(1), "maximum": torch.maximum(x, -x.flip(0))}, [[x]])
