"""Judging a backend's results against eager's.

Rounding differs between right backends, so a mismatch alone proves nothing. Each element that differs must be explained
on its own, by what eager gives for it with other rounding, in higher precision, or with other uninitialized memory.
One element that nothing explains makes the result wrong.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch

from .. import _torch
from .._errors import summarize
from . import spread
from .compare import (
    Comparison,
    Results,
    chunks,
    coarsest,
    equal,
    identical,
    is_close,
    is_denormal,
    is_numeric,
    numbers_of,
    shape_of,
    structural_difference,
)
from .randomness import PrivateRandom
from .reference import Reference, Runner
from .slope_check import SlopeCheck
from .steady import steady_differences
from .suspects import Suspects
from .variations import Perturbed
from .verdict import Verdict

_FEWEST_RUNS = 16  # before an element that none of them moved is called wrong
_MOST_RUNS = 40
_MOST_RUNS_AT_TIES = 120
_ORDINARY_ERROR_FACTOR = 5  # up to so many times eager's own error is rounding; more comes from a near tie


def judge(got: Results, eager: Reference, random: PrivateRandom | None = None, build: Runner | None = None) -> Verdict:
    """Judge `got`, which a build gave for the call that `eager` is the reference of.

    Args:
        random: The mode in which the build drew its numbers, if it ran in one.
        build: Runs the build again, where that is allowed.
    """
    with torch.no_grad():
        if not eager.is_random:
            return _judge_values(got, eager, eager.results)
        assert eager.random
        if random and random.drew_as(eager.random):
            return _judge_same_draws(got, eager, build)
        verdict = _judge_other_draws(got, eager, build, has_drawn=bool(random and random.draws))
        if verdict.check == "spread" and build and random and SlopeCheck(got, eager, random, build).fails():
            return Verdict("its gradients are not the slope of its outputs, as with another mask", wrong=True)
        return verdict


def _judge_same_draws(got: Results, eager: Reference, build: Runner | None) -> Verdict:
    """Judge a build that made eager's draws, value by value."""
    assert eager.random
    verdict = _judge_values(got, eager, eager.results)
    forward = [label for label in eager.results if label not in eager.results.gradients]
    if verdict.wrong and build and len(eager.random.draws) > 1 and not _are_close(got, eager, forward):
        # It may have made them in another order, which cannot matter where each draw starts from the same state.
        random = eager.random.again(restarts=True)
        restarted = Reference(eager.run([random.active()]), eager.run, random)
        if not _judge_values(build([random.again().active()]), restarted, restarted.results).rejects:
            verdict = _judge_other_draws(got, eager, build, has_drawn=True)
            return replace(verdict, reason=f"it draws eager's numbers in another order: {verdict.reason}")
    if verdict.rejects:
        return verdict
    return replace(verdict, reason=f"it draws eager's random numbers, and {verdict.reason}")


def _judge_other_draws(got: Results, eager: Reference, build: Runner | None, has_drawn: bool) -> Verdict:
    """Judge a build with random numbers of its own: by value what does not depend on them, and the rest by spread."""
    if not structural_difference(got, eager.results) and _are_close(got, eager, eager.results):
        return Verdict("it draws eager's random numbers, and it matches eager", "full")
    drawn = [label for label, value in eager.results.items() if is_numeric(value) and eager.origins[label].random]
    verdict = _judge_values(got, eager, [label for label in eager.results if label not in drawn], any_size=drawn)
    if verdict.rejects or not drawn:
        return verdict
    by_spread = spread.judge_by_spread(got, eager, drawn, build, has_drawn)
    if by_spread.rejects or build is None:
        return by_spread
    steady = steady_differences(got, eager, drawn, build)
    verdict = _judge_values(Results({**eager.results, **steady}), eager, steady)
    return verdict if verdict.rejects else by_spread


def _judge_values(got: Results, eager: Reference, labels: Collection[str], any_size: Iterable[str] = ()) -> Verdict:
    problem = structural_difference(got, eager.results, any_size)
    if problem:
        return Verdict(problem, wrong=True)
    for label in labels:
        if _is_update_skipped(got[label], eager.results[label], eager.results.before.get(label)):
            return Verdict(f"{label} is left as it was, and eager changes it", wrong=True)
    denormal = [label for label in labels if is_denormal(eager.results[label])]
    flushed = [label for label in denormal if not identical(got[label], eager.results[label])]
    labels = [label for label in labels if not _are_close(got, eager, [label])]
    if flushed and not labels:
        return Verdict(f"it matches eager, but for the denormal numbers of {flushed[0]}, which it may flush", "partial")
    if not labels:
        return Verdict("it matches eager", "full")

    allowed = _torch.float32_shortcut(eager.device.type)
    verdict = _explain(got, eager, labels, allowed)
    # Accelerators take TF32 and its like unasked. Elsewhere only a more precise run could rule that size of error out.
    if verdict.rejects and not allowed and (eager.device.type != "cpu" or eager.precise is None):
        has_products = any(eager.origins[label].product for label in labels)
        if has_products and not _explain(got, eager, labels, torch.float16).rejects:
            return Verdict(f"{verdict.reason}, which TF32 in its matrix products may explain", "partial")
    return verdict


def _is_update_skipped(got: Any, want: Any, before: torch.Tensor | None) -> bool:
    """Whether a tensor is unchanged of which eager changes most elements. An update may be as small as rounding."""
    if before is None or not is_numeric(got) or not shape_of(got) == shape_of(want) == shape_of(before):
        return False
    if not identical(before, got):
        return False
    changed = sum(int((~equal(new, old)).sum()) for new, old in chunks(want, before))
    return 2 * changed > before.numel()


def _are_close(got: Results, eager: Reference, labels: Iterable[str]) -> bool:
    """Whether these results are within plain rounding of eager's, in their own types."""
    results = eager.results
    return all(is_close(got.get(label), results[label], before=results.before.get(label)) for label in labels)


def _explain(got: Results, eager: Reference, labels: list[str], products_in: torch.dtype | None) -> Verdict:
    """Look for an explanation of each element that differs. `products_in` is the precision of matrix products."""
    suspects = {}
    for label in labels:
        origin = eager.origins[label]
        if origin.ranking and _repeats_an_index(got[label], eager.results[label], *origin.ranking):
            return Verdict(f"{label} is off by more than a tie: it has one index twice in a row", wrong=True)
        precision = coarsest(filter(None, [origin.precision, products_in if origin.product else None]))
        found = Suspects(Comparison(got[label], eager.results[label], precision, eager.results.before.get(label)))
        if found.count:
            suspects[label] = found
    if not suspects:
        return Verdict("it matches eager", "full")

    undefined = eager.undefined_elements(suspects)
    for label, mask in undefined.items():
        suspects[label].drop_undefined(mask)
    noisy = []
    if _first_unexplained(suspects) and eager.precise:
        noisy = [label for label in suspects if _is_mostly_rounding(label, got, eager)]
        suspects = {label: found for label, found in suspects.items() if label not in noisy}
        for label, found in suspects.items():
            found.add_run(eager.precise.get(label))
    obstacle = _add_perturbed_runs(suspects, eager, products_in)

    unexplained = _first_unexplained(suspects)
    if unexplained is None:
        for label, found in suspects.items():
            if label in eager.results.gradients and found.breaks_total:
                return Verdict(f"{label} is off by more than a tie: its tied elements have another sum", wrong=True)
        if noisy:
            return Verdict(f"it matches eager, but for {len(noisy)} gradient(s) that are mostly rounding", "partial")
        return _verdict_when_explained(suspects, eager, sum(int(mask.sum()) for mask in undefined.values()))
    reason = f"{unexplained} {suspects[unexplained].describe()}"
    if obstacle:
        return Verdict(
            f"{reason}, and eager cannot be run again to tell why: {obstacle}", unexplained=True, lasting=False
        )
    return Verdict(reason, wrong=True)


def _is_mostly_rounding(label: str, got: Results, eager: Reference) -> bool:
    """Whether eager's gradient in a half type has no right digit, and the build's is as large and no further off."""
    precision = eager.origins[label].precision
    precise = eager.precise.get(label) if eager.precise else None
    if label not in eager.results.gradients or not precision or precision.itemsize != 2 or not is_numeric(precise):
        return False
    theirs, want, best = (numbers_of(each).float() for each in (got[label], eager.results[label], precise))
    own_error = (want - best).norm()
    is_as_large = want.norm() / 2 < theirs.norm() < want.norm() * 2
    return bool(own_error > best.norm() / 2 and is_as_large and (theirs - best).norm() < 2 * own_error)


def _repeats_an_index(got: torch.Tensor, want: torch.Tensor, shape: torch.Size, dim: int) -> bool:
    is_whole = want.shape == shape and want.is_contiguous() and want.dim() > 0  # and no other view of the indices
    return is_whole and bool((got.sort(dim).values.diff(dim=dim) == 0).any())


def _first_unexplained(suspects: Mapping[str, Suspects]) -> str | None:
    return next((label for label, found in suspects.items() if not found.are_explained), None)


def _add_perturbed_runs(
    suspects: Mapping[str, Suspects], eager: Reference, products_in: torch.dtype | None
) -> str | None:
    """Run eager with other rounding until every element is explained, or plainly never will be.

    Returns:
        What kept the runs from being made, or None.
    """
    failures: list[str] = []
    for number in range(_MOST_RUNS_AT_TIES):
        remaining = {label: found for label, found in suspects.items() if not found.are_explained}
        runs = number - len(failures)
        if not remaining or (runs >= _FEWEST_RUNS and any(each.has_steady_element for each in remaining.values())):
            break
        if number >= _MOST_RUNS and not all(each.are_in_range for each in remaining.values()):
            break
        try:
            results = eager.rerun(Perturbed(number, products_in))
        except Exception as error:
            failures.append(summarize(error, 150))
            if len(failures) > runs + 3:
                return failures[-1]
        else:
            for label, found in remaining.items():
                found.add_run(results.get(label))
    return None


def _verdict_when_explained(suspects: Mapping[str, Suspects], eager: Reference, undefined: int) -> Verdict:
    """The verdict where every difference is explained. `undefined` counts the uninitialized elements."""
    if undefined and undefined == _count_elements(eager.results):
        return Verdict("it ran, but the graph returns only uninitialized memory")
    for label, found in suspects.items():
        if found.count_beyond(0.0) == 0 and found.are_all_examined:
            continue
        own_error = _largest_error(eager.results[label], eager.precise.get(label) if eager.precise else None)
        tipped = found.count_beyond(_ORDINARY_ERROR_FACTOR * own_error)
        if tipped:
            return Verdict(
                f"it matches eager, but for {tipped} element(s) of {label} that a near tie explains", "partial"
            )
        if not found.are_all_examined:
            return Verdict(
                f"of the {found.count} elements of {label} that differ, the furthest are explained", "partial"
            )
    if undefined:
        return Verdict(f"it matches eager, but for {undefined} element(s) of uninitialized memory", "full")
    return Verdict("it is as close to a higher-precision run as eager is", "full")


def _count_elements(results: Results) -> int:
    return sum(value.numel() for value in results.values() if isinstance(value, torch.Tensor))


def _largest_error(eager: Any, precise: Any) -> float:
    """How far a floating-point result of eager's is from the precise one. For any other, 0."""
    is_float = isinstance(eager, torch.Tensor) and eager.dtype.to_real().is_floating_point
    if not (is_float and is_numeric(precise) and shape_of(precise) == shape_of(eager)):
        return 0.0
    return max(float((mine - best).abs().nan_to_num(0.0, 0.0).max()) for mine, best in chunks(eager, precise))
