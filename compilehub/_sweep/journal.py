"""The measurements of a sweep so far, in a file beside the manifest, so that a later run can go on from there."""

import json
from dataclasses import asdict
from pathlib import Path

from .._errors import CompilehubError
from .._util.files import write_atomically
from .overload import Measurement

_KIND = "compilehub sweep"


class Journal:
    """The file `FILE.partial`. Measurements count only for the `identity` of the backend that they were made of."""

    def __init__(self, manifest: Path, identity: str) -> None:
        self.path = manifest.with_name(f"{manifest.name}.partial")
        self._identity = identity
        self.measurements: dict[str, Measurement] = {}
        self.passed: list[str] = []  # each check that has passed, with a checksum of the manifest that it had
        if self.path.exists():
            self._read()

    def add(self, measurement: Measurement) -> None:
        self.measurements[measurement.name] = measurement
        self.write()

    def add_passed(self, check: str) -> None:
        self.passed.append(check)
        self.write()

    def write(self) -> None:
        measurements = list(map(asdict, self.measurements.values()))
        stored = {"kind": _KIND, "of": self._identity, "measurements": measurements, "passed": self.passed}
        write_atomically(self.path, json.dumps(stored))

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def _read(self) -> None:
        try:
            stored = json.loads(self.path.read_bytes())
            if stored["kind"] != _KIND:
                raise ValueError
            measurements = [Measurement(**fields) for fields in stored["measurements"]]
            if stored["of"] == self._identity:
                self.measurements = {each.name: each for each in measurements}
                self.passed = list(stored["passed"])
        except (ValueError, LookupError, TypeError):
            raise CompilehubError(f"{self.path} is in the way, and is no unfinished sweep; move or remove it") from None
