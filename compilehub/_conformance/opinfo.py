"""Checks made of PyTorch's own operator samples, from the installed torch.

With `--opinfo`, each operator is a check of its own. The usual run has many samples of the commonest, in one check.
"""

import functools
import itertools
import random
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from .. import _torch
from .._errors import MissingExtra
from .._fuzz.problem import Problem
from .checks import check
from .context import CheckContext
from .finding import Finding, Mismatch, Unjudged, bisect
from .single_call import compile_and_compare, fails_without_backend

if TYPE_CHECKING:
    from torch.testing._internal.opinfo.core import OpInfo, SampleInput

PREFIX = "opinfo:"
_MOST_SAMPLES_READ = 200
_SAMPLES = 3  # in the check of one operator
_COMMON_SAMPLES = 16  # of each common operator
_SAMPLES_AT_ONCE = 24
_COMMON_SECONDS = 20.0
_COMMON = """
    add sub mul div pow remainder fmod floor_divide clamp where masked_fill lerp addcmul maximum round sum mean var
    std prod amax max min argmax cumsum logsumexp norm linalg.vector_norm any all softmax log_softmax sort topk addmm
    baddbmm matmul cat stack split chunk roll flip repeat tile tril triu diagonal narrow unfold expand permute squeeze
    flatten movedim gather index_select index_add index_put index_fill scatter scatter_add repeat_interleave
    __getitem__ slice_scatter constant_pad_nd conv1d conv2d conv_transpose2d linear layer_norm group_norm batch_norm
    rms_norm normalize embedding avg_pool2d max_pool2d adaptive_avg_pool2d interpolate pad pixel_shuffle cross_entropy
    nll_loss hardtanh softplus elu
"""


class _Call(NamedTuple):
    """One sample of one operator."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def of(cls, info: "OpInfo", sample: "SampleInput") -> "_Call":
        return cls(info.op, (sample.input, *sample.args), sample.kwargs)

    @property
    def is_strided(self) -> bool:
        leaves = _torch.leaves((self.args, self.kwargs))
        return all(leaf.layout == torch.strided for leaf in leaves if torch.is_tensor(leaf))


@functools.cache
def operators() -> dict[str, "OpInfo"]:
    """torch's description of each operator, by the name of its check."""
    try:
        from torch.testing._internal.common_methods_invocations import op_db
    except ModuleNotFoundError as error:
        message = f"PyTorch's samples need {error.name}: pip install 'compilehub[testing]'"
        raise MissingExtra(message, error.name) from None
    # The values of `empty` and its like are whatever was in memory.
    return {PREFIX + info.full_name: info for info in op_db if "empty" not in info.name and "resize" not in info.name}


def names() -> list[str]:
    """The checks' names."""
    return list(operators())


def run(name: str, context: CheckContext) -> str:
    """Compare a few of the operator's samples, with gradients where they are claimed."""
    info = operators()[name]
    device_type = torch.device(context.device).type
    if context.dtype not in info.supported_dtypes(device_type):
        raise Unjudged(f"it takes no {context.dtype}")
    has_backward = info.supports_autograd and context.dtype in info.supported_backward_dtypes(device_type)
    gradients = context.capabilities.training and has_backward
    samples = _samples_of(info, context)
    stride = max(1, len(samples) // _SAMPLES)

    judged_count = 0
    for sample in samples[::-stride][:_SAMPLES]:
        call = _Call.of(info, sample)
        if not call.is_strided:
            continue
        problem = _problem_of([call], context, gradients)
        if problem is None:
            judged_count += 1
            continue
        finding = _finding_for([call], problem, context, gradients)
        if finding:
            raise Mismatch(findings=[finding])
    if not judged_count:
        raise Unjudged("its samples are random, or torch cannot trace them, or the manifest rules them out")
    return f"{judged_count} samples"


@check(is_generated=True)
def operator_samples(context: CheckContext) -> str:
    """Samples of the commonest operators, whose arguments vary more than a step's do, for as long as there is time."""
    by_operator = _common_calls(context)
    calls = [call for turn in itertools.zip_longest(*by_operator) for call in turn if call and call.is_strided]

    def problem_of(group: Sequence[_Call]) -> Problem | None:
        context.begin_step()
        problem = _problem_of(group, context, gradients=False)
        if problem and problem.code == "no_operators":  # nor would a part of the group have any
            return None
        return problem

    finding_for = functools.partial(_finding_for, context=context, gradients=False)
    findings: list[Finding] = []
    done = 0
    deadline = time.monotonic() + min(_COMMON_SECONDS, context.seconds / 3)
    while done < len(by_operator) or (done < len(calls) and time.monotonic() < deadline):
        batch = calls[done : done + _SAMPLES_AT_ONCE]
        done += len(batch)
        findings += bisect(batch, problem_of, finding_for)
    if findings:
        raise Mismatch(findings=findings)
    return f"{done} of {len(calls)} samples, of {len(by_operator)} operators"


def _common_calls(context: CheckContext) -> list[list[_Call]]:
    """Some samples of each common operator that takes the backend's dtype."""
    try:
        infos = operators().values()
    except MissingExtra as error:
        raise Unjudged(str(error)) from None
    common = _COMMON.split()
    device_type = torch.device(context.device).type
    rng = random.Random(0)
    by_operator = []
    for info in infos:
        is_common = info.name.removeprefix("nn.functional.") in common
        is_excused = any(_last_part(info.name) in pattern for pattern in context.excused)
        if is_common and not is_excused and context.dtype in info.supported_dtypes(device_type):
            samples = list(filter(_has_several_elements, _samples_of(info, context)))
            chosen = rng.sample(samples, min(len(samples), _COMMON_SAMPLES))
            by_operator.append([_Call.of(info, sample) for sample in chosen])
    return by_operator


def _samples_of(info: "OpInfo", context: CheckContext) -> list["SampleInput"]:
    return list(itertools.islice(info.sample_inputs(context.device, context.dtype), _MOST_SAMPLES_READ))


def _has_several_elements(sample: "SampleInput") -> bool:
    return all(value.numel() > 1 for value in _torch.leaves(sample.input) if torch.is_tensor(value))


def _last_part(dotted_name: str) -> str:
    return dotted_name.rpartition(".")[2]


def _as_one_call(calls: Sequence[_Call]) -> tuple[Callable[..., Any], list[Any]]:
    """A function that makes all the calls, so that they become one graph, and its arguments."""
    functions = [call.function for call in calls]

    def call_each(*given: Any) -> list[Any]:
        return [function(*args, **kwargs) for function, (args, kwargs) in zip(functions, given)]  # noqa: B905

    return call_each, [(call.args, call.kwargs) for call in calls]


def _problem_of(calls: Sequence[_Call], context: CheckContext, gradients: bool) -> Problem | None:
    """How the backend fails on some samples as one graph, or None."""
    function, args = _as_one_call(calls)
    return compile_and_compare(context.subject(function), args, gradients)


def _finding_for(calls: Sequence[_Call], problem: Problem, context: CheckContext, gradients: bool) -> Finding | None:
    """The finding for samples that failed, or None where the backend is not to blame."""
    if problem.backend_never_ran or problem.code == "incapable":
        return None
    function, args = _as_one_call(calls)
    if fails_without_backend(function, args, gradients):
        return None
    return context.finding(problem, function, gradients, args)
