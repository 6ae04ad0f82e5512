"""`assert_matches` and `minimize`: one call against eager's, and the smallest part of it that fails."""

import contextlib
import sys
import textwrap
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import hypothesis
import torch

from .._errors import BadInput, CompilehubError
from .._fuzz import minimize as _minimize
from .._fuzz.problem import OnlyNaN, Problem
from .._fuzz.program import Program
from .._fuzz.subject import Subject, problem_of
from .._verify.observation import Arguments, fixed_arguments
from ._inputs import require_tolerances


def assert_matches(
    model: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    backend: Any = None,
    gradients: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    **options: Any,
) -> None:
    """Compile `model` afresh, and compare one call with eager's. It works inside `@given`, with no further settings.

    Args:
        args, kwargs: The call's arguments. Each run gets a copy.
        gradients: Also compare the gradients of the inputs and parameters. Otherwise it runs under `no_grad`,
            so a function that calls `backward` itself needs this.
        rtol, atol: Plain tolerances. By default a result is wrong if it is clearly further from float64 than eager's.
        options: They go to `compile`, except `earlier`: a list of (args, kwargs) for calls to make first.
            Those are compared too, and what they leave in the model or in a shared argument stays for the later ones.

    Raises:
        AssertionError: For a wrong result, an error, a fallback, or a last call that the backend declines.
    """
    __tracebackhide__ = True
    require_tolerances(rtol, atol)
    given = [*options.pop("earlier", ()), (args, kwargs)]
    calls = [_argument_maker(*call) for call in given]
    with _outside_hypothesis():
        subject = Subject(model, backend, None, options, given)
        subject.compile()
        for number, call in enumerate(calls, 1):
            where = f"call {number} of {len(calls)}" if len(calls) > 1 else "these arguments"
            problem = subject.compare(call, gradients, (rtol, atol), where)
            if problem and not problem.backend_never_ran:
                break
    if problem:
        if problem.code in ("no_operators", "declined"):
            _reject_if_drawn()
        message = _describe(problem, model)
        raise AssertionError(f"in {where}, {message}" if len(calls) > 1 else message)
    try:
        subject.require_numbers()
    except OnlyNaN:
        _reject_if_drawn()
        raise


def _reject_if_drawn() -> None:
    """Inside `@given`, reject an example that tests nothing. That fails the test if it comes to every example."""
    if hypothesis.currently_in_test_context():
        hypothesis.reject()


def _describe(problem: Problem, model: object) -> str:
    parts = [problem.text, problem.traceback]
    if isinstance(model, Program):
        parts.append(f"The program:\n\n{textwrap.indent(str(model), '    ')}")
    return "\n".join(filter(None, parts))


def minimize(
    model: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    backend: Any,
    gradients: bool = False,
    **options: Any,
) -> Program:
    """Cut a call on which `backend` fails or is wrong down to the fewest operators that still do.

    Args:
        options: They go to `compile`, except `seconds`: the time after which the smallest so far is returned (120).

    Raises:
        CompilehubError: Where the backend is right, or no single graph shows the fault.
    """
    seconds = options.pop("seconds", 120)
    if not (isinstance(seconds, int | float) and seconds >= 0):
        raise BadInput(f"seconds must be a number, 0 or more, not {seconds!r}")
    args = (args,) if isinstance(args, torch.Tensor) else args
    with _outside_hypothesis():
        subject = Subject(model, backend, None, options, (args, kwargs))
        subject.compile()
        problem = subject.compare(_argument_maker(args, kwargs), gradients)
        if problem is None:
            raise CompilehubError("there is nothing to minimize, as the backend matches eager on this call")
        if problem.backend_never_ran:
            raise CompilehubError(f"there is nothing to minimize, as no backend is at fault: {problem.text}")

        def fails_alike(part: Program) -> bool:
            found = problem_of(part, gradients, **subject.keywords)
            return found is not None and found.code == problem.code

        smallest = _minimize.minimize(model, args, kwargs or {}, fails_alike, seconds)
        if smallest is not None:
            if not smallest.is_minimal:
                remedy = "so a smaller program may fail too; pass more seconds"
                warnings.warn(f"minimize stopped early, as its time ({seconds:g} s) ran out, {remedy}", stacklevel=2)
            return smallest.program
    raise CompilehubError(
        f"the call fails ({problem.text}), but none of its graphs does as a script. The fault may take a subgraph, "
        "a weight that is baked in, or a second call; check_shapes finds those"
    )


def _argument_maker(args: object, kwargs: object) -> Arguments:
    """The maker of copies of one call's arguments, as the user gave them."""
    args = (args,) if isinstance(args, torch.Tensor) else args
    if not (isinstance(args, tuple | list) and isinstance(kwargs, Mapping | None)):
        raise BadInput("args must be a tuple of the model's arguments, such as (x,), and kwargs a dict")
    return fixed_arguments(args, kwargs or {})


@contextlib.contextmanager
def _outside_hypothesis() -> Iterator[None]:
    """Keep a compile from counting toward Hypothesis's deadline, and from being traced when it explains a failure."""
    if not hypothesis.currently_in_test_context():
        yield
        return
    start = time.perf_counter()
    tracer = sys.gettrace()
    if str(getattr(tracer, "__module__", "")).startswith("hypothesis"):
        sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(tracer)
        # Time spent drawing is excused. The entry is gone before the health check on slow draws reads it.
        draw_times = hypothesis.control.current_build_context().data.draw_times
        key = f"compile:{start}"
        draw_times[key] = time.perf_counter() - start
        hypothesis.control.cleanup(lambda: draw_times.pop(key, None))
