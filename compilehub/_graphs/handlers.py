"""Finding an operator that may raise for some values, inside a `try` of the user's that could catch it.

A graph has no handlers, so the error would come out past that `except`.
"""

import ast
import builtins
import functools
import linecache
import re
from pathlib import Path

import torch
from torch.fx import GraphModule, Node

from .. import _torch
from . import fx

_TORCH = Path(torch.__file__).parent
# Besides these, any operator that takes a tensor of integers may meet a bad index or a divisor of zero.
_RAISING = re.compile("linalg|cholesky|inverse|solve|svd|eig|multinomial|bernoulli|poisson|normal$|assert|binary_cross")
_RAISED = (RuntimeError, IndexError)


def line_with_handler(module: GraphModule) -> str | None:
    """The file and the line of such an operator's call, or None."""
    for node in filter(_may_raise, fx.all_nodes(module)):
        for file, line in _torch.source_lines_of(node):
            if not Path(file).is_relative_to(_TORCH) and line in _guarded_lines("".join(linecache.getlines(file))):
                return f"{file}:{line}"
    return None


def _may_raise(node: Node) -> bool:
    if node.op not in ("call_function", "call_method"):
        return False
    operands = _torch.tensors_in(list(map(fx.example, node.all_input_nodes)))
    has_integers = any(each.dtype in (torch.int64, torch.int32) for each in operands)
    is_custom = (_torch.operator_name(node.target) or ["aten"])[0] not in ("aten", "prims", "higher_order")
    return has_integers or is_custom or bool(_RAISING.search(getattr(node.target, "__name__", str(node.target))))


@functools.lru_cache(maxsize=64)
def _guarded_lines(source: str) -> set[int]:
    """The lines in the body of a `try` that has an `except` for what an operator raises."""
    try:
        tree = ast.parse(source) if "except" in source else ast.Module([], [])
    except SyntaxError:  # a notebook's cell, or a file that has been edited since
        return set()
    lines: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and any(map(_may_catch, node.handlers)):
            lines.update(range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1))
    return lines


def _may_catch(handler: ast.ExceptHandler) -> bool:
    if len(handler.body) == 1 and isinstance(handler.body[0], ast.Raise) and handler.body[0].exc is None:
        return False
    names = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    kinds = [getattr(builtins, getattr(name, "id", ""), Exception) for name in names]
    return any(issubclass(raised, kind) for raised in _RAISED for kind in kinds)
