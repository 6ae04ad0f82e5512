"""Checks made of PyTorch's own operator samples, from the installed torch.

With `--opinfo`, each operator is a check of its own. The usual run has many samples of the commonest, in one check.
"""

import contextlib
import functools
import itertools
import random
import re
import time
from fnmatch import fnmatchcase
from typing import Any

import torch

from .. import _torch
from .._errors import BadInput, MissingExtra
from .._fuzz.subject import Problem, Subject
from .._verify.observation import fixed_arguments
from .finding import Finding, Mismatch, Unjudged
from .harness import Bench, check

PREFIX = "opinfo:"
_SAMPLES = 3
_COMMON_SAMPLES, _SAMPLES_AT_ONCE, _COMMON_SECONDS = 16, 24, 20.0
_COMMON = """
    add sub mul div pow remainder fmod floor_divide clamp where masked_fill lerp addcmul maximum round sum mean var
    std prod amax max min argmax cumsum logsumexp norm linalg.vector_norm any all softmax log_softmax sort topk addmm
    baddbmm matmul cat stack split chunk roll flip repeat tile tril triu diagonal narrow unfold expand permute squeeze
    flatten movedim gather index_select index_add index_put index_fill scatter scatter_add repeat_interleave
    __getitem__ slice_scatter constant_pad_nd conv1d conv2d conv_transpose2d linear layer_norm group_norm batch_norm
    rms_norm normalize embedding avg_pool2d max_pool2d adaptive_avg_pool2d interpolate pad pixel_shuffle cross_entropy
    nll_loss hardtanh softplus elu
"""


@functools.cache
def _operators() -> dict[str, Any]:
    try:
        from torch.testing._internal.common_methods_invocations import op_db
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"PyTorch's samples need {error.name}: pip install 'compilehub[testing]'", error.name
        ) from None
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
    for sample in samples[:: -max(1, len(samples) // _SAMPLES)][:_SAMPLES]:
        with contextlib.suppress(Unjudged):
            if findings := _findings([(info, sample)], bench, gradients):
                raise Mismatch(findings=findings)
            judged += 1
    if not judged:
        raise Unjudged("its samples are random, or torch cannot trace them, or the manifest rules them out")
    return f"{judged} samples"


@check()
def operator_samples(bench: Bench) -> str:
    """Samples of the commonest operators, whose arguments vary more than a step's do, for as long as there is time."""
    device, rng, by_operator = torch.device(bench.device).type, random.Random(0), []
    try:
        infos = [info for info in _operators().values() if info.name.removeprefix("nn.functional.") in _COMMON.split()]
    except MissingExtra as error:
        raise Unjudged(str(error)) from None
    for info in infos:
        is_excused = any(info.name.rpartition(".")[2] in pattern for pattern in bench.excused)
        if bench.dtype in info.supported_dtypes(device) and not is_excused:
            samples = [
                s for s in itertools.islice(info.sample_inputs(bench.device, bench.dtype), 200) if _has_numbers(s)
            ]
            by_operator.append([(info, s) for s in rng.sample(samples, min(len(samples), _COMMON_SAMPLES))])
    calls = [call for turn in itertools.zip_longest(*by_operator) for call in turn if call]
    findings, done, deadline = list[Finding](), 0, time.monotonic() + min(_COMMON_SECONDS, bench.seconds / 3)
    while done < len(calls) and time.monotonic() < deadline:
        with contextlib.suppress(Unjudged):
            findings += _findings(calls[done : (done := done + _SAMPLES_AT_ONCE)], bench, gradients=False)
    if findings:
        raise Mismatch(findings=findings)
    return f"{min(done, len(calls))} samples of {len(by_operator)} operators"


def _has_numbers(sample: Any) -> bool:
    return all(value.numel() > 1 for value in _torch.leaves(sample.input) if torch.is_tensor(value))


def _findings(calls: list[tuple[Any, Any]], bench: Bench, gradients: bool) -> list[Finding]:
    """The faults in some samples, which are tried as one graph first. Raises Unjudged where none could be judged."""
    functions, args = [info.op for info, _ in calls], [((s.input, *s.args), s.kwargs) for _, s in calls]
    if any(torch.is_tensor(value) and value.layout != torch.strided for value in _torch.leaves(args)):
        raise Unjudged

    def call_each(*given: Any) -> Any:
        return [function(*args, **kwargs) for function, (args, kwargs) in zip(functions, given)]  # noqa: B905

    def problem_of(backend: str) -> Problem | None:
        subject = Subject(call_each, backend, None, {"dynamic": False})
        try:
            return subject.compare(subject.compile(), fixed_arguments(args, {}), gradients)
        except BadInput:  # it is random, or eager refuses it
            return Problem("no_graph", "")

    if (problem := problem_of(bench.name)) is None:
        return []
    if len(calls) > 1 and problem.code != "no_operators":
        findings: list[Finding] = []
        for half in () if bench.is_late() else (calls[: len(calls) // 2], calls[len(calls) // 2 :]):
            with contextlib.suppress(Unjudged):
                findings += _findings(half, bench, gradients)
        if findings:
            return findings
        # Neither half fails alone, as with a fault in a fusion, so the whole is the finding.
    # Where torch's own tracing fails, before any backend's work, the fault is not this one's.
    if problem.spares_the_backend or problem.code == "incapable" or problem_of("aot_eager"):
        raise Unjudged
    return [bench.finding(problem, call_each, gradients, args=args)]
