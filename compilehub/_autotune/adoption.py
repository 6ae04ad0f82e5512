"""Taking an entry into the serving process: seeing that it is of this very model, loading it, and checking it."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from .. import _torch
from .._builds.build import Build
from .._builds.builder import Builder
from .._builds.evaluate import evaluate
from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate
from .._errors import CompilehubError, summarize
from .._graphs.graph import Graph
from .._graphs.sizes import Sizes
from .._graphs.tensors import storage_key
from .._records.evaluation import Evaluation
from .._tune.builder import roughly_agrees
from .._tune.examples import Example
from .._tune.export import RecordedCall
from .._tune.ready import PLAIN_MODEL
from .._tune.stored_build import StoredBuild
from .._tune.task import Outcome, Raced, Task
from .._tune.watcher import ModelWatcher
from .._util.threads import in_own_thread
from .._verify.trial import Trial
from .._verify.verdict import Verdict
from . import entry
from .entry import Stored

_EXAMPLES_CHECKED = 2

CarryOut = Callable[[Task], Outcome]


class OtherProgram(CompilehubError):
    """The model is not the one that the entry was made of. `watcher` has it as it was just now."""

    def __init__(self, difference: str, watcher: ModelWatcher) -> None:
        super().__init__(difference)
        self.watcher = watcher


class BadBuild(CompilehubError):
    """The entry's winner does not load here, or does not match the plain model."""

    def __init__(self, evaluation: Evaluation) -> None:
        super().__init__(str(evaluation))
        self.evaluation = evaluation


def adopt(task: Task, path: Path, index: Mapping[str, Any], carry_out: CarryOut) -> list[Raced]:
    """The exports of an entry, ready to serve. `carry_out` is for a later build of another candidate."""
    with _only_reading(task):
        watcher = task.new_watcher()
        try:
            calls = entry.record_calls(watcher, task, index["exports"])
        except (Exception, _ModelChanged) as error:
            raise OtherProgram(f"here, {summarize(error)}", watcher) from None
        _require_same_program(watcher, index["program"])
    pairs = list(zip(calls, index["exports"], strict=True))
    if not task.is_given:  # an export for exact sizes would only be one more copy of the weights
        pairs = pairs[-1:]
    return [_adopt_export(task, path, index, stored, call, watcher, carry_out) for call, stored in pairs]


def _require_same_program(watcher: ModelWatcher, theirs: Sequence[str]) -> None:
    ours = watcher.program()
    known = set(theirs)
    if ours.keys() != known:
        different = next((name for checksum, name in ours.items() if checksum not in known), "what its call reads")
        raise OtherProgram(f"{different} is another there", watcher)


def _adopt_export(
    task: Task,
    path: Path,
    index: Mapping[str, Any],
    stored: Stored,
    call: RecordedCall,
    watcher: ModelWatcher,
    carry_out: CarryOut,
) -> Raced:
    sizes = Sizes.from_json(stored["sizes"])
    graph = call.graph_of(task.frame, stored["inputs"], bool(sizes.free))
    key = task.examples[0].key
    examples = [each for each in task.examples if each.key == key and sizes.admit(each.shapes)][:_EXAMPLES_CHECKED]
    examples = examples or [call.example]
    builder = _LaterBuilder(graph, replace(task, examples=examples, budget=None, is_given=False), sizes, carry_out)
    ranking = entry.ranking_of(stored)
    winner = ranking.winner
    assert winner
    build = PLAIN_MODEL
    if stored["build"]:
        files = StoredBuild(path, index, stored["folder"], stored["build"])
        load = functools.partial(files.open, builder.backends[winner.candidate.backend], graph.device)
        try:
            with _only_reading(task):
                checked = evaluate(winner.candidate, load, functools.partial(_judge, graph, call, examples))
        except _ModelChanged as change:
            raise OtherProgram(str(change), watcher) from None
        if checked.build is None:
            raise OtherProgram("it has changed", watcher) if watcher.why_stale() else BadBuild(checked)
        build = replace(checked.build, coverage=entry.coverage_of(stored))
    ranking = ranking._replace(winner=replace(winner, build=build))
    replay = {**stored["replay"], "arguments": task.examples[0].template}
    return Raced(builder, builder.evaluate, ranking, key, sizes, call.layout, watcher, replay)


def _judge(
    graph: Graph, call: RecordedCall, examples: Sequence[Example], candidate: Candidate, build: Build
) -> Verdict:
    """Check on a few examples that a build computes the same here. The worker has judged it in full."""
    if candidate.precision:
        is_sound = any(roughly_agrees(build.run, call.flat, example) for example in (*examples, call.example))
        return Verdict("it computes otherwise here than in the worker", wrong=not is_sound)
    verdicts = [Trial(graph, example.tensors).check(build.run) for example in examples]
    return next((verdict for verdict in verdicts if verdict.rejects), verdicts[0])


class _LaterBuilder(Builder):
    """The builder of an adopted export. It has a worker build a candidate that comes into line later."""

    def __init__(self, graph: Graph, task: Task, sizes: Sizes, carry_out: CarryOut) -> None:
        super().__init__(graph, task.request)
        self._task = task
        self._sizes = sizes
        self._carry_out = carry_out

    def build(self, candidate: Candidate, args: Sequence[Any] = ()) -> Build:
        if candidate.backend == EAGER:
            return PLAIN_MODEL
        task = replace(self._task, request=replace(self.request, backend=(candidate.backend,)))
        with torch.inference_mode(False), torch.no_grad():
            (raced,) = self._carry_out(task).exports
        winner = raced.ranking.winner
        assert winner
        if winner.candidate.backend == EAGER:
            raise NotImplementedError(raced.ranking.reported[0].reason)
        if not raced.sizes.includes(self._sizes):
            raise NotImplementedError("its build holds for fewer sizes than the one before it did")
        return winner.build  # type: ignore[no-any-return]

    def evaluate(self, candidate: Candidate) -> Evaluation:
        return self.why_skipped(candidate) or evaluate(candidate, functools.partial(self.build, candidate), None)


class _ModelChanged(BaseException):
    """A call was about to change the model. It is no `Exception`, so that neither model nor trial catches it."""


class _OnlyReading(_torch.OperatorMode):
    """A mode that stops a call before it changes the model's tensors or draws a number.

    The user may switch to training while a thread of ours is in a call of the model.
    """

    def __init__(self, held: set[int]) -> None:
        super().__init__()
        self._held = held

    def handle(self, call: _torch.OperatorCall) -> Any:
        if call.is_random or not self._held.isdisjoint(map(storage_key, call.written)):
            raise _ModelChanged("it has begun to train")
        return call.run()


def _only_reading(task: Task) -> contextlib.AbstractContextManager[Any]:
    if not in_own_thread():
        return contextlib.nullcontext()
    return _OnlyReading({storage_key(tensor) for tensor in (*task.model.parameters(), *task.model.buffers())})
