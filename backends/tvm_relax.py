"""Apache TVM: compiling a program through Relax and LLVM, for this CPU. No schedule is tuned."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import tvm
from torch.export import ExportedProgram

from ._hardware import require_needs, write_needs

_LIBRARY_FILE = "model.so"


def convert(program: ExportedProgram, examples: Sequence[Any], folder: Path) -> None:
    from tvm.relax.frontend.torch import from_exported_program

    module = from_exported_program(program, run_ep_decomposition=False)
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    tvm.compile(module, target=target).export_library(str(folder / _LIBRARY_FILE))
    write_needs(folder)


def load(folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
    require_needs(folder)
    main = tvm.relax.VirtualMachine(tvm.runtime.load_module(str(folder / _LIBRARY_FILE)), tvm.cpu())["main"]

    def run(*tensors: torch.Tensor) -> Sequence[torch.Tensor]:
        outputs = main(*(tvm.runtime.from_dlpack(tensor.detach()) for tensor in tensors))
        return [torch.from_dlpack(output) for output in outputs]

    return run
