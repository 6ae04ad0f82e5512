"""Storing weights in 16 bits where that loses nothing. OpenVINO still computes in float32, and reads half the bytes."""

from typing import Any

import numpy
import openvino as ov
import torch
from openvino import opset13 as op
from openvino.op.util import Variable, VariableInfo

_TYPES = {torch.bfloat16: ov.Type.bf16, torch.float16: ov.Type.f16}
_LEAST_BYTES = 1 << 16


def narrow_weights(model: Any) -> None:
    """Replace each large matrix whose numbers all fit a type of 16 bits by one of that type, and a cast."""
    for node in model.get_ops():
        is_matrix = (
            node.get_type_name() == "Constant" and node.get_element_type() == ov.Type.f32 and len(node.shape) == 2
        )
        if not is_matrix or node.get_byte_size() < _LEAST_BYTES:
            continue
        weight = torch.tensor(node.data)
        dtype = next((dtype for dtype in _TYPES if torch.equal(weight.to(dtype).float(), weight)), None)
        if dtype:
            stored = ov.Tensor(_TYPES[dtype], list(weight.shape))
            stored.data.view(numpy.int16)[:] = weight.to(dtype).view(torch.int16).numpy()
            node.output(0).replace(op.convert(ov.op.Constant(stored), ov.Type.f32).output(0))


def keep_weights_narrow(model: Any) -> None:
    """Keep the runtime from casting such weights once and for all, as it compiles a model that it has read."""
    casts = [node for node in model.get_ops() if node.get_type_name() == "Convert" and _casts_a_weight(node)]
    for cast in casts:
        cast.get_rt_info()["decompression_0"] = ""
    if casts:
        _pose_as_language_model(model)


def _casts_a_weight(cast: Any) -> bool:
    source = cast.input_value(0)
    return source.get_node().get_type_name() == "Constant" and source.get_element_type() in _TYPES.values()


def _pose_as_language_model(model: Any) -> None:
    """Add a state and an attention of one element. OpenVINO's kernels read 16 bits only in a model that has both."""
    description = VariableInfo()
    description.variable_id = "unused"
    description.data_shape = ov.PartialShape([1, 1, 1, 1])
    description.data_type = ov.Type.f32
    state = Variable(description)
    zero = op.read_value(op.constant(numpy.zeros((1, 1, 1, 1), numpy.float32)), state)
    model.add_variables([state])
    model.add_sinks([op.assign(op.scaled_dot_product_attention(zero, zero, zero), state)])
