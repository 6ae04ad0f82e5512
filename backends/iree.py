"""IREE: compiling a program through iree-turbine, for this CPU."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from iree import runtime
from torch.export import ExportedProgram

from ._hardware import require_needs, write_needs

_MODULE_FILE = "model.vmfb"


def convert(program: ExportedProgram, examples: Sequence[Any], folder: Path) -> None:
    from iree.turbine import aot

    exported = aot.export(program)
    exported.session.set_flags("--iree-llvmcpu-target-cpu=host")
    exported.compile(save_to=folder / _MODULE_FILE)
    write_needs(folder)


def load(folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
    require_needs(folder)
    config = runtime.Config("local-sync")  # it starts no threads, so it works after a fork
    module = runtime.VmModule.copy_buffer(config.vm_instance, (folder / _MODULE_FILE).read_bytes())
    main = runtime.load_vm_module(module, config).main

    def run(*tensors: torch.Tensor) -> Sequence[torch.Tensor]:
        outputs = main(*(tensor.detach().clone().numpy() for tensor in tensors))
        listed = outputs if isinstance(outputs, tuple | list) else [outputs]
        return [torch.tensor(output.to_host()) for output in listed]

    return run
