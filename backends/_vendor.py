"""Checks and helpers that several adapters share."""

import contextlib
import importlib.metadata
from collections.abc import Callable
from typing import Any

from packaging.version import Version

NO_TRIAL_OF_CUDA_GRAPHS = "an extra run would disturb its CUDA graphs"


def why_mismatched(distribution: str, built_for: str | None = None) -> str | None:
    """The reason that a package was built for another torch, by its version, or None. Importing it could crash."""
    version = importlib.metadata.version(distribution)
    needed = Version(built_for or version)
    installed = Version(importlib.metadata.version("torch"))
    if needed.release[:2] == installed.release[:2]:
        return None
    return (
        f"{distribution} {version} is built for torch {needed.major}.{needed.minor}, "
        f"and torch {installed} is installed; install the two with the same minor version"
    )


def look_up(name: str) -> Callable[..., Any]:
    """The backend that torch knows by `name`."""
    from torch._dynamo import lookup_backend

    return lookup_backend(name)


def lazy_backward() -> contextlib.AbstractContextManager[Any]:
    """A context that leaves a backward to be compiled when it runs. CUDA graphs need their forward to run first."""
    from torch._functorch import config

    name = "force_non_lazy_backward_lowering"
    return config.patch({name: False} if hasattr(config, name) else {})  # type: ignore[no-any-return]


def refuse_keywords(**keywords: Any) -> None:
    """The `check_options` of a backend that takes no mode and no options."""
    if keywords:
        raise ValueError(f"it takes no {' or '.join(keywords)}")


def why_openvino_would_report(device: Any) -> str | None:
    """OpenVINO's probe, which must not import it: an old telemetry package ignores the variable that turns it off."""
    for found in importlib.metadata.distributions(name="openvino-telemetry"):
        if Version(found.version) < Version("2026.5"):
            return f"openvino-telemetry {found.version} cannot be turned off; pip install 'openvino-telemetry>=2026.5'"
    return None
