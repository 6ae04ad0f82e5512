"""Fifteen faulty `[export]` backends. The faults are model-written, without sight of the conformance suite."""

import math
from functools import partial

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def is_call(node, *names):
    return isinstance(node, torch.fx.Node) and node.op == "call_function" and str(node.target) in names


def calls(graph, *names):
    return [node for node in graph.nodes if is_call(node, *names)]


def arguments(node):
    """All of an ATen call's arguments by name, defaults included."""
    schema = node.target._schema.arguments
    given = {argument.name: value for argument, value in zip(schema, node.args, strict=False)}
    return {argument.name: argument.default_value for argument in schema} | given | dict(node.kwargs)


def swap(names, kernel, graph):
    for node in calls(graph, *(f"aten.{name}" for name in names.split())):
        node.target = kernel


def build_edited(edit, program, examples, **keywords):
    module = program.module()
    edit(module.graph)
    module.recompile()
    return module


def manifest(build, operators=None):
    result = {"schema": 3, "devices": {"cpu": 0}, "export": {"build": build}}
    if operators:
        result["operators"] = {"supported": [f"aten.{name}" for name in operators.split()]}
    return result


def with_pass(edit, operators=None):
    return manifest(partial(build_edited, edit), operators)


def with_kernel(names, kernel, operators=None):
    return with_pass(partial(swap, names, kernel), operators)


def reuse_output_buffers(program, examples, **keywords):
    """Writes every call's results into the same buffers, though it claims fresh outputs."""
    module, buffers = program.module(), {}

    def run(*tensors):
        results = []
        for position, result in enumerate(module(*tensors)):
            buffer = buffers.setdefault((position, result.shape), torch.empty_like(result))
            results.append(buffer.copy_(result))
        return results

    return run


def narrow_int64_inputs(program, examples, **keywords):
    """Passes int64 inputs through 32 bits, though it declares no largest integer."""
    module = program.module()
    return lambda *tensors: module(*(x.int().long() if x.dtype == torch.int64 else x for x in tensors))


def round_half_away(x):
    """Rounds halves away from zero instead of to even."""
    if not x.is_floating_point():
        return x.round()
    return torch.where(x.frac().abs() == 0.5, x.trunc() + x.sign(), x.round())


def gelu_always_tanh(x, *, approximate="none"):
    """Uses the tanh approximation for the exact GELU too."""
    return F.gelu(x, approximate="tanh")


def scalars_as_float32(graph):
    """Stores the Python floats of arithmetic as float32 constants, even for float64 tensors."""
    for node in calls(graph, "aten.add.Tensor", "aten.sub.Tensor", "aten.mul.Tensor", "aten.div.Tensor"):
        if isinstance(node.args[1], float) and node.meta["val"].dtype == torch.float64:
            node.update_arg(1, torch.tensor(node.args[1], dtype=torch.float32).item())


def fuse_pad_into_max_pool(graph):
    """Folds zero padding into a max pool's own padding, which is minus infinity."""
    for node in calls(graph, "aten.max_pool2d.default"):
        pool = arguments(node)
        if not is_call(pool["self"], "aten.pad.default") or any(pool["padding"]) or pool["ceil_mode"]:
            continue
        pad = arguments(pool["self"])
        width = pad["pad"][0]
        even = isinstance(width, int) and list(pad["pad"]) == [width] * 4
        if even and pad["mode"] == "constant" and not pad["value"] and 0 < 2 * width <= min(pool["kernel_size"]):
            node.args = (pad["self"], pool["kernel_size"], pool["stride"], [width, width], pool["dilation"])
            node.kwargs = {}


def fold_batch_norm_default_eps(graph):
    """Uses the default epsilon, not the layer's own, when it fuses a batch norm with the convolution before it."""
    for node in calls(graph, "aten._native_batch_norm_legit_no_training.default"):
        norm = arguments(node)
        if is_call(norm["input"], "aten.conv2d.default") and len(norm["input"].users) == 1:
            node.args, node.kwargs = tuple((norm | {"eps": 1e-5}).values()), {}


def argmax_takes_last(x, dim=None, keepdim=False):
    """Returns the last of equal maxima instead of the first."""
    if dim is None or x.dim() == 0:
        return x.numel() - 1 - x.flip(tuple(range(x.dim()))).argmax(dim, keepdim)
    return x.shape[dim] - 1 - x.flip(dim).argmax(dim, keepdim)


def nearest_samples_centres(x, output_size, scale_factors):
    """Samples pixel centres in a nearest resize, which differs for all but whole-number enlargements."""
    return aten._upsample_nearest_exact2d.vec(x, output_size, scale_factors)


def relu_drops_nan(x):
    """Computes relu as `x > 0 ? x : 0`, which turns NaN into 0."""
    return torch.where(x > 0, x, 0)


def mean_over_built_count(x, dim, keepdim=False, *, dtype=None, built_shape):
    axes = (dim or range(x.dim())) if x.dim() else ()
    ratio = math.prod(x.shape[axis] / max(built_shape[axis], 1) for axis in axes)
    return aten.mean.dim(x, dim, keepdim, dtype=dtype) * ratio


def bake_mean_divisor(graph):
    """Divides a mean by the count at build time, even along a size that varies."""
    for node in calls(graph, "aten.mean.dim"):
        shape = [size if isinstance(size, int) else int(size.node.hint) for size in node.args[0].meta["val"].shape]
        node.target = mean_over_built_count
        node.update_kwarg("built_shape", shape)


def sum_accumulates_in_half(x, dim=None, keepdim=False, *, dtype=None):
    """Keeps a float16 sum's accumulator in float16, so that long sums lose their later terms."""
    result = aten.sum.dim_IntList(x, dim, keepdim, dtype=dtype)
    if x.dtype != torch.float16 or result.dtype != torch.float16 or x.numel() <= 1:
        return result
    axes = tuple(dim or range(x.dim()))
    rows = x.detach().movedim(axes, tuple(range(-len(axes), 0))).reshape(result.numel(), -1)
    return torch.from_numpy(rows.numpy().cumsum(1)[:, -1].copy()).reshape(result.shape)


def same_padding_leads(x, weight, bias=None, stride=(1, 1), padding="valid", dilation=(1, 1), groups=1):
    """Puts the odd cell of a convolution's "same" padding before the data instead of after it."""
    if padding == "same":
        height, width = dilation[0] * (weight.shape[2] - 1), dilation[-1] * (weight.shape[3] - 1)
        x, padding = F.pad(x, (width - width // 2, width // 2, height - height // 2, height // 2)), "valid"
    return F.conv2d(x, weight, bias, stride, padding, dilation, groups)


def collapse_cast_chains(graph):
    """Keeps only the last of two casts in a row, even where the first one truncates or rounds."""
    casts = ("aten.to.dtype", "aten._to_copy.default")
    for node in calls(graph, *casts):
        inner = node.args[0]
        if is_call(inner, *casts) and arguments(node)["dtype"] is not None:
            node.update_arg(0, inner.args[0])


def slice_wraps_twice(x, dim=0, start=None, end=None, step=1):
    """Adds the size to a slice's negative start without clamping, so that a start before the beginning wraps."""
    if start is not None and start < 0:
        start += x.shape[dim]
    return aten.slice.Tensor(x, dim, start, end, step)


MANIFESTS = {
    "reuse_output_buffers": manifest(reuse_output_buffers),
    "narrow_int64_inputs": manifest(narrow_int64_inputs),
    "round_half_away": with_kernel(
        "round.default", round_half_away, "round floor ceil trunc abs neg sign clamp add sub mul div"
    ),
    "gelu_always_tanh": with_kernel("gelu.default", gelu_always_tanh),
    "scalars_as_float32": with_pass(scalars_as_float32),
    "fuse_pad_into_max_pool": with_pass(fuse_pad_into_max_pool),
    "fold_batch_norm_default_eps": with_pass(fold_batch_norm_default_eps),
    "argmax_takes_last": with_kernel(
        "argmax.default", argmax_takes_last, "argmax argmin amax amin sum mean linear relu softmax add mul"
    ),
    "nearest_samples_centres": with_kernel("upsample_nearest2d.vec", nearest_samples_centres),
    "relu_drops_nan": with_kernel(
        "relu.default", relu_drops_nan, "relu sigmoid tanh linear conv2d add sub mul div cat view"
    ),
    "bake_mean_divisor": with_pass(bake_mean_divisor),
    "sum_accumulates_in_half": with_kernel(
        "sum.default sum.dim_IntList", sum_accumulates_in_half, "sum amax add sub mul div exp matmul linear"
    ),
    "same_padding_leads": with_kernel("conv2d.padding", same_padding_leads),
    "collapse_cast_chains": with_pass(collapse_cast_chains),
    "slice_wraps_twice": with_kernel(
        "slice.Tensor", slice_wraps_twice, "slice select cat view permute transpose unsqueeze squeeze add mul relu"
    ),
}


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def kept_result():
    """Keep the result and call again with other values: the kept result changes."""
    return (lambda x: x * 2 + 1), (noise(4),)


def growing_batch():
    """Call with this argument, then with one more row, then with two more, and compare the last call."""
    return (lambda x: x.mean(0)), (noise(3, 8),)


WITNESSES = {
    "reuse_output_buffers": kept_result,
    "narrow_int64_inputs": lambda: (lambda milliseconds: milliseconds + 1000, (torch.tensor([1_700_000_000_000, 5]),)),
    "round_half_away": lambda: (lambda x: (x / 2).round(), (torch.arange(6.0),)),
    "gelu_always_tanh": lambda: (lambda x: F.gelu(x), (torch.linspace(-4, 4, 17),)),
    "scalars_as_float32": lambda: (lambda x: (x - 0.1) * 1e9, (torch.tensor([0.1, 0.2], dtype=torch.float64),)),
    "fuse_pad_into_max_pool": lambda: (lambda x: F.max_pool2d(F.pad(x, (1, 1, 1, 1)), 3, 2), (noise(1, 2, 6, 6) - 2,)),
    "fold_batch_norm_default_eps": lambda: (
        lambda x, weight, mean, var: F.batch_norm(F.conv2d(x, weight), mean, var, eps=1e-3),
        (noise(1, 2, 5, 5), noise(3, 2, 3, 3), noise(3), torch.full((3,), 0.1)),
    ),
    "argmax_takes_last": lambda: (lambda x: x.argmax(1), (torch.tensor([[0.0, 1, 1], [2, 2, 0]]),)),
    "nearest_samples_centres": lambda: (lambda x: F.interpolate(x, size=(3, 3)), (noise(1, 1, 6, 6),)),
    "relu_drops_nan": lambda: (lambda x: x.relu(), (torch.tensor([1.0, -1.0, math.nan]),)),
    "bake_mean_divisor": growing_batch,
    "sum_accumulates_in_half": lambda: (lambda x: x.sum(1), (torch.full((2, 1000), 0.1, dtype=torch.float16),)),
    "same_padding_leads": lambda: (
        lambda x, weight: F.conv2d(x, weight, padding="same"),
        (noise(1, 2, 5, 5), noise(3, 2, 2, 2)),
    ),
    "collapse_cast_chains": lambda: (lambda x: x.to(torch.int32).to(torch.float32) + 1, (noise(6) * 3,)),
    "slice_wraps_twice": lambda: (lambda history: history[-8:] * 2, (noise(5, 3),)),
}
