"""Finding the elements of a random graph's results that differ from eager's whatever is drawn.

The statistics of `spread` would miss a few such elements, so they are compared by value.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .compare import Comparison, Results, shape_of
from .reference import Reference, Runner
from .spread import are_large

Masks = Mapping[str, torch.Tensor]  # by label

_DRAWS_OF_BOTH = 24  # an element that does depend on the draws stays only if both sides are unlucky: once in 4**24
_DRAWS_OF_ONE = 64
_MOST_CHOICES = 1024  # of more, the statistics of `spread` tell


def steady_differences(got: Results, eager: Reference, labels: Sequence[str], build: Runner) -> dict[str, torch.Tensor]:
    """Each of eager's results that has such elements, with the build's values in them.

    An element counts if neither side ever varies it. In a small graph it also counts if the build never varies it and
    eager often gives another value, or if it is an integer that the build often gives and eager never does.
    """
    labels = [label for label in labels if _is_plain(got[label]) and shape_of(got[label]) == eager.results[label].shape]
    differing = {label: Comparison(got[label], eager.results[label]).mask() for label in labels}
    masks = _unchanged(differing, eager, [(eager.run, eager.results), (build, got)], _DRAWS_OF_BOTH)
    if not masks and not are_large(eager.results, labels):
        outputs = {label: mask for label, mask in differing.items() if label not in got.gradients}
        stuck = _unchanged(outputs, eager, [(build, got)], _DRAWS_OF_ONE)
        masks = _unlike_eager(stuck, got, eager, least=_DRAWS_OF_ONE // 3)
        if not masks:
            got, frequent = _likeliest_choices(got, eager, labels, build)
            masks = _unlike_eager(frequent, got, eager, least=_DRAWS_OF_ONE)
    return {label: torch.where(mask, got[label], eager.results[label]) for label, mask in masks.items()}


def _unchanged(masks: Masks, eager: Reference, sides: Sequence[tuple[Runner, Results]], draws: int) -> Masks:
    """Those of the masks' elements that each side gives as at first, in so many more draws."""
    assert eager.random
    masks = {label: mask for label, mask in masks.items() if mask.any()}
    for seed in range(1, draws + 1):
        for runner, first in sides:
            if not masks:
                return {}
            again = runner([eager.random.with_seed(-seed).active()])
            masks = {label: mask for label, mask in masks.items() if again[label].shape == mask.shape}
            masks = {label: mask & (again[label] == first[label]) for label, mask in masks.items()}
            masks = {label: mask for label, mask in masks.items() if mask.any()}
    return masks


def _likeliest_choices(got: Results, eager: Reference, labels: Sequence[str], build: Runner) -> tuple[Results, Masks]:
    """The build's commonest value of each of a few integers, such as tokens, and where a third of its draws give it."""
    assert eager.random
    labels = [label for label in labels if not got[label].is_floating_point() and got[label].numel() <= _MOST_CHOICES]
    draws: dict[str, list[torch.Tensor]] = {label: [] for label in labels}
    for seed in range(1, _DRAWS_OF_ONE + 1) if labels else ():
        again = build([eager.random.with_seed(-seed).active()])
        for label, values in draws.items():
            values.append(again[label].long())

    likeliest, masks = Results(), {}
    for label, values in draws.items():
        if all(each.shape == got[label].shape for each in values):
            stacked = torch.stack(values).cpu()
            commonest = stacked.mode(0).values
            likeliest[label] = commonest.to(got[label])
            masks[label] = ((stacked == commonest).sum(0) > _DRAWS_OF_ONE // 3).to(got[label].device)
    return likeliest, {label: mask for label, mask in masks.items() if mask.any()}


def _unlike_eager(masks: Masks, got: Results, eager: Reference, least: int) -> Masks:
    """Those of the masks' elements in which at least so many of eager's draws differ from `got`."""
    assert eager.random
    counts = {label: torch.zeros_like(mask, dtype=torch.int32) for label, mask in masks.items()}
    for seed in range(1, _DRAWS_OF_ONE + 1) if masks else ():
        again = eager.run([eager.random.with_seed(seed).active()])
        for label, count in counts.items():
            if again[label].shape == count.shape:
                count += Comparison(got[label], again[label]).mask()
    unlike = {label: mask & (counts[label] >= least) for label, mask in masks.items()}
    return {label: mask for label, mask in unlike.items() if mask.any()}


def _is_plain(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_complex()
