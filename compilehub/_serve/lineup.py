"""One graph's place in its plan: whose turn it is, and the account of those passed over."""

import copy
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch.fx import GraphModule

from .. import _torch
from .._builds.builds import Builder
from .._catalog import selection
from .._catalog.manifest import CPU, EAGER, FASTEST
from .._catalog.plan import Step
from .._catalog.request import Request
from .._errors import PLUGIN_FAULTS, summarize
from .._graphs.graph import Graph
from .._records.journal import Journal
from .._records.report import Attempt, Decision, Outcome
from .._search.store import Standing
from .._verify.compare import Verdict

NOBODY = "none"


class Lineup:
    def __init__(self, graph: Graph, request: Request, journal: Journal, decision: Decision | None = None) -> None:
        self.graph = graph
        self.request = request
        self.journal = journal
        self.decision = decision or Decision(graph.frame, str(graph.device))
        self.selection = selection.select(graph.facts, request.backend, request.frozen)
        self.builder: Builder | None = None  # of the current step, unless that is a last resort
        self.undecided = self.selection.plan.measure  # until a search, or an earlier one's result, orders the steps
        self._winner: Standing | None = None
        self._steps = deque(self.selection.plan.steps)
        self._served: Attempt | None = None
        self._troubles: list[Attempt] = []  # not yet warned of
        self._unusable: list[Attempt] = []  # installed, and first in line but for their probes
        self._absent: list[Attempt] = []  # not installed, or declined by their manifests
        self._explained = False
        self._refusal: tuple[Attempt, BaseException | None] | None = None

    @property
    def is_last(self) -> bool:
        return sum(step.declined is None for step in self._steps) == 1

    @property
    def on_cpu(self) -> bool:
        return self._steps[0].name == CPU

    @property
    def may_move(self) -> bool:
        return CPU in self.selection.plan.candidates

    def build_while_tracing(self, module: GraphModule, example_inputs: Sequence[Any]) -> None:
        """Build the first candidate where torch.compile would, so that Dynamo guards what the backend assumes."""
        while not self.undecided:
            self._skip_ahead()
            if self._refusal or self.builder is None or self.builder.needs_real_call:
                return
            try:
                self.journal.will_use(self.builder.backend)
                return self.builder.build_while_tracing(module, example_inputs)
            except _torch.CONTROL_FLOW:
                raise
            except PLUGIN_FAULTS as error:
                self.pass_over("failed", summarize(error), error)

    def current(self, args: Sequence[Any]) -> str:
        """The name whose turn it is. Under `strict`, this is where a fallback raises."""
        self._skip_ahead()
        if self._refusal:
            self.decision.backend = NOBODY
            self.journal.refuse(self.decision, *self._refusal)
        return self.builder.name if self.builder else self._steps[0].name

    def pass_over(self, outcome: Outcome, reason: str, cause: BaseException | None = None) -> None:
        attempt = Attempt(self.builder.name if self.builder else self._steps[0].name, outcome, reason)
        self._withdraw()
        self.decision.attempts.append(attempt)
        self.decision.verified = False
        self._complain(attempt, cause)
        self._steps.popleft()
        self.builder = self._winner = None

    def rank(self, ranking: Sequence[tuple[Standing, BaseException | None]], to_report: Sequence[Standing]) -> None:
        """Put the steps in the order that a search found, without those that dropped out of it."""
        plan, policy, backends = self.selection.plan, self.selection.policy, self.selection.backends
        ranked = [Step(s.backend, variant=s.variant) for s, _ in ranking if s.outcome in ("served", "slower")]
        raced = {standing.backend for standing, _ in ranking} - {EAGER}
        others = [step for step in plan.steps if step.name not in raced and step not in ranked]
        absent = [step for step in others if step.name not in (EAGER, CPU)]
        if Step(EAGER) in ranked:  # a graph that eager fails on is the user's error, so no compiler comes after it
            del ranked[ranked.index(Step(EAGER)) + 1 :]
        self._steps = deque([*absent, *ranked, *(step for step in others if step not in absent)])
        self._winner, self._explained, self.undecided = ranking[0][0], True, False
        for standing, cause in ranking:
            if standing.outcome == "served" or standing not in to_report:
                continue
            name = standing.backend
            self.decision.attempts.append(attempt := _as_attempt(standing))
            if standing.outcome in ("failed", "wrong"):
                wanted = name in (*(policy.named or ()), *policy.preferred, EAGER)
                if not standing.variant and (wanted or backends[name].devices.get(self.graph.device)):
                    self._complain(attempt, cause)
                elif standing.outcome == "wrong":  # it would not have served, but its users should know
                    self._troubles.append(attempt)

    def seat(self, builder: Builder) -> None:
        """The winner goes on with what it built for the search."""
        self._skip_ahead()
        if self.builder and self.builder.name == builder.name:
            self.builder = builder

    def serve(self, verdict: Verdict) -> None:
        """The current step serves. For a further build of the same step, this adds to what is known of it."""
        name, decision = self.builder.name if self.builder else self._steps[0].name, self.decision
        self._withdraw()
        self._served = Attempt(name, "served", verdict.reason)
        if self._winner and self._winner.backend == name:
            self._served = _as_attempt(replace(self._winner, reason=f"{self._winner.reason}; {verdict.reason}"))
        decision.attempts.append(self._served)
        decision.backend, decision.verified = name, verdict.verified
        decision.on_cpu |= name == CPU
        self.journal.record(decision)
        if name == CPU:
            return  # the CPU's own lineup tells who serves there
        troubles, self._troubles = self._troubles, []
        if troubles:
            self.journal.warn(
                troubles, repr(name) + (f" on the CPU, moved from {decision.device}" if decision.on_cpu else "")
            )

    def for_cpu(self, graph: Graph) -> "Lineup":
        """The CPU's own plan for the moved graph, written into the same decision."""
        wish = (FASTEST,) if FASTEST in (self.request.backend or ()) else None
        lineup = Lineup(graph, replace(self.request, backend=wish, mode=None, options={}), self.journal, self.decision)
        lineup._troubles, self._troubles = self._troubles, []
        return lineup

    def remainder(self, reason: str) -> "Lineup":
        """A lineup of its own for the calls that the current step cannot take."""
        rest = copy.copy(self)
        rest.decision = Decision(self.graph.frame, self.decision.device, on_cpu=self.decision.on_cpu)
        rest._steps, rest._served, rest._troubles = self._steps.copy(), None, []
        rest.pass_over("failed", reason)
        return rest

    def release(self) -> None:
        self.builder = None

    def make_builder(self, step: Step) -> Builder:
        name, backends, request = step.name, self.selection.backends, self.request
        keywords = request.keywords_for(name, backends, self.selection.settings, step.variant)
        on_trial = bool(request.verify or self.undecided) and self.graph.facts.repeatable
        return Builder(name, backends[name], self.graph, keywords, frozen=request.frozen, on_trial=on_trial)

    def _skip_ahead(self) -> None:
        """Up to the first step that can be tried. Probes run only when their turn comes."""
        policy = self.selection.policy
        while self.builder is None and not self._refusal:
            step = self._steps[0]
            if step.declined is None and step.name in (EAGER, CPU):
                return self._reach_last_resort(step.name)
            reason = step.declined or self.selection.backends[step.name].why_unusable(self.graph.device)
            if reason is None:
                self.builder = self.make_builder(step)
                return
            self._steps.popleft()
            self.decision.attempts.append(attempt := Attempt(step.name, "skipped", reason))
            if step.name in (policy.named or ()):
                self._complain(attempt, None)
            elif step.name in policy.preferred and step.name not in policy.disabled:
                self._troubles.append(attempt)
            elif step.declined is None and not self.selection.backends[step.name]._why_absent:
                self._unusable.append(attempt)
            elif step.name != CPU and step.name not in policy.disabled:
                self._absent.append(attempt)

    def _reach_last_resort(self, name: str) -> None:
        """Nothing will be compiled for this device, which the user should hear of unless they chose it."""
        policy = self.selection.policy
        if self._explained or name in (*(policy.named or ()), *policy.preferred):
            return
        self._explained = True
        for attempt in self._unusable:
            self._complain(attempt, None)
        self._troubles += self._absent
        if not self._troubles and not self.decision.attempts and self.graph.device != "meta":
            reason = f"no backend declares the device {self.graph.device!r}; install its vendor's, or register one"
            self._troubles.append(Attempt("compilation", "skipped", reason))

    def _complain(self, attempt: Attempt, cause: BaseException | None) -> None:
        if self.journal.strict:
            self._refusal = self._refusal or (attempt, cause)
        self._troubles.append(attempt)

    def _withdraw(self) -> None:
        self.decision.attempts[:] = [attempt for attempt in self.decision.attempts if attempt is not self._served]
        self._served = None


def _as_attempt(standing: Standing) -> Attempt:
    variant = f"variant {standing.variant!r}: " if standing.variant else ""
    return Attempt(standing.backend, standing.outcome, variant + standing.reason, standing.seconds)
