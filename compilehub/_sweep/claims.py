"""What a backend may claim, given its measurements and the checks that it has failed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from .._catalog.manifest import Manifest
from .._catalog.operators import matches
from .._conformance.checks import Result, claims_of
from .._conformance.context import FLOAT_DTYPES
from .._conformance.limits import DTYPES
from .draft import Draft
from .overload import TYPE_KEYS, Measurement

_EXACT_IN_FLOAT32 = 1 << 24
_CAPABILITIES = ("training", "dynamic_shapes", "mutation", "collectives", "random", "custom_ops")
_NAN_CHECKS = ("nan_and_infinity", "nan_through_maxima", "masked_rows")
# The table, key and value by which the hub makes up for an [export] backend that fails each of these checks.
_KEY_BY_CHECK = {
    "threads": ("export", "thread_safe", False),
    "exported_threads_and_saving": ("export", "thread_safe", False),
    "fresh_outputs": ("export", "fresh_outputs", False),
    "many_calls": ("export", "fresh_outputs", False),
    "storage_offsets": ("export", "alignment", 64),
    "large_integers": ("values", "largest_integer", _EXACT_IN_FLOAT32),
}


class Claims:
    """The claims on one device. They only ever narrow those of the author's `manifest`.

    Attributes:
        excluded: The reason for each overload that is not claimed.
    """

    def __init__(self, manifest: Manifest, device: str, measurements: Sequence[Measurement]) -> None:
        self._manifest = manifest
        self._measurements = measurements
        self.excluded = {each.name: each.excluded for each in measurements if each.excluded}
        self._non_finite_failures = self._failures_in("non_finite")
        self._keys: dict[tuple[str, str], tuple[Any, str]] = {}  # each one's value and reason
        self._floats = list(manifest.capabilities_on(device).dtypes or FLOAT_DTYPES)

        self._narrow_capabilities()
        self._narrow_values()
        self._narrow_dtypes()

    def _narrow_capabilities(self) -> None:
        """Withdraw a capability in which most operators failed. If training stays, exclude those that failed in it."""
        for mode in ("training", "dynamic_shapes"):
            failures = self._failures_in(mode)
            tried = [each for each in self._measurements if mode in each.modes]
            if len(failures) > len(tried) / 2:
                self._keys["capabilities", mode] = False, _summary_of(failures)
        if ("capabilities", "training") not in self._keys:
            self.excluded |= {name: f"in training, {why}" for name, why in self._failures_in("training").items()}

    def _narrow_values(self) -> None:
        """Set the keys of `[values]` that keep tiny numbers and large integers away, if any operator failed on them."""
        tiny_failures = self._failures_in("tiny_numbers")
        if tiny_failures:
            self._keys["values", "tiny_numbers"] = False, _summary_of(tiny_failures)
        large_failures = self._failures_in("large_integers")
        if large_failures:
            self._keys["values", "largest_integer"] = _EXACT_IN_FLOAT32, _summary_of(large_failures)

    def _narrow_dtypes(self) -> None:
        """Withdraw each floating-point type in which no operator passed, unless that would leave none."""
        passed = {name for each in self.claimed for name in each.types["tensor_dtypes"]}
        if passed.isdisjoint(self._floats):
            return
        for dtype in [name for name in self._floats if name not in passed]:
            self._withdraw_dtype(dtype, "no operator passed in it")

    @property
    def claimed(self) -> list[Measurement]:
        return [each for each in self._measurements if each.name not in self.excluded]

    def _failures_in(self, mode: str) -> dict[str, str]:
        return {each.name: each.modes[mode] for each in self._measurements if each.modes.get(mode)}

    def _withdraw_dtype(self, dtype: str, reason: str) -> None:
        self._floats.remove(dtype)
        _, earlier = self._keys.get(("capabilities", "dtypes"), (None, ""))
        self._keys["capabilities", "dtypes"] = self._floats, f"not {dtype}: {reason}; {earlier}".removesuffix("; ")

    def narrow_for(self, failure: Result) -> bool:
        """Claim less, so that a check may pass. Returns False where no claim is left to withdraw."""
        reason = f"the check {failure.check} failed: {failure.detail}"
        blamed = [each.name for each in self.claimed if each.name in failure.operators]
        claim = next(iter(claims_of(failure.check)), None)
        if self._manifest.only_exports and self._guard_against(failure.check, blamed, reason):
            return True
        if claim in self._floats[1:]:
            self._withdraw_dtype(str(claim), reason)
        elif blamed and (claim not in _CAPABILITIES or claim == "training"):
            self.excluded.update(dict.fromkeys(blamed, reason))
        elif claim in _CAPABILITIES and ("capabilities", claim) not in self._keys:
            self._keys["capabilities", claim] = False, reason
        else:
            return False
        return True

    def _guard_against(self, check: str, blamed: Sequence[str], reason: str) -> bool:
        """Have the hub make up for a failed check, by a key of `[export]` or `[values]`. Returns whether it can."""
        if check in _KEY_BY_CHECK:
            table, key, value = _KEY_BY_CHECK[check]
            is_set = getattr(getattr(self._manifest, table), key) == value
            if not is_set and (table, key) not in self._keys:
                self._keys[table, key] = value, reason
                return True
        suspects = blamed or [each.name for each in self.claimed]
        trusted = [name for name in suspects if name not in self._non_finite_failures]
        if check in _NAN_CHECKS and trusted:
            self._non_finite_failures.update(dict.fromkeys(trusted, reason))
            return True
        return False

    def write_into(self, draft: Draft) -> None:
        """Put the claims, with their reasons, into the manifest."""
        for (table, key), (value, reason) in self._keys.items():
            draft.set(table, key, value, reason)
        names = [each.name for each in self.claimed]
        if self._manifest.only_exports:
            passing = [each.name for each in self.claimed if self._handles_non_finite(each)]
            failures = {name: why for name, why in self._non_finite_failures.items() if name in names}
            draft.set_list("values", "non_finite", passing, failures)
        draft.remove("operators", "unsupported")
        draft.set_list("operators", "supported", names, self.excluded)
        for (key, value), reasons in self._limits().items():
            draft.add_limit(key, list(value) if isinstance(value, tuple) else value, reasons)

    def _handles_non_finite(self, measurement: Measurement) -> bool:
        """Whether it has passed on NaN and infinity, or else takes no floats that could be those."""
        name = measurement.name
        if name in self._non_finite_failures or not matches(name, self._manifest.values.non_finite):
            return False
        return "non_finite" in measurement.modes or "tiny_numbers" not in measurement.modes

    def _limits(self) -> dict[tuple[str, Any], dict[str, str]]:
        """For each key and value of a limit: the operators that need it, with their reasons."""
        limits: dict[tuple[str, Any], dict[str, str]] = defaultdict(dict)
        if not any(each.operators == ("*",) and each.tensor_dtypes for each in self._author_limits()):
            limits["tensor_dtypes", DTYPES]["*"] = "no other type was tried"
        for each in self.claimed:
            for key, value, reason in self._limits_of(each):
                limits[key, value][each.name] = reason
        return limits

    def _author_limits(self) -> Sequence[Any]:
        return self._manifest.operators.limits if self._manifest.operators else ()

    def _limits_of(self, measurement: Measurement) -> list[tuple[str, Any, str]]:
        """The key, the value and the reason of each limit to write for one operator."""
        limits: list[tuple[str, Any, str]] = []
        left_out = set(FLOAT_DTYPES).difference(self._floats)  # no operator needs a limit for these
        for key in TYPE_KEYS:
            reasons = {value: why for own, value, why in measurement.limits if own == key and value not in left_out}
            left_out.update(reasons)
            if reasons:
                passed = tuple(name for name in DTYPES if name in measurement.types[key])
                limits.append((key, passed, f"not {', '.join(reasons)}: {next(iter(reasons.values()))}"))
        ranks = [limit for limit in measurement.limits if limit[0] == "largest_rank"]
        limits += sorted(ranks)[:1]
        for key, value, reason in measurement.limits:
            if key not in (*TYPE_KEYS, "largest_rank"):
                limits.append((key, (value,) if isinstance(value, str) else value, reason))
        if measurement.modes.get("dynamic_shapes") and ("capabilities", "dynamic_shapes") not in self._keys:
            limits.append(("dynamic_shapes", False, measurement.modes["dynamic_shapes"]))
        return limits


def _summary_of(failures: dict[str, str]) -> str:
    name, reason = next(iter(failures.items()))
    return f"{len(failures)} operator(s) failed, first {name}: {reason}"
