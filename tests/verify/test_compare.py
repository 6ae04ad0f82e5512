import pytest
import torch

from compilehub._verify.compare import judge, nudge

EAGER = torch.linspace(1, 2, 50)


def verdict(got, eager=EAGER, reference=None, nudged=()):
    def results(values):
        return None if values is None else {"output": values}

    return judge(
        results(got), results(eager), eager.dtype, lambda: results(reference), lambda: list(map(results, nudged))
    )


def test_rounding_needs_no_further_run():
    assert judge({"output": EAGER * (1 + 1e-6)}, {"output": EAGER}, torch.float32, pytest.fail, pytest.fail).verified


def test_a_result_that_is_closer_to_the_truth_than_eager_is_right():
    assert verdict(EAGER + 0.01, reference=EAGER.double() + 0.01).verified
    assert verdict(EAGER + 0.1, reference=EAGER.double() + 0.01).wrong


def test_a_near_tie_is_neither_right_nor_wrong():
    found = verdict(EAGER + 0.01, reference=EAGER.double(), nudged=[EAGER - 0.01])
    assert not found.verified and not found.wrong


def test_a_wrong_value_is_located_and_sized():
    got = EAGER.clone()
    got[7] += 0.25
    found = verdict(got, reference=EAGER.double())
    assert found.wrong and "at index [7]" in found.reason and found.error_size == pytest.approx(0.25)


def test_one_huge_mask_value_excuses_nothing():
    masked = EAGER.index_fill(0, torch.tensor(0), -3e38)
    assert verdict(masked + 0.01, masked, masked.double()).wrong


def test_nudges_come_in_opposite_pairs_and_leave_other_values_alone():
    up, down = (nudge(number, torch.float32)(EAGER) - EAGER for number in (0, 1))
    assert up.any() and (up * down <= 0).all() and up.abs().max() < 1e-4
    assert nudge(0, None)(torch.tensor([torch.inf])) == torch.inf and nudge(0, None)(3) == 3
