"""A few lines that repeat a failing check."""

import ast
import contextlib
import dataclasses
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._fuzz.values import exact_source
from ._inputs import Input, inputs_in
from ._space import Example, Space

_MOST_LITERAL_ELEMENTS = 64


class Speller:
    """Writes values as source text. What has no short form gets a name, which the reader must supply."""

    def __init__(self, space: Space, device: Any) -> None:
        self._space, self._device = space, device
        self.yours = {"model": None}

    def example(self, value: Any, example: Example) -> str:
        """Source text for `value`, with the example's tensors in place of its `Input`s."""
        return self.spell(value, "argument", (self.tensor(example, i) for i in range(len(self._space.specs))))

    def tensor(self, example: Example, index: int) -> str:
        """Source text for one of the example's tensors."""
        source, transform = self._space.source(example, index, self._device), self._space.specs[index]._transform
        return f"{self.spell(transform, f'transform_{index}')}({source})" if transform and source != "None" else source

    def spell(self, value: Any, name: str, tensors: Any = None) -> str:
        """Source text for `value`, with the next of `tensors` in place of each `Input`."""
        if isinstance(value, Input):
            return str(next(tensors))
        if type(value) is torch.Tensor and value.numel() <= _MOST_LITERAL_ELEMENTS:
            return exact_source(value)
        if type(value) in (tuple, list):
            parts = [self.spell(part, f"{name}_{index}", tensors) for index, part in enumerate(value)]
            return f"({', '.join(parts)}{',' * (len(parts) == 1)})" if type(value) is tuple else f"[{', '.join(parts)}]"
        if isinstance(value, Mapping) and (type(value) is dict or inputs_in(value)):
            parts = [f"{key!r}: {self.spell(part, str(key), tensors)}" for key, part in value.items()]
            return f"{{{', '.join(parts)}}}"
        if inputs_in(value):
            fields = value._asdict() if hasattr(value, "_asdict") else None
            keys = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else None
            fields = fields or {key: getattr(value, key) for key in keys or vars(value)}
            parts = [f"{key}={self.spell(part, key, tensors)}" for key, part in fields.items()]
            return f"{self.spell(type(value), name)}({', '.join(parts)})"
        with contextlib.suppress(ValueError, SyntaxError):
            if isinstance(value, torch.dtype) or ast.literal_eval(repr(value)) == value:
                return repr(value)
        own = getattr(value, "__name__", "")
        self.yours[name := own if own.isidentifier() else name if name.isidentifier() else "argument"] = None
        return name


def snippet(speller: Speller, args: Any, kwargs: Any, calls: Sequence[Example], keywords: Mapping[str, Any]) -> str:
    """The source text that makes `calls` in turn, and compares the last with eager."""
    spelled = [speller.example((args, kwargs), example) for example in calls]
    options = [f"{key}={speller.spell(value, key)}" for key, value in keywords.items()]
    options += ["earlier=calls[:-1]"] if len(calls) > 1 else []
    lines = [f"# with your {', '.join(speller.yours)}", "import torch", "from compilehub.testing import assert_matches"]
    lines += ["calls = [  # (args, kwargs)", *(f"    {call}," for call in spelled), "]"]
    return textwrap.indent("\n".join([*lines, f"assert_matches({', '.join(['model, *calls[-1]', *options])})"]), "    ")
