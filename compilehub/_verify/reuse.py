"""Finding a build that keeps the memory of its outputs, and so overwrites an earlier call's results."""

from collections import Counter
from collections.abc import Callable

import torch

from .. import _torch
from .sample import Run

_RUNS_IF_HELD = 4  # it may take turns among several buffers


def reused_output(run: Run, eager: Run, run_again: Callable[[], Run]) -> str | None:
    """The label of an output whose memory a later run returns again, or None.

    Further runs are made only where the build may still hold that memory.
    """
    outputs = {label: run.results[label] for label in run.fresh}
    held = {_torch.storage_address(eager.results[label]) for label in eager.fresh}  # as a constant of the graph is
    outputs = {label: output for label, output in outputs.items() if _torch.storage_address(output) not in held}
    labels = {_torch.storage_address(output): label for label, output in outputs.items()}
    for _ in range(_count_runs_needed(list(outputs.values()))):
        later = run_again()
        for label in later.fresh:
            address = _torch.storage_address(later.results[label])
            if address in labels:
                return labels[address]
    return None


def _count_runs_needed(outputs: list[torch.Tensor]) -> int:
    ours = Counter(map(_torch.storage_address, outputs))
    if any(_torch.count_tensors_on(each.untyped_storage()) > ours[_torch.storage_address(each)] for each in outputs):
        return _RUNS_IF_HELD
    is_runtimes_memory = any(not output.untyped_storage().resizable() for output in outputs)
    return 1 if is_runtimes_memory else 0
