"""How many faulty backends the conformance suite catches: python tests/outside/blind_check.py [NAME ...]

Each is examined up to its first failing check. The quick ones come first, and the sweep of all operators last.
"""

import contextlib
import sys
import time

from blind_backends import MANIFESTS

import compilehub
from compilehub._conformance import CHECKS, GENERATED, TIMEOUT, Examination

LEAST_SHARE = 0.9


def first_failure(name):
    compilehub.register(name, MANIFESTS[name])
    with contextlib.closing(Examination(name, "cpu", TIMEOUT)) as examination:
        results = map(
            examination.run, sorted(CHECKS, key=lambda check: (check in GENERATED, check == "declared_operators"))
        )
        return next((result for result in results if result.status == "failed"), None)


def main(names):
    caught = 0
    for name in names:
        start = time.monotonic()
        failure = first_failure(name)
        if failure:
            caught += 1
        outcome = f"{failure.check}: {failure.detail[:200]}" if failure else "MISSED"
        print(f"{name} ({time.monotonic() - start:.0f} s) {outcome}", flush=True)
    print(f"{caught} of {len(names)} are caught")
    return 0 if caught >= LEAST_SHARE * len(names) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(MANIFESTS)))
