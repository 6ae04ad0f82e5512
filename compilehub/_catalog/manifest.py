"""The record of what a backend declares about itself. Nothing here imports the backend."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import entrypoints

from .operators import Operators, Values

SCHEMA = 3
EAGER, CPU, FASTEST, HUB = RESERVED = ("eager", "cpu", "fastest", "compilehub")
ANY_DEVICE = "*"

Target = str | Callable[..., Any]  # "module:attribute", or the object itself


@dataclass(frozen=True)
class Capabilities:
    """What a backend can take. A manifest narrows; `dtypes=None` means every floating-point type."""

    training: bool = True
    dynamic_shapes: bool = True
    mutation: bool = True
    collectives: bool = True
    random: bool = True
    custom_ops: bool = True
    dtypes: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Export:
    """A manifest's `[export]` table: how the backend takes an exported program, and runs what it made of one."""

    build: Target | None = None
    convert: Target | None = None
    load: Target | None = None
    bake: Target | None = None
    build_probe: Target | None = None
    load_probe: Target | None = None
    thread_safe: bool = True
    fresh_outputs: bool = True
    alignment: int = 1
    after_fork: Literal["works", "reload", "unusable"] = "works"


@dataclass(frozen=True)
class Manifest:
    """A backend's declarations. docs/manifest.md describes each key. With a `fault`, it is unusable."""

    devices: Mapping[str, int] = field(default_factory=dict)
    summary: str = ""
    compile: Target | None = None
    dynamo_backend: str | None = None
    imports: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    install: str = ""
    probe: Target | None = None
    check_options: Target | None = None
    warmup: Target | None = None
    spmd: Mapping[str, Target] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    variants: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    weights: str = "inputs"
    measure: bool = True
    operators: Operators | None = None
    export: Export | None = None
    values: Values = field(default_factory=Values)
    capabilities: Capabilities = Capabilities()
    platform_capabilities: Mapping[str, Capabilities] = field(default_factory=dict)
    unknown_keys: tuple[str, ...] = ()
    fault: str | None = None

    @property
    def only_exports(self) -> bool:
        """Whether it has no compile function, so that the hub exports Dynamo's graphs for it too."""
        return self.export is not None and not (self.compile or self.dynamo_backend)

    def capabilities_on(self, platform: str) -> Capabilities:
        return self.platform_capabilities.get(platform, self.capabilities)

    def accepts(self, platform: str) -> bool:
        return platform in self.devices or ANY_DEVICE in self.devices


def load_target(target: Target) -> Any:
    """The object that a manifest names, imported."""
    if isinstance(target, str):
        return entrypoints.EntryPoint.from_string(target, "target").load()
    return target
