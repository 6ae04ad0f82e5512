"""Fifteen faulty `compile` backends. The faults are model-written, without sight of the conformance suite."""

import copy
from functools import partial

import torch
import torch.nn.functional as F

aten = torch.ops.aten


def name_of(node):
    """The function, method or ATen overload that a node calls, or None."""
    if not isinstance(node, torch.fx.Node) or node.op not in ("call_function", "call_method"):
        return None
    if isinstance(node.target, (str, torch._ops.OpOverload)):
        return str(node.target)
    return getattr(node.target, "__name__", None)


def calls(graph, *names):
    return [node for node in graph.nodes if name_of(node) in names]


def swap(name, kernel, graph):
    for node in calls(graph, name):
        node.op, node.target = "call_function", kernel


def compile_edited(edit, module, example_inputs, **keywords):
    graph = copy.deepcopy(module.graph)
    edit(graph)
    return torch.fx.GraphModule(module, graph).forward


def manifest(edit, operators=None):
    result = {"schema": 3, "devices": {"cpu": 0}, "compile": partial(compile_edited, edit)}
    if operators:
        result["operators"] = {"supported": [f"aten.{name}" for name in operators.split()]}
    return result


# Faults of backends that take pieces.


def addmm_without_beta(bias, left, right, *, beta=1, alpha=1):
    """Ignores addmm's beta, so that the bias is always added once."""
    return aten.addmm(bias, left, right, alpha=alpha)


def avg_pool_full_window(x, kernel, stride=(), padding=0, ceil_mode=False, count_include_pad=True, divisor=None):
    """Divides by the whole kernel's area even where a ceil_mode window hangs over the padded edge."""
    if count_include_pad and divisor is None:
        divisor = kernel[0] * kernel[-1]
    return aten.avg_pool2d(x, kernel, stride, padding, ceil_mode, count_include_pad, divisor)


def floor_division_truncates(x, y, *, rounding_mode="floor"):
    """Rounds the floor division of integers toward zero, as C does."""
    if rounding_mode == "floor" and not torch.result_type(x, y).is_floating_point:
        rounding_mode = "trunc"
    return torch.div(x, y, rounding_mode=rounding_mode)


def lower_divisions(graph):
    for name in ("div.Tensor_mode", "div.Scalar_mode", "floor_divide.default", "floor_divide.Scalar"):
        swap(f"aten.{name}", floor_division_truncates, graph)


def embedding_gradient_overwrites(grad, indices, rows, padding_idx, scale_grad_by_freq):
    """Stores an embedding's gradient rows instead of adding them, so that a repeated index keeps only its last."""
    flat = indices.reshape(-1, 1)
    repeated_later = (flat == flat.T).triu(1).any(1).reshape(*indices.shape, 1)
    kept = grad.masked_fill(repeated_later, 0)
    return aten.embedding_dense_backward(kept, indices, rows, padding_idx, scale_grad_by_freq)


def softmax_ignores_strides(x, dim, half_to_float):
    """Reads a dense but permuted operand of softmax in memory order, as if it were contiguous."""
    in_memory_order = x.permute(sorted(range(x.dim()), key=lambda axis: -x.stride(axis)))
    if in_memory_order.is_contiguous():
        x = in_memory_order.reshape(x.shape)
    return aten._softmax(x, dim, half_to_float)


def merge_ignoring_keywords(graph):
    """Merges common subexpressions without comparing keyword arguments, such as alpha or rounding_mode."""
    seen = {}
    for node in list(graph.nodes):
        if node.op == "call_function":
            first = seen.setdefault((node.target, repr(node.args)), node)
            if first is not node:
                node.replace_all_uses_with(first)
                graph.erase_node(node)


def fold_permutes_backwards(graph):
    """Composes two permutes in a row in the wrong order, which matters only where they do not commute."""
    for node in calls(graph, "aten.permute.default"):
        inner, second = node.args
        if name_of(inner) == "aten.permute.default":
            source, first = inner.args
            node.args = (source, [second[axis] for axis in first])


def layer_norm_in_one_pass(x, shape, weight, bias, eps):
    """Takes layer norm's variance as E[x^2] - E[x]^2, which cancels where the mean is large."""
    _, eager_mean, eager_rstd = aten.native_layer_norm(x, shape, weight, bias, eps)
    axes = tuple(range(-len(shape), 0))
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean = wide.mean(axes, keepdim=True)
    rstd = (((wide * wide).mean(axes, keepdim=True) - mean * mean).clamp(min=0) + eps).rsqrt()
    result = (wide - mean) * rstd
    result = result if weight is None else result * weight
    result = result if bias is None else result + bias
    return result.to(x.dtype).contiguous(), eager_mean, rstd.to(eager_rstd.dtype)


# Faults of backends that take whole graphs.


def drop_unused_copies(graph):
    """Takes a copy_ into an input for dead code where nothing later in the graph reads that input."""
    for node in calls(graph, "copy_"):
        target = node.args[0]
        if target.op == "placeholder" and not node.users and max(target.users) is node:
            graph.erase_node(node)


def drop_output_clones(graph):
    """Removes a clone that is only returned, so that the result shares memory with what was cloned."""
    for node in calls(graph, "clone"):
        if len(node.args) == 1 and not node.kwargs and all(user.op == "output" for user in node.users):
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)


def dropout_with_baked_seed(input, p=0.5, training=True, inplace=False):
    """Bakes dropout's seed into the kernel, so that every call draws the same mask."""
    if not training or not 0 < p < 1:
        return F.dropout(input, p, training, inplace)
    keep = torch.rand(input.shape, generator=torch.Generator().manual_seed(0)) >= p
    scale = keep.to(input.dtype) / (1 - p)
    return input.mul_(scale) if inplace else input * scale


def drop_inner_detaches(graph):
    """Removes a detach inside the graph as an identity, so that gradients flow through it."""
    for node in calls(graph, "detach"):
        if node.args and all(user.op != "output" for user in node.users):
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)


def batch_norm_biased_update(
    input, running_mean, running_var, weight=None, bias=None, training=False, momentum=0.1, eps=1e-5
):
    """Updates batch norm's running variance with the biased variance of the batch."""
    result = F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
    if training and running_var is not None and input.numel():
        channels = input.detach().transpose(0, 1).flatten(1).to(running_var.dtype)
        running_var.data.sub_(momentum * channels.var(1) / channels.shape[1])
    return result


def attention_masks_from_the_end(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **keywords):
    """Aligns attention's causal mask to the bottom right, which differs where queries and keys differ in length."""
    queries, keys = query.shape[-2], key.shape[-2]
    if is_causal and attn_mask is None and queries != keys:
        attn_mask, is_causal = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries), False
    return F.scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, is_causal, **keywords)


def prepack_linear_weights(graph):
    """Packs a linear layer's parameter once for inference, and so misses later updates of it in place."""
    packed = {}

    def packed_linear(input, weight, bias=None):
        if isinstance(weight, torch.nn.Parameter) and not (torch.is_grad_enabled() and weight.requires_grad):
            if weight not in packed:
                packed[weight] = weight.detach().clone()
            weight = packed[weight]
        return F.linear(input, weight, bias)

    swap("linear", packed_linear, graph)


MANIFESTS = {
    "addmm_without_beta": manifest(
        partial(swap, "aten.addmm.default", addmm_without_beta), "addmm mm bmm add mul relu t view"
    ),
    "avg_pool_full_window": manifest(
        partial(swap, "aten.avg_pool2d.default", avg_pool_full_window),
        "convolution avg_pool2d max_pool2d_with_indices relu hardtanh add mul mean cat view addmm t",
    ),
    "floor_division_truncates": manifest(
        lower_divisions, "add sub mul div floor_divide remainder neg abs minimum maximum eq ne lt le gt ge where"
    ),
    "embedding_gradient_overwrites": manifest(
        partial(swap, "aten.embedding_dense_backward.default", embedding_gradient_overwrites),
        "embedding embedding_dense_backward mm addmm t add mul sum tanh tanh_backward view expand",
    ),
    "softmax_ignores_strides": manifest(
        partial(swap, "aten._softmax.default", softmax_ignores_strides), "_softmax bmm mm div mul add"
    ),
    "merge_ignoring_keywords": manifest(
        merge_ignoring_keywords,
        "add sub mul div neg exp log sqrt rsqrt tanh sigmoid relu gelu silu pow sum mean var amax where mm addmm",
    ),
    "fold_permutes_backwards": manifest(
        fold_permutes_backwards, "permute view clone cat slice select unsqueeze expand add mul mm bmm relu"
    ),
    "layer_norm_in_one_pass": manifest(
        partial(swap, "aten.native_layer_norm.default", layer_norm_in_one_pass),
        "native_layer_norm addmm mm bmm _softmax gelu add mul div view transpose t clone expand",
    ),
    "drop_unused_copies": manifest(drop_unused_copies),
    "drop_output_clones": manifest(drop_output_clones),
    "dropout_with_baked_seed": manifest(partial(swap, "dropout", dropout_with_baked_seed)),
    "drop_inner_detaches": manifest(drop_inner_detaches),
    "batch_norm_biased_update": manifest(partial(swap, "batch_norm", batch_norm_biased_update)),
    "attention_masks_from_the_end": manifest(
        partial(swap, "scaled_dot_product_attention", attention_masks_from_the_end)
    ),
    "prepack_linear_weights": manifest(prepack_linear_weights),
}


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def repeated_token():
    """Compare the gradient of the table."""
    return (lambda table, tokens: F.embedding(tokens, table)), (noise(5, 3).requires_grad_(), torch.tensor([1, 3, 1]))


def updated_state():
    """Compare the first argument after the call."""

    def step(state, x):
        new = state + x
        state.copy_(new)
        return new * 2

    return step, (noise(4), torch.ones(4))


def snapshot():
    """Change the argument in place after the call: the first result changes with it."""
    return (lambda x: (x.clone(), x + 1)), (noise(4),)


def two_masks():
    """Call twice: the results are equal, and eager's are not."""
    return (lambda x: F.dropout(x, 0.5)), (torch.ones(64),)


def stopped_gradient():
    """Compare the gradient of the argument."""
    return (lambda x: x * x.detach()), (noise(4).requires_grad_(),)


def running_statistics():
    """Compare the last argument, the running variance, after the call."""
    return (lambda x, mean, var: F.batch_norm(x, mean, var, training=True)), (noise(4, 3), noise(3), torch.ones(3))


def updated_weight():
    """Under no_grad, call, change the weight in place, and compare a second call."""
    return (lambda x, weight: F.linear(x, weight)), (noise(2, 4), torch.nn.Parameter(noise(3, 4)))


WITNESSES = {
    "addmm_without_beta": lambda: (
        lambda bias, x, y: torch.addmm(bias, x, y, beta=0.5),
        (noise(3), noise(2, 4), noise(4, 3)),
    ),
    "avg_pool_full_window": lambda: (lambda x: F.avg_pool2d(x, 2, ceil_mode=True), (noise(1, 2, 5, 5),)),
    "floor_division_truncates": lambda: (lambda x: x // 2, (torch.arange(-4, 4),)),
    "embedding_gradient_overwrites": repeated_token,
    "softmax_ignores_strides": lambda: (lambda x: x.t().softmax(-1), (noise(3, 4),)),
    "merge_ignoring_keywords": lambda: (lambda x, y: (x + y) * torch.add(x, y, alpha=2), (noise(4), torch.ones(4))),
    "fold_permutes_backwards": lambda: (lambda x: x.permute(1, 0, 2).permute(0, 2, 1) + 1, (noise(3, 3, 3),)),
    "layer_norm_in_one_pass": lambda: (lambda x: F.layer_norm(x, (16,)), (noise(4, 16) + 1000,)),
    "drop_unused_copies": updated_state,
    "drop_output_clones": snapshot,
    "dropout_with_baked_seed": two_masks,
    "drop_inner_detaches": stopped_gradient,
    "batch_norm_biased_update": running_statistics,
    "attention_masks_from_the_end": lambda: (
        lambda query, key: F.scaled_dot_product_attention(query, key, key, is_causal=True),
        (noise(1, 2, 3, 8), noise(1, 2, 5, 8)),
    ),
    "prepack_linear_weights": updated_weight,
}
