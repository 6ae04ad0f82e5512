"""OpenVINO through its public API. Its own Dynamo backend lowers precision and hides its failures."""

import functools
import tempfile
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import openvino as ov
import torch

from ._export.conversion import Files, refusal
from ._export.serving import ExportedGraph, Runtime, as_array

_INT32 = torch.iinfo(torch.int32)


def compile_graph(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], frozen: bool = False
) -> Callable[..., Any]:
    return ExportedGraph(graph, Runtime(f"openvino {ov.get_version()}", _convert, _Model))


def _convert(program: torch.export.ExportedProgram) -> Files:
    nodes = {node.name: node for node in program.graph.nodes}
    examples = [nodes[name].meta["val"] for name in program.graph_signature.user_inputs]
    shapes = [ov.PartialShape([size if isinstance(size, int) else -1 for size in value.shape]) for value in examples]
    try:
        try:
            model = ov.convert_model(program, input=shapes or None)
        except Exception:  # it has no rule for some op, but may have them for the op's parts
            model = ov.convert_model(program.run_decompositions(), input=shapes or None)
    except Exception as error:  # the report starts with C++ locations, and ends with what went wrong
        summary = str(error).rpartition("Summary:")[2].partition("To facilitate")[0]
        raise refusal(error)(f"OpenVINO cannot convert the graph: {' '.join(summary.split())}") from error
    if len(model.inputs) != len(examples):
        raise RuntimeError(f"OpenVINO kept {len(model.inputs)} of the graph's {len(examples)} inputs")
    with tempfile.TemporaryDirectory() as folder:
        ov.save_model(model, Path(folder, "model.xml"), compress_to_fp16=False)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@functools.cache
def _core() -> Any:
    return ov.Core()


class _Model:
    """A converted graph, compiled by OpenVINO with some inputs baked in."""

    def __init__(self, files: Files, baked: Mapping[int, torch.Tensor]) -> None:
        model = _core().read_model(files["model.xml"], files["model.bin"])
        self._weights = {position: as_array(weight) for position, weight in baked.items()}  # shared, so kept alive
        parameters = model.get_parameters()
        for position, array in self._weights.items():
            _check_range(baked[position])
            constant = ov.op.Constant(array, shared_memory=array.ndim > 0 and array.size > 0)
            parameters[position].output(0).replace(constant.output(0))
            model.remove_parameter(parameters[position])
        model.validate_nodes_and_infer_types()
        settings = {
            "EXECUTION_MODE_HINT": "ACCURACY",
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than torch does
            "ENABLE_CPU_PINNING": False,  # or several processes pin themselves to the same cores
        }
        self._compiled = _core().compile_model(model, "CPU", settings)
        self._integers = [i for i, port in enumerate(model.inputs) if port.get_element_type() == ov.Type.i64]
        # An output that is an input or another output shares that one's buffer, so it cannot be given its own.
        sources = [result.input_value(0) for result in model.get_results()]
        self._direct = [
            sources.count(source) == 1 and source.get_node().get_type_name() not in ("Parameter", "Constant")
            for source in sources
        ]
        self._output_types = [port.get_element_type() for port in model.outputs]
        self._idle: deque[tuple[Any, dict[int, Any]]] = deque()  # requests, each used by one thread at a time

    def __call__(self, inputs: Sequence[torch.Tensor], blanks: Sequence[torch.Tensor | None]) -> list[torch.Tensor]:
        for index in self._integers:
            _check_range(inputs[index])
        try:
            request, bound = self._idle.pop()
        except IndexError:
            request, bound = self._compiled.create_infer_request(), {}
        for index, tensor in enumerate(inputs):
            # The memory is shared, so a weight that is bound already is read as it is now.
            place = (tensor.data_ptr(), tensor.shape) if tensor.is_contiguous() and tensor.dim() else None
            if place is None or index not in bound or bound[index][0] != place:
                bound[index] = place, (array := as_array(tensor))  # OpenVINO does not keep the array alive
                request.set_input_tensor(index, _share(array))

        results: list[torch.Tensor | None] = [None] * len(blanks)
        for index, (blank, kind) in enumerate(zip(blanks, self._output_types, strict=True)):
            if blank is not None and self._direct[index]:
                if blank.dim() and blank.numel() and (array := as_array(blank)).dtype == kind.to_dtype():
                    results[index] = blank
                    request.set_output_tensor(index, _share(array))
                elif blank.dim():  # it must not write to an earlier call's output again
                    request.set_output_tensor(index, ov.Tensor(kind, list(blank.shape)))
        request.infer({}, share_outputs=True, decode_strings=False)
        outputs = [
            torch.tensor(request.get_output_tensor(index).data, device="cpu") if result is None else result
            for index, result in enumerate(results)
        ]
        self._idle.append((request, bound))
        return outputs


def _share(array: Any) -> Any:
    return ov.Tensor(array, shared_memory=array.ndim > 0 and array.size > 0)


def _check_range(tensor: torch.Tensor) -> None:
    if tensor.dtype == torch.int64 and tensor.numel():
        values = tensor.flatten().tolist() if tensor.numel() < 512 else torch.aminmax(tensor)
        if min(values) < _INT32.min or max(values) > _INT32.max:
            raise OverflowError("OpenVINO computes int64 in 32 bits, and an input holds a value beyond that range")
