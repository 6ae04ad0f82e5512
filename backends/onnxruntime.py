"""ONNX Runtime through its public API and torch's ONNX exporter."""

import importlib.metadata
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import onnx
import onnxruntime as ort
import torch

from ._export.conversion import Files, refusal
from ._export.serving import ExportedGraph, Runtime, as_array

_VERSIONS = " ".join(f"{name} {importlib.metadata.version(name)}" for name in ("onnx", "onnxscript"))


def compile_graph(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], frozen: bool = False
) -> Callable[..., Any]:
    return ExportedGraph(graph, Runtime(_VERSIONS, _convert, _Session))


def _convert(program: torch.export.ExportedProgram) -> Files:
    try:
        converted = torch.onnx.export(program, dynamo=True, verbose=False)
    except Exception as error:  # its own text is advice on filing a report
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise refusal(cause)(f"the ONNX exporter cannot convert the graph: {cause}") from error
    assert converted is not None
    return {"model.onnx": converted.model_proto.SerializeToString()}


def _names_read(graph: Any) -> Iterator[str]:
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g)


class _Session:
    """A converted graph, loaded into ONNX Runtime with some inputs baked in."""

    def __init__(self, files: Files, baked: Mapping[int, torch.Tensor]) -> None:
        model = onnx.load_from_string(files["model.onnx"])
        options = ort.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4  # an error comes out as an exception anyway
        options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to torch between calls

        # As external data, the weights need no trip through protobuf, with its limit of 2 GiB.
        arrays = {model.graph.input[position].name: as_array(weight) for position, weight in baked.items()}
        used = set(_names_read(model.graph))
        self._weights = {}
        for name, array in arrays.items():
            if array.size < 128 or name not in used:  # shape inference reads small ones
                model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
                continue
            kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            entry = model.graph.initializer.add(name=name, data_type=kind, dims=array.shape)
            entry.data_location = onnx.TensorProto.EXTERNAL
            entry.external_data.add(key="location", value="weights")
            self._weights[name] = ort.OrtValue.ortvalue_from_numpy(array)
        for position in sorted(baked, reverse=True):
            del model.graph.input[position]
        if self._weights:
            options.add_external_initializers(list(self._weights), list(self._weights.values()))

        self._inputs = [value.name for value in model.graph.input]
        self._outputs = [value.name for value in model.graph.output]
        self._session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        self._session.disable_fallback()

    def __call__(self, inputs: Sequence[torch.Tensor], blanks: Sequence[torch.Tensor | None]) -> list[torch.Tensor]:
        # It reads the arrays in place, and each output owns fresh memory.
        arrays = self._session.run(self._outputs, dict(zip(self._inputs, map(as_array, inputs), strict=True)))
        return [torch.from_numpy(array) for array in arrays]
