"""`tune(tolerance=, metric=)`."""

import math

import pytest
import torch
from exporting import exporter, slow_mlp
from helpers import falls_back

import compilehub
from compilehub._tune.budget import Budget
from compilehub.metrics import kl_divergence

pytestmark = pytest.mark.usefixtures("inference")
VARIANTS = {
    "rough": {"precision": "int4", "options": {"noise": 0.5}},
    "mild": {"precision": "int8", "options": {"noise": 0.01}},
    "absent": {
        "precision": "int8",
        "options": {"noise": 0.0},
        "requires": ["no-such-tool"],
        "install": "pip install it",
    },
}


def distance(got, want):
    return (got - want).abs().max()


def tuned(count=32, **keywords):
    seen = exporter(delay=0.004, variants=VARIANTS)
    calls = [(torch.randn(2 + index % 2, 4),) for index in range(count)]
    fast = compilehub.tune(slow_mlp(), calls, **keywords)
    return seen, compilehub.report(fast)


def test_the_fastest_within_the_budget_wins_and_is_not_called_verified():
    seen, report = tuned(tolerance=0.05, metric=distance)
    (found,) = report.graphs
    by_code = {attempt.code: attempt for attempt in found.attempts}
    assert (found.backend, found.verified, found.attempts[-1].precision) == ("plain", False, "int8")
    assert [by_code[code].metric_value for code in ("served", "over_tolerance")] == pytest.approx([0.01, 0.5], 1e-3)
    assert "pip install it" in by_code["not_installed"].reason and "(int4, error 0.5)" in str(report)
    assert f"on {32 - len(seen.examples)} examples that it had not seen" in by_code["served"].reason


def test_an_exact_loser_is_not_said_to_have_raced_the_variant_that_won():
    _, report = tuned(tolerance=0.05, metric=distance)
    slower = [attempt for attempt in report.graphs[0].attempts if attempt.code == "slower"]
    assert report.graphs[0].backend == "plain"
    assert {attempt.reason.startswith("among exact builds") for attempt in slower} == {True, False}


def test_without_a_tolerance_nothing_less_precise_is_built():
    seen, report = tuned(3)
    assert seen.builds == 1 and not any(attempt.precision for attempt in report.graphs[0].attempts)


def test_too_few_examples_stay_exact_and_say_so():
    with falls_back("too few"):
        _, report = tuned(5, tolerance=1, metric=distance)
    assert report.graphs[0].verified


@pytest.mark.parametrize("metric", [lambda got, want: 1 / 0, lambda got, want: math.nan, lambda got, want: got])
def test_a_bad_metric_is_an_error(metric):
    with pytest.raises(compilehub.CompilehubError, match="the metric"):
        tuned(tolerance=1, metric=metric)


@pytest.mark.parametrize(
    ("errors", "is_within"), [([0.0] * 20, True), ([0.0] * 19 + [0.3], False), ([0.0] * 19 + [math.nan], False)]
)
def test_a_mean_within_the_budget_is_not_enough_where_the_errors_scatter(errors, is_within):
    assert (Budget(0.02, distance).judge(errors)[1] is None) == is_within


def test_kl_divergence_of_logits_with_masked_tokens():
    want = torch.tensor([[[0.5, 0.5, 0.0]]]).log()
    got = torch.tensor([[[0.25, 0.75, 0.0]]]).log()
    assert kl_divergence(want, want + 3) == pytest.approx(0, abs=1e-6)
    assert kl_divergence(got, want) == pytest.approx(0.5 * math.log(2) + 0.5 * math.log(2 / 3))
