"""AOTInductor, which is inductor for exported programs. Loading a build imports none of torch's compilers."""

import json
import platform
import shutil
import sys
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ._aoti_library import Library

_PACKAGE_FILE = "model.pt2"
_NEEDS_FILE = "instructions.txt"
_LARGE_BYTES = 4 << 20


def convert(
    program: torch.export.ExportedProgram,
    examples: Sequence[Any],
    folder: Path,
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> None:
    """Compile the program into a package, which holds a library with the weights."""
    from torch import _inductor
    from torch._inductor.package import package_aoti

    from ._inductor_workarounds import inductor_workarounds
    from .inductor import holding_no_weights

    if sys.platform == "win32":
        raise NotImplementedError(why_cannot_load(None))
    settings = {
        # Packed weights pay for a large model, and cost a small one more for each call than its arithmetic does.
        "freezing": sum(weight.nbytes for weight in program.state_dict.values()) > _LARGE_BYTES,
        "cpp.dynamic_threads": True,  # or a kernel overruns its buffers when there are more threads later
        **_inductor.list_mode_options(mode or "default"),
        **(options or {}),
        "aot_inductor.package": True,
        "aot_inductor.output_path": str(folder / "work"),  # torch's cache would keep the weights for good
    }
    with inductor_workarounds(), holding_no_weights():
        files: Any = _inductor.aot_compile(program.module(), program.example_inputs[0], options=settings)
    package_aoti(str(folder / _PACKAGE_FILE), files)
    shutil.rmtree(folder / "work")
    (folder / _NEEDS_FILE).write_text(" ".join(_instructions()), encoding="utf-8")


def why_cannot_load(device: Any) -> str | None:
    """The probe for loading, which needs no compiler."""
    return "on Windows, AOTInductor's loader may empty the temp folder" if sys.platform == "win32" else None


def load(folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
    """Open what `convert` wrote."""
    lacking = set((folder / _NEEDS_FILE).read_text(encoding="utf-8").split()).difference(_instructions())
    if lacking:  # an instruction that the CPU lacks would end the process
        raise RuntimeError(f"it was compiled for {', '.join(sorted(lacking)[:5])}, which this machine lacks")
    with zipfile.ZipFile(folder / _PACKAGE_FILE) as package:
        names = package.namelist()
        library = next(name for name in names if name.endswith(".so"))
        stem = library.removesuffix(".so")
        calls_back = f"{stem}.json" in names  # it lists the operators that torch is to run
        if json.loads(package.read(f"{stem}_metadata.json"))["AOTI_DEVICE_KEY"] == "cpu" and not calls_back:
            with package.open(library) as file:
                return Library(file)
    loader = torch._C._aoti.AOTIModelPackageLoader(str(folder / _PACKAGE_FILE), "model", False, 1, -1)
    return lambda *inputs: loader.boxed_run(list(inputs))


def _instructions() -> list[str]:
    """What a library may depend on: the system, this torch, and the CPU's vector instructions."""
    info = Path("/proc/cpuinfo")
    flags = info.read_text().partition("\n\n")[0].split() if info.exists() else []
    vectors = [flag for flag in flags if flag.startswith(("avx", "amx", "fma", "sve", "asimd", "bmi"))]
    release = ".".join(torch.__version__.split(".")[:2])
    return [platform.system(), platform.machine(), f"torch-{release}", *vectors]
