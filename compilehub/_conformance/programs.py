"""Checks made of generated programs: one for each family of operators.toml, and random mixtures of them all."""

import contextlib
import functools
import time
from collections.abc import Sequence

import torch

from .._errors import BadInput
from .._fuzz.generate import FAMILIES, WHOLE_TYPES, Generator, Wish
from .._fuzz.program import Program
from .._fuzz.subject import Problem
from .finding import Finding, Mismatch
from .harness import CHECKS, Bench, check

_STEPS_AT_ONCE = 16  # a compile has a large fixed cost
# A check stops at whichever comes first. A slow compiler gets fewer programs, but every step of a family once.
_MOST_ROUNDS, _ROUNDS_SECONDS, _VARIED_ROUNDS_SECONDS = 6, 1.0, 5.0
_MOST_PROGRAMS, _PROGRAMS_SECONDS = 300, 20.0
_MOST_WRONG = 3


def generator_for(
    bench: Bench, without: Sequence[str] = (), within: Sequence[str] | None = None, floats: slice = slice(None)
) -> Generator:
    """A generator within the dtypes that the backend claims. `floats` picks from its main type and float64."""
    whole = WHOLE_TYPES if bench.device == "cpu" else (torch.int64, torch.int32, torch.bool)
    wider = [torch.float64] if bench.claims(torch.float64) and bench.dtype != torch.float64 else []
    return Generator(within, [*[bench.dtype, *wider][floats], *whole], bench.device, [*bench.excused, *without])


def problem_with(bench: Bench, program: Program | None, gradients: bool) -> Problem | None:
    """How the backend itself fails on a program, or None."""
    with contextlib.suppress(BadInput):  # eager itself lacks an operator on this device
        problem = bench.problem_of(program, gradients) if program else None
        return None if problem is None or problem.spares_the_backend else problem
    return None


def with_fresh_outputs(program: Program) -> Program:
    """The program with its outputs copied. torch makes an output that is a view of an input by itself."""
    head, _, rest = str(program).partition("    return ")
    outputs, _, tail = rest.partition("\n")
    return Program(f"{head}    return [output.clone() for output in {outputs}]\n{tail}")


def _family(name: str, gradients: bool, bench: Bench) -> str:
    """Each step of a family on inputs of its own, many to a program."""
    steps, start = FAMILIES[name]["steps"], time.monotonic()
    # The rounds take turns: ordinary operands, long ones in the widest float, and integers.
    generators = [generator_for(bench, floats=part) for part in (slice(None), slice(-1, None), slice(0))]
    findings: dict[str, Finding] = {}
    unreached: list[Wish] = []

    def search(wishes: list[Wish]) -> bool:
        """Find each step that fails, so that none hides another."""
        if bench.is_late():
            unreached.extend(wishes)
            return False
        program = generator.program(wishes)
        program = with_fresh_outputs(program) if program and name in ("views", "rewrites") and seed != 1 else program
        if program and (problem := problem_with(bench, program, gradients)):
            halves = wishes[: len(wishes) // 2], wishes[len(wishes) // 2 :]
            if len(wishes) == 1 or not any([search(half) for half in halves]):  # noqa: C419
                findings[wishes[0].template] = bench.finding(problem, program, gradients, is_minimal=len(wishes) == 1)
            return True
        return False

    for seed in range(_MOST_ROUNDS):
        generator = generators[seed % (2 if gradients else 3)]
        wishes = [
            Wish(step, seed, back=None, is_long=generator is generators[1]) for step in steps if step not in findings
        ]
        for first in range(0, len(wishes), _STEPS_AT_ONCE):
            search(wishes[first : first + _STEPS_AT_ONCE])
        if time.monotonic() - start > (_VARIED_ROUNDS_SECONDS if seed < (1 if gradients else 2) else _ROUNDS_SECONDS):
            break
    note = f"{len(unreached)} steps were not reached; raise --timeout" if unreached else ""
    if findings or unreached:
        raise Mismatch(note, findings=list(findings.values()))
    return f"{len(steps)} steps, {seed + 1} time(s) each"


def _mixtures(gradients: bool, bench: Bench) -> str:
    """Random programs, every other one within the declared operators. One that fails is left out of later ones."""

    def generators(without: Sequence[str]) -> list[Generator]:
        found = [generator_for(bench, without)]
        if declared := bench.manifest.operators and bench.manifest.operators.supported:
            with contextlib.suppress(BadInput):  # no step is made of those alone
                found += [narrow] if (narrow := generator_for(bench, without, declared)).templates else []
        return found

    findings: list[Finding] = []
    choices, deadline = generators([]), time.monotonic() + min(_PROGRAMS_SECONDS, bench.seconds / 3)
    for count in range(1, _MOST_PROGRAMS + 1):
        wishes = (generator := choices[count % len(choices)]).wishes(2 * count + gradients, _STEPS_AT_ONCE)
        if (program := generator.program(wishes)) and (problem := problem_with(bench, program, gradients)):
            findings.append(bench.finding(problem, program, gradients))
            choices = generators([name for found in findings for name in found.operators[-1:]])
        if time.monotonic() > deadline or sum(found.is_wrong for found in findings) >= _MOST_WRONG:
            break
    if findings:
        raise Mismatch(f"in {count} programs", findings=findings)
    return f"{count} programs"


_before = set(CHECKS)
for _name in FAMILIES:
    check(name=_name)(functools.partial(_family, _name, False))
    if _name != "integers":
        check("training", name=f"gradients_of_{_name}")(functools.partial(_family, _name, True))
check(name="random_programs")(functools.partial(_mixtures, False))
check("training", name="gradients_of_random_programs")(functools.partial(_mixtures, True))
GENERATED = CHECKS.keys() - _before | {"declared_operators", "operator_samples"}
