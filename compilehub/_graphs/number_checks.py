"""Python's errors in arithmetic on numbers that vary from call to call.

A backend computes such arithmetic in its kernels, where a division by zero gives infinity or ends the process.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, guard_or_true

from .. import _torch
from . import fx

_DIVISIONS = ("truediv", "floordiv", "mod", "itruediv", "ifloordiv", "imod")
# By a function's name: how its last argument must compare with some bounds.
_BOUNDS: dict[str, list[tuple[Callable[[Any, Any], Any], int]]] = {
    **{name: [(operator.ne, 0)] for name in _DIVISIONS},
    **{name: [(operator.ge, -1), (operator.le, 1)] for name in ("asin", "acos")},
    "sqrt": [(operator.ge, 0)],
    "log2": [(operator.gt, 0)],
}


def guard_arithmetic(module: GraphModule) -> None:
    """Have Dynamo trace again for numbers that Python would refuse. Those that come from a tensor are asserted."""
    for node in list(fx.all_nodes(module)):
        if node.op == "call_function" and isinstance(fx.example(node), torch.SymInt | torch.SymFloat):
            name = getattr(node.target, "__name__", "").rpartition("sym_")[2]
            for compare, bound in _BOUNDS.get(name, ()):
                _check_last_argument(node, compare, bound)
            if name in ("pow", "ipow"):
                _guard_power(*map(fx.example, node.args))


def _check_last_argument(node: Node, compare: Callable[[Any, Any], Any], bound: int) -> None:
    number = fx.example(node.args[-1])
    if not (isinstance(number, torch.SymFloat) and free_unbacked_symbols(number)):
        _torch.check(compare(number, bound))
        return
    graph = node.graph  # a compiler may drop a check of a float, but not of a tensor
    with graph.inserting_before(node.next):
        tensor = graph.call_function(torch.scalar_tensor, (node.args[-1],), {"dtype": torch.float64, "device": "cpu"})
        is_within = graph.call_function(compare, (tensor, bound))
        is_nan = graph.call_function(torch.isnan, (tensor,))
        holds = graph.call_function(operator.or_, (is_within, is_nan))
        graph.call_function(torch.ops.aten._assert_async.msg, (holds, f"{node.name} is undefined for this number"))
    assert graph.owning_module
    graph.owning_module.recompile()


def _guard_power(base: Any, exponent: Any) -> None:
    """Zero has no negative power, and a negative base may give a complex number."""
    if not (type(exponent) is int and exponent >= 0):
        guard_or_true(base > 0)
