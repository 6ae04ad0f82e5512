"""`compilehub check`."""

import argparse
import contextlib
import sys
from collections import Counter
from dataclasses import asdict, astuple

from .._errors import CompilehubError, printable, unknown
from .._util.progress import progress
from .common import add_json, add_timeout, print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("backend", metavar="BACKEND")
    parser.add_argument("--device", help="default: the first that the backend can use here")
    parser.add_argument("--only", action="append", metavar="CHECK", help="run just this check; may be repeated")
    add_timeout(parser, 120, "each check")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from .._conformance import CHECKS, Examination, Unusable

    names, results = arguments.only or list(CHECKS), []
    for name in set(names) - CHECKS.keys():
        raise CompilehubError(unknown("check", name, CHECKS))
    examination = Examination(arguments.backend, arguments.device, arguments.timeout)
    try:
        with contextlib.closing(examination), progress("check", len(names)) as begin:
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
        print_table(("check", "status", "detail"), map(astuple, results))
        totals = ", ".join(f"{count} {status}" for status, count in counts.items())
        print(printable(f"\n{arguments.backend} on {examination.device or 'no device'}: {totals}"))
    return int("failed" in counts)
