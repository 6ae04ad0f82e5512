"""The check that each operator in `[operators]` is really handed to the backend, and is right."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch

from .. import _torch
from .._catalog.operators import matches
from .._errors import MissingExtra
from .._fuzz.generate import FAMILIES, Wish
from .._fuzz.program import Program
from .._records.report import process_decisions
from . import opinfo
from .finding import Finding, Mismatch, Unjudged
from .harness import Bench, check
from .programs import generator_for, problem_with, with_fresh_outputs

_ENOUGH = 4  # programs for one overload


@check("operators")
def declared_operators(bench: Bench) -> str:
    """Each operator alone: first in the generator's steps, and else in torch's own samples."""
    assert bench.manifest.operators
    generator, declared, gradients = generator_for(bench), bench.manifest.operators, bench.can.training
    tried, findings = Counter[str](), list[Finding]()
    for step in (step for family in FAMILIES.values() for step in family["steps"]):
        if not bench.is_late() and (program := generator.program([Wish(step, back=None)])):
            wanted = [name for name in _operators_run(program, gradients) if declared.declares(name)]
            if any(tried[name] < _ENOUGH or name not in _served() for name in wanted):
                tried.update(wanted)
                if problem := problem_with(bench, program := with_fresh_outputs(program), gradients):
                    findings.append(bench.finding(problem, program, gradients, is_minimal=True))

    for pattern in _unexercised(declared.supported or ()):
        with contextlib.suppress(MissingExtra):
            for name in opinfo.names_for(pattern):
                if _unexercised([pattern]) and not bench.is_late():
                    findings += _findings_in_samples(name, bench)

    missed, composite = _unexercised(declared.supported or ()), _torch.operator_names()
    for index, pattern in enumerate(missed):
        overloads = [is_composite for name, is_composite in composite.items() if matches(name, [pattern])]
        if all(overloads):
            missed[index] += " (torch turns it into other operators first)" if overloads else " (unknown)"
    note = f"not exercised: {', '.join(missed)}" if missed else ""
    if findings:
        raise Mismatch(note, findings)
    return "; ".join(filter(None, [f"{len(_served())} operators exercised", note]))


def _findings_in_samples(name: str, bench: Bench) -> list[Finding]:
    try:
        with contextlib.suppress(Unjudged):
            opinfo.run(name, bench)
    except Mismatch as mismatch:
        return mismatch.findings
    return []


def _served() -> set[str]:
    """The operators that the backend has run in this check, in graphs of which it declined no call."""
    answered = [each._coverage for each in process_decisions if each.calls and not each.uncovered_calls]
    return {name for coverage in answered if coverage for name in coverage.served}


def _unexercised(patterns: Iterable[str]) -> list[str]:
    served = _served()
    return [pattern for pattern in patterns if not any(matches(name, [pattern]) for name in served)]


def _operators_run(program: Program, gradients: bool) -> set[str]:
    """What eager runs for the program's steps and their backward. It only hints at what lowering will give."""
    operators: list[Any] = []
    inputs = [value.requires_grad_(gradients and value.is_floating_point()) for value in program.inputs]
    with contextlib.suppress(RuntimeError), _torch.listing_ops(operators):
        roots = [value for value in program(*inputs) if value.requires_grad]
        torch.autograd.backward(roots, roots)
    return set(map(str, operators))
