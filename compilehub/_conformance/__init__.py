"""The conformance suite. Its checks run in a child process, so a crash or a hang fails only the check."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._catalog import registry, selection
from .._catalog.manifest import RESERVED
from .._errors import CompilehubError
from .._util.child import Child, ChildFailure, ChildTimeout
from .._util.device import as_device
from . import behavior, declared, edges, exports, harness, models, opinfo, programs, training  # noqa: F401  (importing them lists their checks)
from .harness import CHECKS, TIMEOUT, Result

__all__ = ["CHECKS", "TIMEOUT", "Examination", "Result", "Unusable"]

_MOST_DEATHS = 3


class Unusable(CompilehubError):
    """The backend cannot run on this machine."""


class _InProcess:
    """Stands in for the child process, so that a debugger can stop in the backend."""

    alive = True

    def call(self, function: Any, *args: Any, seconds: float) -> Any:
        return function(*args)

    def output(self) -> str:
        return ""  # it has gone to the terminal

    def close(self) -> None:
        pass


class Examination:
    """One backend under the suite, with the child process that its checks run in."""

    def __init__(
        self, name: str, device: str | None, seconds: float, in_process: bool = False, excused: Sequence[str] = ()
    ) -> None:
        if name in RESERVED:
            raise CompilehubError(f"{name!r} is part of the hub, not a backend; `compilehub list` shows the backends")
        selection.parse_backends(name)
        self._backend = registry.backends().get(name) or registry.undeclared(name)
        if device and not self._backend._manifest.fault and not self._backend._manifest.accepts(as_device(device)):
            raise CompilehubError(f"backend {name!r} accepts only {', '.join(self._backend.devices)}, not {device}")
        self.device = device
        self._seconds, self._in_process, self._excused = seconds, in_process, excused
        self._child: Child | _InProcess | None = None
        self._unusable: str | None = None
        self._deaths: list[str] = []
        self._slowest = 0.0

    def close(self) -> None:
        if self._child:
            self._child.close()

    def opinfo_checks(self) -> list[str]:
        """The names of the checks that are made of torch's operator samples."""
        return [] if self._backend._manifest.fault else self._worker().call(opinfo.names, seconds=TIMEOUT)

    def run(self, name: str) -> Result:
        """Run one check."""
        manifest = self._backend._manifest
        if manifest.fault:
            return Result(name, "failed" if name == "manifest" else "skipped", manifest.fault)
        if name == "manifest":
            return Result(name, "passed", "; ".join(f"ignored: {note}" for note in self._manifest_notes()))
        if len(self._deaths) >= _MOST_DEATHS:
            return Result(
                name, "skipped", f"it crashed or hung in {', '.join(dict.fromkeys(self._deaths))}; mend those first"
            )
        try:
            child = self._worker()
            if reason := harness.why_skipped(name, manifest, str(as_device(self.device))):
                return Result(name, "skipped", reason)
            start = time.monotonic()
            arguments = name, self._backend.name, self.device, self._seconds, self._excused
            result: Result = child.call(harness.run, *arguments, seconds=self._seconds)
            self._slowest = max(self._slowest, time.monotonic() - start)
        except ChildFailure as failure:
            result = Result(name, "failed", str(failure), "crashed")
            if not (self._child and self._child.alive):
                self._deaths += [name] if self._slowest else [name] * _MOST_DEATHS  # not even one check has run
            if isinstance(failure, ChildTimeout):  # it is known to hang now, so the next one need not take as long
                self._seconds = min(self._seconds, max(15.0, 5 * self._slowest))
        output = self._child.output() if self._child else ""
        if result.status != "failed":
            return result
        remedy = harness.remedy(result, self._backend, str(as_device(self.device or "cpu")))
        evidence = f"{result.evidence}\nIts output:\n{output}" if output.strip() else result.evidence
        return replace(result, detail=result.detail + remedy, evidence=evidence.strip())

    def _manifest_notes(self) -> list[str]:
        notes = list(self._backend._manifest.unknown_keys)
        with contextlib.suppress(ChildFailure):  # the next check tells of that
            if self._backend._manifest.operators:
                notes += self._worker().call(harness.unknown_operators, self._backend.name, seconds=TIMEOUT)
        return notes

    def _worker(self) -> Child | _InProcess:
        if self._unusable is None and not (self._child and self._child.alive):
            self.close()
            self._child = _InProcess() if self._in_process else Child()
            arguments = (self._backend.name, self._backend._table, self.device)
            try:
                self.device, self._unusable = self._child.call(
                    harness.set_up, *arguments, seconds=max(self._seconds, 120)
                )
            except ChildFailure:
                self.close()
                raise
        if self._unusable:
            raise Unusable(f"backend {self._backend.name!r} is unusable here: {self._unusable}")
        assert self._child
        return self._child
