"""ONNX Runtime through its public API and torch's ONNX exporter."""

import importlib.metadata
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import onnx
import onnxruntime as ort
import torch
from onnxscript import rewriter
from onnxscript.rewriter.rules import common

from ._export.arrays import as_array
from ._export.conversion import Files, exporting, refusal
from ._export.forks import Scratch
from ._export.lowering import lower_whole
from ._export.serving import ExportedGraph, Runtime
from ._export.table import table_of
from ._onnxruntime_session import Session, Whole

_VERSIONS = " ".join(f"{name} {importlib.metadata.version(name)}" for name in ("onnx", "onnxscript"))

# The exporter merges successive bounds as if their ranges overlapped: clamp(-1, 1).clamp(2, 3) would give 1.
_UNSOUND_RULES = (common.successive_clip_rule, common.successive_clip_relu_rule, common.successive_relu_clip_rule)
_RULES = tuple(rule for rule in rewriter._DEFAULT_REWRITE_RULES if rule not in _UNSOUND_RULES)

_converted = weakref.WeakKeyDictionary[Any, Scratch]()  # by program, for its variants to share

why_not = table_of("onnxruntime").why_not


def compile_graph(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], frozen: bool = False
) -> Callable[..., Any]:
    runtime = Runtime(_VERSIONS, table_of("onnxruntime"), _convert_to_files, _load_baking)
    return ExportedGraph(graph, example_inputs, runtime)


def build(program: torch.export.ExportedProgram, examples: Sequence[Any], options: Any = None) -> Whole:
    """Build a whole exported call. `options` are those of a variant in the manifest."""
    if program not in _converted:
        with exporting():
            converted, files = _convert(lower_whole(program, table_of("onnxruntime"))), Scratch()
            converted.save(files.path / "model.onnx", external_data=True)
            for weight in converted.model.graph.initializers.values():  # the exporter keeps its last graph for good
                weight.const_value = None
        _converted[program] = files
    files = _converted[program]
    if options:
        from ._onnxruntime_int8 import quantize

        quantize(files.path / "model.onnx", (files := Scratch()).path / "model.onnx", examples, **options)
    return Whole(files.path, files)


def _convert(program: torch.export.ExportedProgram) -> Any:
    try:
        with mock.patch.object(rewriter, "_DEFAULT_REWRITE_RULES", _RULES):
            converted: Any = torch.onnx.export(program, dynamo=True, verbose=False)
    except Exception as error:  # its own text is advice on filing a report
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise refusal(cause)(f"the ONNX exporter cannot convert the graph: {cause}") from error
    for node in converted.model.graph:  # they hold the user's file paths, and make a large model slow to read
        node.metadata_props.clear()
    return converted


def _convert_to_files(program: torch.export.ExportedProgram) -> Files:
    return {"model.onnx": _convert(program).model_proto.SerializeToString()}


def _names_read(graph: Any) -> Iterator[str]:
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g)


def _load_baking(files: Files, baked: Mapping[int, torch.Tensor]) -> Session:
    model = onnx.load_from_string(files["model.onnx"])
    # As external data, the weights need no trip through protobuf, with its limit of 2 GiB.
    arrays = {model.graph.input[position].name: as_array(weight) for position, weight in baked.items()}
    used, external = set(_names_read(model.graph)), {}
    for name, array in arrays.items():
        if array.size < 128 or name not in used:  # shape inference reads small ones
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
            continue
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        entry = model.graph.initializer.add(name=name, data_type=kind, dims=array.shape)
        entry.data_location = onnx.TensorProto.EXTERNAL
        entry.external_data.add(key="location", value="weights")
        external[name] = ort.OrtValue.ortvalue_from_numpy(array)
    for position in sorted(baked, reverse=True):
        del model.graph.input[position]
    return Session(model.SerializeToString(), external)
