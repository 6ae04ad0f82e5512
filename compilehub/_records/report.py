"""Decisions as data, and as a table for people."""

import json
import textwrap
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from types import MappingProxyType
from typing import Any, Literal, cast

from .._catalog.manifest import EAGER
from .._errors import printable
from .advice import summary
from .coverage import Coverage

Outcome = Literal["served", "skipped", "failed", "wrong", "slower"]
Check = Literal["full", "partial", "spread", "none"]

_MOST_INPUTS = 6
_WHOLE_WORDS: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
_VERIFIED_COLUMN = {"full": "yes", "partial": "partly", "spread": "by spread", "none": "no"}


@dataclass(frozen=True)
class Attempt:
    """How one backend fared on one graph. `code` is for programs and stays as it is; `reason` is for people."""

    __module__ = "compilehub"
    backend: str
    outcome: Outcome
    reason: str
    seconds: float | None = None  #: Its time per call, where that was measured.
    code: str = ""
    precision: str | None = None  #: The precision of a variant that is less precise on purpose.
    metric_value: float | None = None  #: That variant's error, under the metric given to `tune`.


@dataclass
class Decision:
    """Who serves one graph, and who was passed over."""

    __module__ = "compilehub"
    frame: str  #: The function that the graph was captured from.
    device: str
    backend: str = EAGER  #: Who serves it now.
    verified: bool = False  #: Whether every value of one call was compared with eager's, and agreed.
    on_cpu: bool = False  #: Whether it, or some of its operators, moved from their device to the CPU.
    attempts: list[Attempt] = field(default_factory=list)
    after_warmup: bool = False  #: Whether it was compiled after `warmup` had ended.
    rank: int | None = None
    pieces: int = 0  #: How many the backend runs, forward and backward together; 1 for a graph that is not split.
    eager_ops: dict[str, int] = field(default_factory=dict)  #: The count of each operator that a split left over.
    calls: int = 0  #: How many its present backend has answered.
    compile_seconds: float = 0.0  #: The time spent on builds, trials and searches.
    inputs: list[str] = field(default_factory=list)  #: The tensors that are no weights, as "float32[s0, 64]".
    recompile_reason: str | None = None  #: The guard that kept the frame's earlier graph from serving.
    uncovered_calls: int = 0  #: How many calls its backend declined, or no export of a tuned model covered.
    uncovered: dict[str, int] = field(default_factory=dict)  #: Those calls, by the code of their cause.
    check: Check = "none"  #: How it was compared with eager: in "full", "partial"ly, by "spread", or not at all.

    _coverage = cast(Coverage | None, None)  # with no annotation, it is no field
    _is_replaced = False  # by that of a later build
    _why_uncovered = cast(Mapping[str, str], MappingProxyType({}))  # the latest reason for each code

    def __setstate__(self, state: dict[str, Any]) -> None:  # an older release's pickle lacks the newer fields
        check = "full" if state.get("verified") else "none"
        vars(self).update({**vars(Decision("", "")), "check": check, **state})

    def _count_uncovered(self, code: str, reason: str | None = None, count: int = 1) -> None:
        """Count a call that the backend did not answer."""
        if reason:
            self._why_uncovered = {**self._why_uncovered, code: reason}
        self.uncovered_calls += count
        self.uncovered[code] = self.uncovered.get(code, 0) + count

    def _snapshot(self) -> "Decision":
        """A copy that no later event changes."""
        copy = replace(self, attempts=list(self.attempts), eager_ops={}, inputs=list(self.inputs))
        copy.uncovered = dict(self.uncovered)
        copy._why_uncovered = dict(self._why_uncovered)
        coverage = self._coverage
        if coverage:
            copy.pieces = coverage.pieces
            copy.eager_ops = dict(coverage.left.most_common())
            copy.on_cpu = self.on_cpu or bool(coverage.moved)
            last = copy.attempts[-1]
            copy.attempts[-1] = replace(last, reason="; ".join(filter(None, [last.reason, str(coverage)])))
        return copy


@dataclass(frozen=True)
class GraphBreak:
    """A place in your code where Dynamo had to end a graph."""

    __module__ = "compilehub"
    file: str
    line: int
    reason: str


# Bounded, as a long-lived process may wrap and drop models without end.
process_decisions: deque[Decision] = deque(maxlen=10_000)
process_breaks: deque[GraphBreak] = deque(maxlen=10_000)


@dataclass(frozen=True)
class Report:
    """One decision per graph. Print it for a table."""

    __module__ = "compilehub"
    graphs: list[Decision]
    disagreements: list[str] = field(default_factory=list)  #: How the ranks differ, in a gathered report.
    notes: list[str] = field(default_factory=list)  #: What is not compiled though no graph shows it, and why.
    metadata: Any = None  #: Of a loaded model: what `save` was given.
    versions: dict[str, str] = field(default_factory=dict)  #: Of a loaded model: the packages that saved it.
    weights_hash: str | None = None  #: Of a loaded model: the SHA-256 of the weights that were tuned.
    graph_breaks: list[GraphBreak] = field(default_factory=list)
    speedup: float | None = None  #: From `measure`: the plain model's time over this one's.
    break_even_calls: int | None = None  #: From `measure`: the calls that make up for compiling. None if none do.
    suggestions: list[str] = field(default_factory=list)  #: From `measure`: settings that you have not tried.

    def __setstate__(self, state: dict[str, Any]) -> None:  # an older release's pickle lacks the newer fields
        vars(self).update({**vars(Report([])), **state})

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data, for JSON."""
        return asdict(self)

    def __str__(self) -> str:
        if not self.graphs:
            return printable(" ".join(["compilehub: no graph has run.", *self.notes]))
        rows: list[tuple[str, ...]] = [("#", "frame", "device", "served by", "verified", "calls", "compile time")]
        rows += [_cells(number, decision) for number, decision in enumerate(self.graphs)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        header, *body = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        first_lines = [textwrap.fill(text, 120, subsequent_indent="   ", **_WHOLE_WORDS) for text in summary(self)]
        lines = [*first_lines, "", header] if first_lines else [header]
        for row, decision in zip(body, self.graphs, strict=True):
            lines += [row, *(_wrapped(text, " " * (widths[0] + 2)) for text in _details(decision))]
        lines += [f"graph break at {each.file}:{each.line}: {each.reason}" for each in self.graph_breaks]
        lines += [*(f"The ranks disagree on {text}" for text in self.disagreements), *self.notes]
        if self.weights_hash:
            lines.append(f"saved with: {', '.join(f'{name} {version}' for name, version in self.versions.items())}")
            lines.append(f"weights: {self.weights_hash}")
        if self.metadata is not None:
            lines.append(f"metadata: {json.dumps(self.metadata, ensure_ascii=False)}")
        return printable("\n".join(lines))

    __repr__ = __str__


def disagreements(by_rank: Mapping[int, Sequence[Decision]]) -> list[str]:
    """The frames whose graphs differ between ranks, in number or in who serves them."""
    found = []
    for frame in dict.fromkeys(decision.frame for graphs in by_rank.values() for decision in graphs):
        ranks_by_servers = defaultdict(list)
        for rank, graphs in by_rank.items():
            servers = [d.backend + (" on the CPU" if d.on_cpu else "") for d in graphs if d.frame == frame]
            ranks_by_servers[", ".join(servers) or "no graph"].append(str(rank))
        if len(ranks_by_servers) > 1:
            groups = [f"rank {', '.join(ranks)}: {servers}" for servers, ranks in ranks_by_servers.items()]
            found.append(f"{frame}: {'; '.join(groups)}")
    return found


def _cells(number: int, decision: Decision) -> tuple[str, ...]:
    frame = decision.frame
    if decision.after_warmup:
        frame += " [compiled after warm-up]"
    device = decision.device
    if decision.on_cpu:
        device += " -> cpu"
    if decision.rank is not None:
        device += f" (rank {decision.rank})"
    verified = _VERIFIED_COLUMN[decision.check]
    cells = number, frame, device, decision.backend, verified, decision.calls, f"{decision.compile_seconds:.1f} s"
    return tuple(map(printable, cells))


def _details(decision: Decision) -> Iterator[str]:
    shown, more = decision.inputs[:_MOST_INPUTS], decision.inputs[_MOST_INPUTS:]
    if shown:
        yield f"inputs: {', '.join(shown)}" + (f" and {len(more)} more" if more else "")
    if decision.recompile_reason:
        yield f"compiled again: {decision.recompile_reason}"
    if decision.uncovered_calls and not decision.uncovered:  # as in a report that release 0.2 pickled
        yield f"not covered: {decision.uncovered_calls} call(s)"
    for code, count in decision.uncovered.items():
        reason = decision._why_uncovered.get(code)
        yield f"not covered: {count} call(s), {code}" + (f": {reason}" if reason else "")
    for attempt in decision.attempts:
        figures = [attempt.precision] if attempt.precision else []
        if attempt.seconds:
            figures.append(f"{attempt.seconds * 1e3:.4g} ms a call")
        if attempt.metric_value is not None:
            figures.append(f"error {attempt.metric_value:.3g}")
        aside = f" ({', '.join(figures)})" if figures else ""
        yield f"- {attempt.backend}: {attempt.outcome}{aside}: {attempt.reason}"


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(text, 120, initial_indent=indent, subsequent_indent=indent + "  ", **_WHOLE_WORDS)
