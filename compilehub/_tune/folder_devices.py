"""Which accelerator a saved folder names, and having it name another of the same type."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .._errors import CompilehubError
from .._util.device import Device, as_device

# A device stands alone, in the key of a tensor ("float32 on cuda:0"), or as a constant ("torch:cuda:0").
_NAMED = re.compile(r"(|\w+ on |torch:)([a-z_]+:\d+)(|, torch\.\w+)")
_ABOUT_CALLS = ("contract", "build", "replay")


def on_device(stored: Mapping[str, Any], wanted: Device | None) -> tuple[Mapping[str, Any], Device]:
    """An export's entry as it is to be read, and the device that it then serves on. By default, its own."""
    platform = as_device(stored["search"]["device"])
    if wanted is not None and wanted != platform:
        remedy = f"load it on a {platform} device, or tune the model on {wanted}"
        raise CompilehubError(f"the folder was tuned on {platform}, and a build serves no other type; {remedy}")
    named = {name for key in _ABOUT_CALLS for name in _devices_in(stored.get(key)) if as_device(name) == platform}
    if wanted is None or wanted.ordinal is None or not named:
        return stored, as_device(min(named)) if named else platform
    if len(named) > 1:
        raise CompilehubError(f"the folder uses {' and '.join(sorted(named))}, so it cannot move; leave device out")
    (old,) = named
    moved = {key: _renamed(stored[key], old, wanted.for_torch) for key in _ABOUT_CALLS if key in stored}
    return {**stored, **moved}, wanted


def _devices_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        match = _NAMED.fullmatch(value)
        if match:
            yield match[2]
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _devices_in(part)


def _renamed(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(part, old, new) for key, part in value.items()}
    if isinstance(value, list):
        return [_renamed(part, old, new) for part in value]
    match = _NAMED.fullmatch(value) if isinstance(value, str) else None
    return f"{match[1]}{new}{match[3]}" if match and match[2] == old else value
