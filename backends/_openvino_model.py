"""Running a model that was converted for OpenVINO. This imports none of torch's compilers, so it starts quickly."""

import functools
import os
import warnings
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import openvino as ov
import torch

from ._export.arrays import ALARM, Uncovered, as_array
from ._export.forks import Unforkable
from ._export.table import LARGEST_INTEGER

_KERNELS_KEPT = "ONEDNN_PRIMITIVE_CACHE_CAPACITY"
_FORKED = "OpenVINO hangs in a process that was forked after its use, so eager serves here; spawn workers instead"


@functools.cache
def _first_core() -> tuple[Any, int]:
    # Its oneDNN keeps 1,024 kernels of up to a megabyte, and reads this as it makes the first. torch's must not see it.
    is_ours, made, ops = _KERNELS_KEPT not in os.environ, ov.Core(), ov.opset13
    os.environ.setdefault(_KERNELS_KEPT, "128")
    try:
        square = ops.parameter([8, 8], ov.Type.f32)
        made.compile_model(ov.Model([ops.matmul(square, square, False, False)], [square]), "CPU")
    finally:
        if is_ours:
            del os.environ[_KERNELS_KEPT]
    return made, os.getpid()


def core() -> Any:
    """The one `Core` of this process."""
    if _first_core()[1] != os.getpid():
        warnings.warn(_FORKED, RuntimeWarning, stacklevel=1)
        raise Uncovered(_FORKED)
    return _first_core()[0]


class Model(Unforkable):
    """A model whose last output is the alarm, compiled. It shares the memory of `kept_alive`."""

    def __init__(self, model: Any, kept_alive: object = None, precision: str | None = None) -> None:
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
        self._compiled, self._kept_alive = core().compile_model(model, "CPU", settings), kept_alive
        super().__init__()
        self._integers = [i for i, port in enumerate(model.inputs) if port.get_element_type().is_integral_number()]
        # An output that is an input or another output shares that one's buffer, so it cannot be given its own.
        sources = [result.input_value(0) for result in model.get_results()]
        self._direct = [
            sources.count(source) == 1 and source.get_node().get_type_name() not in ("Parameter", "Constant")
            for source in sources
        ]
        self._idle: deque[tuple[Any, dict[int, Any]]] = deque()  # requests, each used by one thread at a time

    def __call__(self, inputs: Sequence[torch.Tensor], blanks: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        """Fill `blanks` with the outputs."""
        request, bound = self._take_request()
        for index, blank in enumerate(blanks):
            if self._direct[index] and blank.dim():
                request.set_output_tensor(index, _share(as_array(blank)))
        _held = self._infer(request, bound, inputs)
        for index, blank in enumerate(blanks):
            if not (self._direct[index] and blank.dim()):
                blank.copy_(torch.from_numpy(request.get_output_tensor(index).data).view(blank.shape))
        self._idle.append((request, bound))
        return blanks

    def _take_request(self) -> tuple[Any, dict[int, Any]]:
        if self.inherited:
            core()
        try:
            return self._idle.pop()
        except IndexError:
            return self._compiled.create_infer_request(), {}

    def _infer(self, request: Any, bound: dict[int, Any], inputs: Sequence[torch.Tensor]) -> list[Any]:
        """Run the request. Hold the arrays returned until the outputs are read, since an output may be an input."""
        try:
            for index in self._integers:
                check_range(inputs[index])
            arrays = []  # OpenVINO does not keep them alive, and between calls nothing may
            for index, tensor in enumerate(inputs):
                # The memory is shared, so a weight that is bound already is read as it is now.
                place = (tensor.data_ptr(), tensor.shape) if tensor.is_contiguous() and tensor.dim() else None
                if place is None or bound.get(index) != place:
                    bound[index] = place
                    arrays.append(as_array(tensor))
                    request.set_input_tensor(index, _share(arrays[-1]))
            request.infer({}, share_outputs=True, decode_strings=False)
            if request.get_output_tensor(len(self._direct) - 1).data[0]:
                raise Uncovered(ALARM)
        except Uncovered:
            self._idle.append((request, bound))
            raise
        return arrays


class Whole(Model):
    """A whole exported call, with its weights: a callable on flat tensors that can be saved."""

    def __init__(self, model: Any, precision: str | None, kept_alive: object = None) -> None:
        super().__init__(model, kept_alive, precision)
        self._model, self._precision = model, precision
        # Compiling may fix sizes that the model leaves open, and only a request shows that.
        request = self._compiled.create_infer_request()
        self._outputs = [(tensor.element_type, tensor.shape) for tensor in request.output_tensors[:-1]]
        self._idle.append((request, {}))

    def __call__(self, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:  # type: ignore[override]
        request, bound = self._take_request()
        for index, (kind, least) in enumerate(self._outputs):  # new ones, which it resizes, and the caller then keeps
            if self._direct[index]:
                request.set_output_tensor(index, ov.Tensor(kind, least))
        _held = self._infer(request, bound, inputs)
        outputs = [torch.from_numpy(request.get_output_tensor(index).data) for index in range(len(self._outputs))]
        outputs = [each if is_own else each.clone() for each, is_own in zip(outputs, self._direct, strict=False)]
        self._idle.append((request, bound))
        return outputs

    def save(self, folder: str | Path) -> None:
        ov.save_model(self._model, Path(folder, "model.xml"), compress_to_fp16=False)
        Path(folder, "precision.txt").write_text(self._precision or "")


def load(folder: str | Path) -> Whole:
    """Open what `Whole.save` wrote."""
    return Whole(core().read_model(Path(folder, "model.xml")), Path(folder, "precision.txt").read_text() or None)


def _compares_products(model: Any) -> bool:
    """Whether a comparison reads something that was made from a matrix product."""
    pending = [op for op in model.get_ops() if op.get_type_name() in ("MatMul", "ScaledDotProductAttention")]
    seen = set()
    while pending:
        for port in (port for output in pending.pop().outputs() for port in output.get_target_inputs()):
            if (kind := (op := port.get_node()).get_type_name()).endswith(("Equal", "Less", "Greater")):
                return True
            if kind != "ShapeOf" and op.get_name() not in seen:
                seen.add(op.get_name())
                pending.append(op)
    return False


def _share(array: Any) -> Any:
    return ov.Tensor(array, shared_memory=array.ndim > 0 and array.size > 0)


def check_range(tensor: torch.Tensor) -> None:
    """Raise Uncovered for an integer that OpenVINO would cut short as it comes in."""
    if tensor.dtype in (torch.int64, torch.int32) and tensor.numel():
        values = tensor.flatten().tolist() if tensor.numel() < 512 else torch.aminmax(tensor)
        if min(values) <= -LARGEST_INTEGER or max(values) >= LARGEST_INTEGER:
            raise Uncovered(ALARM)
