"""A short run of the state machine. `make test-tuned` has the long one."""

import collections

import pytest
from exporting import exporter
from helpers import needs
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test
from tuned_machine import TunedMachine

RUNTIMES = [pytest.param(name, marks=[needs(name), pytest.mark.slow]) for name in ("openvino", "onnxruntime")]


@pytest.mark.parametrize("name", ["plain", *RUNTIMES])
@pytest.mark.slow
def test_each_call_gives_the_plain_models_result_or_its_error(name):
    if name == "plain":
        exporter()
    machine = type("Machine", (TunedMachine,), {"backend": name, "counts": collections.Counter()})
    run_state_machine_as_test(machine, settings=settings(max_examples=6, stateful_step_count=25))
    assert machine.counts["build"] > machine.counts["plain"]
