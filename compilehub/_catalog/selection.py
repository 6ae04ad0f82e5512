"""Gathering the plan's inputs from the registry, the settings and the process's preferences."""

import contextlib
import functools
import importlib
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from .. import _torch
from .._errors import CompilehubError, near_matches, printable, unknown
from .._util.device import Device, as_device
from . import registry
from .manifest import ANY_DEVICE, CPU, EAGER, FASTEST, HUB, RESERVED
from .plan import Facts, Plan, Policy, make_plan
from .registry import Backend
from .settings import Settings, current_settings

BackendSpec = str | Callable[..., Any]  # a backend as the user gives it

_preferences: dict[str, tuple[BackendSpec, ...]] = {}


def preferred_backend(device: Any, *, usable: bool = True) -> str:
    """The name of the backend that is first in line on `device`.

    With `usable=False` it is told from the manifests alone, whatever is installed on this machine.
    """
    device = as_device(device)
    check_settings(current_settings())
    plan, backends, _ = select(Facts(str(device)))
    names = [candidate.backend for candidate in plan.viable]
    return next(n for n in names if n in (EAGER, CPU) or not usable or backends[n].why_unusable(device) is None)


def set_preferred_backend(device: Any, name: str | None) -> None:
    """Put a backend first in line on `device`, for future graphs. None undoes it."""
    platform = str(as_device(device))
    _warn_if_mistyped(platform, "set_preferred_backend")
    specs = parse_backends(name)
    if specs is None:
        _preferences.pop(platform, None)
        return
    for backend in filter(None, (registry.backends().get(str(spec)) for spec in specs)):
        if not backend._manifest.fault and not backend._manifest.accepts(platform):
            raise CompilehubError(f"backend {backend.name!r} accepts only {', '.join(backend.devices)}, not {platform}")
    _preferences[platform] = specs


@contextlib.contextmanager
def preferences_kept() -> Iterator[None]:
    """Undo afterwards what `set_preferred_backend` does inside."""
    before = dict(_preferences)
    try:
        yield
    finally:
        _preferences.clear()
        _preferences.update(before)


def prepare_device(device: Device) -> None:
    """Import what the device's own backends import: torch knows some devices only after that."""
    for backend in registry.backends().values():
        if device != CPU and backend.devices.get(device) and backend.why_unusable(device) is None:
            backend._set_env_defaults()
            for module in backend._manifest.imports:
                importlib.import_module(module)


def parse_backends(backend: Any) -> tuple[BackendSpec, ...] | None:
    """The `backend` argument as a tuple. An unknown name raises."""
    specs = tuple(backend) if isinstance(backend, list | tuple) else (backend,)
    if backend is None or specs == (HUB,):
        return None
    if not specs or HUB in specs or not all(isinstance(spec, str) or callable(spec) for spec in specs):
        raise CompilehubError(f"backend must be a name, a callable or a non-empty list of them, not {backend!r}")
    for spec in specs:
        if isinstance(spec, str) and not _is_known(spec):
            raise CompilehubError(unknown("backend", spec, _known_names()))
    return specs


def check_settings(settings: Settings) -> None:
    """Raise for a misspelt name. A shared file may well name a plugin that this machine lacks, so that may stand."""
    in_use = {
        "backend": settings.backend,
        "prefer": [name for names in settings.prefer.values() for name in names],
        "disable": settings.disable,
        "options": settings.options,
    }
    for key, names in in_use.items():
        for name in names:
            if not _is_known(name) and (key == "backend" or near_matches(name, _known_names(), cutoff=0.8)):
                raise CompilehubError(f"{settings.sources[key]}: {unknown('backend', name, _known_names())}")
    platforms = {platform for backend in registry.backends().values() for platform in backend.devices}
    for platform in settings.prefer.keys() - platforms:
        if platform == "gpu" or near_matches(platform, platforms, cutoff=0.75):
            raise CompilehubError(f"{settings.sources['prefer']}: {unknown('device', platform, platforms)}")
        _warn_if_mistyped(platform, settings.sources["prefer"])
    for backend in registry.backends().values():
        variants = backend._manifest.variants.values()
        for platform in {*backend.devices, *(name for variant in variants for name in variant.get("devices", ()))}:
            _warn_if_mistyped(platform, f"the manifest of {backend.name!r}")


def _warn_if_mistyped(platform: str, source: str) -> None:
    """Any name may be a new chip's, so this warns only of one that is very near a known one."""
    if platform not in (known := [*registry.defaults()["platforms"], ANY_DEVICE]):
        meant = [name for name in known if sorted(name) == sorted(platform) or platform.startswith(f"{name}:")]
        if meant := ["cuda"] if platform == "gpu" else meant or near_matches(platform, known, cutoff=0.8):
            warnings.warn(printable(f"{source}: unknown device {platform!r}; did you mean {meant[0]!r}?"), stacklevel=2)


def select(
    facts: Facts, specs: Sequence[BackendSpec] | None = None, frozen: bool = False
) -> tuple[Plan, dict[str, Backend], Settings]:
    """The plan for a graph, with the backends and the settings that it was made from."""
    settings, backends = current_settings(), registry.backends()
    platform = facts.platform
    default = backends.get(registry.defaults()["torch_default"])
    if default and not default._manifest.accepts(platform) and _has_codegen(platform):
        backends[default.name] = _also_on(default, platform)

    def listing(names: Iterable[BackendSpec]) -> list[BackendSpec]:
        return [name for name in names if name not in backends or backends[str(name)]._manifest.accepts(platform)]

    stronger_than_file = resolve_names([*_preferences.get(platform, ()), *listing(settings.backend)], backends)
    policy = Policy(
        named=None if specs is None else resolve_names(specs, backends),
        preferred=stronger_than_file
        + resolve_names([*settings.prefer.get(platform, ()), *listing(_torch_default())], backends),
        disabled=frozenset(settings.disable).difference(stronger_than_file),
        frozen=frozen,
        last_resorts=registry.defaults()["last_resorts"],
    )
    plan = make_plan(facts, {name: backend._manifest for name, backend in backends.items()}, policy)
    return plan, backends, settings


def resolve_names(specs: Iterable[BackendSpec], backends: dict[str, Backend]) -> tuple[str, ...]:
    """The backends' names, adding to `backends` those that have no manifest."""
    names = []
    for spec in specs:
        if isinstance(spec, str):
            name = spec
            if name not in backends and name not in RESERVED and name in _torch_names():
                backends[name] = _known_to_torch(name)
        else:
            name = str(getattr(spec, "__name__", type(spec).__name__))
            while name in RESERVED or (name in backends and backends[name]._manifest.compile is not spec):
                name += "'"
            backends.setdefault(name, registry.undeclared(name, spec))
        names.append(name)
    return tuple(name for name in names if name != HUB)


def options_recipient(specs: Sequence[BackendSpec] | None, backends: dict[str, Backend]) -> str:
    """Who gets the caller's `mode` and `options`."""
    named = [name for name in resolve_names(specs or (), dict(backends)) if name not in (FASTEST, CPU)]
    return named[0] if named else str(registry.defaults()["torch_default"])


def state() -> tuple[Any, ...]:
    """A snapshot of what `select` depends on, besides the graph and the caller."""
    return current_settings(), dict(_preferences), _torch_default(), registry.backends()


_known_to_torch = functools.cache(registry.undeclared)


@functools.cache
def _also_on(backend: Backend, platform: str) -> Backend:
    """torch's default backend, on a device whose vendor has plugged into it."""
    devices = {**backend.devices, platform: max(backend.devices.values())}
    return Backend(backend.name, replace(backend._manifest, devices=devices), backend._origin)


def _has_codegen(platform: str) -> bool:
    try:
        return "torch" in sys.modules and _torch.has_codegen(platform)
    except Exception:  # Dynamo cannot be imported
        return False


def _is_known(name: str) -> bool:
    return name in RESERVED or name in registry.backends() or name in _torch_names()


def _known_names() -> set[str]:
    return {*RESERVED, *registry.backends(), *_torch_names()}


def _torch_names() -> list[str]:
    try:
        return _torch.backend_names()
    except Exception:  # compile() reports a Dynamo that cannot be imported
        return []


def _torch_default() -> tuple[BackendSpec, ...]:
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    try:
        default = compiler.get_default_backend() if compiler else HUB
    except Exception:  # absent before torch 2.13, and it imports Dynamo
        return ()
    return () if default in (HUB, registry.defaults()["torch_default"]) else (default,)
