"""Finding the limits within which a backend is right on one overload, in few builds."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from .._conformance.limits import Limit, kept_within, limits_against
from .._fuzz.aten_calls import AtenCall
from .._fuzz.problem import Problem

TYPE_KEYS = ("tensor_dtypes", "dtypes")
_PLAIN_CAUSES = (*TYPE_KEYS, "empty", "zero_dim", "promotion")
# Of several limits that would each explain a failure, the one that is chosen comes first.
_PREFERRED_CAUSES = (*_PLAIN_CAUSES, "first_result_only", "default_arguments", "non_negative")
_CALLS_FOR_A_MODE = 3
NONE_PASSED = "no such call passed"


class Runner(Protocol):
    """The means to try calls on the backend."""

    def problem_of(self, calls: Sequence[AtenCall], gradients: bool = False, dynamic: bool = False) -> Problem | None:
        """How the backend fails on the calls as one graph, or None."""

    def is_torchs_fault(self, calls: Sequence[AtenCall], gradients: bool = False) -> bool:
        """Whether the calls fail with torch's own tracing alone."""


@dataclass
class Measurement:
    """What was found of one overload. It is JSON data.

    Attributes:
        excluded: Why it is not claimed at all.
        limits: The key, the value and the reason of each limit that it needs.
        types: By key, the types that it passed in.
        modes: For "dynamic_shapes", "training" and each kind of values that was tried: why it failed, or "".
    """

    name: str
    excluded: str = ""
    limits: list[tuple[str, Any, str]] = field(default_factory=list)
    types: dict[str, list[str]] = field(default_factory=dict)
    modes: dict[str, str] = field(default_factory=dict)


class _Group(NamedTuple):
    """Calls that are beyond the same limits, and whose values are all ordinary or all unusual."""

    beyond: frozenset[Limit]
    is_ordinary: bool
    calls: list[AtenCall]


class OperatorSweep:
    """The measuring of one overload. Calls are tried together, and those that fail in halves, the plainest first.

    Args:
        suspects: The limits that other operators have needed. Each is tried on its own first.
        has_guards: The hub can keep extreme values from this backend, so those are measured apart.
    """

    def __init__(self, name: str, runner: Runner, suspects: Collection[Limit], has_guards: bool) -> None:
        self._result = Measurement(name)
        self._runner = runner
        self._suspects = suspects
        self._has_guards = has_guards
        self._needed: dict[Limit, str] = {}
        self._passed: list[_Group] = []
        self._tried: set[int] = set()  # the ids of groups
        self._why_untested = "PyTorch has no sample of it that the manifest claims"

    def run(self, calls: Sequence[AtenCall], modes: Collection[str]) -> Measurement:
        """Measure it on the calls, and then in each of the `modes`."""
        result = self._result
        guarded = [call for call in calls if self._has_guards and call.can_be_guarded]
        groups = _grouped([call for call in calls if not (self._has_guards and call.can_be_guarded)])
        if self._suspects:
            self._examine(groups[:1])
            for limit in self._suspects:
                self._examine([group for group in self._untried(groups) if limit in group.beyond][:1])
        self._examine(groups)

        passed = [group for group in self._passed if group.beyond.isdisjoint(self._needed)]
        only_empty_passed = all(Limit("empty", False) in group.beyond for group in passed)
        if result.excluded or only_empty_passed:
            result.excluded = result.excluded or next(iter(self._needed.values()), self._why_untested)
            return result
        self._note_limits(groups, passed)
        self._measure_values([call for call in guarded if limits_against(call).isdisjoint(self._needed)])
        self._measure_modes(passed, modes)
        return result

    def _untried(self, groups: Sequence[_Group]) -> list[_Group]:
        """The groups that have not been tried, and that no limit found so far rules out."""
        return [group for group in groups if id(group) not in self._tried and group.beyond.isdisjoint(self._needed)]

    def _examine(self, groups: Sequence[_Group]) -> None:
        """Try the groups as one graph, and bisect them if that fails."""
        groups = self._untried(groups)
        if not groups or self._result.excluded:
            return
        calls = [call for group in groups for call in group.calls]
        problem = self._runner.problem_of(calls)
        if problem and problem.code != "no_operators" and len(groups) > 1:
            self._examine(groups[: len(groups) // 2])
            self._examine(groups[len(groups) // 2 :])
            return
        self._tried.update(map(id, groups))
        if problem is None:
            self._passed += groups
        elif problem.backend_never_ran or self._runner.is_torchs_fault(calls):
            self._why_untested = "it is never handed this one" if problem.code == "no_operators" else problem.reason
        else:
            self._explain(groups[0], problem)

    def _explain(self, group: _Group, problem: Problem) -> None:
        """Find the limit that keeps a failing group away, or else exclude the operator."""
        if not self._passed and problem.code != "build_failed":
            self._result.excluded = describe(problem)  # where its plainest calls are wrong, others pass by luck
            return
        right_calls = Counter(limit for each in self._passed for limit in each.beyond)
        choices = group.beyond
        if not group.is_ordinary and all(right_calls[limit] for limit in choices):
            # Its values are the cause. No limit tells those apart, unless their whole type goes.
            choices = frozenset(limit for limit in choices if limit.key == "dtypes" and limit.value != "float32")

        def likeliest_first(limit: Limit) -> tuple[Any, ...]:
            place = _PREFERRED_CAUSES.index(limit.key) if limit.key in _PREFERRED_CAUSES else len(_PREFERRED_CAUSES)
            rank = -limit.value if limit.key == "largest_rank" else 0
            return right_calls[limit], limit not in self._suspects, place, rank, str(limit)

        cause = self._find_cause(group, sorted(choices, key=likeliest_first), right_calls)
        if cause:
            self._needed[cause] = describe(problem)
        else:
            self._result.excluded = describe(problem)

    def _find_cause(self, group: _Group, choices: Sequence[Limit], right_calls: Counter[Limit]) -> Limit | None:
        """The first limit within which the same calls pass. Where that cannot be tried, the likeliest."""
        untried = []
        for limit in choices:
            is_new = not right_calls[limit]
            if is_new and (limit.key in _PLAIN_CAUSES or limit in self._suspects):
                return limit
            within = [kept_within(call, limit) for call in group.calls]
            if None in within:
                if is_new or (limit.key in _PLAIN_CAUSES and limit.value != "float32"):
                    untried.append(limit)
            elif self._runner.problem_of([call for call in within if call]) is None:
                return limit
        return next(iter(untried), None)

    def _note_limits(self, groups: Sequence[_Group], passed: Sequence[_Group]) -> None:
        """Record the limits that failures called for, and each limit beyond which no call has passed."""
        exceeded = {limit for group in passed for limit in group.beyond}
        unproven = {limit for group in groups for limit in group.beyond} - exceeded
        for limit in sorted(unproven.difference(self._needed), key=str):
            if Limit("default_arguments", limit.value) not in self._needed:
                self._needed[limit] = NONE_PASSED
        self._result.limits = [(limit.key, limit.value, reason) for limit, reason in self._needed.items()]
        self._result.types = {key: sorted(each.value for each in exceeded if each.key == key) for key in TYPE_KEYS}

    def _measure_values(self, calls: Sequence[AtenCall]) -> None:
        for kind in dict.fromkeys(call.values for call in calls):
            alike = [call for call in calls if call.values == kind]
            self._try_mode(kind, alike)

    def _measure_modes(self, passed: Sequence[_Group], modes: Collection[str]) -> None:
        ordinary = [call for group in passed for call in group.calls[:1] if call.values == "ordinary"]
        largest_first = sorted(ordinary, key=_count_sizes_above_one, reverse=True)
        calls = [*ordinary[:1], *largest_first[: _CALLS_FOR_A_MODE - 1]]
        if "dynamic_shapes" in modes and calls:
            self._try_mode("dynamic_shapes", calls)
        if "training" in modes and calls:
            self._try_mode("training", calls)

    def _try_mode(self, mode: str, calls: Sequence[AtenCall]) -> None:
        gradients = mode == "training"
        problem = self._runner.problem_of(calls, gradients, dynamic=mode == "dynamic_shapes")
        if problem is None:
            self._result.modes[mode] = ""
        elif not (problem.backend_never_ran or self._runner.is_torchs_fault(calls, gradients)):
            self._result.modes[mode] = describe(problem)


def describe(problem: Problem) -> str:
    """A failure as the reason in a manifest's comment."""
    return f"wrong: {problem.reason}" if problem.code == "wrong" else problem.reason


def _count_sizes_above_one(call: AtenCall) -> int:
    return sum(size > 1 for tensor in call.tensors for size in tensor.shape)


def _grouped(calls: Sequence[AtenCall]) -> list[_Group]:
    by_limits = defaultdict(list)
    for call in calls:
        by_limits[limits_against(call), call.values == "ordinary"].append(call)
    groups = [_Group(*key, alike) for key, alike in by_limits.items()]
    return sorted(groups, key=_how_unusual)


def _how_unusual(group: _Group) -> tuple[Any, ...]:
    is_degenerate = not group.beyond.isdisjoint({Limit("empty", False), Limit("zero_dim", False)})
    has_other_type = Limit("dtypes", "float32") not in group.beyond
    return not group.is_ordinary, is_degenerate, has_other_type, len(group.beyond)
