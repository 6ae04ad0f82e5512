"""What the checker knows of ATen's operators: which of them round, multiply matrices, or leave memory unwritten."""

import math

import torch

from .. import _torch
from .compare import coarsest, compares_on

UNINITIALIZED = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
RESIZING = {"resize_", "resize_as_"}
_OVERWRITING = {"fill_", "zero_", "copy_", "bernoulli_", "uniform_", "normal_", "random_", "exponential_"}

# These only move, select or compare values, so every backend gives the very same result for the same operands.
_EXACT = {
    *("clone", "cat", "stack", "flip", "roll", "repeat", "tril", "triu", "where", "masked_fill", "masked_scatter"),
    *("index", "index_select", "gather", "take", "embedding", "masked_select", "index_copy", "index_fill"),
    *("select_scatter", "slice_scatter", "diagonal_scatter", "select_backward", "slice_backward", "diag_embed"),
    *("constant_pad_nd", "pixel_shuffle", "pixel_unshuffle", "im2col", "upsample_nearest1d", "upsample_nearest2d"),
    *("reflection_pad1d", "reflection_pad2d", "replication_pad1d", "replication_pad2d"),
    *("zero", "zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones", "eye"),
    *("fill", "full", "full_like", "new_full", "scalar_tensor", "lift_fresh_copy", "_local_scalar_dense"),
    *("neg", "abs", "sign", "sgn", "copysign", "floor", "ceil", "trunc", "round", "nextafter", "nan_to_num"),
    *("relu", "threshold", "threshold_backward", "hardtanh", "hardtanh_backward", "clamp", "clamp_min", "clamp_max"),
    *("max", "min", "amax", "amin", "aminmax", "maximum", "minimum", "fmax", "fmin", "cummax", "cummin"),
    *("argmax", "argmin", "sort", "topk", "kthvalue", "median", "mode", "searchsorted", "bucketize", "nonzero"),
    *("eq", "ne", "lt", "le", "gt", "ge", "equal", "isnan", "isinf", "isin", "any", "all", "count_nonzero"),
    *("max_pool2d_with_indices", "max_pool3d_with_indices", "adaptive_max_pool2d", "_unique2"),
    *("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "set", "_to_cpu", "_assert_async"),
    *UNINITIALIZED,
}
_EXACT_FOR_WHOLE_NUMBERS = {"add", "sub", "rsub", "mul", "div", "sum", "cumsum", "arange"}
_FRACTIONS = 16  # a multiple of one part in so many is as exact as a whole number, and takes more digits
_CASTS = {"_to_copy", "copy", "_foreach_copy"}
_SCATTERS = {"index_put", "_index_put_impl", "scatter", "put"}
_PRODUCTS = {"mm", "bmm", "addmm", "addbmm", "baddbmm", "_addmm_activation", "linear", "matmul", "_trilinear"}
_PRODUCT_WORDS = ("convolution", "attention", "rnn", "transformer")


def rounds(call: _torch.OperatorCall, results: list[torch.Tensor]) -> bool:
    """Whether two right backends may give other `results` for the same operands. An unknown operator may."""
    name = call.name.removesuffix("_")
    if call.is_view or call.is_random or name in _EXACT:
        return False
    if name in _SCATTERS:
        return bool(call.arguments.get("accumulate") or call.arguments.get("reduce"))
    if name in _CASTS:
        target = coarsest(result.dtype for result in results)
        sources = [tensor.dtype for tensor in call.tensors]
        return target is not None and any(torch.promote_types(source, target) != target for source in sources)
    return True


def adds_whole_numbers(call: _torch.OperatorCall) -> bool:
    """Whether the call is simple arithmetic on small whole numbers, halves or quarters, which never rounds."""
    name = call.name.removesuffix("_")
    is_dense = all(each.layout == torch.strided and not each.is_meta for each in call.tensors)
    if name not in _EXACT_FOR_WHOLE_NUMBERS or not is_dense:
        return False
    values = [value for key, value in call.arguments.items() if key != "dim" and not isinstance(value, bool)]
    operands = [torch.as_tensor(value) for value in values if isinstance(value, torch.Tensor | int | float)]
    if any(each.is_complex() or each.is_nested or not each.numel() for each in operands):
        return False
    if name == "div":
        if operands[1].numel() > 1 or float(operands[1]) not in (1, 2, 4, 8, 16):
            return False
        operands = [operands[0] / float(operands[1])]
    sizes = [float(each.float().abs().sum() if "sum" in name else each.float().abs().max()) for each in operands]
    largest = math.prod(sizes) if name == "mul" else sum(sizes)
    dtypes = [call.arguments.get("dtype") or torch.float32, *(each.dtype for each in call.tensors)]
    limit = 1 / torch.finfo(coarsest(dtypes) or torch.float32).eps
    return any(
        largest * parts < limit and not any((each.float() * parts).frac().any() for each in operands)
        for parts in (1, _FRACTIONS)
    )


def operands_read(call: _torch.OperatorCall) -> list[torch.Tensor]:
    """The tensors that the result depends on: all but one whose whole memory is overwritten."""
    tensors = call.tensors
    if call.name not in _OVERWRITING or tensors[0].layout != torch.strided or not compares_on(tensors[0].device):
        return tensors
    return tensors[1:] if tensors[0].nbytes == tensors[0].untyped_storage().nbytes() else tensors


def multiplies_matrices(call: _torch.OperatorCall) -> bool:
    """Whether TF32 and its like apply to the call."""
    return call.is_higher_order or call.name in _PRODUCTS or any(word in call.name for word in _PRODUCT_WORDS)
