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
        program._script = script
        program._inputs = scope["inputs"]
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
        if "\\" in self._script or '"""' in self._script:
            return f"Program({self._script!r})"
        return f'Program("""\\\n{self._script}""")'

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
    """Write the script of a program.

    Args:
        inputs: The source text of each input, by name.
        steps: Each line of the function, with its operator if it has one.
        outputs: The names that the function returns.
        imports: The import statements that the steps need, beyond torch and `F`.
    """
    body = [f"    {line}  # {operator}" if operator else f"    {line}" for line, operator in steps]
    header = ["import torch", *imports]
    if re.search(r"\bF\.", "".join(body)):
        header.append("import torch.nn.functional as F")
    function = [f"def function({', '.join(inputs)}):", *body, f"    return ({', '.join(outputs)},)"]
    values = ["inputs = (", *(f"    {source}," for source in inputs.values()), ")"]
    return Program("\n".join([*header, "", "", *function, "", "", *values, ""]))


def with_cloned_outputs(program: Program) -> Program:
    """An assembled program that returns copies. torch itself makes an output that is a view of an input."""
    head, _, rest = str(program).partition("    return ")
    outputs, _, tail = rest.partition("\n")
    return Program(f"{head}    return [output.clone() for output in {outputs}]\n{tail}")


def main_operator(dispatched: Sequence[Any]) -> str | None:
    """The operator to name a step by: of those that it ran, the last that is no view, or else the last."""
    if not dispatched:
        return None
    computing = [op for op in dispatched if not op.is_view and op is not torch.ops.aten._unsafe_view.default]
    return str((computing or dispatched)[-1])
