"""Rewriting attention over a cache so that it only reads the cache, and neither joins nor repeats it.

A model joins the filled part of a buffer to its new keys, repeats their heads, and attends. Here it attends to the
whole buffer and to the new keys apart, with the rest of the buffer masked. That rest must be finite.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Graph, Node

from .. import _torch
from .._graphs import fx
from . import nodes
from .decompose import replace_by
from .tracing import Call

aten = torch.ops.aten
_RESHAPES = ("view", "_unsafe_view", "reshape")


class _Source(NamedTuple):
    """What keys or values are made of: a cached tensor alone, or its first `length` tokens and then the new ones."""

    parts: list[Node]
    length: Any = None


def read_cache_in_place(graph: Graph, cached: Collection[Node], takes_infinity: bool) -> None:
    """Rewrite each attention whose keys and values come from `cached` tensors. Any other stays as it is."""
    traces: dict[Any, Graph | None] = {}
    masks: dict[Any, Any] = {}  # layers share theirs
    for node in graph.find_nodes(op="call_function", target=aten.scaled_dot_product_attention.default):
        given = nodes.arguments(node)
        keys, values = (_source_of(given[name], cached) for name in ("key", "value"))
        is_plain = not (given["is_causal"] or given["dropout_p"]) and nodes.dtype_of(node) == torch.float32
        if not (is_plain and keys and values and _are_alike(given, keys, values)):
            continue
        query, mask = given["query"], given["attn_mask"]
        sizes = fx.example(keys.length), fx.example(query).shape[:3], fx.example(keys.parts[0]).shape[:3]
        mask_key = mask, str(sizes)
        if mask_key not in masks and (mask is not None or keys.length is not None):
            call = Call(_widened_mask, (mask, query, keys.parts, keys.length, takes_infinity), {})
            with graph.inserting_before(node):
                masks[mask_key] = call.inline(call.trace(), graph)
        arguments = query, keys.parts, values.parts, given["scale"], *masks.get(mask_key, (None, None))
        replace_by(node, Call(_attend, arguments, {}), traces)
    graph.eliminate_dead_code()


def _are_alike(given: dict[str, Any], keys: _Source, values: _Source) -> bool:
    query = fx.example(given["query"])
    shapes = [str(fx.example(part).shape[:3]) for source in (keys, values) for part in source.parts]
    has_own_batch = query.dim() == 4 and str(query.shape[0]) == str(fx.example(keys.parts[0]).shape[0])
    has_same_length = str(fx.example(keys.length)) == str(fx.example(values.length))
    return has_own_batch and has_same_length and shapes[: len(keys.parts)] == shapes[len(keys.parts) :]


def _source_of(node: Node, cached: Collection[Node]) -> _Source | None:
    node = _before_repeating(_before_copies(node))
    if node in cached:
        return _Source([node])
    parts: list[Node] = nodes.arguments(node)["tensors"] if nodes.short_name(node) == "cat" else []
    if len(parts) != 2 or nodes.arguments(node)["dim"] not in (2, -2) or nodes.short_name(parts[0]) != "slice":
        return None
    past, new = parts
    cut = nodes.arguments(past)
    is_start_of_buffer = cut["self"] in cached and cut["dim"] == 2 and not cut["start"] and cut["step"] == 1
    return _Source([cut["self"], new], cut["end"]) if is_start_of_buffer else None


def _before_copies(node: Node) -> Node:
    """The earliest node with the very same shape and values."""
    while nodes.short_name(node) in ("clone", "alias", "slice", "_to_copy", "contiguous"):
        source = node.all_input_nodes[0]
        if _shape_of(source) != _shape_of(node) or nodes.dtype_of(source) != nodes.dtype_of(node):
            break
        node = source
    return node


def _before_repeating(node: Node) -> Node:
    """The tensor of which `node` has each head several times in a row, or else `node`."""
    expanded = _before_copies(node.all_input_nodes[0]) if nodes.short_name(node) in _RESHAPES else node
    spread = _before_copies(expanded.all_input_nodes[0]) if nodes.short_name(expanded) == "expand" else node
    if nodes.short_name(spread) != "unsqueeze" or nodes.arguments(spread)["dim"] != 2:
        return node
    source = _before_copies(spread.all_input_nodes[0])
    before, between, after = _shape_of(source), _shape_of(expanded), _shape_of(node)
    is_repeated = (
        len(before) == 4 and before == between[:2] + between[3:] and before[:1] + before[2:] == after[:1] + after[2:]
    )
    return source if is_repeated else node


def _shape_of(node: Node) -> list[Any]:
    return list(map(_torch.expression_of, fx.example(node).shape))


def _widened_mask(
    mask: Tensor | None, query: Tensor, keys: Sequence[Tensor], length: Any, takes_infinity: bool
) -> tuple[Tensor, Tensor | None]:
    """What is added to the scores of all the parts, and a factor that makes 0 of the rows that attend to nothing."""
    if length is not None:
        mask = _over_whole_buffer(mask, keys[0].shape[2], length, keys[1].shape[2], query.device)
    assert mask is not None
    sees = None
    if mask.dtype == torch.bool:
        sees = mask.float().amax(-1, keepdim=True)
        mask = torch.where(mask, 0.0, torch.finfo(torch.float32).min)
    elif takes_infinity:  # otherwise a guard declines such a row
        sees = (mask != -math.inf).any(-1, keepdim=True)
        mask = torch.where(sees, mask, 0.0)

    def by_group(tensor: Tensor, columns: Any) -> Tensor:
        return tensor.expand(*query.shape[:3], columns).reshape(*_groups_and_rows(query, keys[0]), columns)

    return by_group(mask, sum(part.shape[2] for part in keys)), None if sees is None else by_group(sees.float(), 1)


def _groups_and_rows(query: Tensor, keys: Tensor) -> tuple[Any, Any]:
    """The shape in which the queries of all the heads that share one of the keys' are one matrix."""
    batch, heads, count, _ = query.shape
    return batch * keys.shape[1], heads // keys.shape[1] * count


def _over_whole_buffer(mask: Tensor | None, capacity: Any, length: Any, count: Any, device: torch.device) -> Tensor:
    """The mask of `length` cached and `count` new tokens, with the rest of the buffer hidden between them."""
    places = torch.arange(capacity + count, device=device)
    is_new = places >= capacity
    is_filled: Tensor = is_new | (places < length)
    if mask is None:
        return is_filled
    # Cutting and joining would make conditions of how much room is left.
    sources = torch.where(is_filled, torch.where(is_new, places - capacity + length, places), 0)
    mask = mask.expand(*mask.shape[:-1], length + count).index_select(-1, sources)
    return mask & is_filled if mask.dtype == torch.bool else torch.where(is_filled, mask, -math.inf)


def _attend(
    query: Tensor,
    keys: Sequence[Tensor],
    values: Sequence[Tensor],
    scale: Any,
    mask: Tensor | None,
    sees: Tensor | None,
) -> Tensor:
    batch, heads, count, width = query.shape
    groups, rows = _groups_and_rows(query, keys[0])

    def by_group(tensor: Tensor) -> Tensor:
        return tensor.reshape(groups, tensor.shape[2], tensor.shape[3])

    grouped = (query * (width**-0.5 if scale is None else scale)).reshape(groups, rows, width)
    scores = torch.cat([grouped.bmm(by_group(part).permute(0, 2, 1)) for part in keys], 2)
    if mask is not None:
        scores = scores + mask
    weights = scores.softmax(-1).split_with_sizes([part.shape[2] for part in keys], 2)
    first, *others = (share.bmm(by_group(part)) for share, part in zip(weights, values, strict=True))
    total: Tensor = sum(others, first)
    if sees is not None:
        total = total * sees
    return total.view(batch, heads, count, values[0].shape[3])
