"""ExecuTorch: lowering a program to its XNNPACK delegate, and the rest of it to its portable kernels."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from executorch.runtime import Runtime
from torch.export import ExportedProgram

_PROGRAM_FILE = "model.pte"


def convert(program: ExportedProgram, examples: Sequence[Any], folder: Path) -> None:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    (folder / _PROGRAM_FILE).write_bytes(lowered.to_executorch().buffer)


def load(folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
    return _Method(Runtime.get().load_program(folder / _PROGRAM_FILE))


class _Method:
    """A program's method. It keeps the program, whose memory it reads."""

    def __init__(self, program: Any) -> None:
        self._program = program
        self._method = program.load_method("forward")

    def __call__(self, *tensors: torch.Tensor) -> Sequence[torch.Tensor]:
        return self._method.execute([tensor.detach() for tensor in tensors])  # type: ignore[no-any-return]
