"""Checking a graph with custom operators, each of which must run only once.

Their calls are recorded during the user's call. In eager's run, the recorded results stand in for them.
"""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import torch

from .. import _torch
from .compare import Results, chunks, is_numeric, shape_of

# AOTAutograd wraps an operator in one of these if it changes an operand, or has another effect.
_WRAPPERS = ("auto_functionalized", "auto_functionalized_v2", "with_effects")


class NotRecorded(Exception):
    """The backend did not call a custom operator as eager does, so its result is not known."""


class _Record(NamedTuple):
    operator: Any
    operands: Results
    returned: Any
    written: list[torch.Tensor]


class _CustomOpMode(_torch.OperatorMode):
    """A mode that hands each call of some operators, given by namespace and name, to `handle_custom`."""

    def __init__(self, operators: Collection[tuple[str, str]]) -> None:
        super().__init__()
        self.operators = operators

    def handle(self, call: _torch.OperatorCall) -> Any:
        if call.is_higher_order and call.name in _WRAPPERS:
            with self:
                return call.run_unwrapped()
        return self.handle_custom(call) if _torch.operator_name(call.operator) in self.operators else call.run()

    def handle_custom(self, call: _torch.OperatorCall) -> Any:
        raise NotImplementedError


class Recording(_CustomOpMode):
    """A mode that keeps a copy of the operands and the results of each custom operator."""

    def __init__(self, operators: Collection[tuple[str, str]]) -> None:
        super().__init__(operators)
        self.records: list[_Record] = []

    def handle_custom(self, call: _torch.OperatorCall) -> Any:
        operands = _operands(call, len(self.records))
        returned = call.run()
        copies = _torch.map_tensors(torch.clone, (returned, call.written))
        self.records.append(_Record(call.operator, operands, *copies))
        return returned


class Replay(_CustomOpMode):
    """A mode in which a custom operator gives its recorded results, and does not run."""

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording.operators)
        self._unused = dict(enumerate(recording.records))
        self.operands = Results()  # those that this run passed, labelled as the recorded ones are

    def handle_custom(self, call: _torch.OperatorCall) -> Any:
        # A backend may call them in another order.
        alike = {n: _operands(call, n) for n, record in self._unused.items() if record.operator == call.operator}
        if not alike:
            raise NotRecorded(f"the backend did not call {call.operator} as often as eager does")
        number = min(alike, key=lambda n: _distance(alike[n], self._unused[n].operands))
        record = self._unused.pop(number)
        self.operands.merge(alike[number])
        for tensor, values in zip(call.written, record.written, strict=True):
            tensor.copy_(values)
        return _torch.map_tensors(torch.clone, record.returned)


def _operands(call: _torch.OperatorCall, number: int) -> Results:
    """Copies of the tensors that the call reads. One that it writes to may hold anything beforehand."""
    read = _torch.tensors_in([value for name, value in call.arguments.items() if name not in call.written_names])
    labels = (f"operand {index} of {call.name} (custom call {number})" for index in range(len(read)))
    operands = Results()
    operands.add(dict(zip(labels, read, strict=True)), copy=True)
    return operands


def _distance(first: Results, second: Results) -> float:
    total = 0.0
    for label, value in first.items():
        if label not in second or shape_of(value) != shape_of(second[label]):
            return math.inf
        if is_numeric(value):
            total += sum(float((a - b).abs().nan_to_num(0.0, 0.0).sum()) for a, b in chunks(value, second[label]))
    return total
