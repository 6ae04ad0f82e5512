"""A program: a function and its inputs, defined by a script."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from .. import _pickles
from .._verify.arguments import copy_arguments


class Program(functools.partial[Any]):
    """A short function with inputs for it. `str()` gives its script, which needs only torch.

    Args:
        script: Python source that defines `function` and `inputs`. It is run, as an import would run it.
    """

    __module__ = "compilehub.testing"
    _script: str
    _inputs: Sequence[Any]

    def __new__(cls, script: str) -> "Program":
        scope: dict[str, Any] = {}
        exec(compile(script, "<program>", "exec"), scope)
        program = super().__new__(cls, scope["function"])
        program._script, program._inputs = script, scope["inputs"]
        return program

    @property
    def inputs(self) -> tuple[Any, ...]:
        """A fresh copy of its arguments."""
        return tuple(copy_arguments(dict(enumerate(self._inputs))).values())

    @property
    def operators(self) -> tuple[str, ...]:
        """Each step's ATen operator, such as "aten.add.Tensor". Of a step that runs several, the last to compute."""
        return tuple(re.findall(r"(?m)^    .*  # (\S+)$", self._script))

    def __str__(self) -> str:
        return self._script

    def __repr__(self) -> str:
        is_plain = "\\" not in self._script and '"""' not in self._script
        return f'Program("""\\\n{self._script}""")' if is_plain else f"Program({self._script!r})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # Hypothesis would show how it was drawn, which cannot be pasted

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickles.reduce("Program", self._script)


def assemble(
    inputs: Mapping[str, str],
    steps: Iterable[tuple[str, str | None]],
    outputs: Sequence[str],
    imports: Iterable[str] = (),
) -> Program:
    """The program with these inputs (a name, and source text for its value) and steps (a line, and its operator)."""
    body = [f"    {line}  # {operator}" if operator else f"    {line}" for line, operator in steps]
    imports = [*imports, *(["import torch.nn.functional as F"] if re.search(r"\bF\.", "".join(body)) else [])]
    function = [f"def function({', '.join(inputs)}):", *body, f"    return ({', '.join(outputs)},)"]
    values = ["inputs = (", *(f"    {source}," for source in inputs.values()), ")"]
    return Program("\n".join(["import torch", *imports, "", "", *function, "", "", *values, ""]))


def main_operator(dispatched: Sequence[Any]) -> str | None:
    """The name of a step that ran these operators."""
    computing = [op for op in dispatched if not op.is_view and op is not torch.ops.aten._unsafe_view.default]
    return str((computing or dispatched)[-1]) if dispatched else None
