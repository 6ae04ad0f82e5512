"""Checks of the heavy ops where their fast paths end: long rows, other layouts, and extreme or equal values."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .harness import Bench, check

Named = dict[str, Tensor]  # a result's key names its op, so a failure does too


def _heavy(x: Tensor, weight: Tensor, image: Tensor, kernel: Tensor) -> Named:
    results = {"matmul": x @ weight, "linear": F.linear(x, weight.t()), "softmax": x.softmax(-1)}
    results |= {"layer_norm": F.layer_norm(x, x.shape[-1:]), "mean": x.mean(0), "argmax": x.argmax(-1)}
    results |= {"cumsum": x.cumsum(-1), "cat": torch.cat([x, x * 2], -1), "reshape": x.reshape(-1) + 1}
    results |= {"conv2d": F.conv2d(image, kernel, padding=1), "max_pool2d": F.max_pool2d(image, 2)}
    results |= {"group_norm": F.group_norm(image, 1), "mean over pixels": image.mean((2, 3))}
    heads = weight[None, None, :, :8]
    return results | {"attention": F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)}


@check()
def long_rows(bench: Bench) -> None:
    """Past the usual block sizes, and a multiple of none."""
    bench.compare(_heavy, [bench.floats((131, 1031), (1031, 259), (2, 35, 37, 67), (67, 35, 3, 3))])


@check()
def strided_operands(bench: Bench) -> None:
    for layout in ("transposed", "channels_last", "sliced"):
        bench.compare(_heavy, [bench.floats((9, 9), (9, 9), (2, 4, 6, 6), (5, 4, 3, 3))], layout=layout)


@check()
def saturation(bench: Bench) -> None:
    def compute(x: Tensor) -> Named:
        names = ("gelu", "silu", "softplus", "elu", "logsigmoid", "mish")
        results = {name: getattr(F, name)(x) for name in names} | {"tanh gelu": F.gelu(x, approximate="tanh")}
        return results | {"tanh": x.tanh(), "sigmoid": x.sigmoid(), "erf": x.erf(), "log_softmax": x.log_softmax(0)}

    bench.compare(
        compute, [[torch.tensor([0, 0.5, 1, 2, 3, 12, 25, 50, 100, 200]).to(bench.dtype) * s] for s in (1, -1)]
    )


@check("float32")
def large_means(bench: Bench) -> None:
    """A variance taken in one pass cancels to nothing here."""
    (x,) = bench.floats((4, 64), dtype=torch.float32)
    bench.compare(lambda x: {"layer_norm": F.layer_norm(x, (64,)), "var": x.var(-1)}, [[x + 1000]])


@check()
def ties(bench: Bench) -> None:
    compiled, x = bench.compile(lambda x: (x.argmax(1), x.argmin(1))), torch.arange(76).view(2, 38) % 3
    x = x.to(bench.device, bench.dtype)
    bench.same(compiled(x), (x.argmax(1), x.argmin(1)), "the first of equal values, output")
    bench.require_served(compiled)


@check()
def masked_rows(bench: Bench) -> None:
    """Under left padding, some queries attend to nothing."""
    mask = torch.ones(6, 6, dtype=torch.bool).tril()
    mask[:, :2] = False
    bench.compare(lambda x, mask: F.scaled_dot_product_attention(x, x, x, mask), [[*bench.floats((2, 2, 6, 8)), mask]])


@check("bfloat16", "float32")
def mixed_dtypes(bench: Bench) -> None:
    (low,), (high,) = (bench.floats((5, 19), dtype=dtype) for dtype in (torch.bfloat16, torch.float32))
    compiled, args = bench.compile(lambda a, b: (a + b, b * a)), (low.to(bench.device), high.to(bench.device))
    bench.same(compiled(*args), (low + high, high * low), "with bfloat16 and float32 operands, output")


@check()
def large_integers(bench: Bench) -> None:
    bench.compare(lambda a: a * 3 + 1, [[torch.randint(2**54, 2**60, (9,))]])


@check()
def nan_and_infinity(bench: Bench) -> None:
    def compute(x: Tensor) -> Named:
        results = {"add": x + 1, "exp": x.exp(), "sum": x.sum(1), "isnan": x.isnan(), "isinf": x.isinf(), "less": x < 0}
        results |= {"where": torch.where(x.isfinite(), x, x.flip(0)), "masked_fill": x.masked_fill(~x.isfinite(), 0)}
        return results | {"not at least": ~(x >= 0), "unequal": x != x, "tanh": x.tanh(), "sigmoid": x.sigmoid()}

    ordinary, special = bench.floats((4, 9), (4, 9))
    special[0, 1], special[1, 2], special[2, 8] = torch.nan, torch.inf, -torch.inf
    bench.compare(compute, [[ordinary], [special]])


@check()
def nan_through_maxima(bench: Bench) -> None:
    (x,) = bench.floats((4, 9))
    x[0, 1] = torch.nan
    bench.compare(lambda x: {"relu": x.relu(), "amax": x.amax(1), "maximum": torch.maximum(x, -x.flip(0))}, [[x]])
