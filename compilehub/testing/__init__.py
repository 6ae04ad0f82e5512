"""Tests of compiled models, Hypothesis strategies for tensors and programs, and a conformance kit for backends."""

from importlib.util import find_spec as _find_spec

from .._errors import MissingExtra as _MissingExtra

if _find_spec("hypothesis") is None:
    raise _MissingExtra("compilehub.testing needs Hypothesis: pip install 'compilehub[testing]'", name="hypothesis")

from .._fuzz.program import Program
from ._calls import assert_matches, minimize
from ._conformance import BackendConformance
from ._generation import check_generation
from ._inputs import Input
from ._shapes import check_shapes
from ._strategies import input_sequences, inputs, programs, tensors

__all__ = [
    "BackendConformance",
    "Input",
    "Program",
    "assert_matches",
    "check_generation",
    "check_shapes",
    "input_sequences",
    "inputs",
    "minimize",
    "programs",
    "tensors",
]
