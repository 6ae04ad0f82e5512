"""How often the checker catches a planted fault, and how often it calls a right backend wrong.

Usage: planted_rates.py aot_eager|inductor CASES [SEED]. It exits 1 on a false alarm, or a miss of the largest fault.
"""

import argparse
import random
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import planted_faults as planted
import torch

from compilehub._fuzz.generate import ProgramGenerator
from compilehub._fuzz.subject import problem_of

SIZES = {
    torch.float32: (1e-4, 3e-4, 1e-3, 1e-2),
    torch.float16: (1e-2, 3e-2, 0.1, 1.0),
    torch.bfloat16: (0.1, 0.3, 1.0, 3.0),
    "spread": (0.1, 0.3, 1.0, 10.0),
}


def draw_case(rng):
    blocks = tuple(rng.choices(planted.BLOCKS, k=rng.randint(1, 5)))
    return planted.Case(blocks, rng.choice(planted.DTYPES), rng.randint(2, 24), rng.randint(8, 40), rng.randrange(1000))


def false_alarms(case, base):
    """For the trial and for `assert_matches`: why it calls the sound backend wrong, or None."""
    attempt = planted.trial_verdict(case, base).attempts[0]
    return [None if attempt.outcome == "served" else attempt.reason, planted.kit_verdict(case, base)]


def catches(case, backend):
    """For the trial and for `assert_matches`: whether it finds the fault."""
    attempt = planted.trial_verdict(case, backend).attempts[0]
    reason = planted.kit_verdict(case, backend)
    assert attempt.outcome != "failed" and "fallback" not in (reason or ""), (case, attempt, reason)
    return [attempt.outcome == "wrong", reason is not None]


class Tally:
    """The counts of one run, with `base` as the right backend."""

    def __init__(self, base):
        self.base = base
        self.right_runs = Counter(checks=0, alarms=0, programs=0)
        self.tried = Counter()  # by the kind of case and the size of the fault
        self.caught = Counter()
        self.missed_largest = False

    def try_right_backend(self, case):
        for reason in false_alarms(case, self.base):
            self.right_runs["checks"] += 1
            if reason:
                self.right_runs["alarms"] += 1
                print(f"false alarm: {case}: {reason}", flush=True)

    def try_program(self, program):
        self.right_runs["programs"] += 1
        problem = problem_of(program, True, backend=self.base, dynamic=False)
        if problem and problem.code == "wrong":  # it may be a real fault, so it is printed and not counted
            print(f"to look into: {problem.text}\n{program}", flush=True)

    def try_fault(self, case, fault):
        kind = "spread" if case.is_random and self.base == "inductor" else case.dtype
        for size in SIZES[kind]:
            found = catches(case, planted.planted(self.base, fault, size, case))
            self.tried[kind, size] += len(found)
            self.caught[kind, size] += found.count(True)
            if not all(found) and size in SIZES[kind][-2:]:
                print(f"missed: {fault} of {size} in {case}: {found}", flush=True)
                if size == SIZES[kind][-1]:
                    self.missed_largest = True

    def print_rates(self):
        print(f"{self.base}: {dict(self.right_runs)}")
        for kind, sizes in SIZES.items():
            print(kind, ", ".join(f"{size:g}: {self.caught[kind, size]}/{self.tried[kind, size]}" for size in sizes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("cases", type=int)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    tally = Tally(options.base)
    generators = {dtype: ProgramGenerator(None, [dtype, torch.int64, torch.bool]) for dtype in planted.DTYPES}
    for _ in range(options.cases):
        case = draw_case(rng)
        tally.try_right_backend(case)
        generator = generators[case.dtype]
        program = generator.program(generator.random_specs(rng.randrange(1 << 30), 6))
        if program:
            tally.try_program(program)
        tally.try_fault(case, rng.choice([fault for fault in planted.FAULTS if planted.applies(fault, case)]))
    tally.print_rates()
    return 1 if tally.missed_largest or tally.right_runs["alarms"] else 0


if __name__ == "__main__":
    sys.exit(main())
