"""How transformers' `generate` calls a decoder. It is imported only for such a model.

The export reads the cache's buffers, and returns only the new keys and values. So one export serves the prompt, each
new token and a later turn. An encoder-decoder has a second one, whose first step adds the encoder's keys and values.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from .. import _torch
from . import caches
from .buffers import Layout, groups_of
from .signature import CallSignature, Named, resized
from .trees import NotCovered

# No parameter can have these names.
PAST = "past keys and values"
_SEEN = "past tokens"  # only this tensor's length is read
_CROSS = "encoder's keys and values"
_POSITIONS = {"position_ids", "decoder_position_ids", "cache_position"}
# The sizes that are traced. They differ, so that none is taken for another.
_BATCH = 2
_NEW = 3
_PAST_TOKENS = 5
_CAPACITY = 12


class DecoderSignature(CallSignature):
    """The signature of a model with `generate`. A call without a cache is left as it is."""

    cache_name = ""  # it differs between releases of transformers
    layouts: tuple[Layout, ...] = ()  # of each tensor of the self-attention's cache

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "cache_name": self.cache_name, "layouts": self.layouts, "buffers": True}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Any:
        signature = super().from_json(stored)
        signature.cache_name = str(stored["cache_name"])
        signature.layouts = tuple(Layout(int(heads), int(width), str(kind)) for heads, width, kind in stored["layouts"])
        return signature

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Named:
        named = super().bind(args, kwargs)
        name = _name_of_cache(named)
        if name is None:
            return named
        self.cache_name = name
        cache = named.pop(name)
        own, cross = caches.halves_of(cache)
        ids = named.get("input_ids" if cross is None else "decoder_input_ids")
        if not _is_matrix(ids) or not named.get("use_cache", True) or named.get("return_dict") is False:
            raise NotCovered("cache", "a call with a cache is exported only with token ids, use_cache and return_dict")
        assert ids is not None
        seen = own.get_seq_length()
        if seen and not self.layouts:
            self.layouts = caches.layouts_of(own)
        _complete_mask(named, ids, seen, is_paired=cross is not None)
        named.update(self._past_of(own, ids))
        if cross is not None:
            named[_CROSS] = _cross_of(cache) if caches.is_cross_filled(cache) else []
        return dict(sorted(named.items()))  # transformers' models read no order of keywords

    def _past_of(self, cache: Any, ids: torch.Tensor) -> Named:
        tensors = caches.buffers_of(cache, self.layouts, len(ids), ids.device).tensors if self.layouts else []
        return {PAST: tensors, _SEEN: ids.new_zeros(cache.get_seq_length(), dtype=torch.bool)}

    def call(self, forward: Callable[..., Any], named: Named) -> Any:
        if PAST not in named:
            return self._call_plain(forward, named)
        named = dict(named)
        seen, buffers, cross = named.pop(_SEEN).shape[0], named.pop(PAST), named.pop(_CROSS, None)
        _torch.assume_less(seen, buffers[0].shape[2])
        _torch.assume_less(2, buffers[0].shape[2])
        own = caches.holding([buffer[:, :, :seen] for buffer in buffers])
        updates = caches.Updates(own)
        cache = own if cross is None else caches.paired(own, cross)
        result = self._call_with(forward, named, cache)
        new = updates.new_tensors()
        result[PAST] = [torch.stack([new[index] for index in group]) for group in groups_of(self.layouts)]
        if cross == []:
            result[_CROSS] = [tensor.contiguous() for tensor in caches.tensors_in(cache.cross_attention_cache)]
        return result

    def _call_with(self, forward: Callable[..., Any], named: Named, cache: Any) -> dict[str, Any]:
        """The model's output, taken apart and without the cache."""
        output = self._call_plain(forward, {**named, self.cache_name: cache})
        field = next((key for key, value in output.items() if value is cache), None)
        if field is None:
            raise NotCovered("cache", "the model does not return the cache that it is given")
        return {"class": type(output), "fields": {**output, field: None}, "cache": field}

    def _call_plain(self, forward: Callable[..., Any], named: Named) -> Any:
        model = getattr(forward, "__self__", None)
        scratch = self.scratch_buffers(model) if isinstance(model, nn.Module) else []
        with _LeftUnwritten(scratch) if scratch else contextlib.nullcontext():
            return super().call(forward, named)

    def scratch_buffers(self, model: nn.Module) -> list[torch.Tensor]:
        """The buffers into which LongRoPE copies the frequencies that it chooses anew on each call."""
        rotary = [module for module in _torch.modules_in(model).values() if vars(module).get("rope_type") == "longrope"]
        return [module.get_buffer("inv_freq") for module in rotary]

    def equal_sizes(self, named: Named) -> list[tuple[Any, Any]]:
        if not named.get(PAST):
            return []
        past, cross = named[PAST], named.get(_CROSS)
        batch, new = named["input_ids" if cross is None else "decoder_input_ids"].shape
        mask = named.get("attention_mask" if cross is None else "decoder_attention_mask")
        pairs = [(tensor.shape[0], batch) for tensor in (*past, *(cross or ()))]
        pairs += [(tensor.shape[2], group[0].shape[2]) for group in (past, cross or []) for tensor in group]
        for encoded in [each for each in _torch.tensors_in(named.get("encoder_outputs")) if each.dim() == 3]:
            pairs += [(encoded.shape[0], batch), (encoded.shape[2], _torch.hint(encoded.shape[2]))]  # it may be unread
        if mask is not None:
            pairs += [(mask.shape[0], batch), (mask.shape[1], named[_SEEN].shape[0] + new)]
        return pairs

    def cached_tensors(self, named: Named) -> list[torch.Tensor]:
        return [*named.get(PAST, ()), *named.get(_CROSS, ())]

    def finish(self, result: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        cache = next(filter(caches.is_cache, (*args, *kwargs.values())), None)
        if cache is not None:
            self._update(cache, result)
        return self.output_in(result, cache)

    def _update(self, cache: Any, result: Mapping[str, Any]) -> None:
        caches.append(getattr(cache, "self_attention_cache", cache), result[PAST])
        if _CROSS in result:
            caches.hand_over_cross(cache, result[_CROSS])

    def output_in(self, result: Any, cache: Any = None) -> Any:
        if not (type(result) is dict and PAST in result):
            return result
        kind = result["class"] if isinstance(result["class"], type) and issubclass(result["class"], dict) else dict
        return kind(**{**result["fields"], result["cache"]: cache})

    def complete(self, examples: list[Named]) -> list[Named]:
        steps = [named for named in examples if PAST in named]
        if steps and not self.layouts:
            raise NotCovered("cache", "no example has a filled cache; generate two or more tokens")
        for named in steps:
            if not named[PAST]:  # it was recorded before the cache's layout was known
                ids = named["decoder_input_ids" if _CROSS in named else "input_ids"]
                named.update(self._past_of(caches.holding([]), ids))
        by_kind = {(tuple(named), not named.get(_CROSS)): named for named in steps}
        return [*map(_with_every_size, by_kind.values()), *examples]


class _LeftUnwritten(torch.overrides.TorchFunctionMode):
    """A mode in which a copy into one of some buffers is not made. What follows reads its source instead."""

    def __init__(self, buffers: Sequence[torch.Tensor]) -> None:
        self._contents = {id(buffer): buffer for buffer in buffers}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.Tensor.copy_ and id(args[0]) in self._contents:
            self._contents[id(args[0])] = args[1].to(args[0].dtype).expand(args[0].shape)
            return args[0]
        args, kwargs = _torch.map_tensors(lambda each: self._contents.get(id(each), each), (args, kwargs or {}))
        return function(*args, **kwargs)


def _name_of_cache(named: Named) -> str | None:
    return next((name for name, value in named.items() if caches.is_cache(value)), None)


def _is_matrix(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dim() == 2


def _complete_mask(named: Named, ids: torch.Tensor, seen: int, is_paired: bool) -> None:
    """Check the decoder's mask. `generate` leaves it out where nothing is padded, and one export is to serve both."""
    name = "decoder_attention_mask" if is_paired else "attention_mask"
    shape = len(ids), seen + ids.shape[1]
    if name not in named and not is_paired:
        named[name] = ids.new_ones(shape, dtype=torch.long)
    if getattr(named.get(name), "shape", shape) != shape:
        raise NotCovered("arguments", f"its {name} is not of the shape (batch, cached and new tokens)")


def _cross_of(pair: Any) -> list[torch.Tensor]:
    """The encoder's keys and values. Those that the plain model has left are made contiguous, once."""
    tensors = caches.tensors_in(pair.cross_attention_cache)
    if not all(map(torch.Tensor.is_contiguous, tensors)):
        tensors = [tensor.contiguous() for tensor in tensors]
        caches.hand_over_cross(pair, tensors)
    return tensors


def _with_every_size(named: Named) -> Named:
    """A call with several rows, one of them padded, several new tokens, and a cache that is not empty."""
    is_paired = _CROSS in named
    made: Named = _torch.map_tensors(
        lambda each: resized(each, (_BATCH, *each.shape[1:])) if each.dim() > 1 else each, named
    )
    for name, value in named.items():
        if _is_matrix(value) and (name.startswith("decoder_") or not is_paired):
            made[name] = resized(value, (_BATCH, _NEW))
    seen = named[_SEEN].shape[0]
    filled = [tensor[:, :, : max(seen, 1)] for tensor in named[PAST]]
    made[PAST] = [resized(tensor, (_BATCH, tensor.shape[1], _CAPACITY, tensor.shape[3])) for tensor in filled]
    made[_SEEN] = named[_SEEN].new_zeros(_PAST_TOKENS)
    mask = "decoder_attention_mask" if is_paired else "attention_mask"
    if mask in named:
        made[mask] = named[mask].new_ones(_BATCH, _PAST_TOKENS + _NEW)
        made[mask][0, :2] = 0
    for name in named.keys() & _POSITIONS:
        places = torch.arange(_PAST_TOKENS, _PAST_TOKENS + _NEW, device=named[name].device)
        made[name] = places.repeat(_BATCH, 1) if named[name].dim() == 2 else places
    return made


class WholeCacheSignature(DecoderSignature):
    """A decoder's signature in a folder of format 1, whose build takes and returns all of the keys and values."""

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "buffers": False}

    def _past_of(self, cache: Any, ids: torch.Tensor) -> Named:
        seen = cache.get_seq_length()
        if any(seen + ids.shape[1] >= layer.sliding_window for layer in cache.layers if layer.is_sliding):
            raise NotCovered("cache", "the sliding window is full; tune the model again, and that is covered too")
        empty = [
            ids.new_empty((len(ids), heads, 0, width), dtype=getattr(torch, kind))
            for heads, width, kind in self.layouts
        ]
        return {PAST: caches.tensors_in(cache) if seen else empty}

    def call(self, forward: Callable[..., Any], named: Named) -> Any:
        if PAST not in named:
            return super().call(forward, named)
        cache = caches.holding(named[PAST])
        result = self._call_with(forward, {name: value for name, value in named.items() if name != PAST}, cache)
        return {**result, PAST: caches.tensors_in(cache)}

    def equal_sizes(self, named: Named) -> list[tuple[Any, Any]]:
        return []

    def _update(self, cache: Any, result: Mapping[str, Any]) -> None:
        caches.hand_over(cache, result[PAST])
