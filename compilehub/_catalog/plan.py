"""The plan: which backends to try on a graph, in order. A pure function, free of torch and of plugins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._errors import unknown
from .manifest import CPU, EAGER, FASTEST, Manifest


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

    @property
    def repeatable(self) -> bool:
        """Whether it may run an extra time, on copies of what it mutates."""
        return not (self.opaque or self.collectives)


@dataclass(frozen=True)
class Policy:
    """The caller's wishes and the settings, as they bear on one platform."""

    named: tuple[str, ...] | None = None
    preferred: tuple[str, ...] = ()
    disabled: frozenset[str] = frozenset()
    frozen: bool = False
    last_resorts: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    name: str
    declined: str | None = None  # the reason that it is left out
    variant: str | None = None


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]  # in order, with those that would have had a turn but are declined
    unconsidered: Mapping[str, str]  # every other backend, with the reason
    measure: bool = False

    @property
    def candidates(self) -> list[str]:
        return [step.name for step in self.steps if step.declined is None]


def make_plan(facts: Facts, manifests: Mapping[str, Manifest], policy: Policy) -> Plan:
    platform = facts.platform
    wishes = policy.preferred if policy.named is None else policy.named
    measure = FASTEST in wishes and facts.repeatable
    ranked = sorted(
        (name for name, manifest in manifests.items() if platform in manifest.devices),
        key=lambda name: (-manifests[name].devices[platform], name),
    )
    default_order = [*policy.preferred, *(name for name in ranked if manifests[name].devices[platform] > 0)]
    if measure:
        default_order += [name for name in ranked if manifests[name].measure]

    order: list[str] = []
    for name in default_order if policy.named is None else policy.named:
        # For a graph that is on the CPU already, "cpu" comes to the CPU's own plan.
        order += default_order if name == FASTEST or name == CPU == platform else [name]
    order += [EAGER] if platform == CPU else policy.last_resorts.get(platform, (EAGER, CPU))
    names = [name for name in dict.fromkeys(order) if name != FASTEST and not name == CPU == platform]

    steps = tuple(Step(name, _why_declined(name, facts, manifests, policy)) for name in names)
    unconsidered = {
        name: _why_declined(name, facts, manifests, policy)
        or ("others were named" if policy.named else "its priority is 0, so it must be named or preferred")
        for name in sorted(manifests.keys() - set(names))
    }
    return Plan(steps, unconsidered, measure)


def _why_declined(name: str, facts: Facts, manifests: Mapping[str, Manifest], policy: Policy) -> str | None:
    if name == EAGER:
        return None
    if name == CPU:
        if facts.collectives or facts.sharded or facts.several_devices:
            return "a graph that spans several devices is never moved"
        return None
    manifest = manifests.get(name)
    if manifest is None:
        return unknown("backend", name, manifests)
    if manifest.fault:
        return manifest.fault
    if name in policy.disabled and name not in (policy.named or ()):
        return "the settings disable it"
    if not manifest.accepts(facts.platform):
        return f"the graph is on {facts.platform} and it accepts only {', '.join(manifest.devices)}"

    can = manifest.capabilities_on(facts.platform)
    foreign = sorted(facts.dtypes - set(can.dtypes)) if can.dtypes is not None else []
    mismatches = {
        "the graph needs gradients and it declares training = false (use torch.no_grad() for inference)": (
            facts.needs_grad and not can.training
        ),
        "the graph mutates its inputs and it declares mutation = false": facts.mutates and not can.mutation,
        "the graph has collectives and it declares collectives = false": facts.collectives and not can.collectives,
        "the graph draws random numbers and it declares random = false": facts.random and not can.random,
        "the graph has custom ops and it declares custom_ops = false": facts.opaque and not can.custom_ops,
        "the graph is sharded and it does not declare SPMD": facts.sharded and not manifest.spmd,
        f"the graph uses {', '.join(foreign)} and its dtypes are {', '.join(can.dtypes or ())}": bool(foreign),
        "it bakes weights in, which takes frozen=True and a graph without gradients": (
            manifest.weights == "baked" and (facts.needs_grad or not policy.frozen)
        ),
    }
    return next((reason for reason, applies in mismatches.items() if applies), None)
