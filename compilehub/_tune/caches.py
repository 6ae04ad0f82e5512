"""All that we know of the insides of transformers' caches, with a test that they are still so."""

import functools
import operator
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import transformers
from transformers import cache_utils

from .._errors import summarize
from .._graphs.tensors import name_of_dtype
from .arguments import require_no_gradients
from .buffers import Buffers, Layout
from .trees import NotCovered

_OLDEST_MAJOR = 5


class _Handed(NamedTuple):
    """A cache's buffers, and the views of them that its layers were given."""

    buffers: Buffers
    views: list[Any]


_handed = weakref.WeakKeyDictionary[Any, _Handed]()


def is_cache(value: Any) -> bool:
    return isinstance(value, cache_utils.Cache)


def halves_of(cache: Any) -> tuple[Any, Any]:
    """The caches of self-attention and of cross-attention. A decoder alone has None for the second."""
    unsupported = why_unsupported()
    if unsupported:
        raise NotCovered("cache", unsupported)
    is_pair = type(cache) is cache_utils.EncoderDecoderCache
    halves = (cache.self_attention_cache, cache.cross_attention_cache) if is_pair else (cache, None)
    growing = cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer
    for half in halves if is_pair else [cache]:
        if type(half) is not cache_utils.DynamicCache or half.offloading:
            raise NotCovered(
                "cache", f"only a plain DynamicCache is exported, and this is another {type(half).__name__}"
            )
        other = next((layer for layer in half.layers if type(layer) not in growing), None)
        if other is not None:
            raise NotCovered(
                "cache", f"only layers of keys and values are exported, and it has a {type(other).__name__}"
            )
    return halves


def tensors_in(cache: Any) -> list[Any]:
    return [tensor for layer in _layers_in_use(cache) for tensor in (layer.keys, layer.values)]


def _layers_in_use(cache: Any) -> list[Any]:
    """Its layers, but for those at the end that are empty. A cache may be made with more than the decoder has."""
    layers = list(cache.layers)
    while layers and not layers[-1].is_initialized:
        layers.pop()
    return layers


def layouts_of(cache: Any) -> tuple[Layout, ...]:
    tensors = tensors_in(cache)
    if not all(isinstance(tensor, torch.Tensor) and tensor.dim() == 4 for tensor in tensors):
        raise NotCovered("cache", "some of its layers hold no keys and values of the usual shape")
    return tuple(Layout(each.shape[1], each.shape[3], name_of_dtype(each.dtype)) for each in tensors)


def buffers_of(cache: Any, layouts: tuple[Layout, ...], batch: int, device: torch.device) -> Buffers:
    """Buffers with the cache's contents. They are copied unless it holds just what `hand_over` gave it."""
    tensors = tensors_in(cache)
    length = cache.get_seq_length()
    known = _handed.get(cache)
    if known and length and known.buffers.length == length and _are_same(tensors, known.views):
        is_writable = torch.is_inference_mode_enabled() or not tensors[0].is_inference()
        if is_writable and len(tensors[0]) == batch:
            return known.buffers
    if length:
        _require_matching_layers(cache, layouts, batch, device)
    elif len(tensors) not in (0, len(layouts)) or any(layer.get_seq_length() for layer in cache.layers):
        raise NotCovered("cache", "its layers are not those of the examples")
    buffers = Buffers(layouts, batch, length, device)
    for index, tensor in enumerate(tensors if length else ()):
        buffers.fill(index, tensor)
    _handed[cache] = _Handed(buffers, [])
    return buffers


def _are_same(tensors: Sequence[Any], views: Sequence[Any]) -> bool:
    return len(tensors) == len(views) and all(map(operator.is_, tensors, views))


def _require_matching_layers(cache: Any, layouts: tuple[Layout, ...], batch: int, device: torch.device) -> None:
    length = cache.get_seq_length()
    if layouts_of(cache) != layouts or any(layer.get_seq_length() != length for layer in _layers_in_use(cache)):
        raise NotCovered("cache", "its layers are not those of the examples, or differ in length")
    for layer in _layers_in_use(cache):
        least = min(length, getattr(layer, "sliding_window", length + 1) - 1)
        for tensor in (layer.keys, layer.values):
            if len(tensor) != batch or tensor.device != device or not least <= tensor.shape[2] <= length:
                raise NotCovered("cache", "it has another batch, device or length than the call")
            require_no_gradients([tensor])


def append(cache: Any, new: Sequence[torch.Tensor]) -> None:
    """Add the new tokens to the buffers that `buffers_of` last gave, and have the cache hold views of those."""
    buffers = _handed[cache].buffers
    buffers.append(new)
    hand_over(cache, buffers.filled())
    _handed[cache] = _Handed(buffers, tensors_in(cache))


def hand_over(cache: Any, tensors: Sequence[torch.Tensor]) -> None:
    """Leave a cache as it would be if it had been updated with all of these keys and values."""
    cache.layers += [cache_utils.DynamicLayer() for _ in range(len(tensors) // 2 - len(cache.layers))]
    for layer, keys, values in zip(cache.layers, tensors[::2], tensors[1::2], strict=False):
        if not layer.is_initialized:
            layer.lazy_initialization(keys, values)
        if layer.is_sliding:
            layer.cumulative_length = keys.shape[2]
        if layer.is_sliding and not getattr(layer, "record_past", False):
            keys, values = keys[:, :, 1 - layer.sliding_window :], values[:, :, 1 - layer.sliding_window :]
        layer.keys = keys
        layer.values = values


def is_cross_filled(pair: Any) -> bool:
    """Whether an encoder-decoder's cache has the encoder's keys and values."""
    filled = [bool(layer.get_seq_length()) for layer in _layers_in_use(pair.cross_attention_cache)]
    marked = [bool(pair.is_updated.get(index)) for index in range(len(filled))]
    if filled != marked or len(set(filled)) > 1 or any(layer.is_sliding for layer in pair.cross_attention_cache.layers):
        raise NotCovered("cache", "only some of its layers have the encoder's keys and values")
    return any(filled)


def hand_over_cross(pair: Any, tensors: Sequence[torch.Tensor]) -> None:
    hand_over(pair.cross_attention_cache, tensors)
    pair.is_updated.update(dict.fromkeys(range(len(tensors) // 2), True))


def holding(tensors: Sequence[torch.Tensor]) -> Any:
    """A new cache with these keys and values. Its layers have no window: the model's mask applies that."""
    cache = cache_utils.DynamicCache()
    hand_over(cache, tensors)
    return cache


def paired(own: Any, cross: Sequence[torch.Tensor]) -> Any:
    """A new cache of an encoder-decoder. `cross` is empty before the first step."""
    return cache_utils.EncoderDecoderCache(own, holding(cross))


class Updates:
    """What a model adds to a cache in one call."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache
        self._new: dict[int, Any] = {}
        self._joined: dict[int, Any] = {}
        for index, layer in enumerate(cache.layers):
            layer.update = functools.partial(self._update, index, layer.update)

    def _update(self, index: int, update: Any, keys: Any, values: Any, *args: Any, **kwargs: Any) -> Any:
        self._new[index] = None if index in self._new else (keys, values)
        self._joined[index] = update(keys, values, *args, **kwargs)
        return self._joined[index]

    def new_tensors(self) -> list[torch.Tensor]:
        """Each layer's new keys and values. It raises if the model has done anything else to the cache."""
        indices = range(len(self._cache.layers))
        for layer in self._cache.layers:
            vars(layer).pop("update", None)
        joined = [tensor for index in indices for tensor in self._joined.get(index, ())]
        if not all(map(self._new.get, indices)) or not _are_same(tensors_in(self._cache), joined):
            raise NotCovered("cache", "the model does more to its cache than to add to each layer once")
        return [tensor for index in indices for tensor in self._new[index]]


@functools.cache
def why_unsupported() -> str | None:
    """Why this release's caches cannot be served, or None. A field that it has renamed or added shows here."""
    version = transformers.__version__
    try:
        with torch.inference_mode(False):
            _compare_with_updates()
    except Exception as error:
        is_old = int(version.partition(".")[0]) < _OLDEST_MAJOR
        remedy = (
            f"upgrade it to {_OLDEST_MAJOR} or newer" if is_old else "upgrade compilehub, or install an earlier one"
        )
        problem = f"its caches are not as known ({summarize(error, 150)})"
        return f"transformers {version} is not supported, as {problem}; {remedy}"
    return None


def _compare_with_updates() -> None:
    """Raise unless `hand_over` leaves a cache in the state that its own `update` does."""
    tokens = torch.arange(5.0, device="cpu").view(1, 1, 5, 1)
    for make in (cache_utils.DynamicLayer, functools.partial(cache_utils.DynamicSlidingWindowLayer, sliding_window=3)):
        theirs, ours = cache_utils.DynamicCache(), cache_utils.DynamicCache()
        for cache in (theirs, ours):
            cache.layers.append(make())
        for part in tokens.split([2, 3], 2):
            theirs.update(part, -part, 0)
        hand_over(ours, [tokens, -tokens])
        if _state_of(theirs) != _state_of(ours):
            raise ValueError(f"an update leaves {_state_of(theirs)}")
    pair = paired(holding([]), [])
    hand_over_cross(pair, [tokens, -tokens])
    known_fields = {"self_attention_cache", "cross_attention_cache", "is_updated"}
    if not is_cross_filled(pair) or vars(pair).keys() != known_fields:
        raise ValueError(f"an encoder-decoder's has {sorted(vars(pair))}")


def _state_of(cache: Any) -> Any:
    fields = [{**vars(cache), "layers": None}, *map(vars, cache.layers)]
    return [
        {name: value.tolist() if torch.is_tensor(value) else value for name, value in each.items()} for each in fields
    ]
