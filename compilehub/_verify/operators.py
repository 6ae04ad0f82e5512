"""What the checker knows of ATen's operators: which of them round, multiply matrices, or leave memory unwritten."""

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


def operands_read(call: _torch.OperatorCall) -> list[torch.Tensor]:
    """The tensors that the result depends on: all but one whose whole memory is overwritten."""
    tensors = call.tensors
    if call.name not in _OVERWRITING or tensors[0].layout != torch.strided or not compares_on(tensors[0].device):
        return tensors
    return tensors[1:] if tensors[0].nbytes == tensors[0].untyped_storage().nbytes() else tensors


def multiplies_matrices(call: _torch.OperatorCall) -> bool:
    """Whether TF32 and its like apply to the call."""
    return call.is_higher_order or call.name in _PRODUCTS or any(word in call.name for word in _PRODUCT_WORDS)
