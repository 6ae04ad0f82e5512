"""Gathering the plan's inputs from the registry, the settings and the process's preferences."""

import contextlib
import functools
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
    if not usable:
        return names[0]
    return next(name for name in names if name in (EAGER, CPU) or backends[name].why_unusable(device) is None)


def set_preferred_backend(device: Any, name: str | None) -> None:
    """Put a backend first in line on `device`, for future graphs. None undoes it."""
    platform = str(as_device(device))
    _warn_if_mistyped(platform, "set_preferred_backend")
    specs = parse_backends(name)
    if specs is None:
        _preferences.pop(platform, None)
        return
    for spec in specs:
        backend = registry.backends().get(str(spec))
        if backend and not backend._manifest.fault and not backend._manifest.accepts(platform):
            raise CompilehubError(f"backend {backend.name!r} accepts only {', '.join(backend.devices)}, not {platform}")
    _preferences[platform] = specs


@contextlib.contextmanager
def preferences_kept() -> Iterator[None]:
    """A context that restores the preferred backends on exit."""
    before = dict(_preferences)
    try:
        yield
    finally:
        _preferences.clear()
        _preferences.update(before)


def prepare_device(device: Device) -> None:
    """Import the vendor modules of the device's own backends: torch knows some devices only after that."""
    if device == CPU:
        return
    for backend in registry.backends().values():
        if backend.devices.get(device) and backend.why_unusable(device) is None:
            backend._import_modules()


def parse_backends(backend: Any) -> tuple[BackendSpec, ...] | None:
    """The `backend` argument as a tuple, or None where the choice is left to the hub. An unknown name raises."""
    specs = tuple(backend) if isinstance(backend, list | tuple) else (backend,)
    if backend is None or specs == (HUB,):
        return None
    are_names_or_callables = all(isinstance(spec, str) or callable(spec) for spec in specs)
    if not specs or HUB in specs or not are_names_or_callables:
        raise CompilehubError(f"backend must be a name, a callable or a non-empty list of them, not {backend!r}")
    for spec in specs:
        if isinstance(spec, str) and not _is_known(spec):
            raise CompilehubError(unknown("backend", spec, _known_names()))
    return specs


def check_settings(settings: Settings) -> None:
    """Raise for a misspelt backend or device in the settings, and warn of a misspelt device in a manifest."""
    _check_backend_names(settings)
    _check_preferred_devices(settings)
    for backend in registry.backends().values():
        platforms = set(backend.devices)
        for variant in backend._manifest.variants.values():
            platforms.update(variant.get("devices", ()))
        for platform in platforms:
            _warn_if_mistyped(platform, f"the manifest of {backend.name!r}")


def _check_backend_names(settings: Settings) -> None:
    names_by_setting = {
        "backend": settings.backend,
        "prefer": [name for names in settings.prefer.values() for name in names],
        "disable": settings.disable,
        "options": settings.options,
    }
    for setting, names in names_by_setting.items():
        for name in names:
            if _is_known(name):
                continue
            # A shared file may well name a plugin that this machine lacks, so there only a likely typo raises.
            if setting == "backend" or near_matches(name, _known_names(), cutoff=0.8):
                raise CompilehubError(f"{settings.sources[setting]}: {unknown('backend', name, _known_names())}")


def _check_preferred_devices(settings: Settings) -> None:
    platforms = {platform for backend in registry.backends().values() for platform in backend.devices}
    for platform in settings.prefer.keys() - platforms:
        if platform == "gpu" or near_matches(platform, platforms, cutoff=0.75):
            raise CompilehubError(f"{settings.sources['prefer']}: {unknown('device', platform, platforms)}")
        _warn_if_mistyped(platform, settings.sources["prefer"])


def _warn_if_mistyped(platform: str, source: str) -> None:
    """Warn of a device name that is very near a known one. Any other name may be a new chip's."""
    intended = _intended_platform(platform)
    if intended:
        warnings.warn(printable(f"{source}: unknown device {platform!r}; did you mean {intended!r}?"), stacklevel=2)


def _intended_platform(platform: str) -> str | None:
    """The known platform that `platform` is a typo for, or None."""
    known: list[str] = [*registry.defaults()["platforms"], ANY_DEVICE]
    if platform in known:
        return None
    if platform == "gpu":
        return "cuda"
    for name in known:
        is_anagram = sorted(name) == sorted(platform)
        if is_anagram or platform.startswith(f"{name}:"):
            return name
    near = near_matches(platform, known, cutoff=0.8)
    return near[0] if near else None


def select(
    facts: Facts, specs: Sequence[BackendSpec] | None = None, frozen: bool = False
) -> tuple[Plan, dict[str, Backend], Settings]:
    """The plan for a graph, with the backends and the settings that it was made from."""
    settings = current_settings()
    backends = registry.backends()
    platform = facts.platform
    default = backends.get(registry.defaults()["torch_default"])
    if default and not default._manifest.accepts(platform) and _has_codegen(platform):
        backends[default.name] = _with_platform(default, platform)

    from_process = _preferences.get(platform, ())
    from_environment = _accepting(platform, settings.backend, backends)
    overrides = resolve_names([*from_process, *from_environment], backends)  # these outrank the file's `disable`
    named = None if specs is None else resolve_names(specs, backends)
    from_file = settings.prefer.get(platform, ())
    from_torch = _accepting(platform, _torch_default(), backends)
    policy = Policy(
        named=named,
        preferred=overrides + resolve_names([*from_file, *from_torch], backends),
        disabled=frozenset(settings.disable).difference(overrides),
        frozen=frozen,
        last_resorts=registry.defaults()["last_resorts"],
    )
    manifests = {name: backend._manifest for name, backend in backends.items()}
    return make_plan(facts, manifests, policy), backends, settings


def _accepting(platform: str, specs: Iterable[BackendSpec], backends: dict[str, Backend]) -> list[BackendSpec]:
    """`specs`, without those whose manifests rule out `platform`."""
    return [spec for spec in specs if spec not in backends or backends[str(spec)]._manifest.accepts(platform)]


def resolve_names(specs: Iterable[BackendSpec], backends: dict[str, Backend]) -> tuple[str, ...]:
    """The names of `specs`. Those that have no manifest are added to `backends`."""
    names = []
    for spec in specs:
        if isinstance(spec, str):
            name = spec
            if name not in backends and name not in RESERVED and name in _torch_names():
                backends[name] = _torch_backend(name)
        else:
            name = _name_for_callable(spec, backends)
            backends.setdefault(name, registry.undeclared(name, spec))
        names.append(name)
    return tuple(name for name in names if name != HUB)


def _name_for_callable(compiler: Callable[..., Any], backends: dict[str, Backend]) -> str:
    """The callable's own name, with primes added until no other backend has it."""
    name = str(getattr(compiler, "__name__", type(compiler).__name__))
    while name in RESERVED or (name in backends and backends[name]._manifest.compile is not compiler):
        name += "'"
    return name


def options_recipient(specs: Sequence[BackendSpec] | None, backends: dict[str, Backend]) -> str:
    """The name of the backend that gets the caller's `mode` and `options`."""
    named = [name for name in resolve_names(specs or _torch_default(), dict(backends)) if name not in (FASTEST, CPU)]
    return named[0] if named else str(registry.defaults()["torch_default"])


def state() -> tuple[Any, ...]:
    """A snapshot of what `select` depends on, besides the graph and the caller."""
    return current_settings(), dict(_preferences), _torch_default(), registry.backends()


_torch_backend = functools.cache(registry.undeclared)


@functools.cache
def _with_platform(backend: Backend, platform: str) -> Backend:
    """A copy of `backend` that also accepts `platform`, at its highest priority."""
    devices = {**backend.devices, platform: max(backend.devices.values())}
    return Backend(backend.name, replace(backend._manifest, devices=devices), backend._origin)


def _has_codegen(platform: str) -> bool:
    """Whether a vendor has plugged a code generator for `platform` into torch's default backend."""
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
    """The backend given to `torch.compiler.set_default_backend`, or nothing where the user chose none."""
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    if compiler is None:
        return ()
    try:
        default = compiler.get_default_backend()
    except Exception:  # absent before torch 2.13, and it imports Dynamo
        return ()
    if default in (HUB, registry.defaults()["torch_default"]):
        return ()
    return (default,)
