"""Comparing one call of a function with eager's, for the checks that are made of operator samples."""

from collections.abc import Callable, Sequence
from typing import Any

from .._errors import BadInput
from .._fuzz.problem import Problem
from .._fuzz.subject import Subject
from .._verify.observation import fixed_arguments

_UNTESTED = Problem("no_graph", "eager or torch's own tracing fails on it")


def compile_and_compare(subject: Subject, args: Sequence[Any], gradients: bool) -> Problem | None:
    """How the freshly compiled subject fails on one call, or None. Where eager is no reference, no backend has run."""
    try:
        subject.compile()
        return subject.compare(fixed_arguments(args, {}), gradients)
    except BadInput:
        return _UNTESTED


def fails_without_backend(function: Callable[..., Any], args: Sequence[Any], gradients: bool) -> bool:
    """Whether the call fails with torch's own tracing alone, so that no backend is to blame."""
    subject = Subject(function, "aot_eager", keywords={"dynamic": False})
    return compile_and_compare(subject, args, gradients) is not None
