"""OpenVINO through its public API. Its own Dynamo backend lowers precision and hides its failures."""

import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import openvino as ov
import torch
from openvino.frontend import FrontEndManager
from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder

from ._export.arrays import as_array
from ._export.conversion import Files, exporting, refusal
from ._export.lowering import lower_whole
from ._export.serving import ExportedGraph, Runtime
from ._export.table import table_of
from ._openvino_model import Model, Whole, check_range, core

_converted = weakref.WeakKeyDictionary[Any, Any]()  # by program, for its variants to share

why_not = table_of("openvino").why_not


def compile_graph(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], frozen: bool = False
) -> Callable[..., Any]:
    runtime = Runtime(f"openvino {ov.get_version()}", table_of("openvino"), _convert_to_files, _load_baking)
    return ExportedGraph(graph, example_inputs, runtime)


def build(program: torch.export.ExportedProgram, examples: Sequence[Any], options: Any = None) -> Whole:
    """Build a whole exported call. `options` are those of a variant in the manifest."""
    if program not in _converted:
        with exporting():
            lowered = lower_whole(program, table_of("openvino"))
            _converted[program] = _convert(lowered), (lowered.state_dict, lowered.constants)
    (model, weights), precision = _converted[program], (options or {}).get("precision")
    if precision == "bfloat16" and "BF16" not in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise NotImplementedError("this CPU has no bfloat16 instructions")
    if precision in ("int8 weights", "calibrated int8"):
        from ._openvino_int8 import quantize

        model = quantize(model.clone(), examples, **options)
    return Whole(model, precision, weights)


def _convert(program: torch.export.ExportedProgram) -> Any:
    try:  # not `ov.convert_model`, which silences the root logger meanwhile
        frontend = FrontEndManager().load_by_framework("pytorch")
        decoder = TorchFXPythonDecoder.from_exported_program(program)  # it must outlive the conversion
        model = frontend.convert(frontend.load(decoder))
    except Exception as error:  # the report starts with C++ locations, and ends with what went wrong
        summary = str(error).rpartition("Summary:")[2].partition("To facilitate")[0]
        raise refusal(error)(f"OpenVINO cannot convert the graph: {' '.join(summary.split())}") from error
    # It drops the inputs that nothing reads, and takes every size to vary.
    kept = {name: port.get_node() for port in model.inputs for name in (port.get_node().friendly_name, *port.names)}
    parameters = []
    for node in program.graph.find_nodes(op="placeholder"):
        if node.name in program.graph_signature.user_inputs:
            shape = ov.PartialShape([size if isinstance(size, int) else -1 for size in node.meta["val"].shape])
            kind = ov.Type(torch.empty(0, dtype=node.meta["val"].dtype, device="cpu").numpy().dtype)
            parameters.append(kept.get(node.name) or ov.op.Parameter(kind, shape))
            parameters[-1].set_partial_shape(shape)
    return ov.Model(model.get_results(), parameters)


def _convert_to_files(program: torch.export.ExportedProgram) -> Files:
    with tempfile.TemporaryDirectory() as folder:
        ov.save_model(_convert(program), Path(folder, "model.xml"), compress_to_fp16=False)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def _load_baking(files: Files, baked: Mapping[int, torch.Tensor]) -> Model:
    model = core().read_model(files["model.xml"], files["model.bin"])
    parameters, arrays = model.get_parameters(), {position: as_array(weight) for position, weight in baked.items()}
    for position, array in arrays.items():
        check_range(baked[position])
        constant = ov.op.Constant(array, shared_memory=array.ndim > 0 and array.size > 0)
        parameters[position].output(0).replace(constant.output(0))
        model.remove_parameter(parameters[position])
    model.validate_nodes_and_infer_types()
    return Model(model, kept_alive=arrays)
