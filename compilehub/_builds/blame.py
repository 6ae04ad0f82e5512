"""Whose fault an exception is."""

import enum

from .. import _torch
from .._catalog.manifest import CPU, EAGER
from .._catalog.plan import Candidate
from .._errors import BadInput, is_out_of_memory
from .._verify.trial import Trial
from .cpu_route import graph_on_cpu, move_to_cpu


class Culprit(enum.Enum):
    """Who is at fault, which decides what becomes of an exception."""

    NOBODY = "it is control flow, a lack of memory, or cannot be told: the exception comes out as it is"
    USER = "eager raises too: eager's exception comes out"
    CANDIDATE = "the backend, or for eager the device: the next candidate takes over"


def blame(error: BaseException, candidate: Candidate, trial: Trial | None) -> Culprit:
    """Whose fault it is that `candidate` raised `error`. `trial` holds the call, and is None for a build alone."""
    if isinstance(error, _torch.CONTROL_FLOW) or is_out_of_memory(error) or candidate.backend == CPU:
        return Culprit.NOBODY
    if trial is None:
        return Culprit.NOBODY if isinstance(error, BadInput) else Culprit.CANDIDATE
    if trial.graph.facts.exported and isinstance(error, FloatingPointError):  # the plain model answers that call
        return Culprit.NOBODY
    if not trial.graph.facts.repeatable:  # so eager cannot be asked
        lacks_kernel = candidate.backend == EAGER and isinstance(error, NotImplementedError)
        return Culprit.CANDIDATE if lacks_kernel else Culprit.NOBODY
    if device_lacks(trial):
        return Culprit.CANDIDATE
    if candidate.backend == EAGER:
        return Culprit.NOBODY
    return Culprit.USER if trial.eager.error else Culprit.CANDIDATE


def device_lacks(trial: Trial) -> bool:
    """Whether eager raised only for want of an op or a dtype. Vendors word that freely, so ask the CPU."""
    eager = trial.eager
    if isinstance(eager.error, NotImplementedError) or "not implemented for" in str(eager.error):
        return True
    on_cpu = trial_on_cpu(trial) if eager.failure else None
    if on_cpu is None or on_cpu.eager.error:
        return False
    return eager.error is not None or on_cpu.eager.backward_error is None


def trial_on_cpu(trial: Trial) -> Trial | None:
    """The same call on the CPU, or None where it cannot be moved."""
    if not trial.graph.facts.movable:
        return None
    try:
        return Trial(graph_on_cpu(trial.graph), move_to_cpu(trial.graph, trial.args))
    except Exception:
        return None
