"""What PyTorch's benchmark runner says only in a file's path: backend_suite_dtype_mode_device_arch_kind.csv."""

import functools
import re
from pathlib import PurePosixPath

from .row import UNKNOWN, Configuration

_SUITE = re.compile(r"(?:^|_)(torchbench|huggingface|timm_models|timm)(?:_|$)")
_DEVICES = ("rocm", "cuda", "cpu", "xpu", "mps", "hpu", "xla", "mtia", "npu")
_DTYPES = ("amp", "float16", "bfloat16", "float32", "quant")
_MODES = ("inference", "training")


@functools.lru_cache(maxsize=1024)
def configuration_in(path: str) -> Configuration:
    """The labels that a file's path gives."""
    file = PurePosixPath(path.replace("\\", "/").lower())
    stem = re.sub(r"[ -].*", "", file.stem)  # as in "results - copy"
    before, suite, after = [*_SUITE.split(stem, maxsplit=1), "", ""][:3]
    words, folders = stem.split("_"), [folder.name for folder in file.parents][:3]

    def first(choices: tuple[str, ...], among: list[str]) -> str:
        return next((choice for choice in choices if choice in among), UNKNOWN)

    device = first(_DEVICES, words + [name for name in folders if name == "rocm"])
    device = first(_DEVICES, folders) if device == UNKNOWN else device
    arch = [word for word in after.partition(f"{device}_")[2].split("_") if word not in ("accuracy", "performance")]
    backend = [word for word in before.split("_") if word not in (*_DEVICES, *_DTYPES)] if suite else []
    return Configuration(
        device=device,
        arch="_".join(arch) or UNKNOWN,
        suite={"timm": "timm_models", "": UNKNOWN}.get(suite, suite),
        mode=first(_MODES, words),
        dtype=first(_DTYPES, words),
        backend="_".join(backend) or UNKNOWN,
    )


def device_of(named: str | None, in_path: str) -> str:
    """A ROCm run calls its device "cuda", and only the path says otherwise."""
    named = named and named.lower().partition(":")[0]
    return in_path if not named or (named, in_path) == ("cuda", "rocm") else named
