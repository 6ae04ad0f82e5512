"""Checks made of generated programs: one for each family of operators.toml, and random mixtures of them all."""

import functools
import time
from collections.abc import Sequence

import torch

from .._errors import BadInput
from .._fuzz.generate import FAMILIES, INTEGRAL_DTYPES, ProgramGenerator, StepSpec
from .._fuzz.problem import Problem
from .._fuzz.program import Program, with_cloned_outputs
from .checks import check
from .context import CheckContext
from .finding import Finding, Mismatch, bisect

_STEPS_AT_ONCE = 16  # a compile has a large fixed cost
# A check stops at whichever comes first. A slow compiler gets fewer programs, but every step of a family once.
_MOST_ROUNDS = 6
_ROUNDS_SECONDS = 1.0
_VARIED_ROUNDS_SECONDS = 5.0  # while some kind of operand has not had its round
_MOST_PROGRAMS = 300
_PROGRAMS_SECONDS = 20.0
_MOST_WRONG = 3
_FAMILIES_WITH_VIEWS = ("views", "rewrites")


def generator_for(
    context: CheckContext,
    without: Sequence[str] = (),
    within: Sequence[str] | None = None,
    floats: Sequence[torch.dtype] | None = None,
) -> ProgramGenerator:
    """A generator for the backend's device. By default, `floats` are those of `_float_dtypes`."""
    if floats is None:
        floats = _float_dtypes(context)
    integral = INTEGRAL_DTYPES if context.device == "cpu" else (torch.int64, torch.int32, torch.bool)
    return ProgramGenerator(within, [*floats, *integral], context.device, [*context.excused, *without])


def _float_dtypes(context: CheckContext) -> list[torch.dtype]:
    """The type to test in, and then float64 where the backend claims it."""
    if context.claims(torch.float64) and context.dtype != torch.float64:
        return [context.dtype, torch.float64]
    return [context.dtype]


def backend_problem(context: CheckContext, program: Program, gradients: bool) -> Problem | None:
    """How the backend itself fails on a program, or None."""
    try:
        problem = context.problem_of(program, gradients)
    except BadInput:  # eager itself lacks an operator on this device
        return None
    if problem is None or problem.backend_never_ran:
        return None
    return problem


class _FamilyCheck:
    """The check of one family: each of its steps on inputs of its own, many to a program, in several rounds."""

    def __init__(self, family: str, gradients: bool, context: CheckContext) -> None:
        self._family = family
        self._gradients = gradients
        self._context = context
        # The rounds take turns: ordinary operands, long ones in the widest float, and integers.
        self._long_generator = generator_for(context, floats=_float_dtypes(context)[-1:])
        self._generators = [generator_for(context), self._long_generator]
        if not gradients:
            self._generators.append(generator_for(context, floats=[]))
        self._failed_templates: set[str] = set()

    def run(self) -> str:
        start = time.monotonic()
        findings = []
        for number in range(_MOST_ROUNDS):
            findings += self._run_round(number)
            has_tried_every_kind = number + 1 >= len(self._generators)
            seconds = _ROUNDS_SECONDS if has_tried_every_kind else _VARIED_ROUNDS_SECONDS
            if time.monotonic() - start > seconds:
                break
        if findings:
            raise Mismatch(findings=findings)
        return f"{len(FAMILIES[self._family]['steps'])} steps, {number + 1} time(s) each"

    def _run_round(self, number: int) -> list[Finding]:
        generator = self._generators[number % len(self._generators)]
        clones_outputs = self._family in _FAMILIES_WITH_VIEWS and number != 1  # one round returns the views themselves
        programs: dict[tuple[StepSpec, ...], Program] = {}

        def problem_of(specs: Sequence[StepSpec]) -> Problem | None:
            program = generator.program(specs)
            if program is None:
                return None
            if clones_outputs:
                program = with_cloned_outputs(program)
            programs[tuple(specs)] = program
            return backend_problem(self._context, program, self._gradients)

        def finding_for(specs: Sequence[StepSpec], problem: Problem) -> Finding:
            self._failed_templates.add(specs[0].template)
            program = programs[tuple(specs)]
            if len(specs) == 1:
                return self._context.finding_in(program, problem, self._gradients)
            return self._context.finding(problem, program, self._gradients, program.inputs)

        is_long = generator is self._long_generator
        templates = [template for template in FAMILIES[self._family]["steps"] if template not in self._failed_templates]
        specs = [StepSpec(template, number, operand_age=None, is_long=is_long) for template in templates]
        findings: list[Finding] = []
        for start in range(0, len(specs), _STEPS_AT_ONCE):
            findings += bisect(specs[start : start + _STEPS_AT_ONCE], problem_of, finding_for)
        return findings


def _check_family(family: str, gradients: bool, context: CheckContext) -> str:
    return _FamilyCheck(family, gradients, context).run()


def _check_mixtures(gradients: bool, context: CheckContext) -> str:
    """Random programs, every other one within the declared operators. An operator that fails is then left out."""
    findings: list[Finding] = []
    failed_operators: list[str] = []
    generators = _mixture_generators(context, failed_operators)
    deadline = time.monotonic() + min(_PROGRAMS_SECONDS, context.seconds / 3)
    for count in range(1, _MOST_PROGRAMS + 1):
        generator = generators[count % len(generators)]
        seed = 2 * count + 1 if gradients else 2 * count  # so that the two checks share no program
        program = generator.program(generator.random_specs(seed, _STEPS_AT_ONCE))
        problem = backend_problem(context, program, gradients) if program else None
        if program and problem:
            finding = context.finding(problem, program, gradients, program.inputs)
            findings.append(finding)
            failed_operators += finding.blamed[-1:]
            generators = _mixture_generators(context, failed_operators)
        wrong = [finding for finding in findings if finding.is_wrong]
        if time.monotonic() > deadline or len(wrong) >= _MOST_WRONG:
            break
    if findings:
        raise Mismatch(f"in {count} programs", findings)
    return f"{count} programs, as many as there was time for"


def _mixture_generators(context: CheckContext, without: Sequence[str]) -> list[ProgramGenerator]:
    """A generator of any program, and where that can be had, one of programs within the declared operators."""
    generators = [generator_for(context, without)]
    table = context.manifest.operators
    if table and table.supported:
        declared_only = generator_for(context, without, table.supported)
        if declared_only.templates:
            generators.append(declared_only)
    return generators


def _add_checks() -> None:
    for family in FAMILIES:
        check(name=family, is_generated=True)(functools.partial(_check_family, family, False))
        if family != "integers":
            add = check("training", name=f"gradients_of_{family}", is_generated=True)
            add(functools.partial(_check_family, family, True))
    check(name="random_programs", is_generated=True)(functools.partial(_check_mixtures, False))
    check("training", name="gradients_of_random_programs", is_generated=True)(functools.partial(_check_mixtures, True))


_add_checks()
