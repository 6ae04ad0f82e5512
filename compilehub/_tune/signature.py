"""How a model is called. An export sees a call as one dict of arguments, by name."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from .._catalog.registry import defaults
from .trees import NotCovered

Named = dict[str, Any]


class CallSignature:
    """The signature of a model's `forward`, by which arguments by position and by keyword come to the same call.

    Args:
        positional: The names of the parameters that can be given by position.
        defaults_to_none: Those for which passing None is the same as leaving them out.
        declared: The names of all its parameters, if they are known. Other keywords are seen in their order.
    """

    def __init__(
        self, positional: Sequence[str], defaults_to_none: Sequence[str], declared: Collection[str] | None = None
    ) -> None:
        self.positional = list(positional)
        self.defaults_to_none = sorted(defaults_to_none)
        self.declared = None if declared is None else sorted(declared)
        self._unordered = {"*", *positional, *defaults_to_none, *(declared or ())}

    @classmethod
    def of(cls, forward: Callable[..., Any]) -> Any:
        parameters = inspect.signature(forward).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        positional = [each.name for each in named if each.kind != each.KEYWORD_ONLY]
        return cls(positional, [each.name for each in named if each.default is None], [each.name for each in named])

    def to_json(self) -> dict[str, Any]:
        return {"positional": self.positional, "unset": self.defaults_to_none, "declared": self.declared}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Any:
        return cls(stored["positional"], stored["unset"], stored.get("declared"))

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Named:
        """One call's arguments, in the form that is exported."""
        named = dict(zip(self.positional, args, strict=False))
        if len(args) > len(named):
            named["*"] = args[len(named) :]
        if not kwargs and len(named) < 2:
            return named
        if not named.keys().isdisjoint(kwargs):
            raise TypeError("an argument is given both by position and by keyword")
        named.update(kwargs)
        return self.in_order({k: v for k, v in named.items() if v is not None or k not in self.defaults_to_none})

    def in_order(self, named: Named) -> Named:
        """The arguments sorted by name, but for those in `**kwargs`, whose order the model may read."""
        names = sorted(named)
        ordered = [name for name in named if name not in self._unordered]
        if self.declared is None:  # format 1 stored calls sorted, so only the order of tensors may tell calls apart
            ordered = [name for name in ordered if isinstance(named[name], torch.Tensor)]
        if len(ordered) > 1:
            given = iter(ordered)
            names = [next(given) if name in ordered else name for name in names]
        return {name: named[name] for name in names}

    def call(self, forward: Callable[..., Any], named: Named) -> Any:
        """Call the plain model with what `bind` gave."""
        kwargs = dict(named)
        args = []
        for name in self.positional:
            if name not in kwargs and "*" not in kwargs:
                break
            args.append(kwargs.pop(name, None))
        return forward(*args, *kwargs.pop("*", ()), **kwargs)

    def equal_sizes(self, named: Named) -> list[tuple[Any, Any]]:
        """Pairs of sizes that are always equal, where a trace would not find that out."""
        return []

    def cached_tensors(self, named: Named) -> list[torch.Tensor]:
        """The arguments that hold keys and values from earlier calls. Any part of one that is not filled is finite."""
        return []

    def scratch_buffers(self, model: nn.Module) -> list[torch.Tensor]:
        """The model's buffers that each call fills before it reads them. They are no state."""
        return []

    def finish(self, result: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """What the caller gets for `result`, which is what `call` gives."""
        return result

    def output_in(self, result: Any) -> Any:
        """The model's own output in `result`, for a metric."""
        return result

    def complete(self, examples: list[Named]) -> list[Named]:
        """The recorded examples, with any that are needed for an export to serve every size."""
        return examples


class PartSignature(CallSignature):
    """A submodule's signature. It refuses the cache of all the layers, which an export would take and return whole."""

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Named:
        for value in (*args, *kwargs.values()):
            if type(value).__module__ in defaults()["cache_modules"]:
                raise NotCovered("arguments", f"it is given the whole model's {type(value).__name__}")
        return super().bind(args, kwargs)


def frame_of(model: nn.Module | None, name: str) -> str:
    """How the report names a model's call, or that of the part of this name."""
    frame = f"{type(model).__name__}.forward"
    return f"{name} ({frame})" if name else frame


def resized(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """A tensor of that shape, of the same rank, made by repeating or cutting `tensor`."""
    if not tensor.numel():
        return tensor.new_ones(shape)
    for dim, size in enumerate(shape):
        places = torch.arange(size, device=tensor.device)
        from_end = tensor.index_select(dim, (places - size) % tensor.shape[dim])  # decoders are padded on the left
        if dim and not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool):
            # Each column may index a table of its own, and be read by its place from either end.
            from_start = tensor.index_select(dim, places % tensor.shape[dim])
            from_end = from_end.minimum(from_start.amax(0, keepdim=True))
        tensor = from_end
    return tensor.clone(memory_format=torch.contiguous_format)
