"""AOTInductor, which is inductor for exported programs. Loading a build imports none of torch's compilers."""

import contextlib
import json
import shutil
import sys
import threading
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ._aoti_library import Library
from ._cuda_graphs import Replayed
from ._hardware import require_needs, write_needs
from ._lower_precision import allowing_tf32, narrow_products

_PACKAGE_FILE = "model.pt2"
_REPLAY_FILE = "cuda-graphs"  # it is empty, and says that calls are to be replayed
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

    options = dict(options or {})
    precision = options.pop("precision", None)
    if options.pop("replay_cuda_graphs", False):
        (folder / _REPLAY_FILE).touch()
    module: Any = program.module()
    if precision in ("bfloat16", "float16"):
        narrow_products(module, getattr(torch, precision))
    settings = {
        # Packed weights pay for a large model, and cost a small one more for each call than its arithmetic does.
        "freezing": bool(precision) or sum(weight.nbytes for weight in program.state_dict.values()) > _LARGE_BYTES,
        "cpp.dynamic_threads": True,  # or a kernel overruns its buffers when there are more threads later
        **_inductor.list_mode_options(mode or "default"),
        **options,
        "aot_inductor.package": True,
        "aot_inductor.output_path": str(folder / "work"),  # torch's cache would keep the weights for good
    }
    inputs = program.example_inputs[0]
    with (
        inductor_workarounds(),
        holding_no_weights(),
        allowing_tf32() if precision == "tf32" else contextlib.nullcontext(),
    ):
        files: Any = _inductor.aot_compile(module, inputs, options=settings)
    package_aoti(str(folder / _PACKAGE_FILE), files)
    shutil.rmtree(folder / "work")
    write_needs(folder, _versions(_device_type_of(folder)))


def why_cannot_load(device: Any) -> str | None:
    """The probe for loading, which needs no compiler."""
    if sys.platform == "win32":
        return "on Windows, AOTInductor's loader may empty the temp folder"
    is_available = getattr(getattr(torch, device.type, None), "is_available", None)
    return None if is_available and is_available() else f"torch sees no {device} device"


def why_cannot_build(device: Any) -> str | None:
    """The probe for building. Beyond what inductor needs, a library for a GPU takes C++ and the GPU's toolkit."""
    from .inductor import why_no_cxx

    return why_cannot_load(device) or why_no_cxx() or _why_no_toolkit(device)


def _why_no_toolkit(device: Any) -> str | None:
    if device.type != "cuda":
        return None
    from torch.utils import cpp_extension

    if device == "rocm":
        return None if cpp_extension.ROCM_HOME else "AOTInductor needs ROCm's toolkit; install it, or set ROCM_HOME"
    return None if cpp_extension.CUDA_HOME else "AOTInductor needs the CUDA toolkit; install it, or set CUDA_HOME"


def load(folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
    """Open what `convert` wrote, on the current device."""
    device_type = _device_type_of(folder)
    require_needs(folder, _versions(device_type))
    with zipfile.ZipFile(folder / _PACKAGE_FILE) as package:
        library = _library_in(package)
        calls_back = f"{library.removesuffix('.so')}.json" in package.namelist()  # it lists operators for torch to run
        if device_type == "cpu" and not calls_back:
            with package.open(library) as file:
                return Library(file)
    run = _through_torchs_loader(folder / _PACKAGE_FILE, device_type)
    return Replayed(run) if (folder / _REPLAY_FILE).exists() else run


def _through_torchs_loader(package: Path, device_type: str) -> Callable[..., Sequence[torch.Tensor]]:
    is_gpu = device_type == "cuda"
    index = torch.cuda.current_device() if is_gpu else -1
    # With its own locking, each call waits for the GPU to finish the last one, and none can be captured.
    loader = torch._C._aoti.AOTIModelPackageLoader(str(package), "model", is_gpu, 1, index)
    lock = threading.Lock()

    def run_on_gpu(*inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        with lock, torch.cuda.device(index):
            # It would copy a misaligned input itself, with a warning on each call.
            return loader.boxed_run([each.clone() if each.data_ptr() % 16 else each for each in inputs])

    return run_on_gpu if is_gpu else lambda *inputs: loader.boxed_run(list(inputs))


def _library_in(package: zipfile.ZipFile) -> str:
    return next(name for name in package.namelist() if name.endswith(".so"))


def _device_type_of(folder: Path) -> str:
    with zipfile.ZipFile(folder / _PACKAGE_FILE) as package:
        metadata = json.loads(package.read(f"{_library_in(package).removesuffix('.so')}_metadata.json"))
    return str(metadata["AOTI_DEVICE_KEY"])


def _versions(device_type: str) -> list[str]:
    """What a library depends on besides the CPU: this torch, and the current GPU's compute capability."""
    release = f"torch-{'.'.join(torch.__version__.split('.')[:2])}"
    if device_type != "cuda":
        return [release]
    if torch.version.hip:
        return [release, torch.cuda.get_device_properties(torch.cuda.current_device()).gcnArchName.partition(":")[0]]
    return [release, "compute-capability-{}.{}".format(*torch.cuda.get_device_capability())]
