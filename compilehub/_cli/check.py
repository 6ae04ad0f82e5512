"""`compilehub check`."""

import argparse
import contextlib
import sys
from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict

from .._errors import CompilehubError, printable, unknown
from .._util.progress import progress
from .common import add_json, add_timeout, plugins_off_stdout, print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("backend", metavar="BACKEND")
    parser.add_argument("--device", help="default: the first that the backend can use here")
    parser.add_argument("--only", action="append", metavar="CHECK", help="run just this check; may be repeated")
    parser.add_argument("--opinfo", action="store_true", help="also run PyTorch's own operator samples (slow)")
    parser.add_argument("--in-process", action="store_true", help="use no child process, so that a debugger works")
    add_timeout(parser, 120, "each check")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from .._conformance import CHECKS, Examination, Unusable, opinfo

    examination = Examination(arguments.backend, arguments.device, arguments.timeout, arguments.in_process)
    results, wants_opinfo = [], arguments.opinfo or any(name.startswith(opinfo.PREFIX) for name in arguments.only or ())
    try:
        with contextlib.closing(examination):
            known = [*CHECKS, *(examination.opinfo_checks() if wants_opinfo else ())]
            for name in set(names := arguments.only or known).difference(known):
                raise CompilehubError(unknown("check", name, known))
            with progress("check", len(names)) as begin, plugins_off_stdout() if arguments.json else nullcontext():
                for name in names:
                    begin(name)
                    results.append(examination.run(name))
    except Unusable as reason:
        print(f"compilehub: {printable(reason)}", file=sys.stderr)
        return 1
    counts = Counter(result.status for result in results)
    if arguments.json:
        print_json([asdict(result) for result in results])
    else:
        for result in (result for result in results if result.evidence):
            print(printable(f"==== {result.check} ====\n{result.evidence}\n"))
        shown = [r for r in results if r.status == "failed" or arguments.only or r.check in CHECKS]  # opinfo has 700
        print_table(("check", "status", "detail"), ((r.check, r.status, r.detail) for r in shown))
        totals = ", ".join(f"{count} {status}" for status, count in counts.items())
        print(printable(f"\n{arguments.backend} on {examination.device or 'no device'}: {totals}"))
    return int("failed" in counts)
