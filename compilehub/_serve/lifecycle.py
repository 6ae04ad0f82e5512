"""The life of a graph, as one pure function: `step(state, epoch, event)`. docs/architecture.md has the table.

Nothing here runs or imports torch. A build is an opaque object, which the state only keeps or drops.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

from .._catalog.manifest import CPU, EAGER, FASTEST
from .._catalog.plan import Candidate, Plan
from .._records.evaluation import Evaluation

Phase = Literal["searching", "preparing", "serving", "refused", "released"]


@dataclass(frozen=True)
class CurrentCandidate:
    """What is known of the candidate at the head of the queue. All of it goes when that candidate does."""

    winner: Evaluation | None = None  # its result in the search, if it won one
    untried: Any = None  # a build that has not had its trial
    passed: Evaluation | None = None  # its latest trial
    builds: tuple[Any, ...] = ()  # those that serve
    shapes: int = 0  # how many of them count toward the recompile limit
    weight_changes: int = 0


@dataclass(frozen=True)
class State:
    """Who serves one graph, who comes next, and what became of those before."""

    queue: tuple[Candidate, ...]
    strict: bool = False
    searching: bool = False
    epoch: int = 0  # rises whenever the head of the queue changes
    current: CurrentCandidate = CurrentCandidate()
    history: tuple[Evaluation, ...] = ()  # of the candidates that were passed over
    fallbacks: tuple[Evaluation, ...] = ()  # those that the user should hear of
    warned_count: int = 0  # how many of them the user has heard of
    refusal: Evaluation | None = None  # the fallback that `strict` forbids
    on_cpu: bool = False

    @property
    def head(self) -> Candidate:
        return self.queue[0]

    @property
    def phase(self) -> Phase:
        if self.refusal:
            return "refused"
        if not self.queue:
            return "released"
        if self.searching:
            return "searching"
        return "serving" if self.current.passed else "preparing"

    @property
    def is_exact_compiler(self) -> bool:
        """Whether the head of the queue is to give eager's results, and is not eager itself."""
        return bool(self.queue) and not (self.head.is_last_resort or self.head.precision)

    @property
    def is_last(self) -> bool:
        """Whether no viable candidate comes after the head of the queue."""
        return all(candidate.declined for candidate in self.queue[1:])


@dataclass(frozen=True)
class Ranked:
    """A search has ordered the candidates, the winner first. With no ranking, the plan's order stands."""

    ranking: tuple[Evaluation, ...] = ()
    reported: tuple[Evaluation, ...] = ()  # what the report is to show of the others
    reserves: tuple[Candidate, ...] = ()  # those that had no turn, and come after the ranking


@dataclass(frozen=True)
class Built:
    """The candidate has a build that no call has tried yet."""

    build: Any


@dataclass(frozen=True)
class Passed:
    """The candidate passed its trial, and the evaluation's build may serve."""

    evaluation: Evaluation
    counts: bool = False  # toward the recompile limit


@dataclass(frozen=True)
class Checked:
    """A build that serves has had the check that was pending. The evaluation's build takes its place."""

    build: Any
    evaluation: Evaluation


@dataclass(frozen=True)
class Failed:
    """The candidate is skipped, failed to build or to run, or is wrong."""

    evaluation: Evaluation


@dataclass(frozen=True)
class WeightsChanged:
    """Baked weights went stale. `kept` are the builds that still hold, or None to stop baking."""

    kept: tuple[Any, ...] | None


class Released:
    """The graph's model is gone."""


Event = Ranked | Built | Passed | Checked | Failed | WeightsChanged | Released


def start(plan: Plan, platform: str, earlier: State) -> State:
    """The first state of a graph on `platform`. It carries on `earlier`'s strictness, history and fallbacks."""
    state = _advance(replace(earlier, searching=plan.measure), plan.candidates, ())
    first = plan.candidates[0]
    if first.is_last_resort and first.role == "default" and not state.history and platform != "meta":
        reason = f"no backend declares the device {str(platform)!r}; install its vendor's, or register one"
        return replace(state, fallbacks=(Evaluation(Candidate("compilation"), "not_installed", reason),))
    if plan.unsearchable:
        reason = "a graph with custom ops, tensor subclasses or collectives is never run an extra time, to be timed"
        return replace(state, history=(*state.history, Evaluation(Candidate(FASTEST), "untried", reason)))
    return state


def step(state: State, epoch: int, event: Event) -> State:
    """The state after `event`. An event from an earlier `epoch` is about another candidate, so it is ignored."""
    if isinstance(event, Released):
        return State((), epoch=state.epoch + 1)
    if epoch != state.epoch or state.phase in ("refused", "released") or state.searching != isinstance(event, Ranked):
        return state
    current = state.current
    match event:
        case Ranked(ranking, reported):
            state = _advance(replace(state, searching=False), _in_order(state.queue, event), reported)
            winner = next((each for each in ranking if each.code == "served"), None)
            return replace(state, current=CurrentCandidate(winner=winner))
        case Failed(evaluation):
            return state if state.is_last else _advance(state, state.queue[1:], (evaluation,))
        case Built(build):
            current = replace(current, untried=build)
        case Passed(evaluation, counts):
            builds = current.builds if evaluation.build is None else (*current.builds, evaluation.build)
            shapes = current.shapes + 1 if counts else current.shapes
            passed = replace(evaluation, build=None)
            current = replace(current, untried=None, passed=passed, builds=builds, shapes=shapes)
            if evaluation.candidate.backend != CPU:  # there, the CPU's own server tells who serves
                state = replace(state, warned_count=len(state.fallbacks))
        case Checked(build, evaluation) if any(each is build for each in current.builds):
            builds = tuple(evaluation.build if each is build else each for each in current.builds)
            current = replace(current, passed=replace(evaluation, build=None), builds=builds)
        case WeightsChanged(kept):
            state = replace(state, queue=(replace(state.head, baked=kept is not None), *state.queue[1:]))
            current = replace(current, builds=kept or (), weight_changes=current.weight_changes + 1)
    return replace(state, current=current)


def describe(state: State) -> dict[str, Any]:
    """The fields of the graph's `Decision`: who serves it, and the attempts of those who were passed over."""
    attempts = [each.as_attempt() for each in state.history]
    passed = state.current.passed
    if passed is None:
        nobody = {"backend": "none" if state.refusal else EAGER, "pieces": 0, "verified": False, "check": "none"}
        return {**nobody, "on_cpu": state.on_cpu, "attempts": attempts}
    winner = state.current.winner
    if winner:
        passed = replace(passed, reason=f"{winner.reason}; {passed.reason}", seconds=winner.seconds)
    return {
        "backend": passed.candidate.backend,
        "pieces": 0 if passed.candidate.is_last_resort else 1,
        "verified": passed.verified,
        "check": passed.check,
        "on_cpu": state.on_cpu,
        "attempts": [*attempts, passed.as_attempt()],
    }


def _in_order(queue: tuple[Candidate, ...], event: Ranked) -> tuple[Candidate, ...]:
    """The queue in a search's order, without those that dropped out of it."""
    if not event.ranking:
        return queue
    ranked = []
    for each in event.ranking:
        if each.code in ("served", "slower"):
            ranked.append(replace(each.candidate, role="preferred"))
            if each.candidate.is_last_resort:  # a graph that eager fails on is the user's error, so no compiler follows
                break
    return (*ranked, *event.reserves, *(each for each in queue if each.is_last_resort and each not in ranked))


def _advance(state: State, queue: tuple[Candidate, ...], passed_over: tuple[Evaluation, ...]) -> State:
    """Give the head of `queue` its turn, and work out which of those passed over are fallbacks."""
    # An exception holds the tensors of the call that raised it, so it is kept only for strict to chain.
    history = (*state.history, *(replace(e, build=None, cause=e.cause if state.strict else None) for e in passed_over))
    is_uncompiled = queue[0].is_last_resort and queue[0].role == "default" and not queue[0].declined
    fallbacks = list(state.fallbacks)
    refusal = None
    for evaluation in history:
        severity = _fallback_severity(evaluation, is_uncompiled)
        if severity and evaluation not in state.fallbacks:
            fallbacks.append(evaluation)
        if severity == "forbidden" and state.strict:
            refusal = refusal or evaluation
    state = replace(state, queue=queue, epoch=state.epoch + 1, current=CurrentCandidate())
    return replace(state, history=history, fallbacks=tuple(fallbacks), refusal=refusal)


def _fallback_severity(evaluation: Evaluation, is_uncompiled: bool) -> Literal["forbidden", "warned"] | None:
    """Whether passing a candidate over is forbidden by `strict`, only warned of, or routine.

    `is_uncompiled` says that the graph has come to a last resort that the user did not ask for.
    """
    role = evaluation.candidate.role
    if evaluation.outcome in ("failed", "wrong"):
        if role != "optional":
            return "forbidden"
        return "warned" if evaluation.code in ("wrong", "unexplained") else None
    if evaluation.code not in ("not_installed", "unusable", "incapable"):
        return None
    if role == "named" or (is_uncompiled and evaluation.code == "unusable" and role != "preferred"):
        return "forbidden"
    if role == "preferred" or (is_uncompiled and evaluation.candidate.backend != CPU):
        return "warned"
    return None
