"""`assert_matches` and `minimize`: one call against eager's, and the smallest part of it that fails."""

import contextlib
import sys
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import hypothesis
import torch

from .._errors import BadInput, CompilehubError
from .._fuzz import minimize as _minimize
from .._fuzz.program import Program
from .._fuzz.subject import OnlyNaN, Subject, problem_of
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
        gradients: Also compare the gradients of the inputs and parameters. Otherwise it runs under `no_grad`.
        rtol, atol: Plain tolerances. By default a result is wrong if it is clearly further from float64 than eager's.
        options: They go to `compile`, except `earlier`: a list of (args, kwargs) for calls to make first.
            Those are compared too, and what they leave in the model or in a shared argument stays for the later ones.

    Raises:
        AssertionError: For a wrong result, an error, a fallback, or a last call that the backend declines.
    """
    __tracebackhide__ = True
    require_tolerances(rtol, atol)
    given = [*options.pop("earlier", ()), (args, kwargs)]
    calls = [_arguments(*call) for call in given]
    with _outside_hypothesis():
        subject = Subject(model, backend, None, options, given)
        compiled = subject.compile()
        for number, call in enumerate(calls, 1):
            where = f"call {number} of {len(calls)}" if len(calls) > 1 else "these arguments"
            problem = subject.compare(compiled, call, gradients, (rtol, atol), where)
            if problem and not problem.spares_the_backend:
                break
    if problem and len(calls) > 1:
        problem = problem._replace(text=f"in {where}, {problem.text}")
    if problem and problem.code in ("no_operators", "declined") and hypothesis.currently_in_test_context():
        hypothesis.reject()
    if problem:
        script = f"The program:\n\n{textwrap.indent(str(model), '    ')}" if isinstance(model, Program) else ""
        raise AssertionError("\n".join(filter(None, [problem.text, problem.traceback, script])))
    try:
        subject.require_numbers()
    except OnlyNaN:
        if not hypothesis.currently_in_test_context():
            raise
        hypothesis.reject()  # which fails the test if it comes to every example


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
    if not (isinstance(seconds := options.pop("seconds", 120), int | float) and seconds >= 0):
        raise BadInput(f"seconds must be a number, 0 or more, not {seconds!r}")
    args = (args,) if isinstance(args, torch.Tensor) else args
    with _outside_hypothesis():
        subject = Subject(model, backend, None, options, (args, kwargs))
        problem = subject.compare(subject.compile(), _arguments(args, kwargs), gradients)
        if problem is None or problem.spares_the_backend:
            why = f"no backend is at fault: {problem.text}" if problem else "the backend matches eager on this call"
            raise CompilehubError(f"there is nothing to minimize, as {why}")

        def fails(part: Program) -> bool:
            found = problem_of(part, gradients, **subject.keywords)
            return found is not None and found.code == problem.code

        if program := _minimize.minimize(model, args, kwargs or {}, fails, seconds):
            return program
    raise CompilehubError(
        f"the call fails ({problem.text}), but none of its graphs does as a script. The fault may take a subgraph, "
        "a weight that is baked in, or a second call; check_shapes finds those"
    )


def _arguments(args: Any, kwargs: Any) -> Arguments:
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
    start, tracer = time.perf_counter(), sys.gettrace()
    is_theirs = str(getattr(tracer, "__module__", "")).startswith("hypothesis")
    sys.settrace(None if is_theirs else tracer)
    try:
        yield
    finally:
        sys.settrace(tracer)
        # Time spent drawing is excused. The entry is gone before the health check on slow draws reads it.
        excused, key = hypothesis.control.current_build_context().data.draw_times, f"compile:{start}"
        excused[key] = time.perf_counter() - start
        hypothesis.control.cleanup(lambda: excused.pop(key, None))
