"""Checks made of PyTorch's own operator samples, from the installed torch. Each operator is a check of its own."""

import contextlib
import functools
import itertools
import re
from fnmatch import fnmatchcase
from typing import Any

import torch

from .. import _torch
from .._errors import BadInput, MissingExtra
from .._fuzz.subject import Problem, Subject
from .._verify.observation import fixed_arguments
from .finding import Mismatch, Unjudged
from .harness import Bench

PREFIX = "opinfo:"
_SAMPLES = 3


@functools.cache
def _operators() -> dict[str, Any]:
    try:
        from torch.testing._internal.common_methods_invocations import op_db
    except ModuleNotFoundError as error:
        raise MissingExtra(f"--opinfo needs {error.name}: pip install 'compilehub[testing]'", error.name) from None
    # The values of `empty` and its like are whatever was in memory.
    return {PREFIX + info.full_name: info for info in op_db if "empty" not in info.name and "resize" not in info.name}


def names() -> list[str]:
    """The checks' names."""
    return list(_operators())


def names_for(pattern: str) -> list[str]:
    """The checks that are likely to run an operator of a manifest's pattern, forward or backward."""
    operator = [*pattern.split("."), ""][1]
    stem = re.sub(r"^_?(native_)?|_with_indices|_backward.*|_forward$", "", operator)
    names = {name: (info.aten_name or info.name).rpartition(".")[2] for name, info in _operators().items()}
    return [name for name, own in names.items() if fnmatchcase(own, stem) or own == operator]


def run(name: str, bench: Bench) -> str:
    """Compare a few of the operator's samples, with gradients where they are claimed."""
    info, device = _operators()[name], torch.device(bench.device).type
    if bench.dtype not in info.supported_dtypes(device):
        raise Unjudged(f"it takes no {bench.dtype}")
    gradients = bench.can.training and info.supports_autograd and bench.dtype in info.supported_backward_dtypes(device)
    samples, judged = list(itertools.islice(info.sample_inputs(bench.device, bench.dtype), 200)), 0

    def call(*args: Any, **kwargs: Any) -> Any:
        return info.op(*args, **kwargs)

    for sample in samples[:: -max(1, len(samples) // _SAMPLES)][:_SAMPLES]:
        args = (sample.input, *sample.args)
        if any(torch.is_tensor(v) and v.layout != torch.strided for v in _torch.leaves(args)):
            continue

        def problem_of(backend: str, args: Any = args, kwargs: Any = sample.kwargs) -> Problem | None:
            subject = Subject(call, backend, None, {"dynamic": False})
            return subject.compare(subject.compile(), fixed_arguments(args, kwargs), gradients)

        with contextlib.suppress(BadInput):  # it is random, or eager refuses it
            if (problem := problem_of(bench.name)) is None:
                judged += 1
            # Where torch's own tracing fails, before any backend's work, the fault is not this one's.
            elif not problem.spares_the_backend and problem.code != "incapable" and not problem_of("aot_eager"):
                raise Mismatch(findings=[bench.finding(problem, call, gradients, args=args, kwargs=sample.kwargs)])
    if not judged:
        raise Unjudged("its samples are random, or torch cannot trace them, or the manifest rules them out")
    return f"{judged} samples"
