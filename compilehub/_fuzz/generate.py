"""Making a valid, well-conditioned program from a list of wishes. Any list gives a program, so lists shrink well."""

import contextlib
import functools
import random
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from .. import _torch
from .._catalog.operators import matches
from .._errors import BadInput
from .._graphs.tensors import copy_aliased, storage_key
from .._util.device import as_device
from .._util.files import parse_toml
from .._verify.compare import coarsest
from .._verify.gradients import cotangents
from .holes import Holes
from .program import Program, assemble, main_operator
from .values import evaluate

_TABLE = Path(__file__).with_name("operators.toml")
FAMILIES: Mapping[str, Mapping[str, Any]] = parse_toml(_TABLE.read_bytes(), _TABLE)
WHOLE_TYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)
BACKS = (0, 0, 0, 0, 0, 1, 1, 2, 3)
_ATTEMPTS = 40
_MISFITS = (RuntimeError, LookupError, ValueError, TypeError, ZeroDivisionError, AssertionError)


class Wish(NamedTuple):
    """What a step should be like. Where that cannot be had, it is left out."""

    template: str
    seed: int = 0
    back: int | None = 0  # how many values before the latest its operand is. None asks for a new input.
    echo: bool = False  # repeat the step before with other arguments, which tempts a compiler to merge the two
    is_long: bool = False  # a new operand has one size next to a usual size of tiles


class _Step(NamedTuple):
    source: str
    operator: str
    template: str
    operand: str
    shown: bool | None  # whether it is an output. None: unless a later step uses it.


class Generator:
    """A maker of programs within some operators and dtypes.

    Args:
        operators, without: A manifest's patterns for the operators to use, and for those to avoid.
    """

    def __init__(
        self,
        operators: Collection[str] | None = None,
        dtypes: Sequence[torch.dtype] | None = None,
        device: Any = "cpu",
        without: Collection[str] = (),
    ) -> None:
        dtypes = dtypes or (torch.float32, torch.float64, *WHOLE_TYPES)
        self._dtypes = [*[dtype for dtype in dtypes if dtype.is_floating_point][:1] * len(dtypes) * 2, *dtypes]
        self._operators, self._without, self._device = operators, without, as_device(device).for_torch

    @functools.cached_property
    def templates(self) -> list[str]:
        """The steps that can be drawn, each as many times as its family's weight calls for."""
        found = []
        for family in FAMILIES.values():
            copies = max(1, round(8 * family["weight"] / len(family["steps"])))
            found += list(filter(self._can_draw, family["steps"])) * copies
        if not found:
            remedy = "name them as `Program.operators` does, such as 'aten.softmax', or allow more dtypes"
            raise BadInput(f"no step has only the operators {self._operators}; {remedy}")
        return found

    def _can_draw(self, template: str) -> bool:
        is_free = self._operators is None and {torch.float32, torch.int64, torch.bool} <= set(self._dtypes)
        return is_free or self._draw(Wish(template), {}, [], attempts=12) is not None

    def wishes(self, seed: int, count: int) -> list[Wish]:
        """Wishes at random, for those who do not draw them with Hypothesis."""
        rng = random.Random(seed)
        draws = [(rng.choice(self.templates), rng.randrange(1 << 16), rng.choice(BACKS)) for _ in range(count)]
        return [Wish(*draw, echo=rng.random() < 0.2, is_long=rng.random() < 0.1) for draw in draws]

    def program(self, wishes: Iterable[Wish]) -> Program | None:
        """The program, or None where no wish can be met."""
        inputs: dict[str, str] = {}
        steps: list[_Step] = []
        for wish in wishes:
            if drawn := self._draw(wish, inputs, steps):
                inputs |= drawn[0]
                steps.append(drawn[1])
        lines = [(f"v{index} = {step.source}", step.operator) for index, step in enumerate(steps)]
        moved = "" if self._device == "cpu" else f".to({self._device!r})"
        return assemble({k: v + moved for k, v in inputs.items()}, lines, _outputs(steps)) if steps else None

    def _draw(
        self, wish: Wish, inputs: Mapping[str, str], steps: Sequence[_Step], attempts: int = _ATTEMPTS
    ) -> tuple[dict[str, str], _Step] | None:
        """A valid step to follow `steps`, and the inputs that it adds."""
        template = steps[-1].template if wish.echo and steps else wish.template
        rng = random.Random(f"{template}{wish.seed}")
        shown = True if wish.back is None else rng.choice((None,) * 8 + (True, True, True, False))
        with torch.inference_mode(False), torch.enable_grad(), torch.device("cpu"), _torch.no_autocast():
            # A step on new inputs alone is valid whatever came before.
            earlier = () if wish.back is None else steps
            values = _Run(inputs, steps).values if earlier else {}
            names = list(values)[::-1]
            is_twin = wish.echo and wish.back and steps and steps[-1].operand in names
            first = names.index(steps[-1].operand) if is_twin else wish.back or 0
            for attempt in range(attempts):
                turn = (first + attempt // 4) % max(1, len(names))
                holes = Holes(
                    rng,
                    {name: values[name] for name in names[turn:] + names[:turn]},
                    self._dtypes,
                    len(inputs),
                    wish.is_long,
                )
                with contextlib.suppress(*_MISFITS), warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    source = holes.fill(template, may_reuse=attempt < 12)
                    step = _Step(source, "", template, holes.operand, shown)
                    run = _Run({**(inputs if earlier else {}), **holes.new_inputs}, [*earlier, step])
                    if (name := self._name(run.dispatched, template)) and run.is_sound({*self._dtypes}):
                        return holes.new_inputs, step._replace(operator=name)
        return None

    def _name(self, dispatched: Sequence[Any], template: str) -> str | None:
        """The step's operator, or None where the step is not admitted."""
        names, called = list(map(str, dispatched)), re.findall(r"(\w+)\(", template)
        if any(matches(name, self._without) for name in names):
            return None
        if self._operators is None or all(matches(name, self._operators) for name in names):
            return main_operator(dispatched)
        is_composite = len(called) == 1 and not re.search(r" [-+*/@<>=]+ ", template)  # as softmax, which runs _softmax
        return f"aten.{called[0]}" if names and is_composite and f"aten.{called[0]}" in self._operators else None


class _Run:
    """A run of some steps in eager. With `shake`, each input and result is moved as rounding might move it."""

    def __init__(self, inputs: Mapping[str, str], steps: Sequence[_Step], shake: float = 0.0) -> None:
        self._inputs, self._steps = inputs, steps
        self._noise, self._shake = torch.Generator().manual_seed(0), shake
        self._leaves = {name: self._shaken(copy_aliased([_made(source)])[0]) for name, source in inputs.items()}
        for leaf in self._leaves.values():
            leaf.requires_grad_(leaf.is_floating_point())
        self.values, self.dispatched = dict(self._leaves), list[Any]()
        for index, step in enumerate(steps):
            is_listed = index == len(steps) - 1 and not shake
            with _torch.listing_ops(self.dispatched) if is_listed else contextlib.nullcontext():
                value = evaluate(step.source, **self.values)
            is_new = storage_key(value) not in map(storage_key, self.values.values())
            self.values[f"v{index}"] = self._shaken(value) if is_new else value

    def _shaken(self, value: torch.Tensor) -> torch.Tensor:
        if not (self._shake and value.is_floating_point()):
            return value
        noise = 1 + self._shake * torch.randn(value.shape, generator=self._noise)
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype).copy_(value * noise)

    def is_sound(self, dtypes: set[torch.dtype]) -> bool:
        """Whether the last step is defined, leaves the inputs alone, and gives what no rounding could much change."""
        *earlier, last = self.values.values()
        if last.dtype not in {*dtypes, torch.int64, torch.bool} or not 0 < last.numel() <= 4096 or last.dim() > 5:
            return False
        if "_(" in self._steps[-1].source:
            operands = [self.values[name] for name in set(re.findall(r"\b[vx]\d+\b", self._steps[-1].source))]
            overlaps = sum(storage_key(value) == storage_key(last) for value in operands) > 1
            if overlaps or _overlaps_itself(last) or storage_key(last) in map(storage_key, self._leaves.values()):
                return False
        precision = coarsest(value.dtype for value in (*earlier, last)) or torch.float32
        shake = max(1e-5, 2 * torch.finfo(precision).eps)
        plain, limit = self._results(), min(1000 * shake, 0.2)
        if not all(bool(value.abs().max() < (1e4 if is_float else 1 << 30)) for value, is_float in plain):
            return False
        for sign in (1, -1):
            shaken = _Run(self._inputs, self._steps, sign * shake)._results()
            for (mine, is_float), (other, _) in zip(plain, shaken, strict=True):
                if not (mine - other).abs().max() <= (limit * mine.abs().max() if is_float else 0):
                    return False
        return True

    def _results(self) -> list[tuple[torch.Tensor, bool]]:
        """Each result and each gradient, and whether it is a float."""
        results = [value for name, value in self.values.items() if name not in self._leaves]
        if roots := {index: value for index, value in enumerate(results) if value.requires_grad}:
            leaves = [leaf for leaf in self._leaves.values() if leaf.requires_grad]
            results += torch.autograd.grad(list(roots.values()), leaves, cotangents(roots), materialize_grads=True)
        return [(value.detach().double(), value.is_floating_point()) for value in results]


_made = functools.lru_cache(maxsize=256)(evaluate)


def _overlaps_itself(tensor: torch.Tensor) -> bool:
    size = tensor.untyped_storage().nbytes()
    return len(torch.arange(size).as_strided(tensor.shape, tensor.stride()).unique()) < tensor.numel()


def _outputs(steps: Sequence[_Step]) -> list[str]:
    used = set(re.findall(r"\bv\d+\b", " ".join(step.source for step in steps)))
    changed = {step.operand for step in steps if "_(" in step.source}
    shown = {f"v{index}": step.shown for index, step in enumerate(steps)} | {f"v{len(steps) - 1}": True}
    return [name for name, wish in shown.items() if wish or name in changed or (wish is None and name not in used)]
