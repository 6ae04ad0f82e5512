"""Building an exported call for a candidate, and judging that build on the examples."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .. import _torch
from .._builds.build import Build
from .._builds.builder import Builder
from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate
from .._catalog.registry import Backend
from .._catalog.request import Request
from .._errors import PLUGIN_FAULTS
from .._graphs import fx
from .._graphs.sizes import Sizes, pattern_of
from .._graphs.tensors import size_in_bytes
from .._graphs.weights import WeightWatcher, can_watch
from .._lower import widening
from .._lower.cached_attention import read_cache_in_place
from .._lower.export_split import ExportSplitter
from .._lower.split import NoOperators
from .._verify.trial import Trial
from .._verify.verdict import Verdict
from . import budget as budgets
from . import trees
from .budget import BadMetric, Budget
from .examples import Example
from .export import Export
from .probes import Probes
from .ready import PLAIN_MODEL

_EXAMPLES_SHOWN = 8  # to a backend, for an exact build
_EXAMPLES_KEPT = 2  # after tuning, for a candidate that is built later


class CallBuilder(Builder):
    """The builder of one export, with the examples that it covers."""

    def __init__(self, export: Export, examples: Sequence[Example], request: Request, budget: Budget | None) -> None:
        super().__init__(export.graph, request)
        self.export = export
        self.examples = examples
        self._budget = budget
        self.has_16_bit_weights = _fit_16_bits(list(export.flat.parameters()))
        in_full = replace(export.graph, rough_precision=None)
        self._trials = [Trial(in_full, example.tensors) for example in examples]
        probes = Probes(export.sizes, export.example)
        small = list(probes.small(examples))
        self._small = self._admitting_none_of([each for each in small if not export.covers(each)], small)
        self._edges = [Trial(export.graph, probe.tensors) for probe in probes.edges()]
        self._sizes: Sizes | None = None  # what is served, once tuning is over
        # The variants of a backend share these.
        self._copies: dict[tuple[int, torch.dtype], torch.Tensor] = {}
        self._programs: dict[str, Any] = {}

    def build(self, candidate: Candidate, args: Sequence[Any] = ()) -> Build:
        if candidate.backend == EAGER:
            return PLAIN_MODEL
        try:
            build = self._split_and_build(candidate)
        except NoOperators as reason:  # harmless for a graph between two breaks, but not for a whole call
            raise NotImplementedError(str(reason)) from None
        finally:
            if self._sizes:
                self._forget_conversions()
        if self._sizes and self._sizes_served_by(candidate, build) != self._sizes:
            raise NotImplementedError("its build holds for fewer sizes than the one before it did")
        return build

    def _split_and_build(self, candidate: Candidate) -> Build:
        if not self.graph.device.has_room(2 * size_in_bytes(self.export.flat.parameters())):  # ours and the build's
            raise torch.OutOfMemoryError(f"{self.graph.device} is out of memory for one more build")
        module = fx.copy_graph(self.export.functional.graph_module)
        inputs = fx.placeholders(module)[-len(self.export.example.tensors) :] if self.export.example.tensors else []
        backend = self.backends[candidate.backend]
        weights = self._prepare(module, inputs, backend)
        shown = budgets.split(self.examples)[0] if candidate.precision else self.examples[:_EXAMPLES_SHOWN]

        splitter = ExportSplitter(backend, self.graph.device, self.keywords(candidate), restartable=True)
        splitter.examples = [{**weights, **dict(zip(inputs, each.tensors, strict=True))} for each in shown]
        splitter.programs = self._programs
        whole = splitter.split(module, weights)
        splitter.require_pieces()
        whole = _with_weights_as_buffers(whole, {node.name: weight for node, weight in weights.items()}, len(inputs))
        return Build(whole.forward, keeps_strides=True, coverage=splitter.coverage, module=whole)

    def _prepare(self, module: GraphModule, inputs: Sequence[Node], backend: Backend) -> dict[Node, torch.Tensor]:
        """Fit the graph to the backend's types, and have it read a cache in place. Returns the build's own weights."""
        weights = self._weights_of(module)
        cached = {inputs[position] for position in self.export.cached_inputs()}
        dtypes = backend._manifest.capabilities_on(self.graph.device).dtypes
        is_narrow = any(weight.dtype == torch.bfloat16 for weight in weights.values())
        is_widened = is_narrow and dtypes is not None and "bfloat16" not in dtypes and widening.can_widen(module)
        takes_infinity = "*" in backend._manifest.values.non_finite
        with _torch.exporting():
            casts = widening.widen(module, weights) if is_widened else {}
            if cached:
                read_cache_in_place(module.graph, {casts.get(node, node) for node in cached}, takes_infinity)
        return {node: self._copy_of(weight, fx.example(node).dtype) for node, weight in weights.items()}

    def _weights_of(self, module: GraphModule) -> dict[Node, torch.Tensor]:
        """The model's tensor for each input of the functional program that is one, and that the call reads."""
        program = self.export.functional
        held = {**program.state_dict, **program.constants}
        specs = zip(fx.placeholders(module), program.graph_signature.input_specs, strict=True)
        weights = {node: held[spec.target] for node, spec in specs if spec.target and node.users}
        if not all(map(can_watch, weights.values())):
            raise NotImplementedError("a weight is no plain tensor, or is on a device whose writes cannot be noticed")
        if self._sizes and not self._watcher.has_contents_of(self._watched):
            raise NotImplementedError("the tensors that were exported have been changed since")
        return weights

    def _copy_of(self, weight: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        """The builds' own copy of a weight. With it they outlast a change that is undone, and serve copied models."""
        if (id(weight), dtype) not in self._copies:
            with torch.inference_mode(False):
                self._copies[id(weight), dtype] = weight.detach().to(dtype, copy=True)
        return self._copies[id(weight), dtype]

    def judge(self, candidate: Candidate, build: Build) -> Verdict:
        """Judge a build on the examples: against eager, or if it is less precise, by the user's metric."""
        if candidate.backend == EAGER:
            return Verdict("the plain model runs")
        if not all(self.export.read_sizes().fit(example.shapes) for example in self.examples):
            raise NotImplementedError("its build holds only for other sizes than the examples'")
        return self._judge_by_metric(build.run) if candidate.precision else self._judge_exactly(build.run)

    def _judge_exactly(self, run: Callable[..., Any]) -> Verdict:
        verdicts = []
        # The traced example too, which has several rows where the user's may have one.
        for trial in [*self._trials, Trial(self.graph, self.export.example.tensors)]:
            verdicts.append(trial.check(run))
            if verdicts[-1].rejects:
                return verdicts[-1]
        wrong = self._wrong_at_an_edge(run)
        if wrong:
            return wrong
        judged = [verdict for verdict in verdicts[:-1] if verdict.check != "none"]
        if 2 * len(judged) < len(self._trials):
            unjudged = next(verdict for verdict in verdicts if verdict.check == "none")
            if unjudged.declined:
                reason = f"it declines most of the examples: {unjudged.reason}"
                return Verdict(reason, unfit="incapable", lasting=False)
            return unjudged
        partial = next((verdict for verdict in judged if not verdict.verified), None)
        return partial or Verdict(f"it matches eager on {len(judged)} example(s)", "full")

    def _wrong_at_an_edge(self, run: Callable[..., Any]) -> Verdict | None:
        """The verdict for a size at an edge of the conditions where the build is wrong. An error there is ignored."""
        for trial in self._edges:
            shapes = [list(tensor.shape) for tensor in trial.args]
            with contextlib.suppress(*PLUGIN_FAULTS):
                if self.export.read_sizes().fit(shapes) and not trial.eager.error:
                    verdict = trial.check(run)
                    if verdict.wrong:
                        return replace(verdict, reason=f"at the sizes {shapes[:4]}, {verdict.reason}")
        return None

    def _judge_by_metric(self, run: Callable[..., Any]) -> Verdict:
        assert self._budget
        _, unseen = budgets.split(self._wanted)
        errors = [self._error(run, example, want) for example, want in unseen]
        mean, excess = self._budget.judge(errors)
        if excess:
            return Verdict(excess, unfit="over_tolerance", metric_value=mean)
        return Verdict(f"it is within the tolerance on {len(unseen)} examples that it had not seen", metric_value=mean)

    def require_usable_metric(self) -> None:
        assert self._budget
        want = self._output(self.examples[0], self.export.flat(*self.examples[0].tensors))
        if not abs(self._budget.measure(want, want)) < float("inf"):
            raise BadMetric("the metric gives NaN or infinity for eager's own output; it must return a number")

    @functools.cached_property
    def _wanted(self) -> list[tuple[Example, Any]]:
        return [(example, self._output(example, self.export.flat(*example.tensors))) for example in self.examples]

    def _output(self, example: Example, outputs: Sequence[torch.Tensor]) -> Any:
        """What the model returns for an example, given the flat outputs."""
        flat = self.export.flat
        assert flat.layout
        _, tensors, containers = trees.take_apart(example.arguments())
        result = flat.layout.apply([*tensors, *(output.clone() for output in outputs)], containers, trees.find_met)
        return flat.signature.output_in(result)

    def finish(self, candidate: Candidate, build: Build) -> Sizes:
        """End the tuning. Returns the sizes that the winner serves, and keeps only what a later build needs."""
        by_shapes = {tuple(example.shapes): example for example in self.examples}
        small_examples = [example for example in by_shapes.values() if min(self._pattern(example), default=2) < 2]
        self._small += {self._pattern(example): example for example in small_examples}.values()
        self._sizes = self._sizes_served_by(candidate, build)
        self._small = [example for example in self._small if self._sizes.admit(example.shapes)]
        served = self._sizes
        if candidate.precision and not self._holds_in_a_batch(build.run):
            served = budgets.up_to_largest_batch(served, self.examples)

        program = self.export.program
        self._watched = [
            each for each in (*program.state_dict.values(), *program.constants.values()) if can_watch(each)
        ]
        self._watcher = WeightWatcher(self._watched)
        self.examples = self.examples[:_EXAMPLES_KEPT]
        self._trials = [Trial(self.graph, example.tensors) for example in self.examples]
        vars(self).pop("_wanted", None)
        self._edges = []
        self._forget_conversions()
        return served

    def _sizes_served_by(self, candidate: Candidate, build: Build) -> Sizes:
        """The export's sizes, with the patterns of 0 and 1 at which this build agrees with eager."""
        sizes = self.export.read_sizes()

        def agrees(example: Example) -> bool:
            if candidate.precision:
                return roughly_agrees(build.run, self.export.flat, example)
            return self.export.agrees(build.run, example)

        failed = [each for each in self._small if candidate.backend != EAGER and not agrees(each)]
        right = {tuple(sizes.sizes_in(each.shapes)) for each in self._admitting_none_of(failed, self._small)}
        return replace(sizes, small=tuple(sorted(right)))

    def _pattern(self, example: Example) -> tuple[int, ...]:
        return pattern_of(self.export.sizes.sizes_in(example.shapes))

    def _admitting_none_of(self, failed: Sequence[Example], examples: Sequence[Example]) -> list[Example]:
        """The `examples` whose sizes can be listed in `Sizes.small` without admitting any of the `failed`."""
        sizes = self.export.sizes

        def would_admit(example: Example, other: Example) -> bool:
            return replace(sizes, small=(tuple(sizes.sizes_in(example.shapes)),)).admit(other.shapes)

        return [each for each in examples if not any(would_admit(each, other) for other in failed)]

    def _holds_in_a_batch(self, run: Callable[..., Any]) -> bool:
        """Whether a variant's error stays as it is with many examples in one call, where they may share a scale."""
        assert self._budget
        _, unseen = budgets.split(self._wanted)
        try:
            batch = budgets.as_one_batch(self.export.sizes, [example for example, _ in unseen])
            alone = [self._error(run, example, want) for example, want in unseen]
            together = self._error(run, batch, self._output(batch, self.export.flat(*batch.tensors)))
        except Exception:
            return False
        return self._budget.holds_in_a_batch(together, alone)

    def _error(self, run: Callable[..., Any], example: Example, want: Any) -> float:
        assert self._budget
        return self._budget.measure(self._output(example, run(*example.tensors)), want)

    def _forget_conversions(self) -> None:
        self._copies = {}
        self._programs = {}


def roughly_agrees(run: Callable[..., Any], flat: Callable[..., Any], example: Example) -> bool:
    """Whether a less precise build makes sense for a call. A fault gives other shapes, or noise."""
    try:
        pairs = list(zip(run(*example.tensors), flat(*example.tensors), strict=True))
    except PLUGIN_FAULTS:
        return False
    return all(a.shape == b.shape and (a.float() - b.float()).norm() <= b.float().norm() / 2 for a, b in pairs)


def _fit_16_bits(weights: Sequence[torch.Tensor]) -> bool:
    """Whether the numbers of the largest weights, which make up half of the bytes, all fit one type of 16 bits."""
    left = size_in_bytes(weights) / 2
    for weight in sorted(weights, key=lambda each: -each.nbytes):
        if not any(torch.equal(weight.to(dtype).to(weight.dtype), weight) for dtype in (torch.bfloat16, torch.float16)):
            return False
        left -= weight.nbytes
        if left <= 0:
            return True
    return False


def _with_weights_as_buffers(module: GraphModule, weights: dict[str, torch.Tensor], input_count: int) -> GraphModule:
    """The graph with only its last inputs left, holding those of the `weights` that it reads in eager."""
    placeholders = fx.placeholders(module)
    for node in placeholders[: len(placeholders) - input_count]:
        if node.users:
            module.register_buffer(node.name, weights[node.name])
            with module.graph.inserting_after(placeholders[-1]):
                node.replace_all_uses_with(module.graph.get_attr(node.name))
        module.graph.erase_node(node)
    return fx.forget_trace(module)
