"""Running one backend's checks in a child process, and starting another when that one dies."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .._catalog import registry, selection
from .._catalog.manifest import RESERVED
from .._errors import CompilehubError
from .._util.child import Child, ChildFailure, ChildTimeout
from .._util.device import as_device
from . import harness, opinfo
from .advice import remedy
from .checks import TIMEOUT, Result, why_skipped

_MOST_DEATHS = 3
_LEAST_SET_UP_SECONDS = 120


class Unusable(CompilehubError):
    """The backend cannot run on this machine."""


class _InProcess:
    """Stands in for the child process, so that a debugger can stop in the backend."""

    alive = True

    def call(self, function: Callable[..., Any], *args: Any, seconds: float) -> Any:
        return function(*args)

    def output(self) -> str:
        return ""  # it has gone to the terminal

    def close(self) -> None:
        pass


class Examination:
    """One backend under the suite, with the child process that its checks run in.

    Args:
        device: By default, the first that the backend can use here.
        seconds: The time that one step of a check may take, such as a build and its calls.
        excused: Patterns for the operators that generated programs leave out.
    """

    def __init__(
        self, name: str, device: str | None, seconds: float, in_process: bool = False, excused: Sequence[str] = ()
    ) -> None:
        if name in RESERVED:
            raise CompilehubError(f"{name!r} is part of the hub, not a backend; `compilehub list` shows the backends")
        selection.parse_backends(name)
        self._backend = registry.backend_named(name)
        self._manifest = self._backend._manifest
        if device and not self._manifest.fault and not self._manifest.accepts(as_device(device)):
            raise CompilehubError(f"backend {name!r} accepts only {', '.join(self._backend.devices)}, not {device}")
        self.device = device
        self._seconds = seconds
        self._in_process = in_process
        self._excused = excused
        self._child: Child | _InProcess | None = None
        self._why_unusable: str | None = None
        self._fatal_checks: list[str] = []  # those in which the child died
        self._failures = 0
        self._has_given_up = False
        self._slowest_seconds = 0.0  # of the checks that ran to their end

    def close(self) -> None:
        """End the child process."""
        if self._child:
            self._child.close()

    def opinfo_checks(self) -> list[str]:
        """The names of the checks that are made of torch's operator samples."""
        if self._manifest.fault:
            return []
        return self._live_child().call(opinfo.names, seconds=TIMEOUT)

    def run(self, name: str) -> Result:
        """Run one check."""
        if name == "manifest":
            return self._check_manifest()
        if self._manifest.fault:
            return Result(name, "skipped", self._manifest.fault)
        if self._has_given_up:
            checks = ", ".join(dict.fromkeys(self._fatal_checks))
            return Result(name, "skipped", f"it crashed or hung in {checks}; mend those first")
        try:
            result = self._run_in_child(name)
        except ChildFailure as failure:
            self._note_crash(name)
            result = Result(name, "failed", str(failure), "crashed")
        output = self._child.output() if self._child else ""
        return self._with_advice(result, output) if result.status == "failed" else result

    def start(self) -> None:
        """Start the child process, which settles the device. It raises `Unusable` where there is none."""
        self._live_child()

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Compute `function(context, *args)` in the child. If that fails in any way, `ChildFailure` says how."""
        self.start()
        return self._timed_call(harness.in_context, self._backend.name, self.device, function, *args)

    def _timed_call(self, function: Callable[..., Any], *args: Any) -> Any:
        start = time.monotonic()
        try:
            result = self._live_child().call(function, *args, seconds=self._seconds)
        except ChildTimeout:  # it is known to hang now, so the next one need not take as long
            self._seconds = min(self._seconds, max(15.0, 5 * self._slowest_seconds))
            raise
        self._slowest_seconds = max(self._slowest_seconds, time.monotonic() - start)
        return result

    def _check_manifest(self) -> Result:
        if self._manifest.fault:
            return Result("manifest", "failed", self._manifest.fault)
        notes = list(self._manifest.unknown_keys)
        if self._manifest.operators:
            with contextlib.suppress(ChildFailure):  # the next check tells of that
                notes += self._live_child().call(harness.unknown_operators, self._backend.name, seconds=TIMEOUT)
        return Result("manifest", "passed", "; ".join(f"ignored: {note}" for note in notes))

    def _run_in_child(self, name: str) -> Result:
        self.start()
        reason = why_skipped(name, self._manifest, str(as_device(self.device)))
        if reason:
            return Result(name, "skipped", reason)
        result: Result = self._timed_call(
            harness.run, name, self._backend.name, self.device, self._seconds, self._excused, self._failures
        )
        if result.status == "failed":
            self._failures += 1
        return result

    def _note_crash(self, name: str) -> None:
        if not self._is_child_alive():
            self._fatal_checks.append(name)
            has_finished_a_check = self._slowest_seconds > 0
            self._has_given_up = len(self._fatal_checks) >= _MOST_DEATHS or not has_finished_a_check

    def _with_advice(self, result: Result, output: str) -> Result:
        """A failed result, with what to change in the manifest and what the backend printed."""
        advice = remedy(result, self._manifest, str(as_device(self.device or "cpu")))
        detail = f"{result.detail}. {advice}" if advice else result.detail
        evidence = f"{result.evidence}\nIts output:\n{output}" if output.strip() else result.evidence
        return replace(result, detail=detail, evidence=evidence.strip())

    def _is_child_alive(self) -> bool:
        return self._child is not None and self._child.alive

    def _live_child(self) -> Child | _InProcess:
        """The child process, which is started where there is none."""
        if self._why_unusable is None and not self._is_child_alive():
            self._start_child()
        if self._why_unusable:
            raise Unusable(f"backend {self._backend.name!r} is unusable here: {self._why_unusable}")
        assert self._child
        return self._child

    def _start_child(self) -> None:
        self.close()
        self._child = _InProcess() if self._in_process else Child()
        seconds = max(self._seconds, _LEAST_SET_UP_SECONDS)
        try:
            self.device, self._why_unusable = self._child.call(
                harness.set_up, self._backend.name, self._backend._table, self.device, seconds=seconds
            )
        except ChildFailure:
            self.close()
            raise
