"""Eager's side of a comparison: its results, and the further runs that can explain a difference from them."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from .compare import Comparison, Results, coarsest, compares_on, is_close
from .host_checks import HostChecks
from .lineage import Lineage, Origin
from .randomness import PrivateRandom
from .variations import FILLS, Filled, Widened

Modes = Sequence[AbstractContextManager[Any]]
Runner = Callable[[Modes], Results]  # it makes the same call afresh, inside these contexts


class Reference:
    """Eager's results for one call.

    Args:
        run: Makes the call again in eager.
        random: The mode in which `results` were drawn, if the call may be random.
        device: Where the call computes. By default, where its results are.
        has_room_to_widen: Whether a run in higher precision fits in memory.
    """

    def __init__(
        self,
        results: Results,
        run: Runner,
        random: PrivateRandom | None = None,
        device: torch.device | None = None,
        has_room_to_widen: Callable[[], bool] = lambda: True,
    ) -> None:
        self.results = results
        self.run = run
        self.random = random
        self.device = device or _device_of(results)
        self.is_repeatable = True  # until a further run shows otherwise
        self.has_room_to_widen = has_room_to_widen

    @property
    def is_random(self) -> bool:
        return self.random is not None and bool(self.random.draws)

    def rerun(self, mode: AbstractContextManager[Any], random: PrivateRandom | None = None) -> Results:
        """The results of another run in `mode`, with the same random numbers or with those of `random`."""
        random = random or self.random
        modes: list[AbstractContextManager[Any]] = [random.again().active()] if random else []
        if self.device.type != "cpu" and compares_on(self.device):
            modes.append(HostChecks())  # beneath `mode`, to see the values that it has altered
        return self.run([*modes, mode])

    @functools.cached_property
    def origins(self) -> dict[str, Origin]:
        """What each result was computed from. Where that cannot be traced, each may come from anything."""
        random = self.random and self.random.again()
        lineage = Lineage(random.draws if random else [])
        try:
            again = self.run([random.active(), lineage] if random else [lineage])
        except Exception:
            dtypes = [value.dtype for value in self.results.values() if isinstance(value, torch.Tensor)]
            return dict.fromkeys(self.results, Origin(coarsest(dtypes), self.is_random, True, True))
        origins = {label: lineage.origin_of(again.storages.get(label)) for label in self.results}
        if not compares_on(self.device):  # its tensors may have no memory to follow them by
            origins = {label: origin | Origin(random=self.is_random) for label, origin in origins.items()}
        steady = [label for label in self.results if label not in again.gradients and not origins[label].uninitialized]
        self.is_repeatable = all(is_close(again.get(label), self.results[label], torch.bfloat16) for label in steady)
        return origins

    def undefined_elements(self, labels: Iterable[str], random: PrivateRandom | None = None) -> dict[str, torch.Tensor]:
        """For those of these results that have any, a mask of the elements that uninitialized memory decides.

        Args:
            random: The numbers to draw, in place of the first run's.
        """
        labels = [label for label in labels if self.origins[label].uninitialized]
        first: Results | None = None
        masks: dict[str, torch.Tensor] = {}
        for fill in FILLS if labels else ():
            with contextlib.suppress(Exception):  # the program may not take such values, as for an index
                results = self.rerun(Filled(*fill), random)
                first = first or results
                for label in labels:
                    comparison = Comparison(results[label], first[label], self.origins[label].precision)
                    masks[label] = comparison.mask() | masks.get(label, False)
        return {label: mask for label, mask in masks.items() if mask.any()}

    def widened(self) -> Widened:
        """A mode that computes more precisely than the call does."""
        precisions = [origin.precision for origin in self.origins.values() if origin.precision]
        is_half = bool(precisions) and all(precision.itemsize == 2 for precision in precisions)
        return Widened(torch.float32 if is_half or self.device.type == "mps" else torch.float64)

    @functools.cached_property
    def precise(self) -> Results | None:
        """The results in higher precision, or None where they cannot be had."""
        # Dropout's masks are the same in every type. Other random numbers are not.
        if self.random and not all(draw.is_mask for draw in self.random.draws):
            return None
        with contextlib.suppress(Exception):
            if self.has_room_to_widen():
                return self.rerun(self.widened())
        return None


def _device_of(results: Results) -> torch.device:
    """The accelerator that holds some of the results, or else the CPU."""
    devices = (value.device for value in results.values() if isinstance(value, torch.Tensor))
    return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))
