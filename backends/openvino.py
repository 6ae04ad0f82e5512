"""Converting a program for OpenVINO, through its public API. Its own Dynamo backend lowers precision silently."""

import math
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy
import openvino as ov
import torch
from openvino.frontend import FrontEndManager
from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder
from torch.export import ExportedProgram

from ._openvino_16_bits import narrow_weights
from ._openvino_model import MODEL_FILE, PRECISION_FILE, core
from ._runtimes.arrays import NUMPY_TYPES
from ._runtimes.editing import Editor, value_of
from ._runtimes.explicit import make_explicit
from ._runtimes.logs import only_errors_from

aten = torch.ops.aten
_SUMS = (aten.add.Tensor, aten.sub.Tensor)
_SCALING = (aten.mul.Tensor, aten.div.Tensor, aten.neg.default, aten.clone.default, aten.alias.default)
_converted = weakref.WeakKeyDictionary[ExportedProgram, Any]()  # for a program's variants to share


def convert(program: ExportedProgram, examples: Sequence[Any], folder: Path, options: Any = None) -> None:
    """Write the program as an OpenVINO model. `options` are those of a variant in the manifest."""
    precision = (options or {}).get("precision", "")
    if precision == "bfloat16" and "BF16" not in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise NotImplementedError("this CPU has no bfloat16 instructions")
    if program not in _converted:
        make_explicit(program)
        _avoid_faults(program)
        _converted[program] = _with_every_input(_to_model(program), program)
    model = _converted[program]
    if "int8" in precision:
        from ._openvino_int8 import quantize

        model = quantize(model.clone(), examples, **options)
    elif not options:
        model = model.clone()
        narrow_weights(model)
    ov.save_model(model, folder / MODEL_FILE, compress_to_fp16=False)
    (folder / PRECISION_FILE).write_text(precision, encoding="utf-8")


def _avoid_faults(program: ExportedProgram) -> None:
    """Edit the operators that OpenVINO would compute wrongly or slowly."""
    editor = Editor(program)
    for node in editor.visit():
        x = node.args[0]
        if node.target is aten.abs.default:  # it moves its own into a concatenation, though others may read that too
            editor.become(node, aten.maximum.default, x, editor.call(aten.neg.default, x))
        elif node.target is aten.exp.default:  # its own gives 0 in place of a denormal
            root = editor.call(aten.exp.default, editor.call(aten.mul.Tensor, x, editor.cast(0.5, torch.float32)))
            editor.become(node, aten.mul.Tensor, root, root)
        elif node.target in _SUMS:
            _keep_apart_from_earlier_sum(editor, node)
        elif node.target is aten.cat.default and _rotates_halves(node):
            node.update_arg(1, -1)  # only so does it fuse a rotary embedding
        elif node.target is aten.erf.default:
            _erf_by_series_near_0(editor, node)
    program.graph_module.recompile()


def _keep_apart_from_earlier_sum(editor: Editor, node: Any) -> None:
    """Put a `where` between two sums. OpenVINO would fold the numbers of `1 - p + eps` into one, and lose `eps`."""
    operand = _beside_a_number(node)
    source = operand
    while source is not None and source.target in _SCALING:
        source = _beside_a_number(source)
    if source is not None and source.target in _SUMS and value_of(node).is_floating_point():
        is_nan = editor.call(aten.ne.Tensor, operand, operand)
        node.replace_input_with(operand, editor.call(aten.where.self, is_nan, operand, operand))


def _beside_a_number(node: Any) -> Any:
    """The node's one operand that is neither a number nor a weight of one element, or None."""

    def is_number(operand: Any) -> bool:
        is_held = operand.op == "placeholder" and all(str(size) == "1" for size in value_of(operand).shape)
        return is_held or operand.target is aten.scalar_tensor.default

    others = [operand for operand in node.args if isinstance(operand, torch.fx.Node) and not is_number(operand)]
    return others[0] if len(others) == 1 else None


def _rotates_halves(node: Any) -> bool:
    """Whether it is `cat([-x2, x1], -1)`, in a product with a table of its own width."""
    parts = node.args[0]
    if len(parts) != 2 or parts[0].target is not aten.neg.default or node.args[1] != 3 or value_of(node).dim() != 4:
        return False
    sums = [user for product in node.users for user in product.users]
    products = [product for user in sums for product in user.all_input_nodes]
    operands = [value_of(each) for product in products for each in product.all_input_nodes]
    half = value_of(parts[1]).shape[3]
    return isinstance(half, int) and all(torch.is_tensor(each) and each.shape[3:] == (2 * half,) for each in operands)


def _erf_by_series_near_0(editor: Editor, node: Any) -> None:
    """Compute `erf` by its series near 0, where OpenVINO's own has few correct digits."""

    def times(value: Any, number: float) -> Any:
        return editor.call(aten.mul.Tensor, value, editor.cast(number, torch.float32))

    x = node.args[0]
    square = editor.call(aten.mul.Tensor, x, x)
    series = editor.call(aten.sub.Tensor, x, times(editor.call(aten.mul.Tensor, square, x), 1 / 3))
    is_small = editor.call(aten.lt.Tensor, square, editor.cast(0.02**2, torch.float32))
    editor.become(node, aten.where.self, is_small, times(series, 2 / math.sqrt(math.pi)), editor.call(node.target, x))


def _to_model(program: ExportedProgram) -> Any:
    try:  # not `ov.convert_model`, which silences the root logger meanwhile
        with only_errors_from("openvino"):
            frontend = FrontEndManager().load_by_framework("pytorch")
            decoder = TorchFXPythonDecoder.from_exported_program(program)  # it must outlive the conversion
            return frontend.convert(frontend.load(decoder))
    except (OSError, MemoryError):
        raise
    except Exception as error:  # the report starts with C++ locations, and ends with what went wrong
        summary = str(error).rpartition("Summary:")[2].partition("To facilitate")[0]
        raise NotImplementedError(f"OpenVINO cannot convert the graph: {' '.join(summary.split())}") from error


def _with_every_input(model: Any, program: ExportedProgram) -> Any:
    """The model with all the program's inputs and their fixed sizes. The converter drops unused ones, and sizes."""
    kept = {name: port.get_node() for port in model.inputs for name in (port.get_node().friendly_name, *port.names)}
    parameters = []
    for node in program.graph.find_nodes(op="placeholder"):
        if node.name in program.graph_signature.user_inputs:
            fake = node.meta["val"]
            shape = ov.PartialShape([size if isinstance(size, int) else -1 for size in fake.shape])
            parameter = kept.get(node.name) or ov.opset13.parameter(shape, numpy.dtype(NUMPY_TYPES[fake.dtype]))
            parameter.set_partial_shape(shape)
            parameters.append(parameter)
    return ov.Model(model.get_results(), parameters)
