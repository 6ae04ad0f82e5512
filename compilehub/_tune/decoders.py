"""All that we know of transformers: how `generate` calls a decoder. It is imported only for such a model.

A cache is exported as a list of keys and values, and an empty one as tensors of length 0. So one export serves the
prompt, each new token, and a later turn.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from transformers import cache_utils

from .signature import CallSignature, Named, resized
from .trees import NotCovered

_PAST = "past keys and values"  # no parameter can have this name
_GROWING = (cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer)
# The sizes that are traced.
_BATCH = 2
_NEW = 3
_SEEN = 5


class DecoderSignature(CallSignature):
    """The signature of a model with `generate`. A call without a cache is left as it is."""

    cache_name = ""  # it differs between releases of transformers
    layouts: Sequence[Any] = ()  # the heads, width and dtype of each of a cache's tensors

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "cache_name": self.cache_name, "layouts": self.layouts}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Any:
        signature = super().from_json(stored)
        signature.cache_name = str(stored["cache_name"])
        signature.layouts = [(int(heads), int(width), str(kind)) for heads, width, kind in stored["layouts"]]
        return signature

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Named:
        named = super().bind(args, kwargs)
        name = _name_of_cache(named)
        if name is None:
            return named
        self.cache_name = name
        cache = named.pop(name)
        _require_exportable(cache, named)
        ids = named["input_ids"]
        seen = cache.get_seq_length()
        if seen and not self.layouts:
            self.layouts = [(t.shape[1], t.shape[3], str(t.dtype).removeprefix("torch.")) for t in _tensors_in(cache)]
        if "attention_mask" not in named:  # it is left out where nothing is padded
            named["attention_mask"] = torch.ones(len(ids), seen + ids.shape[1], dtype=torch.long, device=ids.device)
        named[_PAST] = _tensors_in(cache) if seen else self._empty_cache(ids)
        return dict(sorted(named.items()))  # transformers' models read no order of keywords

    def call(self, forward: Callable[..., Any], named: Named) -> Any:
        if _PAST not in named:
            return super().call(forward, named)
        named = dict(named)
        cache = cache_utils.DynamicCache()  # layers without a window, since none is full, whose sizes trace easily
        _fill(cache, named.pop(_PAST))
        output = super().call(forward, {**named, self.cache_name: cache})
        field = next(key for key, value in output.items() if value is cache)
        return {"class": type(output), "fields": {**output, field: None}, "cache": field, _PAST: _tensors_in(cache)}

    def equal_sizes(self, named: Named) -> list[tuple[Any, Any]]:
        past = named.get(_PAST)
        if not past:
            return []
        batch, new = named["input_ids"].shape
        seen = past[0].shape[2]
        mask = named["attention_mask"]
        pairs = [(tensor.shape[0], batch) for tensor in (*past, mask)] + [(tensor.shape[2], seen) for tensor in past]
        return [*pairs, (mask.shape[-1], seen + new)]

    def finish(self, result: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        named = super().bind(args, kwargs)
        name = _name_of_cache(named)
        return self.output_in(result, named[name]) if name else result

    def output_in(self, result: Any, cache: Any = None) -> Any:
        if not (type(result) is dict and _PAST in result):
            return result
        if cache is None:
            cache = cache_utils.DynamicCache()
        _fill(cache, result[_PAST])
        kind = result["class"] if result["class"] and issubclass(result["class"], dict) else dict
        return kind(**{**result["fields"], result["cache"]: cache})

    def complete(self, examples: list[Named]) -> list[Named]:
        steps = [named for named in examples if _PAST in named]
        if steps and not self.layouts:
            raise NotCovered("cache", "no example has a filled cache; generate two or more tokens")
        for named in steps:  # a first call was recorded before the cache's layout was known
            named[_PAST] = named[_PAST] or self._empty_cache(named["input_ids"])
        filled_by_kind = {tuple(named): named for named in steps if named[_PAST][0].numel()}
        return [*map(_with_every_size, filled_by_kind.values()), *examples]

    def _empty_cache(self, ids: torch.Tensor) -> list[torch.Tensor]:
        return [ids.new_empty((len(ids), n, 0, width), dtype=getattr(torch, kind)) for n, width, kind in self.layouts]


def _name_of_cache(named: Named) -> str | None:
    return next((name for name, value in named.items() if isinstance(value, cache_utils.Cache)), None)


def _require_exportable(cache: Any, named: Named) -> None:
    is_plain = type(cache) is cache_utils.DynamicCache and all(type(layer) in _GROWING for layer in cache.layers)
    if not is_plain or getattr(cache, "offloading", False):
        raise NotCovered("cache", f"only a plain DynamicCache is exported, and this is another {type(cache).__name__}")
    ids = named.get("input_ids")
    if ids is None or not named.get("use_cache", True) or named.get("return_dict") is False:
        raise NotCovered("cache", "a call with a cache is exported only with input_ids, use_cache and return_dict")
    length = cache.get_seq_length() + ids.shape[1]
    if any(length >= getattr(layer, "sliding_window", length + 1) for layer in cache.layers):
        raise NotCovered("cache", "the sliding window is full")
    mask = named.get("attention_mask")
    if mask is not None and getattr(mask, "shape", ()) != (len(ids), length):
        raise NotCovered("arguments", "its attention_mask is not of the shape (batch, cached and new tokens)")


def _tensors_in(cache: Any) -> list[torch.Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def _fill(cache: Any, past: Sequence[torch.Tensor]) -> None:
    cache.layers += [cache_utils.DynamicLayer() for _ in range(len(past) // 2 - len(cache.layers))]
    for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
        vars(layer).update(keys=keys, values=values, is_initialized=True, dtype=keys.dtype, device=keys.device)
        if hasattr(layer, "cumulative_length"):
            layer.cumulative_length = keys.shape[2]


def _with_every_size(named: Named) -> Named:
    """A call with several rows, one of them padded, several new tokens, and a cache that is not empty."""
    made = {k: resized(v, (_BATCH, _NEW)) if torch.is_tensor(v) and v.dim() == 2 else v for k, v in named.items()}
    made[_PAST] = [resized(tensor, (_BATCH, tensor.shape[1], _SEEN, tensor.shape[3])) for tensor in named[_PAST]]
    made["attention_mask"] = named["attention_mask"].new_ones(_BATCH, _SEEN + _NEW)
    made["attention_mask"][0, :2] = 0
    for name in named.keys() & {"position_ids", "cache_position"}:
        places = torch.arange(_SEEN, _SEEN + _NEW, device=named[name].device)
        made[name] = places.repeat(_BATCH, 1) if named[name].dim() == 2 else places
    return made
