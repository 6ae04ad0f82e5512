"""Run the state machine of tuned models on one backend for some minutes: `tuned_models.py openvino 7 [SEED]`."""

import os
import sys
import time
from pathlib import Path

os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")
sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test
from tuned_machine import TunedMachine

TunedMachine.backend = sys.argv[1]
end = time.monotonic() + 60 * float(sys.argv[2])
first = round_number = int(sys.argv[3]) if sys.argv[3:] else 0
MODELS = 5  # in a round
LEAST_ROUNDS = 4  # fewer models say too little of the share of calls that builds answer
ROUND = settings(
    max_examples=MODELS,
    stateful_step_count=60,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
while time.monotonic() < end or round_number < first + LEAST_ROUNDS:
    run_state_machine_as_test(seed(round_number)(lambda: TunedMachine()), settings=ROUND)
    round_number += 1
counts = TunedMachine.counts
print(f"{sys.argv[1]}: no fault in {MODELS * (round_number - first)} models; the build answered", end=" ")
print(f"{counts['build']} of {counts.total()} ordinary calls of an unchanged one")
sys.exit(counts["build"] <= counts["plain"])
