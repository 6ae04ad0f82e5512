"""How a backend failed a check, and the bisection that finds which of many items it failed on."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from .._fuzz.problem import Problem
from .._fuzz.program import Program

_MOST_SHOWN = 3
_LONGEST_LINE = 2000

_Item = TypeVar("_Item")


class Finding(NamedTuple):
    """One fault, with the smallest program that is known to show it.

    Attributes:
        blamed: The operators that the backend was handed and failed on, where that is known.
        note: What else to say of them, such as that they are in a backward.
    """

    problem: Problem
    program: Program | None = None
    blamed: tuple[str, ...] = ()
    note: str = ""

    @property
    def label(self) -> str:
        return " ".join(filter(None, [" + ".join(self.blamed), self.note]))

    @property
    def is_wrong(self) -> bool:
        """Whether the backend gave an answer, and that was wrong. Otherwise it refused, by raising."""
        return self.problem.code == "wrong"


class Unjudged(Exception):
    """The check cannot be made, as where eager fails on the device."""


class Mismatch(Exception):
    """The backend failed the check. With no findings, the text tells of a wrong answer."""

    def __init__(self, text: str = "", findings: Sequence[Finding] = ()) -> None:
        wrong = [finding for finding in findings if finding.is_wrong]
        refused = [finding for finding in findings if not finding.is_wrong]
        self.findings = wrong + refused
        self.kind = "refused" if refused and not wrong else "wrong"
        parts = [_summarize("wrong", wrong), _summarize("refused", refused), text]
        super().__init__("; ".join(filter(None, parts)))

    @property
    def evidence(self) -> str:
        """The first few findings' programs, and the backend's tracebacks."""
        parts = []
        for finding in self.findings[:_MOST_SHOWN]:
            problem, program = finding.problem, finding.program
            if program or problem.traceback:
                heading = f"{finding.label}: {problem.text}" if finding.label else problem.text
                parts += [heading, _listing(program) if program else "", problem.traceback]
        return "\n".join(filter(None, parts))


def bisect(
    items: Sequence[_Item],
    problem_of: Callable[[Sequence[_Item]], Problem | None],
    finding_for: Callable[[Sequence[_Item], Problem], Finding | None],
) -> Iterator[Finding]:
    """Find each smallest group of `items` that fails, so that no fault hides another.

    Args:
        problem_of: It tries a group as one graph.
        finding_for: It makes the finding of a group that failed, or gives None where the backend is not to blame.
    """
    problem = problem_of(items)
    if problem is None:
        return
    has_found = False
    middle = len(items) // 2
    for half in (items[:middle], items[middle:]) if middle else ():
        for found in bisect(half, problem_of, finding_for):
            has_found = True
            yield found
    # Where neither half fails alone, as with a fault in a fusion, the whole group is the finding.
    finding = None if has_found else finding_for(items, problem)
    if finding:
        yield finding


def _summarize(kind: str, findings: Sequence[Finding]) -> str:
    """The operators of some findings of one kind, and the first one's reason."""
    if not findings:
        return ""
    reason = findings[0].problem.reason.rstrip(".")
    names = dict.fromkeys(finding.label for finding in findings if finding.label)
    return f"{kind} ({', '.join(names)}): {reason}" if names else f"{kind}: {reason}"


def _listing(program: Program) -> str:
    """The program's script, indented, with very long lines cut short."""
    lines = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..." for line in str(program).split("\n")]
    return textwrap.indent("\n".join(lines), "    ")
