"""Running a model that was converted for OpenVINO. This imports none of torch's compilers, so it starts quickly."""

import functools
import os
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import openvino as ov
import torch

from ._openvino_16_bits import keep_weights_narrow
from ._runtimes.arrays import as_array

MODEL_FILE = "model.xml"
PRECISION_FILE = "precision.txt"
_KERNELS_KEPT = "ONEDNN_PRIMITIVE_CACHE_CAPACITY"


@functools.cache
def core() -> Any:
    """The one `Core` of this process."""
    made = ov.Core()
    # Its oneDNN keeps 1,024 kernels of up to a megabyte, and reads this as it makes the first. torch's must not see it.
    is_ours = _KERNELS_KEPT not in os.environ
    os.environ.setdefault(_KERNELS_KEPT, "128")
    try:
        square = ov.opset13.parameter([8, 8], ov.Type.f32)
        made.compile_model(ov.Model([ov.opset13.matmul(square, square, False, False)], [square]), "CPU")
    finally:
        if is_ours:
            del os.environ[_KERNELS_KEPT]
    return made


def load(folder: Path, constants: Mapping[int, torch.Tensor] | None = None) -> "Model":
    """Open what `convert` wrote. `constants` replace the inputs at their positions, and share their memory."""
    model = core().read_model(folder / MODEL_FILE)
    parameters = model.get_parameters()
    for position, weight in (constants or {}).items():
        constant = ov.op.Constant(as_array(weight), shared_memory=weight.dim() > 0 and weight.numel() > 0)
        parameters[position].output(0).replace(constant.output(0))
        model.remove_parameter(parameters[position])
    precision = (folder / PRECISION_FILE).read_text(encoding="utf-8")
    if not precision:
        keep_weights_narrow(model)
    model.validate_nodes_and_infer_types()
    _drop_scalar_broadcasts(model)
    return Model(model, precision)


def _drop_scalar_broadcasts(model: Any) -> None:
    """Bypass each broadcast to a scalar. It does nothing, and crashes OpenVINO 2026.5 if the scalar is an output."""
    for op in model.get_ops():
        if op.get_type_name() == "Broadcast" and op.get_output_partial_shape(0).rank == 0:
            for user in op.output(0).get_target_inputs():
                user.replace_source_output(op.input_value(0))


class Model:
    """A compiled model, as a callable on flat tensors."""

    def __init__(self, model: Any, precision: str) -> None:
        self._compiled = core().compile_model(model, "CPU", _settings(model, precision))
        # Compiling may fix sizes that the model leaves open, and only a request shows that.
        request = self._compiled.create_infer_request()
        sources = [result.input_value(0) for result in model.get_results()]
        # An output that is an input or another output shares that one's buffer, so it cannot be given its own.
        self._own_outputs = {
            index: (tensor.element_type, tensor.shape)
            for index, (source, tensor) in enumerate(zip(sources, request.output_tensors, strict=True))
            if sources.count(source) == 1 and source.get_node().get_type_name() not in ("Parameter", "Constant")
        }
        self._output_count = len(sources)
        # The requests that no thread is using, each with the array that is bound to each input.
        self._idle: deque[tuple[Any, dict[int, Any]]] = deque([(request, {})])

    def __call__(self, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        try:
            request, bound = self._idle.pop()
        except IndexError:
            request, bound = self._compiled.create_infer_request(), {}
        for index, tensor in enumerate(inputs):
            array = as_array(tensor)
            if bound.get(index) is not array:  # otherwise it reads that very memory already
                is_shared = array.ndim > 0 and array.size > 0
                request.set_input_tensor(index, ov.Tensor(array, shared_memory=is_shared))
                bound[index] = array if is_shared else None
        for index, (kind, least) in self._own_outputs.items():  # new ones, which it resizes, and the caller then keeps
            request.set_output_tensor(index, ov.Tensor(kind, least))
        request.infer({}, share_outputs=True, decode_strings=False)
        outputs = []
        for index in range(self._output_count):
            output = torch.from_numpy(request.get_output_tensor(index).data)
            outputs.append(output if index in self._own_outputs else output.clone())
        self._idle.append((request, bound))
        return outputs


def _settings(model: Any, precision: str) -> dict[str, Any]:
    settings = {
        "EXECUTION_MODE_HINT": "PERFORMANCE" if precision else "ACCURACY",
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bfloat16" else "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than torch does
        "ENABLE_CPU_PINNING": False,  # or several processes pin themselves to the same cores
        "CPU_RUNTIME_CACHE_CAPACITY": "128",  # by default it keeps gigabytes of kernels for the shapes that it met
    }
    if _compares_products(model):  # fusing attention with a comparison after it crashes OpenVINO 2026.5
        settings["SNIPPETS_MODE"] = "DISABLE"
    return settings


def _compares_products(model: Any) -> bool:
    """Whether a comparison reads something that was made from a matrix product."""
    pending = [op for op in model.get_ops() if op.get_type_name() in ("MatMul", "ScaledDotProductAttention")]
    seen = set()
    while pending:
        for user in (port.get_node() for output in pending.pop().outputs() for port in output.get_target_inputs()):
            if user.get_type_name().endswith(("Equal", "Less", "Greater")):
                return True
            if user.get_type_name() != "ShapeOf" and user.get_name() not in seen:
                seen.add(user.get_name())
                pending.append(user)
    return False
