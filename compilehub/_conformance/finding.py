"""How a backend failed a check."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from .._fuzz.subject import Problem

_MOST_SHOWN = 3
_LONGEST_LINE = 2000


class Finding(NamedTuple):
    """One fault, with the smallest program that is known to show it."""

    problem: Problem
    script: str = ""
    operators: Sequence[str] = ()

    @property
    def is_wrong(self) -> bool:
        """Whether the backend gave an answer, and that was wrong. Otherwise it refused, by raising."""
        return self.problem.code == "wrong"


class Unjudged(Exception):
    """The check cannot be made, as where eager fails on the device."""


class Mismatch(Exception):
    """The backend failed the check. With no findings, the text tells of a wrong answer."""

    def __init__(self, text: str = "", findings: Sequence[Finding] = ()) -> None:
        self.findings = sorted(findings, key=lambda finding: not finding.is_wrong)
        self.kind = "refused" if findings and not self.findings[0].is_wrong else "wrong"
        parts = []
        for is_wrong, word in ((True, "wrong"), (False, "refused")):
            if alike := [finding for finding in self.findings if finding.is_wrong == is_wrong]:
                names = ", ".join(dict.fromkeys(filter(None, (" + ".join(each.operators) for each in alike))))
                first = alike[0].problem.text.removeprefix("there was a fallback: ").rstrip(".")
                parts.append(f"{word} ({names}): {first}" if names else f"{word}: {first}")
        super().__init__("; ".join(filter(None, [*parts, text])))

    @property
    def evidence(self) -> str:
        """The first few findings' programs, and the backend's tracebacks."""
        parts = []
        for found in (found for found in self.findings[:_MOST_SHOWN] if found.script or found.problem.traceback):
            lines = [line[:_LONGEST_LINE] + "..." * (len(line) > _LONGEST_LINE) for line in found.script.split("\n")]
            parts += [found.problem.text, textwrap.indent("\n".join(lines), "    "), found.problem.traceback]
        return "\n".join(filter(None, parts))
