"""The check that each operator in `[operators]` is really handed to the backend, and is right."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from .. import _torch
from .._catalog.operators import Operators, matches
from .._errors import MissingExtra
from .._fuzz.generate import FAMILIES, StepSpec
from .._fuzz.program import Program, with_cloned_outputs
from . import opinfo
from .checks import check
from .context import CheckContext
from .coverage import operator_table, served_operators
from .finding import Finding, Mismatch, Unjudged
from .programs import backend_problem, generator_for

_ENOUGH_PROGRAMS = 4  # for one overload


@check("operators", is_generated=True)
def declared_operators(context: CheckContext) -> str:
    """Each operator alone: first in the generator's steps, and else in torch's own samples."""
    table = operator_table(context.manifest)
    assert table
    patterns = table.supported or ()
    findings = _findings_in_steps(table, context)
    for pattern in _unexercised(patterns):
        with contextlib.suppress(MissingExtra):
            findings += _findings_in_samples(pattern, context)

    note = _note_on_unexercised(_unexercised(patterns))
    if findings:
        raise Mismatch(note, findings)
    exercised = f"{len(served_operators())} operators exercised"
    return f"{exercised}; {note}" if note else exercised


def _findings_in_steps(table: Operators, context: CheckContext) -> list[Finding]:
    """Try each template of the generator that runs a declared operator which has not been tried enough."""
    generator = generator_for(context)
    gradients = context.capabilities.training
    templates = [template for family in FAMILIES.values() for template in family["steps"]]
    tried: Counter[str] = Counter()
    findings = []
    for template in templates:
        if context.is_late():
            break
        program = generator.program([StepSpec(template, operand_age=None)])
        if program is None:
            continue
        declared = [name for name in _operators_run(program, gradients) if table.declares(name)]
        if all(tried[name] >= _ENOUGH_PROGRAMS for name in declared) and served_operators().issuperset(declared):
            continue
        tried.update(declared)
        program = with_cloned_outputs(program)
        problem = backend_problem(context, program, gradients)
        if problem:
            findings.append(Finding(problem, program))
    return findings


def _findings_in_samples(pattern: str, context: CheckContext) -> list[Finding]:
    """Try torch's samples of likely operators, until one exercises `pattern`."""
    findings = []
    for name in opinfo.names_for(pattern):
        if context.is_late() or not _unexercised([pattern]):
            break
        try:
            opinfo.run(name, context)
        except Unjudged:
            continue
        except Mismatch as mismatch:
            findings += mismatch.findings
    return findings


def _unexercised(patterns: Iterable[str]) -> list[str]:
    served = served_operators()
    return [pattern for pattern in patterns if not any(matches(name, [pattern]) for name in served)]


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


def _operators_run(program: Program, gradients: bool) -> set[str]:
    """What eager runs for the program's steps and their backward. It only hints at what lowering will give."""
    operators: list[Any] = []
    inputs = [value.requires_grad_(gradients and value.is_floating_point()) for value in program.inputs]
    with contextlib.suppress(RuntimeError), _torch.listing_ops(operators):
        roots = [value for value in program(*inputs) if value.requires_grad]
        torch.autograd.backward(roots, roots)
    return set(map(str, operators))
