"""Sizes written as expressions, such as "past+t". They are parsed, and never run."""

import ast
import operator
import re
from collections.abc import Mapping
from typing import Any

from .._errors import BadInput

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv}
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_ALLOWED_TEXT = re.compile(r"[\w+\-*/() ]+")
_HUGE_NUMBER = re.compile(r"\b\d{19}")
_LEADING_ZEROS = re.compile(r"\b0+(?=\d)")
_LONGEST = 200


class SizeExpression:
    """A whole number, a name, or an expression of those with +, -, * and //.

    Args:
        within: What `text` is a part of, for the error message.
    """

    def __init__(self, text: str, within: str) -> None:
        self.text = text
        self.names: list[str] = list(dict.fromkeys(_NAME.findall(text)))
        tree = self._parse()
        if tree is None:
            remedy = 'write names, whole numbers or expressions of them with + - * //, such as "batch past+t 64"'
            raise BadInput(f"{within[: 2 * _LONGEST]} is malformed at {text[:_LONGEST]!r}; {remedy}")
        self._tree = tree

    def _parse(self) -> ast.expr | None:
        """The syntax tree, or None where the text is malformed."""
        if len(self.text) > _LONGEST or not _ALLOWED_TEXT.fullmatch(self.text) or _HUGE_NUMBER.search(self.text):
            return None
        if not all(name.isidentifier() for name in self.names):
            return None
        # Names are numbered, since one may be a keyword of Python.
        numbered = _NAME.sub(lambda name: f"_{self.names.index(name[0])}", self.text)
        try:
            tree = ast.parse(_LEADING_ZEROS.sub("", numbered.strip()), mode="eval").body
        except (SyntaxError, ValueError):
            return None
        return tree if _is_arithmetic(tree) else None

    def value(self, sizes: Mapping[str, int]) -> int:
        """What it comes to, given the size of each name."""

        def compute(node: Any) -> int:
            if isinstance(node, ast.BinOp):
                return int(_OPERATORS[type(node.op)](compute(node.left), compute(node.right)))
            if isinstance(node, ast.Name):
                number = int(node.id.removeprefix("_"))
                return int(sizes[self.names[number]])
            return int(node.value)

        try:
            return compute(self._tree)
        except ZeroDivisionError:
            raise BadInput(f"the size {self.text!r} divides by zero at {dict(sizes)}; narrow dims") from None


def _is_arithmetic(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return type(node.op) in _OPERATORS and _is_arithmetic(node.left) and _is_arithmetic(node.right)
    if isinstance(node, ast.Constant):
        return type(node.value) is int
    return isinstance(node, ast.Name)
