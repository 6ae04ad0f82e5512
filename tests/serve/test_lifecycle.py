"""The transitions, with no torch: any order of events, from any epoch, leaves a graph in a sound state."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from compilehub._catalog.plan import Candidate, Plan
from compilehub._records.evaluation import Evaluation
from compilehub._serve import lifecycle
from compilehub._serve.lifecycle import Built, Failed, Passed, Ranked, Released, State, WeightsChanged

ROLES = st.sampled_from(["named", "preferred", "default", "optional"])
FAULTS = st.sampled_from(["build_failed", "run_failed", "wrong", "recompile_limit"])
SKIPS = st.sampled_from(["not_installed", "unusable", "disabled", "incapable"])


class LifeOfAGraph(RuleBasedStateMachine):
    """Like a thread, each rule acts on a state that it saw some steps ago."""

    @initialize(roles=st.lists(ROLES, max_size=4), strict=st.booleans(), measure=st.booleans(), moves=st.booleans())
    def plan(self, roles, strict, measure, moves):
        backends = [Candidate(f"backend{number}", baked=True, role=role) for number, role in enumerate(roles)]
        resorts = [Candidate("eager"), *([Candidate("cpu")] if moves else [])]
        self.seen = [lifecycle.start(Plan((*backends, *resorts), measure), "cpu", State((), strict))]

    @property
    def state(self):
        return self.seen[-1]

    def send(self, age, make_event):
        before, seen = self.state, self.seen[max(0, len(self.seen) - 1 - age)]
        if not seen.queue:
            return
        event = make_event(seen.head)
        self.seen.append(after := lifecycle.step(before, seen.epoch, event))
        if seen.epoch != before.epoch or before.phase in ("refused", "released"):
            assert after is before
        assert after.history[: len(before.history)] == before.history
        assert (
            after.fallbacks[: len(before.fallbacks)] == before.fallbacks and after.warned_count >= before.warned_count
        )
        if after.epoch == before.epoch:
            assert after.queue == before.queue and after.history == before.history
        else:
            assert after.current.builds == () and after.current.untried is None and after.current.passed is None
        if isinstance(event, Failed) and after is not before:
            assert after.history[-1].candidate == before.head and after.queue == before.queue[1:]

    @rule(age=st.integers(0, 3))
    def built(self, age):
        self.send(age, lambda head: Built(head.backend))

    @rule(age=st.integers(0, 3), counts=st.booleans())
    def passed(self, age, counts):
        self.send(age, lambda head: Passed(Evaluation(head, "served", "fine", build=head.backend), counts))

    @rule(age=st.integers(0, 3), code=FAULTS | SKIPS)
    def failed(self, age, code):
        self.send(age, lambda head: Failed(Evaluation(head, code, "planted", cause=RuntimeError())))

    @rule(age=st.integers(0, 3), kept=st.sampled_from([(), None]))
    def weights_changed(self, age, kept):
        self.send(age, lambda head: WeightsChanged(kept))

    @precondition(lambda self: self.state.searching)
    @rule(data=st.data())
    def ranked(self, data):
        entries = data.draw(st.permutations([each for each in self.state.queue if each.backend != "cpu"]))
        codes = ["served", *(data.draw(st.just("slower") | FAULTS) for _ in entries[1:])]
        ranking = tuple(Evaluation(entry, code, "timed") for entry, code in zip(entries, codes, strict=True))
        self.send(0, lambda head: Ranked(ranking, ranking[1:]))
        assert self.state.head == entries[0]

    @precondition(lambda self: len(self.seen) > 12)
    @rule()
    def released(self):
        self.seen.append(lifecycle.step(self.state, 0, Released()))
        assert self.state.phase == "released" and not self.state.current.builds

    @invariant()
    def builds_are_the_heads_own_and_a_last_resort_remains(self):
        if self.state.phase != "released":
            assert set(self.state.current.builds) <= {self.state.head.backend} and self.state.queue[-1].is_last_resort

    @invariant()
    def a_fault_is_told_or_refused(self):
        state = self.state
        faults = [each for each in state.history if each.outcome in ("failed", "wrong")]
        wanted = [each for each in faults if each.candidate.role != "optional"]
        assert all(each in state.fallbacks for each in wanted)
        assert state.phase == "refused" if wanted and state.strict else state.strict or not state.refusal
        assert state.strict or not any(each.cause for each in state.history)
        if state.phase == "serving" and state.head.backend != "cpu":
            assert state.warned_count == len(state.fallbacks)

    @invariant()
    def the_report_names_who_serves(self):
        fields = lifecycle.describe(self.state)
        served = [attempt.backend for attempt in fields["attempts"] if attempt.code == "served"]
        assert served == ([self.state.head.backend] if self.state.phase == "serving" else [])
        assert not served or fields["backend"] == served[0]


TestLifeOfAGraph = LifeOfAGraph.TestCase
TestLifeOfAGraph.settings = settings(max_examples=150, stateful_step_count=20)
