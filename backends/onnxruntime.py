"""Converting a program for ONNX Runtime, with torch's ONNX exporter."""

import shutil
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx_ir.passes.common as passes
import torch
from onnxscript import optimizer
from torch.export import ExportedProgram

from ._onnxruntime_recurrent import translations
from ._onnxruntime_session import MODEL_FILE
from ._runtimes.explicit import make_explicit
from ._runtimes.logs import only_errors_from

_converted = weakref.WeakKeyDictionary[ExportedProgram, Any]()  # for a program's variants to share


def convert(program: ExportedProgram, examples: Sequence[Any], folder: Path, options: Any = None) -> None:
    """Write the program as an ONNX model. `options` are those of a variant in the manifest."""
    if program not in _converted:
        make_explicit(program)
        with only_errors_from("onnx_ir", "onnxscript"):
            _converted[program] = _to_onnx(program)
        weakref.finalize(program, _forget_weights, _converted[program].model)
    if not options:
        _converted[program].save(folder / MODEL_FILE, external_data=True)
        return

    from ._onnxruntime_int8 import quantize

    exact = folder / "exact"
    exact.mkdir()
    _converted[program].save(exact / MODEL_FILE, external_data=True)
    quantize(exact / MODEL_FILE, folder / MODEL_FILE, examples, **options)
    shutil.rmtree(exact)


def _to_onnx(program: ExportedProgram) -> Any:
    try:
        table = translations(program)
        converted: Any = torch.onnx.export(
            program, dynamo=True, optimize=False, verbose=False, custom_translation_table=table
        )
    except Exception as error:  # its own text is advice on filing a report
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, OSError | MemoryError):
            raise cause from None
        raise NotImplementedError(f"the ONNX exporter cannot convert the graph: {cause}") from error
    converted.exported_program = None  # or the program would never be freed
    _simplify(converted.model)
    for node in converted.model.graph:  # they hold the user's file paths, and make a large model slow to read
        node.metadata_props.clear()
    return converted


def _simplify(model: Any) -> None:
    """Run only the passes that change no value. The exporter's rewrite rules drop an added 1e-8, for one."""
    optimizer.inline(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    passes.RemoveUnusedNodesPass()(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.DeduplicateInitializersPass()(model)
    passes.CommonSubexpressionEliminationPass()(model)


def _forget_weights(model: Any) -> None:
    """Free the model's weights, since the exporter keeps its last graph for good."""
    for weight in model.graph.initializers.values():
        weight.const_value = None
