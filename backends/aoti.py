"""AOTInductor, which is inductor for whole exported calls. Loading a build imports none of torch's compilers."""

import platform
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ._export.forks import Scratch


def build(
    program: torch.export.ExportedProgram,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> "Package":
    """Compile a whole exported call into a library."""
    from torch import _inductor

    from ._export.conversion import exporting
    from .inductor import holding_no_weights

    files = Scratch()
    # Packed weights pay for a large model, and cost a small one more for each call than its arithmetic does.
    is_large = sum(weight.nbytes for weight in program.state_dict.values()) > 4 << 20
    settings = {"freezing": is_large, **_inductor.list_mode_options(mode or "default"), **(options or {})}
    with exporting(), holding_no_weights():
        _inductor.aoti_compile_and_package(
            program, package_path=str(files.path / "model.pt2"), inductor_configs=settings
        )
    (files.path / "instructions.txt").write_text(_instructions())
    return Package(files.path, files)


class Package:
    """A compiled library with its weights: a callable on flat tensors that can be saved."""

    def __init__(self, folder: str | Path, kept_alive: object = None) -> None:
        # An instruction that the CPU lacks would end the process.
        if lacking := set(Path(folder, "instructions.txt").read_text().split()) - set(_instructions().split()):
            raise RuntimeError(f"it was compiled for {', '.join(sorted(lacking)[:5])}, which this machine lacks")
        self._folder, self._kept_alive = folder, kept_alive
        self._loader = torch._C._aoti.AOTIModelPackageLoader(str(Path(folder, "model.pt2")), "model", False, 1, -1)

    def __call__(self, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        return self._loader.boxed_run(list(inputs))

    def save(self, folder: str | Path) -> None:
        shutil.copytree(self._folder, folder, dirs_exist_ok=True)


def _instructions() -> str:
    """What a library may depend on: the system, this torch, and the CPU's vector instructions."""
    info = Path("/proc/cpuinfo")
    flags = info.read_text().partition("\n\n")[0].split() if info.exists() else []
    vectors = [flag for flag in flags if flag.startswith(("avx", "amx", "fma", "sve", "asimd", "bmi"))]
    release = ".".join(torch.__version__.split(".")[:2])
    return " ".join([platform.system(), platform.machine(), f"torch-{release}", *vectors])
