"""The audit: judging the user's real call against eager on copies. It takes no extra run of the build."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from .. import _torch
from .._errors import CompilehubError, summarize
from .._graphs.declines import declines
from .._graphs.graph import Graph
from .._graphs.tensors import alias_groups
from .custom_ops import Recording, Replay
from .reference import Modes
from .sample import Run
from .trial import NO_ROOM, Trial, cannot_run, eager_failed
from .verdict import DECLINED, Verdict


class Audit:
    """The check of one real call. It is made before that call, and keeps a copy of what the call will change.

    Attributes:
        obstacle: Why the call cannot be judged, or None.
        trial: The call as it was before it ran, with the state that the graph holds as further arguments.
    """

    def __init__(self, graph: Graph, args: Sequence[Any]) -> None:
        self._args = args
        self._live = Trial(graph.with_state_as_inputs(), [*args, *graph.state])
        self._recording = Recording(graph.custom_ops) if graph.custom_ops else None
        self._declined = False
        self.obstacle = self._live.why_impossible() or self._take_snapshot()

    def _take_snapshot(self) -> str | None:
        graph, args = self._live.graph, self._live.args
        changing = [i for group in alias_groups(args) if not graph.mutated.isdisjoint(group) for i in group]
        if not _EagerSide(graph, args, None).fits(copied=[args[index] for index in changing]):
            return NO_ROOM
        try:
            self._snapshot = Trial(graph, self._live.copies())
        except Exception as error:
            return cannot_run(summarize(error))
        self._versions = self._live.versions(args)
        before = [self._snapshot.args[index] if index in changing else value for index, value in enumerate(args)]
        self.trial = _EagerSide(graph, before, self._recording)
        return None

    def run(self, build: Callable[..., Any]) -> Any:
        """Make the real call."""
        declined_before = declines.count
        with self._recording or contextlib.nullcontext():
            outputs = build(*self._args)
        self._declined = declines.count != declined_before
        return outputs

    def judge(self, outputs: Any) -> Verdict:
        """Judge the real call, which returned `outputs`."""
        if self._declined and self._live.graph.facts.restartable:  # eager answered all of it
            return DECLINED
        damage = self._snapshot.damage(self._live.args, self._versions)
        if damage:
            return Verdict(damage, wrong=True)
        eager = self.trial.eager
        if eager.obstacle:
            return Verdict(eager.obstacle, lasting=False)
        if eager.error:
            return eager_failed(eager.error)

        run = self._live.observe(outputs, self._live.args)
        run.declined = self._declined
        for record in self._recording.records if self._recording else ():
            run.results.merge(record.operands)
        verdict = self.trial.judge(run)
        if verdict.verified and self._live.graph.facts.needs_grad:
            return replace(verdict, reason=f"{verdict.reason}, but its gradients were not compared", check="partial")
        return verdict

    @property
    def can_repeat(self) -> bool:
        """Whether the call may be made again, as it is, after `undo`."""
        return self._can_undo and self._recording is None

    @property
    def _can_undo(self) -> bool:
        return all(self._live.args[index].is_leaf for index in self._live.graph.mutated)

    def undo(self) -> None:
        """Give the tensors that the real call changed their earlier values back."""
        with torch.no_grad():
            for index in {*self._live.graph.mutated, *self._snapshot.changed_inputs(self._live.args)}:
                self._live.args[index].copy_(self._snapshot.args[index])

    def context_to_repeat_in(self, why: str) -> contextlib.AbstractContextManager[Any] | None:
        """Undo a call that was found wrong. Returns the context that keeps its custom operators from running again.

        Raises:
            CompilehubError: Where the call cannot be made again.
        """
        if not self._can_undo:
            raise CompilehubError(f"{why}, and autograd has recorded the change; repeat the step")
        self.undo()
        if self._recording is None:
            return None
        if not self.trial.passed_same_operands():
            raise CompilehubError(f"{why}, and a custom operator has run on wrong values; repeat the call")
        return Replay(self._recording)


class _EagerSide(Trial):
    """A trial of the forward alone, in which custom operators give the results that they gave in the real call."""

    def __init__(self, graph: Graph, args: Sequence[Any], recording: Recording | None) -> None:
        super().__init__(graph, args, forward_only=True, guards_inputs=False)
        self._recording = recording

    def run(self, function: Callable[..., Any], inputs: Sequence[Any], modes: Modes = (), **options: bool) -> Run:
        if self._recording is None:
            return super().run(function, inputs, modes, **options)
        replay = Replay(self._recording)
        run = super().run(function, inputs, [*modes, replay], **options)
        run.results.merge(replay.operands)
        return run

    def passed_same_operands(self) -> bool:
        """Whether the real call gave its custom operators what eager would have."""
        assert self._recording
        run = replace(self.eager, results=self.eager.results.copy())
        for record in self._recording.records:
            run.results.merge(record.operands)
        with _torch.unobserved():
            return not self.judge(run).rejects
