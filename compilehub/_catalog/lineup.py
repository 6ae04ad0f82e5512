"""The candidates for one graph or export, with what it takes to call each."""

from dataclasses import replace
from typing import Any

from .._util.device import Device
from .manifest import CPU
from .plan import Candidate, Declined, Facts
from .request import Request
from .selection import select


class Lineup:
    """A plan, and the backends and the settings that it was made from. Nothing in it changes."""

    def __init__(self, facts: Facts, device: Device, request: Request) -> None:
        self.device, self.request = device, request
        self.plan, self.backends, self.settings = select(facts, request.backend, request.frozen)

    def why_declined(self, candidate: Candidate) -> Declined | None:
        """The reason that `candidate` cannot even be tried, or None. This runs the backend's probe."""
        if candidate.declined or candidate.is_last_resort:
            return candidate.declined
        backend = self.backends[candidate.backend]
        if reason := backend._why_absent or backend._why_variant_absent(candidate.variant):
            return "not_installed", reason
        return ("unusable", reason) if (reason := backend.why_unusable(self.device)) else None

    def keywords(self, candidate: Candidate) -> dict[str, Any]:
        """The `mode` and `options` that `candidate` is built with."""
        return self.request.keywords_for(candidate.backend, self.backends, self.settings, candidate.variant)

    def entries(self, *, less_precise: bool = False) -> list[Candidate]:
        """The plan's candidates but the CPU route, each followed by those of its variants that make a difference."""
        entries = []
        for candidate in self.plan.candidates:
            entries += [candidate] if candidate.backend != CPU else []
            if not (candidate.declined or candidate.is_last_resort):
                for name, variant in self.backends[candidate.backend]._manifest.variants.items():
                    entry = replace(candidate, variant=name, role="optional", precision=variant.get("precision"))
                    applies = self.device in variant.get("devices", [self.device]) and (
                        less_precise or not entry.precision
                    )
                    entries += [entry] if applies and self.keywords(entry) != self.keywords(candidate) else []
        return entries
