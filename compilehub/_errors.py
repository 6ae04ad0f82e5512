"""Our error and warning types, and the wording that messages share."""

import sys
from collections.abc import Iterable
from typing import Any

# What a plugin may throw at us: some vendor packages call sys.exit() while they import.
PLUGIN_FAULTS = (Exception, SystemExit)

_OUT_OF_MEMORY_PHRASES = (
    "can't allocate memory",
    "not enough memory",
    "out of memory",
    "RESOURCE_EXHAUSTED",
    "_ALLOC_FAILED",  # the end of a status code of a device's math libraries
    "Allocation failed",
)


class CompilehubError(RuntimeError):
    """The base of every error of ours. It is a RuntimeError, as torch.compile's errors are."""

    __module__ = "compilehub"
    code: str | None = None  #: For a call that a tuned model does not cover: the cause, as in `Decision.uncovered`.
    _fallback: Any = None  # under `strict`: the evaluation of the fallback that was refused

    def __str__(self) -> str:
        return printable(super().__str__())


class MissingExtra(CompilehubError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, message: str, name: str | None = None) -> None:
        super().__init__(message)
        self.msg = message
        self.name = name


class BadInput(CompilehubError, ValueError):
    """A test's description of its inputs makes no sense."""


class FallbackWarning(UserWarning):
    """A graph is not served by the backend that was first in line."""

    __module__ = "compilehub"


def is_out_of_memory(error: BaseException) -> bool:
    """Whether `error` says that memory ran out. torch has a type for that on some devices, and only words on others."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in _OUT_OF_MEMORY_PHRASES)


def near_matches(name: object, known: Iterable[str], cutoff: float = 0.6) -> list[str]:
    """The known names that `name` may be a typo for."""
    import difflib

    return difflib.get_close_matches(str(name).lower(), sorted(known), cutoff=cutoff)


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, with the near matches or else the choices."""
    choices = sorted(set(known))
    near = near_matches(name, choices)
    if near:
        return f"unknown {kind} {name!r}; did you mean {' or '.join(map(repr, near))}?"
    return f"unknown {kind} {name!r}; the choices are {', '.join(choices)}"


def printable(value: object) -> str:
    """`value` as text, with escapes for the characters that a terminal would obey, or cannot encode."""
    text = "".join(map(_escape_control_character, str(value)))
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _escape_control_character(character: str) -> str:
    if character.isprintable() or character == "\n":
        return character
    return repr(character)[1:-1]


def summarize(error: BaseException, limit: int = 400) -> str:
    """An exception on one line, without the debugging advice that torch appends."""
    first_paragraph = str(error).strip().split("\n\n")[0]
    text = first_paragraph.split("\nSet TORCH")[0]
    text = printable(" ".join(text.split()))
    if len(text) > limit:
        text = text[: limit - 3] + "..."
    if isinstance(error, CompilehubError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
