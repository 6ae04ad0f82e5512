"""A fault well beyond rounding is always caught, and a right backend never blamed. `make test-planted` has more."""

import planted_faults as planted
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

SIZES = {torch.float32: 0.01, torch.float16: 1.0, torch.bfloat16: 3.0}
SIZE_FOR_SPREAD = 10.0


def assert_not_blamed(case, base):
    decision = planted.trial_verdict(case, base)
    assert (decision.backend, decision.calls) == (base, 1) and decision.check != "none", decision
    assert planted.kit_verdict(case, base) is None


def assert_caught(case, base, fault):
    assume(planted.applies(fault, case))
    size = SIZE_FOR_SPREAD if case.is_random and base == "inductor" else SIZES[case.dtype]
    wrong = planted.planted(base, fault, size, case)
    decision = planted.trial_verdict(case, wrong)
    assert (decision.backend, decision.attempts[0].outcome) == ("eager", "wrong"), decision
    assert "fallback" not in (planted.kit_verdict(case, wrong) or "fallback")


@settings(max_examples=10)
@given(planted.cases())
@pytest.mark.slow
def test_aot_eager_is_never_called_wrong(case):
    assert_not_blamed(case, "aot_eager")


@pytest.mark.slow
@settings(max_examples=25)
@given(planted.cases(), st.sampled_from(planted.FAULTS))
def test_a_planted_fault_never_serves_and_never_passes(case, fault):
    assert_caught(case, "eager", fault)


@pytest.mark.slow
@settings(max_examples=6)
@given(planted.cases(), st.sampled_from(planted.FAULTS))
def test_inductor_is_never_called_wrong_and_a_fault_in_it_is_caught(case, fault):
    assert_not_blamed(case, "inductor")
    assert_caught(case, "inductor", fault)
