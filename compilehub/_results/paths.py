"""The labels that PyTorch's benchmark runner gives only in a path: backend_suite_dtype_mode_device_arch_kind.csv."""

import functools
import re
from pathlib import PurePosixPath

from .row import UNKNOWN, Configuration

_SUITE = re.compile(r"(?:^|_)(torchbench|huggingface|timm_models|timm)(?:_|$)")
_DEVICES = ("rocm", "cuda", "cpu", "xpu", "mps", "hpu", "xla", "mtia", "npu")
_DTYPES = ("amp", "float16", "bfloat16", "float32", "quant")
_MODES = ("inference", "training")
_FILE_KINDS = ("accuracy", "performance")


@functools.lru_cache(maxsize=1024)
def configuration_from_path(path: str) -> Configuration:
    """The labels in a result file's name and its three nearest folders. Any other label is `UNKNOWN`."""
    file = PurePosixPath(path.replace("\\", "/").lower())
    stem = re.sub(r"[ -].*", "", file.stem)  # as in "results - copy"
    words = stem.split("_")
    folders = [folder.name for folder in file.parents][:3]

    device = _first_present(_DEVICES, words)
    if device == UNKNOWN or "rocm" in folders:
        device = _first_present(_DEVICES, folders)
    configuration = Configuration(
        device=device,
        arch=UNKNOWN,
        suite=UNKNOWN,
        mode=_first_present(_MODES, words),
        dtype=_first_present(_DTYPES, words),
        backend=UNKNOWN,
    )
    if not _SUITE.search(stem):  # the backend and the architecture are known only by their places around the suite
        return configuration

    before_suite, suite, after_suite = _SUITE.split(stem, maxsplit=1)
    after_device = after_suite.partition(f"{device}_")[2]
    return configuration._replace(
        arch=_without_words(after_device, _FILE_KINDS),
        suite="timm_models" if suite == "timm" else suite,
        backend=_without_words(before_suite, _DEVICES + _DTYPES),
    )


def resolve_device(recorded: str | None, from_path: str) -> str:
    """A result's device: the recorded one, or else the path's. ROCm records "cuda", and only the path says "rocm"."""
    device = (recorded or "").lower().partition(":")[0]
    if not device or (device == "cuda" and from_path == "rocm"):
        return from_path
    return device


def _first_present(choices: tuple[str, ...], words: list[str]) -> str:
    return next((choice for choice in choices if choice in words), UNKNOWN)


def _without_words(text: str, unwanted: tuple[str, ...]) -> str:
    return "_".join(word for word in text.split("_") if word not in unwanted) or UNKNOWN
