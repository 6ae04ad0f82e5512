"""Making a valid, well-conditioned program from a list of step specs. Any list is valid, so lists shrink well."""

import contextlib
import functools
import random
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomli
import torch

from .. import _torch
from .._catalog.operators import matches
from .._errors import BadInput
from .._util.device import as_device
from .aten_calls import AtenCall
from .program import Program, assemble, main_operator
from .steps import EagerRun, Step
from .templates import TemplateFiller
from .values import eval_source, move_source

_TABLE = Path(__file__).with_name("operators.toml")
FAMILIES: Mapping[str, Mapping[str, Any]] = tomli.loads(_TABLE.read_text(encoding="utf-8"))
INTEGRAL_DTYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)
OPERAND_AGES = (0, 0, 0, 0, 0, 1, 1, 2, 3)
_IS_OUTPUT = (None,) * 8 + (True, True, True, False)
_ATTEMPTS = 40
_REUSING_ATTEMPTS = 12  # after these, the main operand is always a new input
_ATTEMPTS_PER_OPERAND = 4
# What a filled template raises where its operands do not fit.
_MISFITS = (RuntimeError, LookupError, ValueError, TypeError, ZeroDivisionError, AssertionError)


class StepSpec(NamedTuple):
    """The template and seed for one generated operation. Where no valid step comes of them, it is left out."""

    template: str
    seed: int = 0
    operand_age: int | None = 0  # how many values before the latest its operand is. None asks for a new input.
    repeats_previous: bool = False  # the step before, with other arguments, tempts a compiler to merge the two
    is_long: bool = False  # a new operand has one size next to a usual size of tiles


class _DrawnStep(NamedTuple):
    step: Step
    new_inputs: dict[str, str]


class ProgramGenerator:
    """A maker of programs within some operators and dtypes.

    Args:
        operators, without: A manifest's patterns for the operators to use, and for those to avoid.
        takes: Whether the backend takes an ATen call. A step is drawn only if it takes all of the step's calls.
    """

    def __init__(
        self,
        operators: Collection[str] | None = None,
        dtypes: Sequence[torch.dtype] | None = None,
        device: torch.device | str = "cpu",
        without: Collection[str] = (),
        takes: Callable[[AtenCall], bool] | None = None,
    ) -> None:
        dtypes = dtypes or (torch.float32, torch.float64, *INTEGRAL_DTYPES)
        floats = [dtype for dtype in dtypes if dtype.is_floating_point]
        self._dtypes = [*floats[:1] * (2 * len(dtypes)), *dtypes]  # the first float is drawn most of the time
        self._operators = operators
        self._without = without
        self._takes = takes
        self._device = as_device(device).for_torch

    @functools.cached_property
    def templates(self) -> list[str]:
        """The templates that can be drawn, each as many times as its family's weight calls for."""
        templates = []
        for family in FAMILIES.values():
            copies = max(1, round(8 * family["weight"] / len(family["steps"])))
            templates += [template for template in family["steps"] if self._can_draw(template)] * copies
        return templates

    def require_templates(self) -> None:
        """Raise if the operators and dtypes leave no template to draw."""
        if not self.templates:
            remedy = "name them as `Program.operators` does, such as 'aten.softmax', or allow more dtypes"
            raise BadInput(f"no step has only the operators {self._operators}; {remedy}")

    def _can_draw(self, template: str) -> bool:
        has_basic_dtypes = {torch.float32, torch.int64, torch.bool} <= set(self._dtypes)
        if has_basic_dtypes and self._operators is None and not self._takes:
            return True
        return self._draw_step(StepSpec(template), {}, [], attempts=12) is not None

    def random_specs(self, seed: int, count: int) -> list[StepSpec]:
        """Step specs at random, for those who do not draw them with Hypothesis."""
        self.require_templates()
        rng = random.Random(seed)
        specs = [
            StepSpec(rng.choice(self.templates), rng.randrange(1 << 16), rng.choice(OPERAND_AGES)) for _ in range(count)
        ]
        return [spec._replace(repeats_previous=rng.random() < 0.2, is_long=rng.random() < 0.1) for spec in specs]

    def program(self, specs: Iterable[StepSpec]) -> Program | None:
        """The program of these steps, or None where none of them can be made."""
        inputs: dict[str, str] = {}
        steps: list[Step] = []
        for spec in specs:
            drawn = self._draw_step(spec, inputs, steps)
            if drawn:
                inputs.update(drawn.new_inputs)
                steps.append(drawn.step)
        if not steps:
            return None
        on_device = {name: source + move_source(self._device) for name, source in inputs.items()}
        lines = [(f"v{index} = {step.source}", step.operator) for index, step in enumerate(steps)]
        return assemble(on_device, lines, _output_names(steps))

    def _draw_step(
        self, spec: StepSpec, inputs: Mapping[str, str], steps: Sequence[Step], attempts: int = _ATTEMPTS
    ) -> _DrawnStep | None:
        """A valid step to follow `steps`, or None."""
        template = steps[-1].template if spec.repeats_previous and steps else spec.template
        rng = random.Random(f"{template}{spec.seed}")
        input_count = len(inputs)
        if spec.operand_age is None:  # a step on new inputs alone is valid whatever came before
            is_output: bool | None = True
            inputs = {}
            steps = []
        else:
            is_output = rng.choice(_IS_OUTPUT)

        with torch.inference_mode(False), torch.enable_grad(), torch.device("cpu"), _torch.no_autocast():
            values = EagerRun(inputs, steps).values
            latest_first = list(reversed(values))
            age = _preferred_age(spec, steps, latest_first)
            for attempt in range(attempts):
                names = _rotated(latest_first, age + attempt // _ATTEMPTS_PER_OPERAND)
                candidates = {name: values[name] for name in names}
                filler = TemplateFiller(rng, candidates, self._dtypes, input_count, spec.is_long)
                with contextlib.suppress(*_MISFITS), warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    source = filler.fill(template, may_reuse=attempt < _REUSING_ATTEMPTS)
                    step = Step(source, "", template, filler.operand, is_output)
                    run = EagerRun({**inputs, **filler.new_inputs}, [*steps, step])
                    operator = self._allowed_operator(run.dispatched, template)
                    if operator and run.is_sound(self._dtypes) and self._is_taken(step, run):
                        return _DrawnStep(step._replace(operator=operator), filler.new_inputs)
        return None

    def _is_taken(self, step: Step, run: EagerRun) -> bool:
        if self._takes is None:
            return True
        with _CallListing() as listing, torch.no_grad():
            eval_source(step.source, **run.values)
        return all(map(self._takes, listing.calls))

    def _allowed_operator(self, dispatched: Sequence[Any], template: str) -> str | None:
        """The operator to name a step by, or None where the step runs one that is not allowed."""
        names = [str(operator) for operator in dispatched]
        if any(matches(name, self._without) for name in names):
            return None
        if self._operators is None or all(matches(name, self._operators) for name in names):
            return main_operator(dispatched)
        # A lone call may be allowed under its own name, as softmax, which runs _softmax.
        functions = re.findall(r"(\w+)\(", template)
        is_lone_call = len(functions) == 1 and not re.search(r" [-+*/@<>=]+ ", template)
        if is_lone_call and f"aten.{functions[0]}" in self._operators:
            return f"aten.{functions[0]}"
        return None


class _CallListing(_torch.OperatorMode):
    """A mode that lists the calls that are made in it."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[AtenCall] = []

    def handle(self, call: _torch.OperatorCall) -> Any:
        self.calls.append(AtenCall(str(call.operator), tuple(call.args), dict(call.kwargs)))
        return call.run()


def _preferred_age(spec: StepSpec, steps: Sequence[Step], latest_first: list[str]) -> int:
    """How many values before the latest a step first looks for its operand. A repeat may share its original's."""
    if not spec.operand_age:
        return 0
    if spec.repeats_previous and steps and steps[-1].operand in latest_first:
        return latest_first.index(steps[-1].operand)
    return spec.operand_age


def _rotated(names: list[str], shift: int) -> list[str]:
    start = shift % max(1, len(names))
    return names[start:] + names[:start]


def _output_names(steps: Sequence[Step]) -> list[str]:
    """The results to return: the last, those chosen, those changed in place, and those that nothing uses."""
    used = set(re.findall(r"\bv\d+\b", " ".join(step.source for step in steps)))
    changed = {step.operand for step in steps if step.is_in_place}
    outputs = []
    for index, step in enumerate(steps):
        name = f"v{index}"
        is_output = name not in used if step.is_output is None else step.is_output
        if is_output or name in changed or index == len(steps) - 1:
            outputs.append(name)
    return outputs
