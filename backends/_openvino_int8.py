"""OpenVINO's int8 variants, by NNCF."""

import contextlib
import io
import logging
from collections.abc import Sequence
from typing import Any

import nncf

from ._runtimes.arrays import as_array


def quantize(model: Any, examples: Sequence[Any], precision: str, spare_ends: bool = False) -> Any:
    """The model in int8. With `spare_ends`, its first and last layers stay in float32."""
    operators = model.get_ordered_ops()
    layers = [op.friendly_name for op in operators if op.get_type_name() in ("MatMul", "Convolution")]
    spared = nncf.IgnoredScope(names=layers[:1] + layers[-1:] if spare_ends else [], validate=False)
    nncf.set_log_level(logging.ERROR)
    with contextlib.redirect_stdout(io.StringIO()):  # it draws tables and progress bars
        if precision == "int8 weights":
            return nncf.compress_weights(model, ignored_scope=spared)
        data = nncf.Dataset([list(map(as_array, example)) for example in examples])
        has_attention = any(op.get_type_name() in ("ScaledDotProductAttention", "Softmax") for op in operators)
        kind = nncf.ModelType.TRANSFORMER if has_attention else None
        return nncf.quantize(model, data, subset_size=len(examples), model_type=kind, ignored_scope=spared)
