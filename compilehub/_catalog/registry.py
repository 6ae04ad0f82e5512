"""The known backends: which one has each name, whether it is usable here, and loading it."""

import contextlib
import functools
import importlib
import importlib.metadata
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from packaging.requirements import Requirement

from .._errors import PLUGIN_FAULTS, CompilehubError, summarize
from .._util.device import Device, as_device
from .discovery import discover, read_bundled_toml, torch_plugins
from .manifest import ANY_DEVICE, RESERVED, Capabilities, Manifest, Target, load_target
from .manifest_reader import parse_manifest


class Backend:
    """A backend as its manifest describes it."""

    def __init__(self, name: str, manifest: Manifest, origin: str, table: Mapping[str, Any] | None = None) -> None:
        self.name = name
        self._table = table  # what `register` was given, for a child process to register too
        self._text: str | None = None  # that of its manifest's file
        self._manifest = manifest
        self._origin = origin
        self._compiler: Callable[..., Any] | None = None
        self._load_error: BaseException | None = None

    def __repr__(self) -> str:
        return f"<Backend {self.name!r} from {self._origin}>"

    @property
    def devices(self) -> Mapping[str, int]:
        """The priority on each platform."""
        return self._manifest.devices

    @property
    def capabilities(self) -> Capabilities:
        """The kinds of graph that it declares it can compile."""
        return self._manifest.capabilities

    def why_unusable(self, device: Any = None) -> str | None:
        """The reason that it cannot run on `device` (by default: on any of its devices), or None.

        This imports the backend's probe, if it declares one and its requirements are met.
        """
        if self._why_absent:
            return self._why_absent
        if device is None:
            reasons = [self._probe(Device(platform)) for platform in self.devices]
            if not all(reasons):
                return None
            distinct_reasons = dict.fromkeys(map(str, reasons))
            return "; ".join(distinct_reasons)
        device = as_device(device)
        if not self._manifest.accepts(device):
            return f"it accepts only {', '.join(self.devices)}, not {device}"
        return self._probe(device)

    @functools.cached_property
    def _why_absent(self) -> str | None:
        """The reason that it is broken or not installed, or None. This imports nothing."""
        if self._manifest.fault:
            return self._manifest.fault
        return _why_missing(self._manifest.requires, self._manifest.install)

    def _why_variant_absent(self, name: str | None) -> str | None:
        """The reason that a variant's own requirements are not met, or None."""
        variant = self._manifest.variants[name] if name else {}
        return _why_missing(variant.get("requires", ()), variant.get("install", ""))

    def _with_hint(self, reason: str) -> str:
        """`reason`, followed by the manifest's advice on installing the backend."""
        return f"{reason}: {self._manifest.install}" if self._manifest.install else reason

    def _probe(self, device: Device, probe: Target | None = None) -> str | None:
        """Ask `probe`, or else the manifest's own, why the backend cannot run on `device`. None means that it can."""
        probe = probe or self._manifest.probe
        if probe is None:
            return None
        try:
            reason = self._resolve(probe)(device)
        except PLUGIN_FAULTS as error:
            return self._with_hint(f"its probe raised {summarize(error)}")
        if reason is True:
            return "its probe returned True, and must return None where it is usable, or else the reason"
        return str(reason) if reason else None

    def _resolve(self, target: Target) -> Any:
        """Import a function that the manifest names."""
        self._set_env_defaults()
        return load_target(target)

    def _set_env_defaults(self) -> None:
        for variable, value in self._manifest.env.items():
            os.environ.setdefault(variable, value)

    def _import_modules(self) -> None:
        """Import the modules that the manifest lists under `imports`."""
        self._set_env_defaults()
        for module in self._manifest.imports:
            importlib.import_module(module)

    def _load(self, look_up_in_torch: Callable[[str], Callable[..., Any]]) -> Callable[..., Any]:
        """Import the compile function, once. A failed import is not repeated: it may have left half a package."""
        if self._compiler is None and self._load_error is None:
            try:
                self._import_modules()
                if self._manifest.compile is None:
                    self._compiler = look_up_in_torch(str(self._manifest.dynamo_backend))
                else:
                    self._compiler = load_target(self._manifest.compile)
            except PLUGIN_FAULTS as error:
                self._load_error = error
        if self._load_error is not None:
            reason = self._with_hint(f"loading it raised {summarize(self._load_error)}")
            raise CompilehubError(reason) from self._load_error
        assert self._compiler is not None
        return self._compiler


_registered: dict[str, Backend] = {}


def register(name: str, manifest: Mapping[str, Any]) -> None:
    """Add a backend for this process, in place of any other of that name.

    `manifest` has the keys of a manifest file. Where those name a function, it may hold the function itself.
    """
    if not isinstance(name, str) or not name.strip():
        raise CompilehubError(f"a backend's name must be a non-empty string, not {name!r}")
    if name in RESERVED:
        raise CompilehubError(f"the name {name!r} is reserved; choose another")
    try:
        _registered[name] = Backend(name, parse_manifest(manifest), "compilehub.register", dict(manifest))
    except CompilehubError as error:
        raise CompilehubError(f"backend {name!r}: {error}") from None


@contextlib.contextmanager
def registrations_undone() -> Iterator[None]:
    """A context after which the registered backends are those of before."""
    before = dict(_registered)
    try:
        yield
    finally:
        _registered.clear()
        _registered.update(before)


def list_backends() -> list[Backend]:
    """Every backend by name, the broken ones included. Imports none of them."""
    return sorted([*backends().values(), *_installed().rejected], key=lambda backend: backend.name)


def backends() -> dict[str, Backend]:
    """The backends by name. A registered one replaces an installed one."""
    return {**_installed().by_name, **_registered}


def backend_named(name: str) -> Backend:
    """The backend of this name, with or without a manifest."""
    return backends().get(name) or undeclared(name)


def torch_only_backends() -> list[Backend]:
    """The installed backends that are registered with torch, and have no manifest. Imports none of them."""
    found = []
    for name, origin in sorted(torch_plugins().items()):
        if name not in backends() and name not in RESERVED:
            backend = undeclared(name)
            backend._origin = origin
            found.append(backend)
    return found


def undeclared(name: str, compiler: Callable[..., Any] | None = None) -> Backend:
    """A backend with no manifest, which accepts any graph: a callable, or a name that only torch knows."""
    if compiler:
        return Backend(name, Manifest({ANY_DEVICE: 0}, compile=compiler), "the caller")
    return Backend(name, Manifest({ANY_DEVICE: 0}, dynamo_backend=name), "torch")


@functools.cache
def defaults() -> Mapping[str, Any]:
    """The vendor facts that belong to no one manifest."""
    return MappingProxyType(read_bundled_toml("_defaults.toml"))


class _Installed(NamedTuple):
    """The backends that come from entry points."""

    by_name: dict[str, Backend]
    rejected: list[Backend]  # broken plugins that did not get their name


@functools.cache
def _installed() -> _Installed:
    """Discover the plugins, and decide which one gets each name."""
    by_name: dict[str, Backend] = {}
    third_party: dict[str, list[Backend]] = defaultdict(list)
    for plugin in sorted(discover(), key=lambda plugin: plugin.origin):
        backend = Backend(plugin.name, plugin.manifest, plugin.origin)
        backend._text = plugin.text
        if plugin.bundled:
            by_name[plugin.name] = backend
        else:
            third_party[plugin.name].append(backend)

    rejected = []
    for name, claimants in third_party.items():
        conflict = _name_conflict(name, claimants)
        if conflict:
            claimants = [Backend(name, Manifest(fault=conflict), backend._origin) for backend in claimants]
        is_broken = bool(claimants[0]._manifest.fault)
        # A broken plugin costs only itself, so it does not displace a bundled backend.
        if name in RESERVED or (is_broken and name in by_name):
            rejected += claimants
        else:
            by_name[name] = claimants[0]
            rejected += claimants[1:]
    return _Installed(by_name, rejected)


def _name_conflict(name: str, claimants: list[Backend]) -> str | None:
    """The reason that none of these plugins may use the name, or None."""
    if name in RESERVED:
        return f"the name {name!r} is reserved; the plugin must choose another"
    if len(claimants) > 1:
        origins = " and ".join(backend._origin for backend in claimants)
        return f"the name {name!r} is a duplicate, claimed by {origins}; uninstall all but one"
    return None


def installed_version(distribution: str) -> str | None:
    """The version of a distribution, or of one that stands for it. None where neither is installed."""
    for name in (distribution, *defaults()["equivalents"].get(distribution, ())):
        with contextlib.suppress(*PLUGIN_FAULTS):
            return importlib.metadata.version(name)
    return None


def installed_versions(requirements: Iterable[str]) -> dict[str, str | None]:
    """The installed version of each distribution that these requirements name."""
    names = [Requirement(line).name for line in requirements]
    return {name: installed_version(name) for name in names}


def _why_missing(requirements: Iterable[str], hint: str) -> str | None:
    """Say which requirements are unmet, followed by the install `hint`. None if all are met."""
    reasons = [_why_unmet(Requirement(line)) for line in requirements]
    unmet = " and ".join(reason for reason in reasons if reason)
    if not unmet:
        return None
    return f"it needs {unmet}: {hint}" if hint else f"it needs {unmet}"


def _why_unmet(requirement: Requirement) -> str | None:
    try:
        if requirement.marker and not requirement.marker.evaluate():
            return None
        version = installed_version(requirement.name)
        if version is None:
            return f"{requirement.name}{requirement.specifier}, which is not installed"
        if not requirement.specifier or requirement.specifier.contains(version, prereleases=True):
            return None
        return f"{requirement.name}{requirement.specifier}, but {version} is installed"
    except PLUGIN_FAULTS as error:
        return f"{requirement}, which cannot be checked ({summarize(error)})"
