"""Writing a few lines of Python that repeat a failing check."""

import ast
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from .._fuzz.values import exact_source
from .._util.containers import Contents, open_container
from ._inputs import ABSENT, Input, inputs_in
from ._space import CallSpec, InputSpace

_MOST_LITERAL_ELEMENTS = 64


class SnippetWriter:
    """Writes values as source text. What has no short form gets a name, which the reader must supply."""

    def __init__(self, space: InputSpace, device: torch.device | str) -> None:
        self._space = space
        self._device = device
        self._names_to_supply = ["model"]

    def snippet(self, arguments: Any, calls: Sequence[CallSpec], keywords: Mapping[str, Any]) -> str:
        """The source text that makes `calls` in turn, and compares them with eager. `arguments` is (args, kwargs)."""
        call_lines = []
        for call in calls:
            tensors = (self.tensor(call, index) for index in range(len(self._space.inputs)))
            call_lines.append(f"    {self.spell(arguments, 'argument', tensors)},")
        options = [f"{key}={self.spell(value, key)}" for key, value in keywords.items()]
        if len(calls) > 1:
            options.append("earlier=calls[:-1]")
        lines = [
            f"# with your {', '.join(self._names_to_supply)}",
            "import torch",
            "from compilehub.testing import assert_matches",
            "calls = [  # (args, kwargs)",
            *call_lines,
            "]",
            f"assert_matches({', '.join(['model', '*calls[-1]', *options])})",
        ]
        return textwrap.indent("\n".join(lines), "    ")

    def tensor(self, call: CallSpec, index: int) -> str:
        """Source text for one of the call's tensors."""
        if call.layouts[index] == ABSENT:
            return "None"
        source = self._space.tensor_source(call, index, self._device)
        transform = self._space.inputs[index]._transform
        if transform is None:
            return source
        return f"{self.spell(transform, f'transform_{index}')}({source})"

    def spell(self, value: Any, name: str, tensors: Iterator[str] | None = None) -> str:
        """Source text for `value`, with the next of `tensors` in place of each `Input`. `name` is a last resort."""
        if isinstance(value, Input):
            assert tensors is not None
            return next(tensors)
        if type(value) is torch.Tensor and value.numel() <= _MOST_LITERAL_ELEMENTS:
            return exact_source(value)
        contents = open_container(value)
        if contents and (type(value) in (tuple, list, dict) or inputs_in(value)):
            return self._spell_container(value, contents, name, tensors)
        if isinstance(value, torch.dtype) or _is_literal(value):
            return repr(value)
        return self._ask_reader_for(value, name)

    def _spell_container(self, value: Any, contents: Contents, name: str, tensors: Iterator[str] | None) -> str:
        form, keys, parts = contents
        names = keys or getattr(value, "_fields", None) or [f"{name}_{index}" for index in range(len(parts))]
        texts = {key: self.spell(part, str(key), tensors) for key, part in zip(names, parts, strict=True)}
        if form == "mapping":
            return "{" + ", ".join(f"{key!r}: {text}" for key, text in texts.items()) + "}"
        if form == "object" or hasattr(value, "_fields"):
            fields = ", ".join(f"{key}={text}" for key, text in texts.items())
            return f"{self.spell(type(value), name)}({fields})"
        items = ", ".join(texts.values())
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(parts) == 1 else f"({items})"

    def _ask_reader_for(self, value: object, fallback_name: str) -> str:
        """The name under which the reader must supply `value`."""
        names = [getattr(value, "__name__", ""), fallback_name, "argument"]
        name = next(name for name in names if name.isidentifier())
        if name not in self._names_to_supply:
            self._names_to_supply.append(name)
        return name


def _is_literal(value: object) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False
