"""What the engine asks of a front end: one graph, its plan, and the means to build it for any candidate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._catalog.manifest import CPU
from .._catalog.plan import Candidate
from .._catalog.request import Request
from .._catalog.selection import select
from .._graphs.graph import Graph
from .._records.evaluation import Evaluation
from .build import Build


class Builder:
    """A graph and its plan, with the backends and the settings that the plan was made from."""

    has_16_bit_weights = False  # its builds hold their weights, and most of those would fit 16 bits exactly

    def __init__(self, graph: Graph, request: Request) -> None:
        self.graph = graph
        self.request = request
        self.plan, self.backends, self.settings = select(graph.facts, request.backend, request.frozen)

    def build(self, candidate: Candidate, args: Sequence[Any]) -> Build:
        """A build that holds for the call with these arguments."""
        raise NotImplementedError

    def why_skipped(self, candidate: Candidate) -> Evaluation | None:
        """The evaluation of a candidate that cannot even be tried, or None. This runs the backend's probe."""
        if candidate.declined:
            absent = candidate.role == "optional" and self.backends[candidate.backend]._why_absent
            if absent:
                return Evaluation(candidate, "not_installed", absent)
            return Evaluation(candidate, *candidate.declined)
        if candidate.is_last_resort:
            return None
        backend = self.backends[candidate.backend]
        absent = backend._why_absent or backend._why_variant_absent(candidate.variant)
        if absent:
            return Evaluation(candidate, "not_installed", absent)
        unusable = self._probe(candidate)
        return Evaluation(candidate, "unusable", unusable) if unusable else None

    def keywords(self, candidate: Candidate) -> dict[str, Any]:
        """The `mode` and `options` that `candidate` is built with."""
        return self.request.keywords_for(candidate.backend, self.backends, self.settings, candidate.variant)

    def entrants(self, *, less_precise: bool = False) -> list[Candidate]:
        """The plan's candidates but the CPU route, each followed by those of its variants that make a difference."""
        entrants = []
        for candidate in self.plan.candidates:
            if candidate.backend != CPU:
                entrants.append(candidate)
            if not (candidate.declined or candidate.is_last_resort):
                entrants += [each for each in self._variants_of(candidate) if less_precise or not each.precision]
        return entrants

    def _variants_of(self, candidate: Candidate) -> list[Candidate]:
        variants = []
        for name, table in self.backends[candidate.backend]._manifest.variants.items():
            variant = replace(candidate, variant=name, role="optional", precision=table.get("precision"))
            is_for_device = "devices" not in table or self.graph.device in table["devices"]
            is_for_weights = not table.get("if_weights_fit_16_bits") or self.has_16_bit_weights
            is_for_graph = not (table.get("only_inference") and (self.graph.facts.needs_grad or self.graph.mutated))
            if is_for_device and is_for_weights and is_for_graph and self.keywords(variant) != self.keywords(candidate):
                variants.append(variant)
        return variants

    def _probe(self, candidate: Candidate) -> str | None:
        backend = self.backends[candidate.backend]
        device = self.graph.device
        export = backend._manifest.export
        is_exported = self.graph.facts.exported or backend._manifest.only_exports
        probes = [export.build_probe] if export and is_exported else []
        if candidate.variant:
            probes.append(backend._manifest.variants[candidate.variant].get("probe"))
        reasons = (backend._probe(device, probe) for probe in probes if probe)
        return backend.why_unusable(device) or next(filter(None, reasons), None)
