"""`compilehub check`: run the conformance suite on a backend."""

import argparse
import contextlib
import sys
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import CompilehubError, printable, unknown
from .._util.progress import progress
from .common import add_json, add_timeout, plugins_off_stdout, print_json, print_table

if TYPE_CHECKING:  # the suite imports torch, which --help does not need
    from .._conformance import Examination, Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("backend", metavar="BACKEND")
    parser.add_argument("--device", help="default: the first that the backend can use here")
    parser.add_argument("--only", action="append", metavar="CHECK", help="run just this check; may be repeated")
    parser.add_argument("--opinfo", action="store_true", help="also run PyTorch's own operator samples (slow)")
    parser.add_argument(
        "--write-manifest", type=Path, metavar="FILE", help="measure each operator, and write a manifest of what passed"
    )
    parser.add_argument("--force", action="store_true", help="let --write-manifest replace FILE")
    parser.add_argument("--in-process", action="store_true", help="use no child process, so that a debugger works")
    add_timeout(parser, 120, "each step of a check")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from .._conformance import Unusable

    try:
        return _write_manifest(arguments) if arguments.write_manifest else _check(arguments)
    except Unusable as reason:
        print(f"compilehub: {printable(reason)}", file=sys.stderr)
        return 1


def _write_manifest(arguments: argparse.Namespace) -> int:
    from .._sweep.sweep import Sweep, require_absent

    path = arguments.write_manifest.expanduser()
    if arguments.only or arguments.opinfo:
        raise CompilehubError("--write-manifest runs every check; leave out --only and --opinfo")
    if path.is_dir():
        raise CompilehubError(f"{path} is a folder; --write-manifest names the file to write")
    if not arguments.force:
        require_absent(path)
    with plugins_off_stdout():
        sweep = Sweep(arguments.backend, arguments.device, arguments.timeout, arguments.in_process)
        outcome = sweep.write(path, arguments.force)
    if arguments.json:
        print_json(asdict(outcome))
    else:
        if outcome.failures:
            _print_results(outcome.failures, always_listed=())
        totals = f"it claims {len(outcome.claimed)} overload(s), and says why not {len(outcome.excluded)} more"
        remark = "; no narrower claim mends the failures above" if outcome.failures else ""
        print(printable(f"wrote {path}: {totals}{remark}"))
    return 0 if outcome.claimed and not outcome.failures else 1


def _check(arguments: argparse.Namespace) -> int:
    from .._conformance import CHECKS, Examination

    examination = Examination(arguments.backend, arguments.device, arguments.timeout, arguments.in_process)
    with contextlib.closing(examination):
        names = _choose_checks(examination, arguments)
        with plugins_off_stdout() if arguments.json else contextlib.nullcontext():
            results = _run_checks(examination, names)
    counts = Counter(result.status for result in results)
    if arguments.json:
        print_json([asdict(result) for result in results])
    else:
        _print_results(results, always_listed=arguments.only or CHECKS)  # opinfo has 700 checks
        totals = ", ".join(f"{count} {status}" for status, count in counts.items())
        print(printable(f"\n{arguments.backend} on {examination.device or 'no device'}: {totals}"))
    return 1 if "failed" in counts else 0


def _choose_checks(examination: "Examination", arguments: argparse.Namespace) -> list[str]:
    """The names of the checks to run. An unknown one raises."""
    from .._conformance import CHECKS, opinfo

    chosen = arguments.only or []
    known = list(CHECKS)
    if arguments.opinfo or any(name.startswith(opinfo.PREFIX) for name in chosen):
        known += examination.opinfo_checks()
    for name in chosen:
        if name not in known:
            raise CompilehubError(unknown("check", name, known))
    return chosen or known


def _run_checks(examination: "Examination", names: Sequence[str]) -> "list[Result]":
    results = []
    with progress("check", len(names)) as begin_step:
        for name in names:
            begin_step(name)
            results.append(examination.run(name))
    return results


def _print_results(results: "Sequence[Result]", always_listed: Container[str]) -> None:
    """Print the evidence, and then a table of the checks that failed or are in `always_listed`."""
    for result in results:
        if result.evidence:
            print(printable(f"==== {result.check} ====\n{result.evidence}\n"))
    listed = [result for result in results if result.status == "failed" or result.check in always_listed]
    print_table(("check", "status", "detail"), [(result.check, result.status, result.detail) for result in listed])
