"""One piece of tuning: what is asked for, and what comes of it."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import nn

from .._builds.builder import Builder
from .._catalog.plan import Candidate
from .._catalog.request import Request
from .._graphs.sizes import Sizes
from .._records.evaluation import Evaluation
from .._records.log import DecisionLog
from .._search.race import Ranking
from .._serve import lifecycle
from .._serve.checks import Samplers
from .._serve.server import Server
from .._util.device import Device, as_device
from .budget import Budget
from .examples import Example
from .flat_call import ResultLayout
from .served import ServedExport
from .signature import CallSignature, frame_of
from .steps import why_not_saveable
from .trees import Tree
from .watcher import ModelWatcher


@dataclass(frozen=True)
class Task:
    """An export to be made and raced: for the first of the examples, and for each other that it covers."""

    model: nn.Module
    name: str  # of that module in the user's model; empty for the whole
    signature: CallSignature
    examples: Sequence[Example]
    request: Request
    budget: Budget | None = None
    is_given: bool = True  # the examples are the user's choice, so a build for their exact sizes is raced too
    ruled_out: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # a code and a reason, by backend

    @property
    def frame(self) -> str:
        return frame_of(self.model, self.name)

    @property
    def device(self) -> Device:
        return device_of([*self.examples[0].tensors, *self.model.parameters()])

    def new_watcher(self) -> ModelWatcher:
        """A watcher of the module, which knows of no call yet."""
        return ModelWatcher(self.model, is_part=bool(self.name))

    def without(self, backend: str, code: str, reason: str) -> "Task":
        """The same task with one more backend ruled out."""
        return replace(self, ruled_out={**self.ruled_out, backend: (code, reason)})


def device_of(tensors: Iterable[torch.Tensor]) -> Device:
    """The first accelerator that one of the tensors is on, or else the CPU."""
    return as_device(next((tensor.device for tensor in tensors if not tensor.is_cpu), "cpu"))


@dataclass(frozen=True)
class Raced:
    """An export whose race is over, in this process or in a worker. The ranking has its winner's build."""

    builder: Builder
    evaluate: Callable[[Candidate], Evaluation]  # it builds and judges another candidate
    ranking: Ranking
    key: Tree
    sizes: Sizes
    layout: ResultLayout
    watcher: ModelWatcher
    replay: Mapping[str, Any]
    has_reserves: bool = True  # the next candidate is built if the winner fails later

    def serve(self, log: DecisionLog, samplers: Samplers) -> ServedExport:
        """Start a server with the winner. It reports the other candidates as a graph's server does."""
        plan = replace(self.builder.plan, measure=True)
        state = lifecycle.start(plan, self.builder.graph.device, lifecycle.State((), log.strict))
        server = Server(self.builder, log, samplers, state)
        winner_only = self.ranking._replace(order=self.ranking.order[:1], reserves=())
        server.adopt(self.ranking if self.has_reserves else winner_only)
        decision = server.routing.decision
        untried_variants = [
            each for each in self.ranking.reported if each.candidate.precision and each.code == "untried"
        ]
        log.warn(decision, untried_variants[:1], repr(decision.backend))
        spares = [each.candidate for each in self.ranking.order if each.code == "slower"]
        build_spare = functools.partial(_first_saveable, self.evaluate, [*spares, *self.ranking.reserves])
        return ServedExport(self.key, self.sizes, self.layout, server, self.watcher, self.replay, build_spare)


@dataclass(frozen=True)
class Outcome:
    """What came of a task: its exports, the one for exact sizes first, and the positions of the examples covered."""

    exports: Sequence[Raced]
    covered: Sequence[int]

    def without_reserves(self) -> "Outcome":
        """The same with only eager behind each winner, so that no call ever waits for a build."""
        return replace(self, exports=[replace(raced, has_reserves=False) for raced in self.exports])

    def serve(self, log: DecisionLog, samplers: Samplers, seconds: float) -> list[ServedExport]:
        """Start a server for each export. `seconds` is the time that the whole task took."""
        served = [raced.serve(log, samplers) for raced in self.exports]
        for export in served:
            export.decision.compile_seconds = seconds / len(served)
        return served


def _first_saveable(evaluate: Callable[[Candidate], Evaluation], candidates: Sequence[Candidate]) -> Evaluation | None:
    for result in map(evaluate, candidates):
        if result.build and result.build.module and why_not_saveable(result.build.module) is None:
            return result
    return None
