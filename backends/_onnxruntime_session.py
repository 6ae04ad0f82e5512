"""Running a model that was converted for ONNX Runtime. This imports none of torch's compilers, so it starts quickly."""

import shutil
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy
import onnxruntime as ort
import torch

from ._export.arrays import ALARM, Uncovered, as_array
from ._export.forks import Unforkable

_TYPES = {torch.float32: numpy.float32, torch.int64: numpy.int64, torch.int32: numpy.int32, torch.bool: numpy.bool_}


class Session(Unforkable):
    """A model whose last output is the alarm, given as bytes or a path, with the values of its `external` weights."""

    def __init__(self, model: bytes | str, external: Mapping[str, Any]) -> None:
        self._model, self._external = model, external
        self._open()
        super().__init__()

    def _open(self) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4  # an error comes out as an exception anyway
        options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to torch between calls
        if self._external:
            options.add_external_initializers(list(self._external), list(self._external.values()))
        self._session = ort.InferenceSession(self._model, options, providers=["CPUExecutionProvider"])
        self._session.disable_fallback()
        self._inputs = [value.name for value in self._session.get_inputs()]
        self._outputs = [value.name for value in self._session.get_outputs()]
        self._idle: deque[tuple[Any, dict[str, Any], Any]] = deque()  # bindings, each used by one thread at a time
        self.inherited = False

    def __call__(self, inputs: Sequence[torch.Tensor], blanks: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        if self.inherited:
            self._open()
        try:
            binding, bound, alarm = self._idle.pop()
        except IndexError:
            binding, bound, alarm = self._session.io_binding(), {}, numpy.zeros(1, numpy.float32)
            binding.bind_output(self._outputs[-1], "cpu", 0, numpy.float32, [1], alarm.ctypes.data)
        dense = [tensor.resolve_neg().contiguous() for tensor in inputs]
        for name, tensor in zip(self._inputs, dense, strict=True):
            # The memory is shared, so a weight that is bound already is read as it is now.
            if bound.get(name) != (place := (tensor.shape, tensor.data_ptr() or alarm.ctypes.data)):
                binding.bind_input(name, "cpu", 0, _TYPES[tensor.dtype], *place)
                bound[name] = place
        for name, blank in zip(self._outputs, blanks, strict=False):
            binding.bind_output(name, "cpu", 0, _TYPES[blank.dtype], blank.shape, blank.data_ptr() or alarm.ctypes.data)
        self._session.run_with_iobinding(binding)
        is_alarmed = alarm[0]
        self._idle.append((binding, bound, alarm))
        if is_alarmed:
            raise Uncovered(ALARM)
        return blanks


class Whole(Session):
    """A whole exported call, in the files of `folder`: a callable on flat tensors that can be saved."""

    def __init__(self, folder: str | Path, kept_alive: object = None) -> None:
        self._folder, self._kept_alive = folder, kept_alive
        super().__init__(str(Path(folder, "model.onnx")), {})

    def __call__(self, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:  # type: ignore[override]
        if self.inherited:
            self._open()
        # It reads the arrays in place, and each output owns fresh memory.
        *arrays, alarm = self._session.run(self._outputs, dict(zip(self._inputs, map(as_array, inputs), strict=True)))
        if alarm[0]:
            raise Uncovered(ALARM)
        return list(map(torch.from_numpy, arrays))

    def save(self, folder: str | Path) -> None:
        shutil.copytree(self._folder, folder, dirs_exist_ok=True)
