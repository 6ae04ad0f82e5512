"""A case, its measurement, and their records in PyTorch's benchmark database format, version 3."""

import codecs
import contextlib
import datetime
import json
import os
import platform
import subprocess
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from .._catalog.registry import backends, installed_version
from .._errors import CompilehubError
from .._results.files import read_text
from .._results.v3 import is_truncated, read_v3

# Beside the names of backends: the device's preference, plain torch.compile, and the suffix for frozen=True.
DEFAULT, TORCH, TUNE, FROZEN = "default", "torch.compile", "tune", "+frozen"


@dataclass(frozen=True)
class Case:
    """One model to measure, and the device, mode, dtype and backend to measure it with."""

    suite: str
    model: str
    device: str
    mode: str
    dtype: str
    backend: str
    versus: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.model} {self.device} {self.mode} {self.dtype} {self.backend}"


@dataclass
class Measurement:
    """What one case gave: its accuracy, in the words of PyTorch's runner, and each metric's values."""

    accuracy: str
    reason: str = ""
    served_by: str = ""
    metrics: dict[str, list[float]] = field(default_factory=dict)


class Recorder:
    """A results file, to which one run of `bench` appends."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._run = datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%f")[:-3] + "Z"
        commit = {"head_sha": _git("rev-parse", "HEAD"), "head_branch": _git("branch", "--show-current")}
        self._commit = {key: value for key, value in commit.items() if value}  # "" would erase an uploader's own
        required = [Requirement(line).name for backend in backends().values() for line in backend._manifest.requires]
        versions = {name: installed_version(name) for name in ("torch", "compilehub", "transformers", *required)}
        versions["python"] = platform.python_version()
        self._dependencies = {name: {"version": version} for name, version in versions.items() if version}
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file():
            _make_ready_to_append(path)
        path.open("ab").close()  # so that an unwritable file is found before anything is measured

    def append(self, case: Case, machine: Mapping[str, Any], measurement: Measurement) -> None:
        about = {"device": machine["platform"], "arch": machine["arch"], "threads": str(machine["threads"])}
        outcome = {"served_by": measurement.served_by, "reason": measurement.reason}
        runner = {
            "name": about["device"],
            "type": about["arch"],
            "cpu_info": machine["cpu"],
            "cpu_count": os.cpu_count(),
            **({"gpu_info": about["arch"], "gpu_count": machine["count"]} if about["device"] != "cpu" else {}),
        }
        shared = {
            "schema_version": "v3",
            "timestamp": int(time.time()),
            **self._commit,
            "benchmark": {
                "name": "compilehub",
                "mode": case.mode,
                "dtype": case.dtype,
                "extra_info": {**about, "run": self._run},
            },
            "model": {
                "name": case.model,
                "type": "OSS model",
                "backend": case.backend,
                "origins": [case.suite],
                "extra_info": outcome,
            },
            "runners": [runner],
            "dependencies": self._dependencies,
        }
        metrics: list[dict[str, Any]] = [
            {"name": "accuracy", "extra_info": {"benchmark_values": [measurement.accuracy]}}
        ]
        for name, values in measurement.metrics.items():
            metrics.append({"name": name, "benchmark_values": [float(f"{value:.5g}") for value in values]})
        data, size = (
            "".join(json.dumps({**shared, "metric": m}) + "\n" for m in metrics).encode(),
            self._path.stat().st_size,
        )
        try:
            with self._path.open("ab") as file:  # one write, so an interrupt cannot split a case
                file.write(data)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.truncate(self._path, size)
            problem = f"cannot append {case.label} to {self._path} ({error.strerror})"
            raise CompilehubError(
                f"{problem}; its earlier results are whole. Free some space, and run it again"
            ) from None


def _make_ready_to_append(path: Path) -> None:
    text, data = read_text(path), path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise CompilehubError(f"{path} is UTF-16, and results are appended as UTF-8; name another file")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in read_v3(path, text):  # it raises for a file of another kind, which must not be spoiled
            pass
    complete, newline, last = data.rstrip().rpartition(b"\n")
    if is_truncated(last.decode(errors="replace")):  # in the middle of the file, it would count as damage
        warnings.warn(f"{path}: its last line was truncated, and is dropped", stacklevel=2)
        os.truncate(path, len(complete + newline))
    elif data and not data.endswith(b"\n"):
        with path.open("ab") as file:
            file.write(b"\n")


def _git(*arguments: str) -> str:
    try:
        return subprocess.run(
            ["git", *arguments], capture_output=True, text=True, check=True, timeout=10
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""
