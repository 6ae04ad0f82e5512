"""A whole sweep: each operator on its own, and then the conformance suite, until the manifest passes that."""

import contextlib
import functools
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._catalog import registry
from .._catalog.manifest import Manifest
from .._catalog.operators import Operators, matches
from .._conformance import CHECKS, Examination, Result, declared, harness
from .._conformance.context import CheckContext
from .._conformance.limits import Limit
from .._errors import CompilehubError
from .._fuzz.aten_calls import AtenCall
from .._fuzz.problem import Problem
from .._lower.conversions import source_of
from .._util.child import ChildCrash, ChildFailure
from .._util.device import as_device
from .._util.files import write_atomically
from .._util.progress import progress
from .claims import Claims
from .draft import Draft
from .journal import Journal
from .overload import NONE_PASSED, Measurement, OperatorSweep

_RECENT_OPERATORS = 6  # their limits are tried first on the next one
_MODES = ("dynamic_shapes", "training")


@dataclass(frozen=True)
class Outcome:
    """What a sweep came to. `failures` are those of the checks that no narrower claim could mend."""

    claimed: list[str]
    excluded: dict[str, str]
    failures: list[Result]


class Sweep:
    """One run of `--write-manifest`. The arguments are as for `Examination`."""

    def __init__(self, name: str, device: str | None, seconds: float, in_process: bool) -> None:
        self._name = name
        self._seconds = seconds
        self._in_process = in_process
        self._backend = registry.backend_named(name)
        with contextlib.closing(Examination(name, device, seconds, in_process)) as examination:
            if self._backend._manifest.fault:
                raise CompilehubError(f"backend {name!r} cannot be measured: {self._backend._manifest.fault}")
            examination.start()
        self._device = str(examination.device)
        self._platform = str(as_device(self._device))

    def write(self, path: Path, overwrites: bool) -> Outcome:
        """Measure the backend, and write its manifest. An earlier run that was cut short is resumed."""
        draft = Draft(self._backend, self._platform)
        journal = Journal(path, self._identity_of(draft))
        journal.write()  # so a folder that cannot be written shows now
        with self._examining(draft) as examination, self._examining(draft) as sampler:
            manifest = registry.backend_named(self._name)._manifest
            measurements = self._measure(manifest, _ChildRunner(examination), sampler, journal)
        claims = Claims(manifest, self._platform, measurements)
        failures = self._confirm(claims, journal) if claims.claimed else []
        if not overwrites:
            require_absent(path)
        write_atomically(path, str(self._draft_with(claims)))
        journal.remove()
        return Outcome([each.name for each in claims.claimed], claims.excluded, failures)

    def _identity_of(self, draft: Draft) -> str:
        """A checksum of the manifest, of the code that it names, and of the versions of what it needs."""
        sources = []
        for package in sorted(set(re.findall(r'= "(\w+)[\w.]*:[\w.]+"', str(draft)))):
            with contextlib.suppress(Exception):  # as for a function of the running script
                sources.append(source_of(package))
        versions = registry.installed_versions(["torch", "compilehub", *self._backend._manifest.requires])
        return hashlib.sha256(repr([str(draft), sources, versions, self._device]).encode()).hexdigest()

    @contextlib.contextmanager
    def _examining(self, draft: Draft) -> Iterator[Examination]:
        """An examination of the backend with the draft for its manifest."""
        with registry.registrations_undone():
            registry.register(self._name, draft.as_table())
            with contextlib.closing(Examination(self._name, self._device, self._seconds, self._in_process)) as made:
                yield made

    def _measure(
        self, manifest: Manifest, runner: "_ChildRunner", sampler: Examination, journal: Journal
    ) -> list[Measurement]:
        """Measure each overload that the manifest declares, unless the journal has it.

        `sampler` makes the sample calls. Its first takes long, so it has a process that no backend can crash.
        """
        table = manifest.operators or Operators()
        names = sampler.call(_overloads_of)
        modes = [mode for mode in _MODES if getattr(manifest.capabilities_on(self._platform), mode)]
        with progress("is measuring", len(names)) as begin:
            for name in names:
                begin(name)
                if name not in journal.measurements:
                    suspects = _likely_limits(list(journal.measurements.values())[-_RECENT_OPERATORS:])
                    sweep = OperatorSweep(name, runner, suspects, manifest.only_exports)
                    journal.add(sweep.run(_calls_of(name, sampler), modes))
        unknown = [pattern for pattern in table.supported or () if not any(matches(name, [pattern]) for name in names)]
        unmeasured = [Measurement(pattern, "torch has no functional operator of this name") for pattern in unknown]
        return [*(journal.measurements[name] for name in names), *unmeasured]

    def _confirm(self, claims: Claims, journal: Journal) -> list[Result]:
        """Run each check, and claim less until it passes. Returns the failures that are left."""
        waiting = [name for name in CHECKS if name != "declared_operators"]  # the sweep has made all its calls
        failures = []
        with progress("is checking the manifest") as begin:
            while waiting and claims.claimed:
                draft = self._draft_with(claims)
                with self._examining(draft) as examination:
                    run = functools.partial(_run_once, examination, journal, self._identity_of(draft))
                    failures += _run_until_narrowed(run, waiting, claims, begin)
        return failures

    def _draft_with(self, claims: Claims) -> Draft:
        draft = Draft(self._backend, self._platform)
        claims.write_into(draft)
        return draft


def _run_once(examination: Examination, journal: Journal, identity: str, check: str) -> Result:
    """Run a check, unless it passed with this very manifest before an interruption."""
    entry = f"{check} {identity}"
    if entry in journal.passed:
        return Result(check, "passed")
    result = examination.run(check)
    if result.status == "passed":
        journal.add_passed(entry)
    return result


def _run_until_narrowed(
    run: Callable[[str], Result], waiting: list[str], claims: Claims, begin: Callable[[str], None]
) -> list[Result]:
    """Take checks off the list until one changes the claims. That one stays, to be run again."""
    failures = []
    while waiting:
        begin(waiting[0])
        result = run(waiting[0])
        if result.status == "failed":
            if claims.narrow_for(result):
                break
            failures.append(result)
        waiting.pop(0)
    return failures


class _ChildRunner:
    """The means to try calls in an examination's child process. A crash there is one more kind of failure."""

    def __init__(self, examination: Examination) -> None:
        self._examination = examination

    def problem_of(self, calls: Sequence[AtenCall], gradients: bool = False, dynamic: bool = False) -> Problem | None:
        try:
            problem: Problem | None = self._examination.call(declared.problem_of, calls, gradients, dynamic)
        except ChildFailure as failure:
            return Problem("crashed" if isinstance(failure, ChildCrash) else "raised", str(failure))
        return problem

    def is_torchs_fault(self, calls: Sequence[AtenCall], gradients: bool = False) -> bool:
        return bool(self._examination.call(declared.is_torchs_fault, calls, gradients))


def _overloads_of(context: CheckContext) -> list[str]:
    harness.unknown_operators(context.name)  # this loads the backend, which may bring operators of its own
    return declared.overloads_of(context.manifest.operators or Operators())


def _calls_of(name: str, sampler: Examination) -> Any:
    try:
        return sampler.call(declared.claimed_calls, name)
    except ChildCrash:  # eager's own kernel has crashed on one
        return []


def _likely_limits(recent: Sequence[Measurement]) -> list[Limit]:
    """The limits that at least half of the recent operators needed."""
    counts = Counter(Limit(key, value) for each in recent for key, value, why in each.limits if why != NONE_PASSED)
    return [limit for limit, count in counts.items() if 2 * count >= len(recent)]


def require_absent(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise CompilehubError(f"{path} exists already; choose another file, or pass --force to replace it")
