"""Whether a backend takes one node, by its manifest."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.fx import Node

from .. import _torch
from .._catalog.operators import Operators, matches
from .._catalog.registry import Backend
from .._errors import CompilehubError, summarize
from .._graphs.capture import is_collective, real_type, varies
from .._util.device import Device
from . import indices, nodes
from .limits import why_beyond

UNDECLARED = "it is not declared"
_LEFT = "compilehub_left"  # the key of the reason in a node that is to stay in eager
_BOUNDS_OF_A_SLICE = ("slice", "slice_scatter")  # the end of a slice may be the largest int64


def leave_to_eager(node: Node, reason: str) -> None:
    """Keep `node` from the backend, whatever that declares."""
    node.meta[_LEFT] = reason


class Support:
    """A backend's `[operators]` and capabilities on one device."""

    def __init__(self, backend: Backend, device: Device) -> None:
        self.operators = backend._manifest.operators or Operators()
        self.can = backend._manifest.capabilities_on(device)
        self.device_type = device.type
        self._check = self.operators.check and backend._resolve(self.operators.check)
        self.rewrites: Mapping[Any, Callable[..., Any]] = backend._resolve(self.operators.rewrites) or {}
        self._declares = functools.cache(self.operators.declares)
        self._limits_of = functools.cache(self.operators.limits_of)

    def why_not(self, node: Node) -> str | None:
        """The reason that the backend is not given `node`, or None."""
        name = nodes.name_of(node)
        if name is None or not isinstance(node.target, _torch.Operator) or not self._declares(name):
            return UNDECLARED
        reasons = (why_beyond(limits, node) for limits in self._limits_of(name))
        return self.why_incapable(node) or next(filter(None, reasons), None) or self._ask_backend(node)

    def why_incapable(self, node: Node) -> str | None:
        """What rules `node` out whichever operators it is computed from, or None."""
        can = self.can
        results = nodes.values_of(node)
        operands = nodes.values_of(*node.all_input_nodes)
        tensors = _torch.tensors_in([results, operands])
        floats = {real_type(value.dtype) for value in tensors if value.dtype.to_real().is_floating_point}
        if _LEFT in node.meta:
            return str(node.meta[_LEFT])
        if can.dtypes is not None and not floats.issubset(can.dtypes):
            return f"its dtypes leave out {', '.join(sorted(floats.difference(can.dtypes)))}"
        if _torch.writes(node.target):
            return "it changes a tensor"
        takes_python_value = any(isinstance(value, torch.SymFloat | torch.SymBool) for value in operands)
        if takes_python_value or not (results and all(map(torch.is_tensor, results))):
            return "it takes or gives a Python value"
        if any(value.device.type != self.device_type for value in tensors):
            return "a tensor is on another device"
        if not can.random and nodes.is_random(node):
            return "random = false"
        if not can.collectives and is_collective(node):
            return "collectives = false"
        if not (can.custom_ops or nodes.is_torchs_own(node) or nodes.is_hubs_own(node) or is_collective(node)):
            return "custom_ops = false"
        if any(map(self._cannot_vary, [*operands, *(size for value in tensors for size in value.shape)])):
            return "its sizes depend on the data"
        return None

    def may_decompose(self, node: Node) -> bool:
        """Whether torch's decomposition of `node` may stand in for it."""
        return True

    def _cannot_vary(self, size: Any) -> bool:
        return not self.can.dynamic_shapes and varies(size)

    def _ask_backend(self, node: Node) -> str | None:
        try:
            reason = self._check and self._check(node)
        except Exception as error:
            raise CompilehubError(f"its check raised {summarize(error)} for {node.target}") from error
        if reason is True:
            raise CompilehubError("its check returned True, and must return None to take a node, or else the reason")
        return str(reason) if reason else None


class ExportSupport(Support):
    """The `Support` of a backend that is handed exported programs. It is given only what the hub can guard."""

    def __init__(self, backend: Backend, device: Device) -> None:
        super().__init__(backend, device)
        self.values = backend._manifest.values

    def why_not(self, node: Node) -> str | None:
        if nodes.short_name(node) == "_assert_async" and self.values.keeps_asserts:
            return None
        if nodes.is_hubs_own(node) and self.operators.supported is None:  # only a backend that names it knows it
            return UNDECLARED
        reason = super().why_not(node)
        if reason is None and not self.values.checks_indices and not indices.can_guard(node):
            return "its indices cannot be checked"
        if reason is None and not matches(str(node.target), self.values.non_finite):
            return _why_not_finite(node)
        return reason

    def why_incapable(self, node: Node) -> str | None:
        if nodes.short_name(node).startswith("as_strided"):
            return "it reads strides"
        if self._has_large_integer(node):
            return "a large integer"
        return super().why_incapable(node)

    def exclude_large_integers(self, weights: Mapping[Node, torch.Tensor]) -> None:
        """Leave to eager what is computed in integers from a weight that is too large. Each call would be declined."""
        largest = self.values.largest_integer
        integers = [node for node, weight in weights.items() if largest and nodes.is_integer(node) and weight.numel()]
        with _torch.exporting():
            pending = [node for node in integers if weights[node].double().abs().max() > (largest or 0)]
        while pending:
            for user in pending.pop().users:
                if _LEFT not in user.meta:
                    leave_to_eager(user, "a large integer")
                    if nodes.is_integer(user):
                        pending.append(user)

    def may_decompose(self, node: Node) -> bool:
        # torch's decompositions in Python leave out the checks that its kernels make of an index.
        return not indices.takes_positions(node) or _torch.has_composite_kernel(node.target)

    def _cannot_vary(self, size: Any) -> bool:
        return super()._cannot_vary(size) or (varies(size) and _torch.hint(size) is None)

    def _has_large_integer(self, node: Node) -> bool:
        largest = self.values.largest_integer
        dtype = nodes.working_dtype(node)
        if largest is None or dtype is None or dtype.is_floating_point or nodes.short_name(node) in _BOUNDS_OF_A_SLICE:
            return False
        numbers = [value for value in _torch.leaves([node.args, node.kwargs]) if type(value) in (int, float)]
        return any(not abs(number) <= largest for number in numbers)


def _why_not_finite(node: Node) -> str | None:
    """How the node may meet an infinity that no guard could keep from it, or None."""
    if any(value.dtype == torch.float16 for value in _torch.tensors_in(nodes.values_of(node))):
        return "float16 may overflow"
    numbers = [value for value in _torch.leaves([node.args, node.kwargs]) if type(value) is float]
    return None if nodes.dtype_of(node) == torch.bool or all(map(math.isfinite, numbers)) else "an infinite number"
