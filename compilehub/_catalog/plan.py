"""The plan: which backends to try on a graph, in order. A pure function, free of torch and of plugins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from .._errors import unknown
from .manifest import CPU, EAGER, FASTEST, Capabilities, Manifest

# How much a candidate is wanted, which decides whether passing it over is a fallback.
Role = Literal["named", "preferred", "default", "optional"]
Declined = tuple[Literal["not_installed", "unusable", "disabled", "incapable"], str]  # a code and a reason


@dataclass(frozen=True)
class Facts:
    """What a graph asks of a backend."""

    platform: str
    dtypes: frozenset[str] = frozenset()
    needs_grad: bool = False
    dynamic: bool = False
    mutates: bool = False
    random: bool = False
    opaque: bool = False
    collectives: bool = False
    sharded: bool = False
    several_devices: bool = False
    has_weights: bool = False
    exported: bool = False  # it is a whole call, for `tune`

    @property
    def repeatable(self) -> bool:
        """Whether it may run an extra time, on copies of what it mutates."""
        return not (self.opaque or self.collectives)

    @property
    def restartable(self) -> bool:
        """Whether eager may take a call over from the start, after a backend has declined a piece of it."""
        return self.repeatable and not (self.needs_grad or self.random)

    @property
    def movable(self) -> bool:
        """Whether it may be moved to the CPU."""
        return not (self.platform == CPU or self.exported or self.collectives or self.sharded or self.several_devices)


@dataclass(frozen=True)
class Policy:
    """The caller's arguments and the settings, as they bear on one platform."""

    named: tuple[str, ...] | None = None
    preferred: tuple[str, ...] = ()
    disabled: frozenset[str] = frozenset()
    frozen: bool = False
    last_resorts: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Candidate:
    """One way to serve a graph: a backend, eager or the CPU route, perhaps in a variant or with baked weights."""

    backend: str
    variant: str | None = None
    baked: bool = field(default=False, compare=False)
    role: Role = field(default="default", compare=False)
    declined: Declined | None = field(default=None, compare=False)  # why its manifest or the settings rule it out
    precision: str | None = field(default=None, compare=False)  # of a variant that is less precise on purpose

    @property
    def is_last_resort(self) -> bool:
        return self.backend in (EAGER, CPU)


@dataclass(frozen=True)
class Plan:
    """A graph's candidates in order, with those that would have had a turn but are declined."""

    candidates: tuple[Candidate, ...]
    measure: bool = False  # a search is to reorder them
    unsearchable: bool = False  # one was asked for, but the graph may not be run an extra time

    @property
    def viable(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if not candidate.declined]


def make_plan(facts: Facts, manifests: Mapping[str, Manifest], policy: Policy) -> Plan:
    """The plan for a graph: the named backends, or else the preferred and then by priority, and the last resorts."""
    wants_fastest = FASTEST in (policy.preferred if policy.named is None else policy.named)
    measure = wants_fastest and facts.repeatable
    names = _names_in_order(facts, manifests, policy, measure)
    candidates = tuple(_candidate(name, facts, manifests, policy) for name in names)
    return Plan(_ending_in_last_resort(candidates, measure), measure, unsearchable=wants_fastest and not measure)


def _names_in_order(facts: Facts, manifests: Mapping[str, Manifest], policy: Policy, measure: bool) -> list[str]:
    platform = facts.platform
    priorities = {
        name: manifest.devices[platform]
        for name, manifest in manifests.items()
        if platform in manifest.devices and (manifest.export or not facts.exported)
    }
    ranked = sorted(priorities, key=lambda name: (-priorities[name], name))
    usual = [*policy.preferred, *(name for name in ranked if priorities[name] > 0)]
    if measure:
        usual += [name for name in ranked if manifests[name].measure]

    # For a graph that is on the CPU already, "cpu" comes to the CPU's own plan.
    stands_for_usual = (FASTEST, CPU) if platform == CPU else (FASTEST,)
    order: list[str] = []
    for name in usual if policy.named is None else policy.named:
        order += usual if name in stands_for_usual else [name]
    if platform == CPU or facts.exported:
        order.append(EAGER)
    else:
        order += policy.last_resorts.get(platform, (EAGER, CPU))
    return [name for name in dict.fromkeys(order) if name not in stands_for_usual]


def _candidate(name: str, facts: Facts, manifests: Mapping[str, Manifest], policy: Policy) -> Candidate:
    manifest = manifests.get(name, Manifest())
    role: Role = "default"
    if name in (policy.named or ()):
        role = "named"
    elif name in policy.preferred:
        role = "preferred"
    elif manifest.devices.get(facts.platform) == 0:
        role = "optional"
    baked = policy.frozen and manifest.weights != "inputs" and facts.has_weights and not facts.needs_grad
    return Candidate(name, None, baked, role, _why_declined(name, facts, manifests, policy))


def _ending_in_last_resort(candidates: tuple[Candidate, ...], measure: bool) -> tuple[Candidate, ...]:
    """The candidates, with each compiler that comes after the last resort declined. A search has those before it."""
    end = max(index for index, each in enumerate(candidates) if each.is_last_resort and not each.declined)
    after = candidates[end + 1 :]
    if measure:
        return (*candidates[:end], *after, candidates[end])
    unreachable: Declined = "incapable", f"it comes after {candidates[end].backend!r}, which ends the plan"
    return (*candidates[: end + 1], *(replace(each, declined=each.declined or unreachable) for each in after))


def _why_declined(name: str, facts: Facts, manifests: Mapping[str, Manifest], policy: Policy) -> Declined | None:
    if name == CPU and not facts.movable:
        return "incapable", "a tuned model, or a graph that spans several devices, is never moved"
    if name in (EAGER, CPU):
        return None
    manifest = manifests.get(name)
    if manifest is None:
        return "not_installed", unknown("backend", name, manifests)
    if manifest.fault:
        return "unusable", manifest.fault
    if name in policy.disabled and name not in (policy.named or ()):
        return "disabled", "the settings disable it"
    reason = _why_incapable(facts, manifest, policy)
    return ("incapable", reason) if reason else None


def _why_incapable(facts: Facts, manifest: Manifest, policy: Policy) -> str | None:
    if facts.exported and not manifest.export:
        return "its manifest has no [export] table"
    if not manifest.accepts(facts.platform):
        return f"the graph is on {facts.platform} and it accepts only {', '.join(manifest.devices)}"
    can = _capabilities_for_whole(facts, manifest)
    if facts.needs_grad and not can.training:
        return "the graph needs gradients and it has training = false, or only [export] (use torch.no_grad())"
    if facts.mutates and not can.mutation:
        return "the graph mutates its inputs and it declares mutation = false"
    if facts.collectives and not can.collectives:
        return "the graph has collectives and it declares collectives = false"
    if facts.random and not can.random:
        return "the graph draws random numbers and it declares random = false"
    if facts.opaque and not can.custom_ops:
        return "the graph has custom ops and it declares custom_ops = false"
    if facts.sharded and not manifest.spmd:
        return "the graph is sharded and it does not declare SPMD"
    if can.dtypes is not None and not facts.dtypes.issubset(can.dtypes):
        foreign = sorted(facts.dtypes.difference(can.dtypes))
        return f"the graph uses {', '.join(foreign)} and its dtypes are {', '.join(can.dtypes)}"
    if manifest.weights == "baked" and (facts.needs_grad or not policy.frozen):
        return "it bakes weights in, which takes frozen=True and a graph without gradients"
    if facts.exported and facts.dynamic and not can.dynamic_shapes:
        return "the export is for sizes that vary, and it declares dynamic_shapes = false"
    return None


def _capabilities_for_whole(facts: Facts, manifest: Manifest) -> Capabilities:
    """The capabilities that the whole graph is held to. Where it is split, the others apply to each operator."""
    can = manifest.capabilities_on(facts.platform)
    if facts.exported or manifest.only_exports:
        dtypes = facts.dtypes
        if facts.exported and "bfloat16" in dtypes:  # `tune` can widen it
            dtypes |= {"float32"}
        takes_one = can.dtypes is None or not dtypes.isdisjoint(can.dtypes)
        return replace(can, mutation=True, random=True, custom_ops=True, dtypes=None if takes_one else can.dtypes)
    if manifest.operators is None:
        return can
    return replace(can, custom_ops=True) if manifest.operators.whole_first else Capabilities()
