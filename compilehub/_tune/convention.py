"""How a model is called. An export sees a call as one dict of arguments, by name."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

Named = dict[str, Any]


class Convention:
    """The plain convention: arguments by position and by keyword come to the same call.

    Args:
        positional: The names of the parameters that can be given by position.
        unset: Those whose default is None, so that passing None is the same as leaving them out.
    """

    def __init__(self, positional: Sequence[str], unset: Sequence[str]) -> None:
        self.positional, self.unset = list(positional), sorted(unset)

    @staticmethod
    def of(model: nn.Module, forward: Callable[..., Any]) -> "Convention":
        """The convention of a model's `forward`."""
        parameters = inspect.signature(forward).parameters.values()
        positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        unset = [p.name for p in parameters if p.default is None]
        if hasattr(model, "generate") and any(
            kind.__module__.startswith("transformers.") for kind in type(model).mro()
        ):
            from .decoders import DecoderConvention

            return DecoderConvention(positional, unset)
        return Convention(positional, unset)

    def name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Named:
        """One call's arguments, in the form that is exported."""
        named = dict(zip(self.positional, args, strict=False))
        if len(args) > len(named):
            named["*"] = args[len(named) :]
        if kwargs or len(named) > 1:
            if not named.keys().isdisjoint(kwargs):
                raise TypeError("an argument is given both by position and by keyword")
            return {k: v for k, v in sorted({**named, **kwargs}.items()) if v is not None or k not in self.unset}
        return named

    def call(self, forward: Callable[..., Any], named: Named) -> Any:
        """Call the plain model with what `name` gave."""
        kwargs, args = dict(named), []
        for name in self.positional:
            if name not in kwargs and "*" not in kwargs:
                break
            args.append(kwargs.pop(name, None))
        return forward(*args, *kwargs.pop("*", ()), **kwargs)

    def equal_sizes(self, named: Named) -> list[tuple[Any, Any]]:
        """Pairs of sizes that are always equal, where a trace would not find that out."""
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


def resized(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """A tensor of that shape, of the same rank, made by repeating or cutting `tensor`."""
    if not tensor.numel():
        return tensor.new_ones(shape)
    for dim, size in enumerate(shape):  # from the end, as padding on the left is the rule for decoders
        tensor = tensor.index_select(dim, torch.arange(-size, 0, device=tensor.device) % tensor.shape[dim])
    return tensor.clone(memory_format=torch.contiguous_format)
