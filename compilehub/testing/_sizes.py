"""Sizes written as expressions, such as "past+t". They are parsed, and never run."""

import ast
import operator
import re
from collections.abc import Mapping
from typing import Any

from .._errors import BadInput

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv}
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_LONGEST = 200


class Size:
    """A whole number, a name, or an expression of those with +, -, * and //."""

    def __init__(self, text: str, within: str) -> None:
        self.text, self.names = text, list(dict.fromkeys(_NAME.findall(text)))
        try:
            if len(text) > _LONGEST or not re.fullmatch(r"[\w+\-*/() ]+", text) or re.search(r"\b\d{19}", text):
                raise ValueError
            # Names are numbered, since one may be a keyword of Python.
            numbered = _NAME.sub(lambda name: f"_{self.names.index(name[0])}", text)
            self._tree = ast.parse(re.sub(r"\b0+(?=\d)", "", numbered.strip()), mode="eval").body
            self._check(self._tree)
        except (SyntaxError, ValueError):
            remedy = 'write names, whole numbers or expressions of them with + - * //, such as "batch past+t 64"'
            raise BadInput(f"{within[: 2 * _LONGEST]} is malformed at {text[:_LONGEST]!r}; {remedy}") from None

    def _check(self, node: ast.expr) -> None:
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            self._check(node.left)
            self._check(node.right)
        elif not (
            isinstance(node, ast.Name) or (isinstance(node, ast.Constant) and type(node.value) is int)
        ) or not all(map(str.isidentifier, self.names)):
            raise ValueError

    def value(self, sizes: Mapping[str, int]) -> int:
        """What it comes to, given the size of each name."""

        def compute(node: Any) -> Any:
            if isinstance(node, ast.BinOp):
                return _OPERATORS[type(node.op)](compute(node.left), compute(node.right))
            return sizes[self.names[int(node.id[1:])]] if isinstance(node, ast.Name) else node.value

        try:
            return int(compute(self._tree))
        except ZeroDivisionError:
            raise BadInput(f"the size {self.text!r} divides by zero at {dict(sizes)}; narrow dims") from None
