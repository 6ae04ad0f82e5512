"""The conformance suite. Its checks run in a child process, so a crash or a hang fails only the check."""

from . import behavior, declared, edges, exports, models, opinfo, programs, training  # noqa: F401  (this lists their checks)
from .checks import CHECKS, TIMEOUT, Result
from .examination import Examination, Unusable

__all__ = ["CHECKS", "GENERATED", "TIMEOUT", "Examination", "Result", "Unusable"]

GENERATED = {name for name, check in CHECKS.items() if check.is_generated}
