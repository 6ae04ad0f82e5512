"""The known backends: who holds each name, whether it is usable here, and loading it."""

import contextlib
import functools
import importlib
import importlib.metadata
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any

from packaging.requirements import Requirement

from .._errors import PLUGIN_FAULTS, CompilehubError, summarize
from .._util.device import Device, as_device
from .._util.files import parse_toml
from .discovery import BUNDLED_PACKAGE, discover, read_package_file
from .manifest import ANY_DEVICE, RESERVED, Capabilities, Manifest, Target, load_target, parse_manifest


class Backend:
    """A backend as its manifest describes it."""

    def __init__(self, name: str, manifest: Manifest, origin: str, table: Mapping[str, Any] | None = None) -> None:
        self.name = name
        self._table = table  # what `register` was given, for a child process to register too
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
        """What it declares that it can take."""
        return self._manifest.capabilities

    def why_unusable(self, device: Any = None) -> str | None:
        """The reason that it cannot run on `device` (by default: on any of its devices), or None.

        This imports the backend's probe, if it declares one and its requirements are met.
        """
        if reason := self._why_absent:
            return reason
        if device is None:
            reasons = [self._probe(Device(platform)) for platform in self.devices]
            return "; ".join(dict.fromkeys(filter(None, reasons))) if all(reasons) else None
        device = as_device(device)
        if not self._manifest.accepts(device):
            return f"it accepts only {', '.join(self.devices)}, not {device}"
        return self._probe(device)

    @functools.cached_property
    def _why_absent(self) -> str | None:
        """What the manifest and the installed metadata alone tell."""
        if self._manifest.fault:
            return self._manifest.fault
        return _why_missing(self._manifest.requires, self._manifest.install)

    def _why_variant_absent(self, name: str | None) -> str | None:
        variant = self._manifest.variants[name] if name else {}
        return _why_missing(variant.get("requires", ()), variant.get("install", ""))

    def _with_hint(self, reason: str) -> str:
        return f"{reason}: {self._manifest.install}" if self._manifest.install else reason

    def _probe(self, device: Device) -> str | None:
        if self._manifest.probe is None:
            return None
        try:
            reason = self._resolve(self._manifest.probe)(device)
        except PLUGIN_FAULTS as error:
            return self._with_hint(f"its probe raised {summarize(error)}")
        if reason is True:
            return "its probe returned True, and must return None where it is usable, or else the reason"
        return str(reason) if reason else None

    def _resolve(self, target: Target) -> Any:
        self._set_env_defaults()
        return load_target(target)

    def _set_env_defaults(self) -> None:
        for variable, value in self._manifest.env.items():
            os.environ.setdefault(variable, value)

    def _load(self, look_up_in_torch: Callable[[str], Callable[..., Any]]) -> Callable[..., Any]:
        """The compile function. A failed import is not repeated: it may have left half a package behind."""
        if self._compiler is None and self._load_error is None:
            manifest = self._manifest
            try:
                self._set_env_defaults()
                for module in manifest.imports:
                    importlib.import_module(module)
                if manifest.compile is None:
                    self._compiler = look_up_in_torch(str(manifest.dynamo_backend))
                else:
                    self._compiler = load_target(manifest.compile)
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


def list_backends() -> list[Backend]:
    """Every backend by name, the broken ones included. Imports none of them."""
    return sorted([*backends().values(), *_installed()[1]], key=lambda backend: backend.name)


def backends() -> dict[str, Backend]:
    """The backend that holds each name."""
    return {**_installed()[0], **_registered}


def undeclared(name: str, compiler: Callable[..., Any] | None = None) -> Backend:
    """A callable, or a name that only torch knows. With no manifest to narrow it, it takes anything."""
    manifest = Manifest({ANY_DEVICE: 0}, compile=compiler, dynamo_backend=None if compiler else name)
    return Backend(name, manifest, "the caller" if compiler else "torch")


@functools.cache
def defaults() -> Mapping[str, Any]:
    """The vendor facts that belong to no one manifest."""
    return MappingProxyType(parse_toml(*read_package_file(BUNDLED_PACKAGE, "_defaults.toml")))


@functools.cache
def _installed() -> tuple[dict[str, Backend], list[Backend]]:
    """The holder of each name, and the broken plugins that hold none."""
    bundled: dict[str, Backend] = {}
    claims: dict[str, list[Backend]] = defaultdict(list)
    for plugin in sorted(discover(), key=lambda plugin: plugin.origin):
        backend = Backend(plugin.name, plugin.manifest, plugin.origin)
        if plugin.bundled:
            bundled[plugin.name] = backend
        else:
            claims[plugin.name].append(backend)

    holders, rejected = dict(bundled), []
    for name, claimants in claims.items():
        if name in RESERVED or len(claimants) > 1:
            origins = " and ".join(backend._origin for backend in claimants)
            fault = f"the name {name!r} is " + (
                "reserved; the plugin must choose another"
                if name in RESERVED
                else f"a duplicate, claimed by {origins}; uninstall all but one"
            )
            claimants = [Backend(name, Manifest(fault=fault), backend._origin) for backend in claimants]
        # A broken plugin costs only itself, so it does not displace a bundled backend.
        if name not in RESERVED and not (name in bundled and claimants[0]._manifest.fault):
            holders[name] = claimants.pop(0)
        rejected += claimants
    return holders, rejected


def installed_version(distribution: str) -> str | None:
    """The version of a distribution, or of one that stands for it. None where neither is installed."""
    for name in (distribution, *defaults()["equivalents"].get(distribution, ())):
        with contextlib.suppress(*PLUGIN_FAULTS):
            return importlib.metadata.version(name)
    return None


def _why_missing(requirements: Iterable[str], hint: str) -> str | None:
    unmet = [reason for line in requirements if (reason := _why_unmet(Requirement(line)))]
    return f"it needs {' and '.join(unmet)}{': ' if hint else ''}{hint}" if unmet else None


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
