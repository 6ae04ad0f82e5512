"""What a compiled library needs of a machine. Running an instruction that is missing would end the process."""

import platform
from collections.abc import Iterable
from pathlib import Path

import torch

_NEEDS_FILE = "instructions.txt"
_VECTOR_FLAGS = ("avx", "amx", "fma", "f16c", "sve", "asimd", "bmi")


def write_needs(folder: Path, others: Iterable[str] = ()) -> None:
    """Note beside a library that it was compiled for this CPU, and for the `others`."""
    (folder / _NEEDS_FILE).write_text(" ".join([*_features(), *others]), encoding="utf-8")


def require_needs(folder: Path, others: Iterable[str] = ()) -> None:
    """Raise unless this machine, which has the `others` too, has all that `write_needs` noted."""
    lacking = set((folder / _NEEDS_FILE).read_text(encoding="utf-8").split()).difference(_features(), others)
    if lacking:
        raise RuntimeError(f"it was compiled for {', '.join(sorted(lacking)[:5])}, which this machine lacks")


def cpu_flags() -> list[str]:
    """The CPU's vector instructions, where the system tells."""
    info = Path("/proc/cpuinfo")
    flags = info.read_text().partition("\n\n")[0].split() if info.exists() else []
    return [flag for flag in flags if flag.startswith(_VECTOR_FLAGS)]


def _features() -> list[str]:
    flags = cpu_flags()
    capability = torch.backends.cpu.get_cpu_capability()
    if not flags or capability.startswith("SVE"):  # no flag tells the width of SVE's vectors
        flags.append(capability.replace(" ", "-"))
    return [platform.system(), platform.machine(), *flags]
