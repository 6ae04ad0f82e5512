"""The check that each operator in `[operators]` is really handed to the backend, and is right on its own."""

import math
import time
from collections.abc import Sequence

import torch

from .. import _torch
from .._catalog.operators import Operators, matches
from .._errors import BadInput, MissingExtra
from .._fuzz.aten_calls import AtenCall, graph_of, overload_named
from .._fuzz.minimize import minimize_graph
from .._fuzz.problem import Problem
from .._fuzz.subject import Subject
from .._lower.limits import why_beyond
from .._verify.observation import fixed_arguments
from . import coverage
from .checks import check
from .context import CheckContext
from .finding import Finding, Mismatch, Unjudged, bisect
from .single_call import compile_and_compare, fails_without_backend
from .varied_calls import calls_of

_SECONDS_AFTER_A_FAILURE = 20.0


@check("operators", is_generated=True)
def declared_operators(context: CheckContext) -> str:
    """Each operator alone, on all the calls that the manifest claims. After a failure, its time is limited."""
    table = context.manifest.operators
    assert table
    findings: list[Finding] = []
    exercised: set[str] = set()
    deadline = math.inf
    names = overloads_of(table)
    for done, name in enumerate(names):
        if time.monotonic() > deadline:
            raise Mismatch(f"{len(names) - done} more operators were not reached; --write-manifest tries all", findings)
        findings += _findings_for(context, name, exercised)
        if findings and deadline == math.inf:
            deadline = time.monotonic() + _SECONDS_AFTER_A_FAILURE

    missed = [pattern for pattern in table.supported or () if not any(matches(name, [pattern]) for name in exercised)]
    note = _note_on_unexercised(missed)
    if findings:
        raise Mismatch(note, findings)
    if note or not exercised:
        raise Unjudged(f"{len(exercised)} operators are right; {note}".removesuffix("; "))
    return f"{len(exercised)} operators exercised"


def _findings_for(context: CheckContext, name: str, exercised: set[str]) -> list[Finding]:
    """The finding, if any, for an overload's first failing call. Its name joins `exercised` if the backend runs it."""
    try:
        calls = claimed_calls(context, name)
    except MissingExtra as error:
        raise Unjudged(str(error)) from None

    def try_calls(group: Sequence[AtenCall]) -> Problem | None:
        problem = problem_of(context, group)
        if problem is None or not problem.backend_never_ran:
            exercised.add(name)
        return None if problem and problem.code == "no_operators" else problem

    def finding_for(group: Sequence[AtenCall], problem: Problem) -> Finding | None:
        if problem.backend_never_ran or is_torchs_fault(context, group):
            return None
        whole = minimize_graph(*graph_of(group, context.device), lambda program: True, seconds=0)
        return Finding(problem, whole.program if whole else None, blamed=(name,))

    # A guard that declines one call would keep the others in its graph from the backend.
    for can_be_guarded in (False, True):
        batch = [call for call in calls if call.can_be_guarded == can_be_guarded]
        first = next(bisect(batch, try_calls, finding_for), None) if batch else None
        if first:
            return [first]
    return []


def overloads_of(table: Operators) -> list[str]:
    """The functional overloads that a table names, or those of core ATen that it does not leave out."""
    names = sorted(name for name in _torch.operator_names() if table.declares(name))
    if table.supported is None:
        names = [name for name in names if name.startswith("aten.") and torch.Tag.core in _tags_of(name)]
    return [name for name in names if _is_functional(name)]


def _tags_of(name: str) -> Sequence[torch.Tag]:
    try:
        return overload_named(name).tags  # type: ignore[no-any-return]
    except AttributeError:
        return ()


def _is_functional(name: str) -> bool:
    try:
        return not _torch.writes(overload_named(name)) and not name.split(".")[1].startswith(("sym_", "_assert"))
    except AttributeError:  # the dispatcher has some that Python cannot name
        return False


def claimed_calls(context: CheckContext, name: str) -> list[AtenCall]:
    """The calls of an overload that the backend's manifest claims."""
    limits = (context.manifest.operators or Operators()).limits_of(name)
    claimed = []
    for call in calls_of(name):
        node = call.as_node()
        tensors = [*call.tensors, *_torch.tensors_in(node.meta["val"])]
        has_its_types = all(context.claims(each.dtype) for each in tensors if each.is_floating_point())
        if has_its_types and _claims_values(context, call) and not any(why_beyond(each, node) for each in limits):
            claimed.append(call)
    return claimed


def _claims_values(context: CheckContext, call: AtenCall) -> bool:
    values = context.manifest.values
    if not context.manifest.only_exports:
        return call.values != "tiny_numbers"  # much hardware flushes them, and only an export can be guarded
    if call.values == "non_finite":
        return matches(call.name, values.non_finite)
    if call.values == "large_integers":
        return values.largest_integer is None
    return call.values != "tiny_numbers" or values.tiny_numbers


def problem_of(
    context: CheckContext, calls: Sequence[AtenCall], gradients: bool = False, dynamic: bool = False
) -> Problem | None:
    """How the backend fails on some calls of one overload as one graph, of which it is handed nothing else."""
    context.begin_step()
    torch.manual_seed(0)
    module, inputs = graph_of(calls, context.device)
    subject = context.subject(module.forward, dynamic)
    with coverage.handing_only(context.backend, calls[0].name):
        problem = compile_and_compare(subject, inputs, gradients)
        if dynamic and not problem:
            problem = _problem_at_other_sizes(subject, inputs)
    return problem


def _problem_at_other_sizes(subject: Subject, inputs: Sequence[torch.Tensor]) -> Problem | None:
    longer = [torch.cat([each, each.flip(0)]) if each.dim() and len(each) > 1 else each for each in inputs]
    try:
        problem = subject.compare(fixed_arguments(longer, {}), gradients=False)
    except BadInput:  # the operator's other arguments fix those sizes
        return None
    return None if problem and problem.backend_never_ran else problem


def is_torchs_fault(context: CheckContext, calls: Sequence[AtenCall], gradients: bool = False) -> bool:
    """Whether the calls fail with torch's own tracing alone, before any backend's work."""
    module, inputs = graph_of(calls, context.device)
    return fails_without_backend(module.forward, inputs, gradients)


def _note_on_unexercised(patterns: Sequence[str]) -> str:
    """A list of the patterns that no graph reached, each with the reason where that is known."""
    is_composite = _torch.operator_names()
    entries = []
    for pattern in patterns:
        overloads = [name for name in is_composite if matches(name, [pattern])]
        if not overloads:
            entries.append(f"{pattern} (unknown)")
        elif all(is_composite[name] for name in overloads):
            entries.append(f"{pattern} (torch turns it into other operators first)")
        else:
            entries.append(pattern)
    return f"not exercised: {', '.join(entries)}" if entries else ""
