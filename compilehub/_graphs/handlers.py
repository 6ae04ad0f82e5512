"""Finding an operator that may raise for some values, inside a `try` of the user's that could catch it.

A graph has no handlers, so the error would come out past that `except`.
"""

import ast
import builtins
import functools
import linecache
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch.fx import GraphModule, Node

from .. import _torch
from . import fx

Errors = tuple[type[Exception], ...]

_TORCH = Path(torch.__file__).parent
# Besides these, any operator that takes a tensor of integers may meet a bad index or a divisor of zero.
RAISING = re.compile(
    "linalg|cholesky|inverse|solve|svd|eig|multinomial|bernoulli|poisson|normal$|assert|binary_cross|masked_scatter"
)
_RAISED = (RuntimeError, IndexError)
_SUPPRESSING = {"suppress", "raises", "assertRaises"}


def line_with_handler(module: GraphModule) -> str | None:
    """The file and the line of such an operator's call, or None."""
    for node in filter(_may_raise, fx.all_nodes(module)):
        raised = (AssertionError, *_RAISED) if "assert" in node.name else _RAISED
        for file, line, function in _torch.source_lines_of(node):
            source = "" if Path(file).is_relative_to(_TORCH) else "".join(linecache.getlines(file))
            if function != "<lambda>" and line in _guarded_lines(source, raised):
                return f"{file}:{line}"
    return None


def _may_raise(node: Node) -> bool:
    if node.op not in ("call_function", "call_method"):
        return False
    operands = _torch.tensors_in(list(map(fx.example, node.all_input_nodes)))
    has_integers = any(each.dtype in (torch.int64, torch.int32) for each in operands)
    is_custom = (_torch.operator_name(node.target) or ["aten"])[0] not in ("aten", "prims", "higher_order")
    return has_integers or is_custom or bool(RAISING.search(getattr(node.target, "__name__", str(node.target))))


@functools.lru_cache(maxsize=64)
def _guarded_lines(source: str, raised: Errors) -> set[int]:
    """The lines in the body of a `try` or a `with` that may catch one of these errors."""
    try:
        tree = ast.parse(source if "try:" in source or "with " in source else "")
    except SyntaxError:  # a notebook's cell, or a file that has been edited since
        return set()
    catching = [node for node in ast.walk(tree) if isinstance(node, ast.Try) and _may_catch(node, raised)]
    managers = _SUPPRESSING.union(_catching_managers(tree, catching))
    blocks: list[ast.Try | ast.With] = list(catching)
    for node in ast.walk(tree):
        if isinstance(node, ast.With) and not managers.isdisjoint(_managers_entered(node)):
            blocks.append(node)
    return {line for block in blocks for line in _own_lines(block)}


def _own_lines(block: ast.Try | ast.With) -> set[int]:
    """The lines of a block's body, less those of the functions that it defines, which may be called anywhere."""
    lines = _lines_of(block.body)
    for node in ast.walk(block):
        if isinstance(node, ast.FunctionDef):
            lines -= _lines_of(node.body)
    return lines


def _lines_of(body: Sequence[ast.stmt]) -> set[int]:
    return set(range(body[0].lineno, (body[-1].end_lineno or 0) + 1))


def _catching_managers(tree: ast.AST, catching: Sequence[ast.Try]) -> Iterator[str]:
    """The names of the file's context managers that yield inside such a `try`, or whose `__exit__` may return True."""
    around_yield = [block for block in catching if any(isinstance(node, ast.Yield) for node in ast.walk(block))]
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and any(inner in around_yield for inner in ast.walk(node)):
            yield node.name
        elif isinstance(node, ast.ClassDef):
            exits = [each for each in node.body if getattr(each, "name", None) == "__exit__"]
            returned = [inner.value for each in exits for inner in ast.walk(each) if isinstance(inner, ast.Return)]
            if any(value and ast.unparse(value) not in ("False", "None") for value in returned):
                yield node.name


def _managers_entered(block: ast.With) -> Iterator[str]:
    """The names of a `with`'s own context managers, and of those that its body puts on an `ExitStack`."""
    for item in block.items:
        yield _name_called(item.context_expr)
    if any(item.optional_vars for item in block.items):
        for node in ast.walk(block):
            if isinstance(node, ast.Call) and _name_called(node) == "enter_context":
                yield from map(_name_called, node.args)


def _name_called(expression: ast.expr) -> str:
    return ast.unparse(getattr(expression, "func", expression)).rpartition(".")[2]


def _may_catch(block: ast.Try, raised: Errors) -> bool:
    if any(isinstance(node, ast.Return) for statement in block.finalbody for node in ast.walk(statement)):
        return True
    for handler in block.handlers:
        only_raises = len(handler.body) == 1 and isinstance(handler.body[0], ast.Raise) and handler.body[0].exc is None
        names = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
        kinds = tuple(getattr(builtins, getattr(name, "id", ""), Exception) for name in names)
        if not only_raises and any(issubclass(error, kinds) for error in raised):
            return True
    return False
