"""Whether a backend takes one node, by its manifest."""

import functools
from collections.abc import Callable

import torch
from torch.fx import Node

from .. import _torch
from .._catalog.manifest import Capabilities
from .._catalog.operators import Operators
from .._errors import CompilehubError, summarize
from .._graphs.capture import is_collective, real_type, varies
from . import nodes

UNDECLARED = "it is not declared"


class Support:
    """A backend's `[operators]` and capabilities on one device. `check` is its own function, imported."""

    def __init__(
        self, operators: Operators, can: Capabilities, device_type: str, check: Callable[[Node], object] | None
    ) -> None:
        self.operators, self.can = operators, can
        self._device_type, self._check = device_type, check
        self._declares = functools.cache(operators.declares)

    def why_not(self, node: Node) -> str | None:
        """The reason that the backend is not given `node`, or None."""
        name = nodes.name_of(node)
        if name is None or not isinstance(node.target, _torch.Operator) or not self._declares(name):
            return UNDECLARED
        try:
            reason = self.why_incapable(node) or (self._check and self._check(node))
        except Exception as error:
            raise CompilehubError(f"its check raised {summarize(error)} for {name}") from error
        if reason is True:
            raise CompilehubError("its check returned True, and must return None to take a node, or else the reason")
        return str(reason) if reason else None

    def why_incapable(self, node: Node) -> str | None:
        """What rules `node` out whichever operators it is computed from, or None."""
        can, results, operands = self.can, nodes.values_of(node), nodes.values_of(*node.all_input_nodes)
        tensors = [value for value in (*results, *operands) if isinstance(value, torch.Tensor)]
        floats = {real_type(value.dtype) for value in tensors if value.is_floating_point() or value.is_complex()}
        if can.dtypes is not None and (foreign := floats.difference(can.dtypes)):
            return f"its dtypes leave out {', '.join(sorted(foreign))}"
        limits = {
            "it changes a tensor": _torch.writes(node.target),
            "it takes or gives a Python value": not (results and all(map(torch.is_tensor, results)))
            or any(isinstance(value, torch.SymFloat | torch.SymBool) for value in operands),
            "a tensor is on another device": any(value.device.type != self._device_type for value in tensors),
            "random = false": not can.random and nodes.is_random(node),
            "collectives = false": not can.collectives and is_collective(node),
            "custom_ops = false": not (can.custom_ops or nodes.is_torchs_own(node) or is_collective(node)),
            "its sizes depend on the data": not can.dynamic_shapes
            and any(map(varies, [*operands, *(size for value in tensors for size in value.shape)])),
        }
        return next((reason for reason, applies in limits.items() if applies), None)
