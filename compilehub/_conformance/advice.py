"""What a backend's author can change in the manifest, after a check has failed."""

from .._catalog.manifest import Manifest
from .checks import Result, claims_of
from .context import FLOAT_DTYPES

_VALUES_KEY_BY_CHECK = {"large_integers": "largest_integer", "nan_and_infinity": "non_finite"}


def remedy(result: Result, manifest: Manifest, platform: str) -> str | None:
    """A sentence on what to change in the manifest, where that would help."""
    claim = next(iter(claims_of(result.check)), None)
    tests_operators = claim in (None, "float32", "operators") or result.check.startswith("gradients_of_")
    if result.kind == "refused" and tests_operators:
        if manifest.operators:
            return "--write-manifest finds the limits to declare for each operator"
        return "If it lacks an operator, declare those that it has under [operators], as --write-manifest does"
    if manifest.only_exports and result.check in _VALUES_KEY_BY_CHECK:
        return f"If its runtime cannot do this, say so with {_VALUES_KEY_BY_CHECK[result.check]} under [values]"
    if claim is None or claim in ("operators", "export"):
        return None
    if claim == "float32" and result.check != "float32":  # the check only computes in that type
        return None
    return f"If it cannot do this, withdraw the claim in its manifest: {_withdrawal(claim, manifest, platform)}"


def _withdrawal(claim: str, manifest: Manifest, platform: str) -> str:
    """The line of the manifest that withdraws a claim, and where it goes."""
    if claim == "weights":
        return 'weights = "inputs"'
    table = f"[capabilities.{platform}]" if platform in manifest.platform_capabilities else "[capabilities]"
    if claim in FLOAT_DTYPES:
        claimed = manifest.capabilities_on(platform).dtypes or FLOAT_DTYPES
        others = ", ".join(f'"{dtype}"' for dtype in claimed if dtype != claim)
        return f"dtypes = [{others}] under {table}"
    return f"{claim} = false under {table}"
