"""The search, on a scripted clock, so that who wins never depends on the machine."""

import gc
import json
import shutil
import weakref

import pytest
import torch
from helpers import TESTS, backend, cli, codes, fail, falls_back, gate, mlp, off_by_one, outcomes, served
from hypothesis import given
from hypothesis import strategies as st

import compilehub
from compilehub._catalog import registry
from compilehub._search import store, timing


@pytest.fixture(autouse=True)
def scripted_clock(monkeypatch):
    """Only the test's backends take part. A turn takes what its backend declares, and eager's takes 5."""
    monkeypatch.setattr(registry, "_installed", lambda: registry._Installed({}, []))

    def time_turn(call, device_type):
        COST[0] = 5.0
        call()
        return COST[0]

    monkeypatch.setattr(timing, "time_turn", time_turn)


COST = [0.0]


def costing(name, cost, around=None, priority=0, **manifest):
    def timed(run, *args):
        COST[0] = cost
        return around(run, *args) if around else run(*args)

    return backend(name, timed, devices={"cpu": priority}, **manifest)


def fastest(model=gate, x=None, **keywords):
    torch.compiler.reset()  # as in a new process
    compiled, x = compilehub.compile(model, backend="fastest", **keywords), torch.randn(3, 4) if x is None else x
    torch.testing.assert_close(compiled(x), model(x))
    return compiled


def test_the_fastest_serves_and_each_time_is_reported():
    costing("usual", 3, priority=50), costing("quick", 1), costing("unmeasured", 0.1, measure=False)
    backend("broken", compile=fail)
    (graph,) = compilehub.report(fastest(strict=True)).graphs
    assert graph.backend == "quick" and graph.verified
    found = {attempt.backend: (attempt.outcome, attempt.seconds) for attempt in graph.attempts}
    assert found == {"quick": ("served", 1), "usual": ("slower", 3), "eager": ("slower", 5), "broken": ("failed", None)}


@pytest.mark.parametrize(("usual", "other", "winner"), [(1.02, 1, "usual"), (1.2, 1, "other"), (9, 8, "eager")])
def test_within_noise_the_preferred_wins(usual, other, winner):
    costing("usual", usual, priority=50), costing("other", other)
    assert served(fastest()) == [winner]


def test_a_few_disturbed_turns_decide_nothing_and_a_clear_loser_is_soon_left_out():
    def disturbed(run, *args):
        COST[0] = next(costs, 1)
        return run(*args)

    costs = iter([1, 1.3, 1.3, 1.3])  # the trial, and then the first turns
    costing("usual", 1.1, priority=50), costing("quick", 1, disturbed)
    slow = costing("slow", 3)
    assert served(fastest()) == ["quick"] and slow.runs < 10


def test_variants_are_measured():
    def build(graph, inputs, options=None):
        return lambda *args: (COST.__setitem__(0, 1 if options else 3), graph(*args))[1]

    backend(
        "acme", compile=build, variants={"tuned": {"options": {"level": 3}}, "gpu": {"mode": "x", "devices": ["cuda"]}}
    )
    for _ in range(2):
        compiled = fastest()
        assert sorted(outcomes(compiled)) == [("acme", "served"), ("acme", "slower"), ("eager", "slower")]
        assert "variant 'tuned'" in compilehub.report(compiled).graphs[0].attempts[-1].reason


def damaging(from_call):
    calls = iter(range(1, 1000))

    def around(run, *args):
        outputs = run(*args)
        if next(calls) >= from_call:
            for arg in args:
                arg.data.mul_(2)
        return outputs

    return around


def in_bfloat16(run, *args):
    return [value.float() for value in run(*(arg.bfloat16() for arg in args))]


@pytest.mark.parametrize("around", [off_by_one, in_bfloat16, damaging(1), damaging(3)])
@torch.no_grad()
def test_a_wrong_or_damaging_candidate_never_wins_or_harms(around):
    costing("cheat", 0.1, around), costing("honest", 2)
    model, x = mlp(), torch.randn(3, 4)
    before = [tensor.clone() for tensor in (x, *model.parameters())]
    with falls_back("'cheat' is wrong"):
        compiled = fastest(model, x)
    torch.testing.assert_close([x, *model.parameters()], before, rtol=0, atol=0)
    assert served(compiled) == ["honest"]


def test_training_is_timed_with_its_backward_and_leaves_no_gradient():
    backwards = []

    def counting(run, *args):
        outputs = run(*args)
        outputs[0].register_hook(backwards.append)
        return outputs

    costing("trains", 1, counting), costing("infers", 0.1, capabilities={"training": False})
    model = mlp()
    assert served(fastest(model)) == ["trains"]
    assert len(backwards) > 3 and all(weight.grad is None for weight in model.parameters())


def test_a_mutating_graph_is_changed_once():
    costing("acme", 1)
    x, compiled = torch.zeros(3), compilehub.compile(lambda x: x.add_(1) * 2, backend="fastest")
    assert compiled(x).tolist() == [2] * 3 and x.tolist() == [1] * 3 and served(compiled) == ["acme"]


def test_losers_are_freed_and_the_runner_up_takes_over():
    class Loser:
        def __init__(self, graph, inputs):
            self.graph = graph
            built.append(weakref.ref(self))

        def __call__(self, *args):
            COST[0] = 2
            return self.graph(*args)

    built, broken = [], []
    backend("loser", compile=Loser), costing("winner", 1, lambda run, *args: fail() if broken else run(*args))
    compiled = fastest()
    gc.collect()
    assert served(compiled) == ["winner"] and built[0]() is None
    broken.append(True)
    with falls_back():
        compiled(torch.randn(3, 4))
    assert served(compiled) == ["loser"]


def test_the_budget_says_what_it_left_untried(monkeypatch):
    costing("usual", 3, priority=50)
    quick = costing("quick", 1)
    monkeypatch.setenv("COMPILEHUB_SEARCH_SECONDS", "0")
    compiled = fastest()
    assert served(compiled) == ["usual"] and quick.builds == 0 and "left untried" in str(compilehub.report(compiled))
    monkeypatch.setenv("COMPILEHUB_SEARCH_SECONDS", "100")
    assert served(fastest()) == ["quick"]


def test_varying_shapes_do_not_search_again():
    loser, _ = costing("loser", 2), costing("winner", 1)
    compiled = compilehub.compile(gate, backend="fastest")
    for shape in ((2, 5), (2, 6), (3, 7), (1, 8), (4, 1), (9, 9)):
        compiled(torch.randn(shape))
    assert loser.builds == 2 and set(served(compiled)) == {"winner"}


def test_a_stored_decision_builds_only_the_winner_until_the_key_changes():
    loser, winner = costing("loser", 2), costing("winner", 1)
    fastest(), fastest()
    assert (loser.builds, winner.builds) == (1, 2)
    fastest(x=torch.randn(5, 4)), fastest(x=torch.randn(3, 4).double())
    assert loser.builds == 3
    costing("newcomer", 0.5)
    assert served(fastest()) == ["newcomer"]
    assert len(json.loads(cli("cache", "--json").out)) == 4 and "newcomer" in cli("cache").out
    cli("cache", "clear")
    assert json.loads(cli("cache", "list", "--json").out) == []


@pytest.mark.parametrize("damage", [b"", b'{"format": 1, "key"', b"[]", b'{"format": 99}', b"\x80\x04pickle"])
def test_a_corrupt_decision_costs_a_warning(damage):
    costing("winner", 1)
    fastest()
    (path,) = store.files()
    path.write_bytes(damage)
    assert path.name in cli("cache").out
    with pytest.warns(UserWarning, match="is ignored"):
        assert served(fastest()) == ["winner"]
    assert store.read(path)["standings"][0]["backend"] == "winner"


def test_an_unwritable_or_full_cache_costs_a_warning(monkeypatch, tmp_path):
    def full(*args, **kwargs):
        raise OSError(28, "No space left on device")

    costing("winner", 1)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="No space left"):
        patch.setattr(store.Path, "write_text", full)
        assert served(fastest()) == ["winner"]
    (tmp_path / "file").touch()
    monkeypatch.setenv("COMPILEHUB_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with pytest.warns(UserWarning, match="COMPILEHUB_CACHE_DIR"):
        assert served(fastest()) == ["winner"]


def test_a_decision_in_format_1_opens_whole():
    shutil.copytree(TESTS / "data" / "decisions", store.folder())
    (path,) = store.files()
    stored, (row,) = json.loads(path.read_text()), json.loads(cli("cache", "--json").out)
    assert stored.pop("format") == 1 and {key: row[key] for key in stored} == stored


@given(
    field=st.sampled_from(["key", "standings", "created", "exhausted_budget", "frame"]),
    value=st.from_type(dict[str, int] | list[int] | str | float | None),
)
def test_any_stored_file_is_listed_without_a_crash(field, value):
    shutil.copytree(TESTS / "data" / "decisions", store.folder(), dirs_exist_ok=True)
    (path,) = store.files()
    path.write_text(json.dumps({**json.loads(path.read_text()), field: value}))
    assert "decisions: 1\n" in cli("cache").out


def test_ctrl_c_during_a_search_leaves_it_to_the_next_call():
    def interrupted(run, *args):
        if not interrupts:
            interrupts.append(True)
            raise KeyboardInterrupt
        return run(*args)

    interrupts, x = [], torch.randn(3)
    costing("winner", 1, interrupted)
    compiled = compilehub.compile(gate, backend="fastest")
    with pytest.raises(KeyboardInterrupt):
        compiled(x)
    assert not store.files() and torch.is_grad_enabled()
    torch.testing.assert_close(compiled(x), gate(x))
    assert served(compiled) == ["winner"]


def troubled(name, cost, errors, **keywords):
    """A backend whose builds raise while `errors` holds any."""
    seen = costing(name, cost, **keywords)
    build = registry.backends()[name]._manifest.compile

    def compile_graph(graph, inputs):
        seen.attempts = getattr(seen, "attempts", 0) + 1
        if errors:
            raise errors[0]
        return build(graph, inputs)

    backend(name, compile=compile_graph, devices=dict(registry.backends()[name].devices))
    return seen


@pytest.mark.parametrize(
    "error", [OSError(28, "No space left"), torch.OutOfMemoryError("no room"), RuntimeError("g++ was killed")], ids=repr
)
def test_a_passing_fault_is_tried_again_and_the_others_are_not(error):
    errors, loser = [error], costing("loser", 4)
    troubled("quick", 1, errors, priority=50), costing("steady", 2)
    for _ in range(3):
        with falls_back("'quick' failed"):
            assert served(fastest()) == ["steady"]
    assert loser.builds == 1 and "quick" not in str(store.read(store.files()[0])["standings"])
    errors.clear()
    assert served(fastest(strict=True)) == served(fastest(strict=True)) == ["quick"] and loser.builds == 2


def test_what_a_backend_does_not_implement_is_stored():
    seen, _ = troubled("partial", 1, [NotImplementedError("no sigmoid")]), costing("steady", 2)
    for _ in range(2):
        assert ("partial", "build_failed") in codes(fastest())
    assert seen.attempts == 1


def test_a_failure_that_release_0_1_stored_is_tried_again():
    costing("quick", 1, priority=50), costing("steady", 2)
    fastest()
    record = json.loads((path := store.files()[0]).read_text())
    quick, steady, eager = ({k: v for k, v in entry.items() if k != "code"} for entry in record["standings"])
    failed = {**quick, "outcome": "failed", "reason": "InductorError: CppCompileError", "seconds": None}
    path.write_text(json.dumps({**record, "standings": [{**steady, "outcome": "served"}, eager, failed]}))
    assert served(fastest(strict=True)) == ["quick"]


@pytest.mark.parametrize(("cost", "winner"), [(1, "late"), (4, "steady")])
def test_a_backend_that_becomes_usable_is_timed_before_it_serves(cost, winner):
    reasons = ["no compiler"]
    costing("late", cost, priority=50, probe=lambda device: reasons and reasons[0]), costing("steady", 2)
    assert served(fastest()) == ["steady"]
    reasons.clear()
    assert served(compiled := fastest()) == [winner] and ("late", "served" if cost == 1 else "slower") in codes(
        compiled
    )
