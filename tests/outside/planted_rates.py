"""How often the checker catches a planted fault, and how often it calls a right backend wrong.

Usage: planted_rates.py aot_eager|inductor CASES [SEED]. It exits 1 on a false alarm, or a miss of the largest fault.
"""

import random
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import planted_faults as planted
import torch

from compilehub._fuzz.generate import Generator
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


def main(base, count, seed):
    rng, tried, caught, alarms, failed = random.Random(seed), Counter(), Counter(), Counter(), False
    generators = {dtype: Generator(None, [dtype, torch.int64, torch.bool]) for dtype in planted.DTYPES}
    for _ in range(count):
        case = draw_case(rng)
        reasons = false_alarms(case, base)
        generator = generators[case.dtype]
        program = generator.program(generator.wishes(rng.randrange(1 << 30), 6))
        problem = program and problem_of(program, True, backend=base, dynamic=False)
        if problem and problem.code == "wrong":  # it may be a real fault, so it is printed and not counted
            print(f"to look into: {problem.text}\n{program}", flush=True)
        alarms.update(checks=len(reasons), alarms=sum(map(bool, reasons)), programs=bool(program))
        for reason in filter(None, reasons):
            print(f"false alarm: {case}: {reason}", flush=True)

        kind = "spread" if case.is_random and base == "inductor" else case.dtype
        fault = rng.choice([fault for fault in planted.FAULTS if planted.applies(fault, case)])
        for size in SIZES[kind]:
            found = catches(case, planted.planted(base, fault, size, case))
            tried[kind, size] += len(found)
            caught[kind, size] += sum(found)
            if not all(found) and size in SIZES[kind][-2:]:
                print(f"missed: {fault} of {size} in {case}: {found}", flush=True)
                failed |= size == SIZES[kind][-1]
    print(f"{base}: {dict(alarms)}")
    for kind, sizes in SIZES.items():
        print(kind, ", ".join(f"{size:g}: {caught[kind, size]}/{tried[kind, size]}" for size in sizes))
    return failed or alarms["alarms"] > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2]), int([*sys.argv, 0][3])))
