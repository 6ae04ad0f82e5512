from hypothesis import given
from hypothesis import strategies as st

from compilehub._catalog.manifest import Capabilities, Manifest
from compilehub._catalog.plan import Facts, Policy, make_plan

PLATFORMS = st.sampled_from(["cpu", "cuda", "mtia"])
NAMES = st.sampled_from("abcde")
DTYPES = st.sampled_from(["float32", "float64"])
WISHES = st.lists(NAMES | st.sampled_from(["eager", "cpu", "fastest"]), max_size=3).map(tuple)
FLAGS = ("needs_grad", "dynamic", "mutates", "random", "opaque", "collectives", "sharded", "several_devices")

facts = st.builds(
    Facts, PLATFORMS, st.frozensets(DTYPES), **{flag: st.sampled_from([False, False, True]) for flag in FLAGS}
)
capabilities = st.builds(Capabilities, *[st.booleans()] * 6, st.none() | st.lists(DTYPES).map(tuple))
devices = st.dictionaries(PLATFORMS, st.sampled_from([0, 50, 60]), min_size=1)
manifests = st.dictionaries(NAMES, st.builds(Manifest, devices, capabilities=capabilities))
policies = st.builds(
    Policy, st.none() | WISHES, WISHES, st.frozensets(NAMES), last_resorts=st.just({"mtia": ["cpu", "eager"]})
)


def viable(*arguments):
    return [candidate.backend for candidate in make_plan(*arguments).viable]


@given(facts, manifests, policies, st.randoms())
def test_the_order_of_discovery_does_not_matter(facts, manifests, policy, random):
    shuffled = dict(random.sample(list(manifests.items()), len(manifests)))
    assert repr(make_plan(facts, manifests, policy)) == repr(make_plan(facts, shuffled, policy))


@given(facts, manifests, policies)
def test_no_candidate_declared_that_it_cannot(facts, manifests, policy):
    for name in set(viable(facts, manifests, policy)) - {"eager", "cpu"}:
        can = manifests[name].capabilities
        assert facts.platform in manifests[name].devices and not facts.sharded
        assert can.training >= facts.needs_grad and can.mutation >= facts.mutates
        assert can.collectives >= facts.collectives and can.random >= facts.random and can.custom_ops >= facts.opaque
        assert can.dtypes is None or facts.dtypes <= set(can.dtypes)


@given(facts, manifests, policies)
def test_there_is_always_a_last_resort_and_whoever_is_named_has_a_turn_or_a_reason(facts, manifests, policy):
    names = viable(facts, manifests, policy)
    reasons = {c.backend: c.declined for c in make_plan(facts, manifests, policy).candidates}
    assert "eager" in names and names[-1] in ("eager", "cpu")
    for name in set(policy.named or ()) - {"fastest", "cpu"}:
        assert (name in names) != bool(reasons[name])
    is_movable = facts.platform != "cpu" and not (facts.collectives or facts.sharded or facts.several_devices)
    assert ("cpu" in names) == is_movable


def test_priority_then_name_and_never_zero():
    manifests = {name: Manifest({"cuda": rank}) for name, rank in {"b": 50, "a": 50, "c": 60, "d": 0}.items()}
    assert viable(Facts("cuda"), manifests, Policy()) == ["c", "a", "b", "eager", "cpu"]
    assert viable(Facts("cuda"), manifests, Policy(named=("d",))) == ["d", "eager", "cpu"]
