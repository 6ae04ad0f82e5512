"""`check_shapes`.

A compiled model remembers its earlier calls, so one example can pass now and fail later. Hypothesis would call that
flaky, and its ranks would drift apart. So the examples are chosen from a seed, and shrunk here, history included.
"""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._api.warmup import warming
from .._errors import BadInput, summarize
from .._verify import observation
from .._verify.arguments import copy_arguments
from ._inputs import Input, require_whole
from ._snippet import snippet
from ._space import Dims, Example, Space
from ._subject import Problem, Subject

_SHRINK_SECONDS = 120


def check_shapes(
    model: Callable[..., Any],
    *args: Any,
    dims: Dims | None = None,
    kwargs: Mapping[str, Any] | None = None,
    backend: Any = None,
    device: Any = None,
    gradients: bool = False,
    max_examples: int = 25,
    max_elements: int = 1 << 22,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    **keywords: Any,
) -> None:
    """Call one compiled `model` on many shapes in a row, and compare each call with eager's.

    Args:
        args, kwargs: The model's arguments. Each `Input` among them varies, and anything else is passed as it is.
        dims: Each name's sizes: (least, most), a `range` such as `range(64, 513, 64)`, a list, or one size.
        device: Where the inputs go. By default, to the model's parameters.
        gradients: Also compare the gradients of the inputs and parameters. Otherwise calls run under `no_grad`.
        rtol, atol: Plain tolerances. By default a result is wrong if it is clearly further from float64 than eager's.
        keywords: An `Input` is a keyword argument of the model. Anything else goes to `compile`.

    Raises:
        AssertionError: For a wrong result, an error or a fallback, with the smallest failing input.
    """
    __tracebackhide__ = True
    require_whole("max_examples", max_examples, least=1)
    require_whole("seed", seed, least=0)
    for name, tolerance in {"rtol": rtol, "atol": atol}.items():
        if tolerance is not None and not (isinstance(tolerance, int | float) and tolerance >= 0):
            raise BadInput(f"{name} must be a number, 0 or more, not {tolerance!r}")
    varying = {key: value for key, value in keywords.items() if isinstance(value, Input)}
    arguments: dict[int | str, Any] = {**dict(enumerate(args)), **(kwargs or {}), **varying}  # type: ignore[dict-item]
    specs = [value for value in arguments.values() if isinstance(value, Input)]
    if not specs:
        raise BadInput('no argument is an Input, so nothing would vary; pass one such as Input("batch 64")')
    space = Space(specs, dims, max_elements)
    subject = Subject(model, backend, device, {key: keywords[key] for key in keywords.keys() - varying.keys()})
    check = _Check(subject, space, arguments, gradients, (rtol, atol))

    examples, compiled = space.cover(max_examples, seed), subject.compile()
    for count, example in enumerate(examples, 1):
        if problem := check.call(compiled, example):
            raise AssertionError(check.describe(*check.shrink(examples[:count], problem)))


class _Check:
    """One run of `check_shapes`: calling an example, shrinking a failure, and describing it."""

    def __init__(
        self,
        subject: Subject,
        space: Space,
        arguments: Mapping[int | str, Any],
        gradients: bool,
        tolerance: observation.Tolerance,
    ) -> None:
        self._subject, self._space, self._arguments = subject, space, arguments
        self._gradients, self._tolerance = gradients, tolerance
        self._deadline = 0.0

    def call(self, compiled: Any, example: Example) -> Problem | None:
        subject, plain = self._subject, self._subject.plain
        drew_numbers = False

        def arguments(edit: Callable[[Any], Any]) -> tuple[list[Any], dict[str, Any]]:
            made = iter(self._space.make(example, subject.device, edit))
            constants = copy_arguments({k: v for k, v in self._arguments.items() if not isinstance(v, Input)})
            values = {key: constants[key] if key in constants else next(made) for key in self._arguments}
            keywords = {key: value for key, value in values.items() if isinstance(key, str)}
            return [value for key, value in values.items() if key not in keywords], keywords

        def watched(*args: Any, **kwargs: Any) -> Any:
            nonlocal drew_numbers
            before, result = torch.get_rng_state(), plain(*args, **kwargs)
            drew_numbers = not torch.equal(before, torch.get_rng_state())
            return result

        def observe(function: Any) -> Any:
            return observation.observe(function, plain, arguments, self._gradients)

        def compare() -> Problem | None:
            got = observe(compiled)
            # A further run on one rank alone would join another rank's collectives.
            if subject.several_ranks or self._tolerance != (None, None):
                text = observation.difference_beyond(got, want, self._tolerance)
            else:
                with subject.as_eager():
                    text = observation.difference(got, want, plain, arguments, self._gradients)
            return Problem("wrong", text) if text else None

        cause = None
        try:
            with subject.as_eager():
                want = observe(watched)
        except Exception as error:
            cause = error
        if failure := subject.on_any_rank(Problem("raised", summarize(cause)) if cause else None):
            where = self._name(example)
            raise BadInput(f"eager itself fails on {where} ({failure.text}); narrow the inputs") from cause
        problem = subject.attempt(compiled, compare, lambda: observe(plain))
        if problem and drew_numbers and problem.code == "wrong":
            raise BadInput("the model draws random numbers, so it cannot be compared with eager; call model.eval()")
        return subject.on_any_rank(problem)

    def shrink(self, calls: list[Example], problem: Problem) -> tuple[list[Example], Problem]:
        """The fewest calls that fail from a fresh start, with the last one as simple as it can be."""
        self._deadline = time.monotonic() + _SHRINK_SECONDS
        if problem.code == "recompile_limit":  # that takes many calls, and no single one is to blame
            return calls, problem
        calls, problem = self._shorten(calls, problem)
        before = None
        while calls != before:
            before = calls
            for simpler in self._space.simplifications():
                calls, problem = self._scan(calls[:-1], simpler(calls[-1])) or (calls, problem)
        return self._shorten(calls, problem)

    def _shorten(self, calls: list[Example], problem: Problem) -> tuple[list[Example], Problem]:
        last = calls[-1]
        for shorter in ([last], calls[-2:], [calls[0], last], [*calls[:2], last]):
            if len(shorter) < len(calls) and (found := self._replay(shorter)):
                return found
        for index in reversed(range(len(calls) - 1)) if len(calls) > 3 else ():
            calls, problem = self._replay(calls[:index] + calls[index + 1 :]) or (calls, problem)
        return calls, problem

    def _scan(self, history: list[Example], candidates: Any) -> tuple[list[Example], Problem] | None:
        """The first candidate that fails. They share one compiled model, so most of them compile nothing."""
        compiled, passed = None, list[Example]()
        for candidate in candidates:
            if self._is_late():
                break
            if compiled is None:
                compiled, passed = self._subject.compile(), []
                for example in history:
                    self._try(compiled, example)
            with warming(compiled):  # which lifts the recompile limit
                problem = self._try(compiled, candidate)
            if not problem:
                passed.append(candidate)
                continue
            compiled = None
            for lead_up in (history, [*history[-2:], *passed[-1:]]) if passed else (history,):
                if found := self._replay([*lead_up, candidate]):
                    return found
        return None

    def _replay(self, calls: Sequence[Example]) -> tuple[list[Example], Problem] | None:
        if self._is_late():
            return None
        compiled = self._subject.compile()
        problems = [self._try(compiled, example) for example in calls]
        return (list(calls), problems[-1]) if problems[-1] else None

    def _try(self, compiled: Any, example: Example) -> Problem | None:
        with contextlib.suppress(BadInput):
            return self.call(compiled, example)
        return None

    def _is_late(self) -> bool:
        return bool(self._subject.on_any_rank(Problem("late", "") if time.monotonic() > self._deadline else None))

    def _name(self, example: Example) -> str:
        sizes = ", ".join(f"{name}={size}" for name, size in example.sizes.items())
        tensors = [
            f"{str(dtype).removeprefix('torch.')} {tuple(self._space.shape(index, example.sizes))}"
            + ("" if layout == "contiguous" else f" {layout}")
            for index, (dtype, layout) in enumerate(zip(example.dtypes, example.layouts, strict=True))
        ]
        return f"{sizes}{': ' if sizes else ''}{', '.join(tensors)}"

    def describe(self, calls: Sequence[Example], problem: Problem) -> str:
        lead_up = f", after {len(calls) - 1} earlier call(s)" if len(calls) > 1 else ""
        code = snippet(self._subject, self._space, self._arguments, calls, self._gradients, self._tolerance)
        smallest = f"The smallest failing input is {self._name(calls[-1])}{lead_up}."
        return f"{problem.text}\n{smallest}\nTo reproduce:\n\n{code}"
