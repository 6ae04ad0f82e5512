"""`check_shapes`: one compiled model, called on many shapes in a row.

A compiled model remembers its earlier calls, so one call can pass now and fail later. Hypothesis would call that
flaky, and its ranks would drift apart. So the calls are chosen from a seed, and shrunk here, history included.
"""

import contextlib
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .. import _torch
from .._api.reporting import report
from .._api.warmup import warming
from .._catalog import registry
from .._errors import BadInput
from .._fuzz.problem import EagerFails, Problem
from .._fuzz.subject import Subject
from .._verify.carried import Carried
from .._verify.observation import Edit, Tolerance
from ._inputs import inputs_in, require_tolerances, require_whole, substitute
from ._snippet import SnippetWriter
from ._space import CallSpec, Dims, InputSpace

_SHRINK_SECONDS = 120
_MOST_RANDOM_CALLS = 8  # in one sequence, all of which is made again for each draw

_CallArguments = tuple[Sequence[Any], Mapping[str, Any]]  # args and kwargs


def check_shapes(
    model: Callable[..., Any],
    *args: Any,
    dims: Dims | None = None,
    kwargs: Mapping[str, Any] | None = None,
    backend: Any = None,
    device: torch.device | str | None = None,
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
    varying = {key: value for key, value in keywords.items() if inputs_in(value)}
    options = {key: value for key, value in keywords.items() if key not in varying}
    arguments = (args, {**(kwargs or {}), **varying})
    inputs = inputs_in(arguments)
    if not inputs:
        raise BadInput('no argument is an Input, so nothing would vary; pass one such as Input("batch 64")')
    space = InputSpace(inputs, dims, max_elements)
    subject = Subject(model, backend, device, options, arguments)
    check = _ShapeCheck(subject, space, arguments, gradients, (rtol, atol))

    failure = check.find_failure(max_examples, seed)
    if failure:
        smallest = _Shrinker(check, failure).shrink()
        error_type = EagerFails if smallest.eager_raised else AssertionError
        raise error_type(check.describe(smallest))
    subject.require_answers()
    subject.require_numbers()


class _Failure(NamedTuple):
    """Some calls on a freshly compiled model, and the problem of the last one."""

    calls: list[CallSpec]
    problem: Problem

    @property
    def eager_raised(self) -> bool:
        """Whether it is eager that raises."""
        return self.problem.code == "eager_raised"


class _ShapeCheck:
    """One run of `check_shapes`: making its calls, and describing a failure."""

    def __init__(
        self, subject: Subject, space: InputSpace, arguments: _CallArguments, gradients: bool, tolerance: Tolerance
    ) -> None:
        self.subject = subject
        self.space = space
        self._arguments = arguments
        self._gradients = gradients
        self._tolerance = tolerance
        self._has_recompile_limit = True
        self._has_met_state = False

    def find_failure(self, count: int, seed: int) -> _Failure | None:
        """The first failure among `count` calls, or None."""
        calls = self.space.covering_calls(count, seed)
        failure = self._first_failure(calls)
        if not self._reached_recompile_limit(failure):
            return failure
        # Our edge sizes, layouts and dtypes each take a graph, and so may each length of a cache. The model is to blame
        # only if ordinary sizes do too.
        ordinary_failure = self._first_failure(self.space.ordinary_calls(count, seed), keeps_state=False)
        if ordinary_failure or failure is None:
            return ordinary_failure
        self._has_recompile_limit = False
        return self._first_failure(calls)

    def _reached_recompile_limit(self, failure: _Failure | None) -> bool:
        if failure:
            return failure.problem.code == "recompile_limit"
        # State lifts the limit, so then the graphs are counted.
        return self._has_met_state and len(report(self.subject.compiled).graphs) > _torch.recompile_limit()

    def _first_failure(self, calls: list[CallSpec], keeps_state: bool = True) -> _Failure | None:
        """Make `calls` on a freshly compiled model, up to the first that fails."""
        self.subject.compile()
        for count, call in enumerate(calls, 1):
            problem = self.compare(call)
            if problem:
                return _Failure(calls[:count], problem)
            if not keeps_state or (count % _MOST_RANDOM_CALLS == 0 and self.subject.draws_numbers):
                self.subject.forget_state()
        return None

    def compare(self, call: CallSpec) -> Problem | None:
        """Make the next call, and return its problem. A call that the backend declines has none."""
        subject = self.subject

        def make_arguments(edit: Edit, carried: Carried) -> _CallArguments:
            tensors = iter(self.space.make_tensors(call, subject.device, edit))
            args, kwargs = self._arguments
            filled = substitute(carried.copy_arguments({**dict(enumerate(args)), **kwargs}), tensors)
            positional = [filled.pop(index) for index in range(len(args))]
            return positional, filled

        if subject.has_state:
            self._has_met_state = True
        lifts_limit = subject.has_state or not self._has_recompile_limit or self._builds_for_each_shape()
        with warming(subject.compiled) if lifts_limit else contextlib.nullcontext():
            try:
                problem = subject.compare(make_arguments, self._gradients, self._tolerance, self.space.describe(call))
            except EagerFails as error:
                return Problem("eager_raised", str(error), _last_frames(error.__cause__))
        if problem and problem.code == "declined":
            return None
        return problem

    def _builds_for_each_shape(self) -> bool:
        """Whether a serving backend declares no dynamic shapes, so that a build for each shape is no fault."""
        known = registry.backends()
        serving = [graph for graph in report(self.subject.compiled).graphs if graph.backend in known]
        return any(not known[each.backend]._manifest.capabilities_on(each.device).dynamic_shapes for each in serving)

    def describe(self, failure: _Failure) -> str:
        """The message for a failure, with a snippet that reproduces it."""
        calls, problem = failure
        rtol, atol = self._tolerance
        given = {"gradients": self._gradients or None, "rtol": rtol, "atol": atol}
        keywords = self.subject.keywords | {key: value for key, value in given.items() if value is not None}
        snippet = SnippetWriter(self.space, self.subject.device).snippet(self._arguments, calls, keywords)
        frames = problem.traceback if failure.eager_raised else ""
        history = f", after {len(calls) - 1} earlier call(s)" if len(calls) > 1 else ""
        smallest = f"The smallest failing input is {self.space.describe(calls[-1])}{history}."
        return f"{problem.text}\n{frames}{smallest}\nTo reproduce:\n\n{snippet}"


class _Shrinker:
    """The search for the fewest calls that fail from a fresh start, with the last one as simple as it can be."""

    def __init__(self, check: _ShapeCheck, failure: _Failure) -> None:
        self._check = check
        self._subject = check.subject
        self._original = failure
        self._deadline = time.monotonic() + _SHRINK_SECONDS

    def shrink(self) -> _Failure:
        failure = self._original
        if failure.problem.code == "recompile_limit":  # that takes many calls, and no single one is to blame
            return failure
        failure = self._drop_calls(failure)
        earlier_calls = None
        while failure.calls != earlier_calls:
            earlier_calls = failure.calls
            for simpler_forms in self._check.space.simplifiers():
                *history, last = failure.calls
                failure = self._first_failing(history, simpler_forms(last)) or failure
        return self._drop_calls(failure)

    def _drop_calls(self, failure: _Failure) -> _Failure:
        """Drop earlier calls: first by trying the usual short histories, and then one at a time."""
        calls = failure.calls
        last = calls[-1]
        for shorter in ([last], calls[-2:], [calls[0], last], [*calls[:2], last]):
            found = self._replay(shorter) if len(shorter) < len(calls) else None
            if found:
                return found
        if len(calls) > 3:
            for index in reversed(range(len(calls) - 1)):
                failure = self._replay(failure.calls[:index] + failure.calls[index + 1 :]) or failure
        return failure

    def _first_failing(self, history: list[CallSpec], candidates: Iterable[CallSpec]) -> _Failure | None:
        """The first candidate that fails after `history`. They share a compiled model, so most compile nothing."""
        needs_compile = True
        latest_passed = None
        for candidate in candidates:
            if self._is_late():
                break
            if needs_compile:
                self._compile_and_call(history)
                needs_compile = False
                latest_passed = None
            with warming(self._subject.compiled):  # which lifts the recompile limit
                problem = self._try(candidate)
            if problem is None:
                latest_passed = candidate
                continue
            # It must fail from a fresh start too, which may take the candidate before it.
            needs_compile = True
            found = self._replay([*history, candidate])
            if found is None and latest_passed:
                found = self._replay([*history[-2:], latest_passed, candidate])
            if found:
                return found
        return None

    def _replay(self, calls: list[CallSpec]) -> _Failure | None:
        if self._is_late():
            return None
        self._compile_and_call(calls[:-1])
        problem = self._try(calls[-1])
        return _Failure(calls, problem) if problem else None

    def _compile_and_call(self, calls: Iterable[CallSpec]) -> None:
        self._subject.compile()
        for call in calls:
            self._try(call)

    def _try(self, call: CallSpec) -> Problem | None:
        """The call's problem, if it is of the kind that is being shrunk: eager's own error, or else any other."""
        with contextlib.suppress(BadInput):
            problem = self._check.compare(call)
            if problem and (problem.code == "eager_raised") == self._original.eager_raised:
                return problem
        return None

    def _is_late(self) -> bool:
        """Whether any rank has run out of time."""
        lateness = Problem("late", "") if time.monotonic() > self._deadline else None
        return self._subject.on_any_rank(lateness) is not None


def _last_frames(error: BaseException | None) -> str:
    """The innermost lines of the error's traceback."""
    return "".join(traceback.format_tb(error.__traceback__, limit=-3)) if error else ""
