"""Running a model that was converted for ONNX Runtime. This imports none of torch's compilers, so it starts quickly."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnxruntime as ort
import torch

from ._runtimes.arrays import as_array

MODEL_FILE = "model.onnx"
_SMALL = 128  # shape inference may read a constant with fewer elements


def load(folder: Path) -> "Session":
    """Open what `convert` wrote."""
    return Session(str(folder / MODEL_FILE), {})


def bake(folder: Path, constants: Mapping[int, torch.Tensor]) -> "Session":
    """Open what `convert` wrote, with `constants` in place of the inputs at their positions."""
    import onnx

    model = onnx.load(folder / MODEL_FILE)
    used = set(_names_read(model.graph))
    external = {}  # as external data, the weights need no trip through protobuf, with its limit of 2 GiB
    for position in sorted(constants, reverse=True):
        name = model.graph.input.pop(position).name
        array = as_array(constants[position])
        if array.size < _SMALL or name not in used:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
            continue
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        entry = model.graph.initializer.add(name=name, data_type=kind, dims=array.shape)
        entry.data_location = onnx.TensorProto.EXTERNAL
        entry.external_data.add(key="location", value="weights")
        external[name] = ort.OrtValue.ortvalue_from_numpy(array)
    return Session(model.SerializeToString(), external)


def _names_read(graph: Any) -> Iterator[str]:
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g)


class Session:
    """A model, given as bytes or a path with the values of its `external` weights, as a callable on flat tensors."""

    def __init__(self, model: bytes | str, external: Mapping[str, Any]) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4  # an error comes out as an exception anyway
        options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to torch between calls
        if external:
            options.add_external_initializers(list(external), list(external.values()))
        ort.disable_telemetry_events()  # on Windows, older releases ignore the variable
        flushed_denormals = _flushes_denormals()
        self._session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        if flushed_denormals:  # its first session turns that off in this thread
            torch.set_flush_denormal(True)
        self._session.disable_fallback()
        self._external = external
        self._inputs = [value.name for value in self._session.get_inputs()]
        self._outputs = [value.name for value in self._session.get_outputs()]

    def __call__(self, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        # It reads the arrays in place, and each output owns fresh memory.
        arrays = self._session.run(self._outputs, dict(zip(self._inputs, map(as_array, inputs), strict=True)))
        return list(map(torch.from_numpy, arrays))


def _flushes_denormals() -> bool:
    return sys.float_info.min / 2 == 0
