"""The registry of checks, and the rules for which of them apply to a backend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .._catalog.manifest import Manifest
from .context import FLOAT_DTYPES, CheckContext

Status = Literal["passed", "failed", "skipped"]
CheckFunction = Callable[[CheckContext], str | None]  # what it returns is a note on what passed

TIMEOUT = 120.0


@dataclass(frozen=True)
class Result:
    """How one check went."""

    check: str
    status: Status
    detail: str = ""
    kind: str | None = None  # of a failure: "wrong", "refused" or "crashed"
    evidence: str = ""  # minimal programs, and the backend's tracebacks and output
    operators: tuple[str, ...] = ()  # those that it blames, each as the last of a failing program


@dataclass(frozen=True)
class Check:
    """One check of the suite."""

    run: CheckFunction
    claims: tuple[str, ...] = ()  # the capabilities and dtypes that it takes
    platforms: tuple[str, ...] = ()  # where the check itself can run; empty for anywhere
    is_generated: bool = False  # it tries generated programs or samples, as many as there is time for


CHECKS: dict[str, Check] = {"manifest": Check(lambda context: None)}


def check(
    *claims: str, name: str = "", platforms: tuple[str, ...] = (), is_generated: bool = False
) -> Callable[[CheckFunction], CheckFunction]:
    """A decorator that lists a function as a check, for backends that make these claims."""

    def add(function: CheckFunction) -> CheckFunction:
        CHECKS[name or function.__name__] = Check(function, claims, platforms, is_generated)
        return function

    return add


def claims_of(name: str) -> tuple[str, ...]:
    """The claims that a check takes. The checks of torch's operator samples are not listed, and take none."""
    return CHECKS[name].claims if name in CHECKS else ()


def why_skipped(name: str, manifest: Manifest, platform: str) -> str | None:
    """The reason that a check does not apply to a backend, or None."""
    claims = claims_of(name)
    for claim in claims:
        reason = _why_unclaimed(claim, manifest, platform)
        if reason:
            return reason
    platforms = CHECKS[name].platforms if name in CHECKS else ()
    if platforms and platform not in platforms:
        return f"this check runs only on {', '.join(platforms)}"
    return None


def _why_unclaimed(claim: str, manifest: Manifest, platform: str) -> str | None:
    capabilities = manifest.capabilities_on(platform)
    if claim in FLOAT_DTYPES and capabilities.dtypes is not None and claim not in capabilities.dtypes:
        return f"its dtypes leave out {claim}"
    if claim == "weights" and manifest.weights != "either":
        return 'it does not declare weights = "either"'
    if claim == "export" and not manifest.export:
        return "it has no [export] table"
    if claim == "operators" and not manifest.operators:
        return "it has no [operators] table"
    if getattr(capabilities, claim, True) is False:
        return f"it declares {claim} = false"
    return None
