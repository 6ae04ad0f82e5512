"""ONNX Runtime's int8 variants, by its own quantizer."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import onnx
from onnxruntime import quantization

from ._runtimes.arrays import as_array


class _Examples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, names: Sequence[str], examples: Sequence[Any]) -> None:
        self._feeds = (dict(zip(names, map(as_array, example), strict=True)) for example in examples)

    def get_next(self) -> Any:
        return next(self._feeds, None)


def quantize(source: Path, target: Path, examples: Sequence[Any], precision: str, spare_ends: bool = False) -> None:
    """Write the model in int8. With `spare_ends`, its first and last layers stay in float32."""
    model = onnx.load(source)
    del model.graph.value_info[:]  # the quantizer transposes weights, and then trips over their old shapes
    layers = [node for node in model.graph.node if node.op_type in ("MatMul", "Gemm", "Conv")]
    ends = layers[:1] + layers[-1:] if spare_ends else []
    spared = [name for node in ends for name in (node.name, f"{node.name}_MatMul")]
    # Seven bits, since a CPU without VNNI saturates on eight.
    shared = {"per_channel": True, "reduce_range": True, "use_external_data_format": True, "nodes_to_exclude": spared}
    with mock.patch.object(logging, "warning"):  # it advises through the root logger, which that would configure
        if precision == "dynamic int8":
            quantization.quantize_dynamic(model, target, op_types_to_quantize=["MatMul"], **shared)
        elif any(node.op_type == "Conv" for node in layers[1:]):
            reader = _Examples([value.name for value in model.graph.input], examples)
            kinds, unsigned = ["Conv", "Gemm", "Add", "Relu", "MaxPool"], quantization.QuantType.QUInt8
            quantization.quantize_static(
                model, target, reader, op_types_to_quantize=kinds, activation_type=unsigned, **shared
            )
        else:
            raise NotImplementedError("calibration pays only for convolutions")
