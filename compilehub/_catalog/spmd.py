"""SPMD: a process-wide mode that backends declare and enter."""

from .._errors import PLUGIN_FAULTS, CompilehubError, summarize
from . import registry
from .registry import Backend

_entered: set[Backend] = set()


def use_spmd() -> None:
    """Enter SPMD mode in each usable backend that declares it. Call it before any device is used."""
    declaring = _spmd_backends()
    installed = [backend for backend in declaring if not backend._why_absent]
    if not installed:
        details = "".join(f"; {backend.name}: {backend._why_absent}" for backend in declaring)
        raise CompilehubError(f"no installed backend declares SPMD{details}")
    failures = []
    for backend in installed:
        if _is_in_mode(backend):
            continue
        try:
            enter = backend._resolve(backend._manifest.spmd["enter"])
            enter()
        except PLUGIN_FAULTS as error:  # the other backends still get their turn
            failures.append((backend, error))
        else:
            _entered.add(backend)
    if failures:
        backend, cause = failures[0]
        raise CompilehubError(f"backend {backend.name!r} cannot enter SPMD mode: {summarize(cause)}") from cause


def is_spmd() -> bool:
    """Whether a backend is in SPMD mode."""
    return any(map(_is_in_mode, _spmd_backends()))


def covers(platform: str) -> bool:
    """Whether tensors on this platform are under SPMD, so that any of them may be sharded."""
    return any(platform in backend.devices and _is_in_mode(backend) for backend in _spmd_backends())


def _spmd_backends() -> list[Backend]:
    return [backend for backend in registry.backends().values() if backend._manifest.spmd]


def _is_in_mode(backend: Backend) -> bool:
    if backend in _entered:
        return True
    active = backend._manifest.spmd.get("active")
    if active is None or backend._why_absent:
        return False
    try:
        return bool(backend._resolve(active)())  # the vendor's own call may have entered it
    except PLUGIN_FAULTS:
        return False
