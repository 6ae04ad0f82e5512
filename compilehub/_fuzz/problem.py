"""The record of why a compiled call fails a test, and the errors of a test that cannot be made."""

import traceback
from typing import NamedTuple

from .._errors import BadInput, summarize


class Problem(NamedTuple):
    """Why a check fails.

    Attributes:
        code: What our logic reads, such as "wrong", "raised" or a fallback's code.
        reason: What the user reads.
        traceback: That of the backend's own exception.
    """

    code: str
    reason: str
    traceback: str = ""
    is_fallback: bool = False

    @classmethod
    def of(cls, error: BaseException) -> "Problem":
        """The problem that a compiled call shows by raising `error`."""
        fallback = getattr(error, "_fallback", None)
        if fallback:
            return cls(fallback.code, str(fallback), _format_traceback(error.__cause__), is_fallback=True)
        return cls("raised", f"it raised {summarize(error)}", _format_traceback(error))

    @property
    def text(self) -> str:
        """The reason, as a clause that stands alone."""
        return f"there was a fallback: {self.reason}" if self.is_fallback else self.reason

    @property
    def eager_answered(self) -> bool:
        """Whether the results were right, but only because the call was left to eager."""
        return self.code in ("no_graph", "no_operators", "declined")

    @property
    def backend_never_ran(self) -> bool:
        """Whether the call says nothing of a backend, which was handed nothing or declined it."""
        return self.eager_answered or self.code == "trace_failed"


class OnlyNaN(BadInput):
    """A test compared no number."""


class EagerFails(BadInput, AssertionError):
    """The plain model itself raises on a call."""


def _format_traceback(error: BaseException | None) -> str:
    return "".join(traceback.format_exception(error, limit=-12)) if error else ""
