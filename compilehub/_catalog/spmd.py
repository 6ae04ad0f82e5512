"""SPMD: a process-wide mode that backends declare and enter."""

from .._errors import PLUGIN_FAULTS, CompilehubError, summarize
from . import registry
from .registry import Backend

_entered: set[Backend] = set()


def use_spmd() -> None:
    """Enter SPMD mode in each usable backend that declares it. Call it before any device is used."""
    reasons = {backend: backend._why_absent for backend in _declaring()}
    if all(reasons.values()):
        details = "".join(f"; {backend.name}: {reason}" for backend, reason in reasons.items())
        raise CompilehubError(f"no installed backend declares SPMD{details}")
    failures = []
    for backend, reason in reasons.items():
        if reason is None and not _is_in_mode(backend):
            try:
                backend._resolve(backend._manifest.spmd["enter"])()
                _entered.add(backend)
            except PLUGIN_FAULTS as error:
                failures.append((backend, error))
    for backend, cause in failures:
        raise CompilehubError(f"backend {backend.name!r} cannot enter SPMD mode: {summarize(cause)}") from cause


def is_spmd() -> bool:
    """Whether a backend is in SPMD mode."""
    return any(map(_is_in_mode, _declaring()))


def covers(platform: str) -> bool:
    """Whether tensors on this platform are under SPMD, so that any of them may be sharded."""
    return any(platform in backend.devices and _is_in_mode(backend) for backend in _declaring())


def _declaring() -> list[Backend]:
    return [backend for backend in registry.backends().values() if backend._manifest.spmd]


def _is_in_mode(backend: Backend) -> bool:
    active = backend._manifest.spmd.get("active")
    if backend in _entered or active is None or backend._why_absent:
        return backend in _entered
    try:
        return bool(backend._resolve(active)())  # the vendor's own call may have entered it
    except PLUGIN_FAULTS:
        return False
