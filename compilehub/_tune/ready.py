"""A builder whose one build exists already: that of a saved folder, or of the model that a copy was made from."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .._builds.build import Build
from .._builds.builder import Builder
from .._catalog import registry
from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate, Plan
from .._catalog.request import Request
from .._graphs.graph import Graph
from .._records.evaluation import Evaluation


class UsePlainModel(Exception):
    """Eager is to answer the call. It does so with the caller's own arguments, and not with their flat tensors."""


def _use_plain_model(*tensors: Any) -> NoReturn:
    raise UsePlainModel


PLAIN_MODEL = Build(_use_plain_model)


class ReadyBuilder(Builder):
    """The plan of one candidate and then eager. `open_build` gives that candidate's build."""

    def __init__(self, graph: Graph, request: Request, candidate: Candidate, open_build: Callable[[], Build]) -> None:
        self.graph = graph
        self.request = request
        self.backends = registry.backends()
        self.plan = Plan(tuple(dict.fromkeys([candidate, Candidate(EAGER)])))
        self._open_build = open_build

    def build(self, candidate: Candidate, args: Sequence[Any]) -> Build:
        return PLAIN_MODEL if candidate.backend == EAGER else self._open_build()

    def why_skipped(self, candidate: Candidate) -> Evaluation | None:
        return None
