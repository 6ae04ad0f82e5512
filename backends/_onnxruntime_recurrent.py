"""The hub's operators for recurrent layers, as ONNX's. The two order a layer's gates differently."""

from collections.abc import Callable, Sequence
from typing import Any

import onnxscript
from torch.export import ExportedProgram

op: Any = onnxscript.opset18  # its annotations leave out the lists that it takes for constants


def translations(program: ExportedProgram) -> dict[Any, Callable[..., Any]]:
    """The exporter's `custom_translation_table` for a program."""
    known = {"compilehub.lstm.default": _lstm, "compilehub.gru.default": _gru}
    return {node.target: known[str(node.target)] for node in program.graph.nodes if str(node.target) in known}


def _lstm(input: Any, state: Sequence[Any], weight_ih: Any, weight_hh: Any, bias_ih: Any, bias_hh: Any) -> Any:
    size = weight_hh.shape[1]
    weights = _in_order((0, 3, 1, 2), size, weight_ih, weight_hh, bias_ih, bias_hh)
    output, _, cell = op.LSTM(input, *weights, None, *state, hidden_size=size)
    return op.Squeeze(output, [1]), cell


def _gru(input: Any, state: Sequence[Any], weight_ih: Any, weight_hh: Any, bias_ih: Any, bias_hh: Any) -> Any:
    size = weight_hh.shape[1]
    weights = _in_order((1, 0, 2), size, weight_ih, weight_hh, bias_ih, bias_hh)
    output, hidden = op.GRU(input, *weights, None, *state, hidden_size=size, linear_before_reset=1)
    return op.Squeeze(output, [1]), hidden


def _in_order(gates: Sequence[int], size: int, *weights: Any) -> tuple[Any, Any, Any]:
    """ONNX's W, R and B. The runtime folds these steps as it loads the model."""
    rows = op.Constant(value_ints=[gate * size + row for gate in gates for row in range(size)])
    of_input, of_hidden, *biases = (op.Unsqueeze(op.Gather(weight, rows), [0]) for weight in weights)
    return of_input, of_hidden, op.Concat(*biases, axis=1)
