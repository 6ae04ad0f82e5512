"""`check_shapes`.

A compiled model remembers its earlier calls, so one example can pass now and fail later. Hypothesis would call that
flaky, and its ranks would drift apart. So the examples are chosen from a seed, and shrunk here, history included.
"""

import contextlib
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _torch
from .._api.reporting import report
from .._api.warmup import warming
from .._errors import BadInput
from .._fuzz.subject import EagerFails, Problem, Subject
from .._verify import observation
from .._verify.carried import Carried
from ._inputs import inputs_in, require_tolerances, require_whole, substitute
from ._snippet import Speller, snippet
from ._space import Dims, Example, Space

_SHRINK_SECONDS = 120
_MOST_RANDOM_CALLS = 8  # in one sequence, all of which is made again for each draw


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

    What a call leaves in the model or in an argument, such as a cache, stays for the next. Where eager then raises,
    both start afresh.

    Args:
        args, kwargs: The model's arguments. Each `Input` in them varies, at any depth, and the rest is copied.
        dims: Each name's sizes: (least, most), a `range` such as `range(64, 513, 64)`, a list, or one size.
        device: Where the inputs go. By default, to the model's parameters.
        gradients: Also compare the gradients of the inputs and parameters. Otherwise calls run under `no_grad`.
        rtol, atol: Plain tolerances. By default a result is wrong if it is clearly further from float64 than eager's.
        keywords: An `Input` is a keyword argument of the model. Anything else goes to `compile`.

    Raises:
        AssertionError: For a wrong result, an error (eager's own too) or a fallback, with the smallest failing input.
    """
    __tracebackhide__ = True
    require_whole("max_examples", max_examples, least=1)
    require_whole("seed", seed, least=0)
    require_tolerances(rtol, atol)
    varying = {key: keywords.pop(key) for key in list(keywords) if inputs_in(keywords[key])}
    arguments = (args, {**(kwargs or {}), **varying})
    if not (specs := inputs_in(arguments)):
        raise BadInput('no argument is an Input, so nothing would vary; pass one such as Input("batch 64")')
    space, subject = Space(specs, dims, max_elements), Subject(model, backend, device, keywords, arguments)
    check, examples = _Check(subject, space, arguments, gradients, (rtol, atol)), space.cover(max_examples, seed)

    failure = check.first_failure(examples)
    reached_limit = failure[1].code == "recompile_limit" if failure else check.graph_count > _torch.recompile_limit()
    if reached_limit:
        # Our edge sizes, layouts and dtypes each take a graph, and so may each length of a cache. The model is to blame
        # only if ordinary sizes do too.
        has_passed = failure is None
        failure = check.first_failure(space.ordinary(max_examples, seed), keeps_state=False)
        check.has_limit = failure is not None
        if not (failure or has_passed):
            failure = check.first_failure(examples)
    if failure:
        calls, problem = check.shrink(*failure)
        raise (EagerFails if problem.code == "eager_raised" else AssertionError)(check.describe(calls, problem))
    subject.require_answers()
    subject.require_numbers()


class _Check:
    """One run of `check_shapes`: calling an example, shrinking a failure, and describing it."""

    def __init__(
        self,
        subject: Subject,
        space: Space,
        arguments: tuple[Sequence[Any], Mapping[str, Any]],
        gradients: bool,
        tolerance: observation.Tolerance,
    ) -> None:
        self._subject, self._space, self._arguments = subject, space, arguments
        self._gradients, self._tolerance = gradients, tolerance
        self._deadline = 0.0
        self._shrinks_eager = False
        self.has_limit = True  # on recompiles
        self._has_met_state = False
        self.graph_count = 0  # of the latest sequence, if its state lifted that limit

    def first_failure(self, examples: list[Example], keeps_state: bool = True) -> tuple[list[Example], Problem] | None:
        """The calls up to the first that fails, on one compiled model, and its problem."""
        compiled = self._subject.compile()
        for count, example in enumerate(examples, 1):
            problem = self.call(compiled, example)
            if problem:
                return examples[:count], problem
            if not keeps_state or (count % _MOST_RANDOM_CALLS == 0 and self._subject.draws_numbers):
                self._subject.forget_state()
        self.graph_count = len(report(compiled).graphs) if self._has_met_state else 0
        return None

    def call(self, compiled: Any, example: Example) -> Problem | None:
        def arguments(edit: Callable[[Any], Any], carried: Carried) -> Any:
            made = iter(self._space.make(example, self._subject.device, edit))
            args, kwargs = self._arguments
            filled = substitute(carried.copy_arguments({**dict(enumerate(args)), **kwargs}), made)
            return [filled.pop(index) for index in range(len(args))], filled

        self._has_met_state |= self._subject.has_state
        with contextlib.nullcontext() if self.has_limit and not self._subject.has_state else warming(compiled):
            try:
                problem = self._subject.compare(
                    compiled, arguments, self._gradients, self._tolerance, self._name(example)
                )
            except EagerFails as error:
                problem = Problem("eager_raised", str(error), "".join(_last_frames(error.__cause__)))
        return None if problem and problem.code == "declined" else problem

    def shrink(self, calls: list[Example], problem: Problem) -> tuple[list[Example], Problem]:
        """The fewest calls that fail from a fresh start, with the last one as simple as it can be."""
        self._deadline = time.monotonic() + _SHRINK_SECONDS
        self._shrinks_eager = problem.code == "eager_raised"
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
        """The example's problem, if it is of the kind that is being shrunk: eager's own error, or else any other."""
        with contextlib.suppress(BadInput):
            problem = self.call(compiled, example)
            if problem and (problem.code == "eager_raised") == self._shrinks_eager:
                return problem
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
        given = {"gradients": self._gradients or None, "rtol": self._tolerance[0], "atol": self._tolerance[1]}
        keywords = self._subject.keywords | {key: value for key, value in given.items() if value is not None}
        code = snippet(Speller(self._space, self._subject.device), *self._arguments, calls, keywords)
        smallest = f"The smallest failing input is {self._name(calls[-1])}{lead_up}."
        where = problem.traceback if problem.code == "eager_raised" else ""
        return f"{problem.text}\n{where}{smallest}\nTo reproduce:\n\n{code}"


def _last_frames(error: BaseException | None) -> list[str]:
    """The innermost lines of the error's traceback."""
    return traceback.format_tb(error.__traceback__, limit=-3) if error else []
