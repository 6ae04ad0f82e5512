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
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from .._catalog.registry import backends, installed_version
from .._errors import CompilehubError
from .._results.files import read_text
from .._results.v3 import is_truncated, read_v3

# What `bench --backend` takes besides the names of backends.
DEFAULT = "default"  # the device's preferred backend
TORCH = "torch.compile"  # plain torch.compile
TUNE = "tune"  # compilehub.tune
FROZEN = "+frozen"  # a suffix, for frozen=True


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
        now = datetime.datetime.now(datetime.timezone.utc)
        self._run = now.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        self._commit = _current_commit()
        self._dependencies = _dependency_versions()
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file():
            _check_can_append(path)
            _finish_last_line(path)
        path.open("ab").close()  # so that an unwritable file is found before anything is measured

    def append(self, case: Case, machine: Mapping[str, Any], measurement: Measurement) -> None:
        """Append a record for the accuracy and one for each metric: either all of them, or none."""
        shared = self._shared_fields(case, machine, measurement)
        lines = [json.dumps({**shared, "metric": metric}) + "\n" for metric in _metric_fields(measurement)]
        size_before = self._path.stat().st_size
        try:
            with self._path.open("ab") as file:
                file.write("".join(lines).encode())  # one write, so an interrupt cannot split a case
        except OSError as error:
            with contextlib.suppress(OSError):
                os.truncate(self._path, size_before)
            raise CompilehubError(
                f"cannot append {case.label} to {self._path} ({error.strerror}); "
                "its earlier results are whole. Free some space, and run it again"
            ) from None

    def _shared_fields(self, case: Case, machine: Mapping[str, Any], measurement: Measurement) -> dict[str, Any]:
        """The fields that are the same in each record of a case."""
        runner = {
            "name": machine["platform"],
            "type": machine["arch"],
            "cpu_info": machine["cpu"],
            "cpu_count": os.cpu_count(),
        }
        if machine["platform"] != "cpu":
            runner["gpu_info"] = machine["arch"]
            runner["gpu_count"] = machine["count"]
        return {
            "schema_version": "v3",
            "timestamp": int(time.time()),
            **self._commit,
            "benchmark": {
                "name": "compilehub",
                "mode": case.mode,
                "dtype": case.dtype,
                "extra_info": {
                    "device": machine["platform"],
                    "arch": machine["arch"],
                    "threads": str(machine["threads"]),
                    "run": self._run,
                },
            },
            "model": {
                "name": case.model,
                "type": "OSS model",
                "backend": case.backend,
                "origins": [case.suite],
                "extra_info": {"served_by": measurement.served_by, "reason": measurement.reason},
            },
            "runners": [runner],
            "dependencies": self._dependencies,
        }


def _metric_fields(measurement: Measurement) -> Iterator[dict[str, Any]]:
    """Yield the `metric` field of each record of a case."""
    yield {"name": "accuracy", "extra_info": {"benchmark_values": [measurement.accuracy]}}
    for name, values in measurement.metrics.items():
        yield {"name": name, "benchmark_values": [float(f"{value:.5g}") for value in values]}


def _check_can_append(path: Path) -> None:
    """Raise if appending records would spoil the file, as it holds something else or is not UTF-8."""
    text = read_text(path)
    with path.open("rb") as file:
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            raise CompilehubError(f"{path} is UTF-16, and results are appended as UTF-8; name another file")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in read_v3(path, text):
            pass


def _finish_last_line(path: Path) -> None:
    """End the file with a whole line. A truncated one is dropped: in the middle of a file it would count as damage."""
    data = path.read_bytes()
    earlier_lines, newline, last_line = data.rstrip().rpartition(b"\n")
    if is_truncated(last_line.decode(errors="replace")):
        warnings.warn(f"{path}: its last line was truncated, and is dropped", stacklevel=2)
        os.truncate(path, len(earlier_lines + newline))
    elif data and not data.endswith(b"\n"):
        with path.open("ab") as file:
            file.write(b"\n")


def _dependency_versions() -> dict[str, dict[str, str]]:
    """The `dependencies` field: the versions of Python, and of the installed packages that bear on the results."""
    names = ["torch", "compilehub", "transformers"]
    for backend in backends().values():
        names += [Requirement(line).name for line in backend._manifest.requires]
    versions = {name: installed_version(name) for name in names}
    versions["python"] = platform.python_version()
    return {name: {"version": version} for name, version in versions.items() if version}


def _current_commit() -> dict[str, str]:
    """The working directory's commit and branch. An unknown one is left out, as "" would erase an uploader's own."""
    fields = {"head_sha": _git("rev-parse", "HEAD"), "head_branch": _git("branch", "--show-current")}
    return {key: value for key, value in fields.items() if value}


def _git(*arguments: str) -> str:
    """The output of a git command, or "" if it fails."""
    try:
        finished = subprocess.run(["git", *arguments], capture_output=True, text=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return ""
    return finished.stdout.strip()
