"""Serving one graph: walking its plan until a candidate passes, and moving on when one fails later."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _torch
from .._builds.builds import NeedsBuild
from .._builds.cpu_route import move_to_cpu, through_cpu
from .._catalog.manifest import CPU
from .._errors import PLUGIN_FAULTS, CompilehubError, summarize
from .._graphs.graph import Graph, moved_to_cpu
from .._verify.compare import Verdict
from .._verify.trial import Trial, is_out_of_memory
from . import tuning
from .lineup import Lineup


class Server:
    def __init__(self, lineup: Lineup) -> None:
        self._lineup = lineup
        self._graph = lineup.graph
        self._verify = lineup.request.verify if self._graph.facts.repeatable else False
        self._lock = threading.RLock()
        self._run: Callable[..., Any] | None = None  # the hot path, once a candidate has passed
        self._overflow: Server | None = None  # takes the shapes past the recompile limit
        self._restore_modes: Callable[[], None] = lambda: None

    def serve(self, *args: Any) -> Any:
        run = self._run
        if run is None:
            return self._serve_slowly(args)
        try:
            return run(*args)
        except PLUGIN_FAULTS as error:
            failure = error  # handled outside, so that eager's exception is not chained to this one
        return self._recover(run, failure, args)

    def release(self) -> None:
        """Let go of the builds. Dynamo may keep a graph long after its model is gone."""
        self._run = self._overflow = None
        self._lineup.release()

    def _serve_slowly(self, args: Sequence[Any], trial: Trial | None = None) -> Any:
        lineup = self._lineup
        if any(map(_torch.is_fake, args)):  # DDP runs each piece on fakes, to compile the next
            pending = lineup.builder and lineup.builder.pending
            return (pending.run if pending else self._graph.module.forward)(*args)
        self._restore_modes = _torch.thread_modes(self._graph.device.type)
        if self._verify == "always":
            args_before = self._snapshot(args)
            trial = Trial(self._graph, args_before)
        with self._lock:
            trial = trial or Trial(self._graph, args)
            run = self._settle(args, trial)
        if run is None:
            return self._run_eager(args)
        try:
            outputs = run(*args)
        except PLUGIN_FAULTS as error:
            failure = error
        else:
            if self._verify == "always" and lineup.builder and not self._overflows(args):
                # The trial was another call, and it is this one's results that the user gets.
                verdict = trial.judge(trial.observe(outputs, args), with_gradients=False)
                if verdict.wrong:
                    return self._take_back(verdict, args, args_before)
            return outputs
        return self._recover(run, failure, args)

    def _settle(self, args: Sequence[Any], trial: Trial) -> Callable[..., Any] | None:
        """What serves this call, or None where eager raises on it, so that nobody can be judged by it."""
        lineup = self._lineup
        tuning.search(lineup, args)
        if lineup.undecided:  # eager raises on this call
            if self._is_users_error(trial, args):
                return None
            lineup.undecided = False
        while True:
            name = lineup.current(args)
            if self._overflows(args):
                return self._overflow_server().serve
            if self._run is not None and (lineup.builder is None or lineup.builder.find(args)):
                return self._run  # another thread got here first
            on_trial = bool(self._verify) and name != CPU and not lineup.is_last
            raced = lineup.builder and lineup.builder.pending and lineup.builder.pending.verdict
            if on_trial and not raced and self._is_users_error(trial, args):
                return None
            try:
                run, verdict = self._try(name, args, trial if on_trial else None)
            except PLUGIN_FAULTS as error:
                if _passes_through(error):
                    raise
                self._restore_modes()
                lineup.pass_over("failed", summarize(error), error)
                continue
            if verdict.wrong:
                lineup.pass_over("wrong", verdict.reason)
                self._run = None
                continue
            self._run = None if self._verify == "always" and lineup.builder else run
            lineup.serve(verdict)
            return run

    def _try(self, name: str, args: Sequence[Any], trial: Trial | None) -> tuple[Callable[..., Any], Verdict]:
        lineup, graph = self._lineup, self._graph
        if name == CPU:
            on_cpu = Server(lineup.for_cpu(self._cpu_graph))
            return through_cpu(graph, on_cpu.serve), Verdict("inputs move to the CPU, and results move back")
        if lineup.builder is None:
            if not lineup.is_last and graph.missing_kernels:
                raise NotImplementedError(f"{', '.join(graph.missing_kernels)} has no kernel for {graph.device}")
            if graph.facts.mutates and graph.facts.repeatable and not lineup.is_last:
                # It cannot be run again after a failure, so ask first, even where there is no trial.
                trial = Trial(graph, args, keep_aliasing=False)
            if trial and (error := trial.eager.error or trial.eager.backward_error) and self._device_lacks(trial, args):
                raise error
            return graph.module.forward, Verdict("the graph runs as it is")

        lineup.journal.will_use(lineup.builder.backend)
        known = lineup.builder.find(args)
        new_shape = not lineup.builder.covers_shapes(args)
        lineup.decision.after_warmup |= new_shape and lineup.journal.warmed and not lineup.journal.warming
        build = known or lineup.builder.build(args)
        raced, build.verdict = build.verdict, None
        verdict = raced or (trial.check(build.run) if trial else Verdict(self._why_no_trial()))
        if known or verdict.wrong:
            return build.run, verdict
        # DDP compiled the next piece for the strides that this one gave on fake tensors.
        if trial and not raced and not (graph.is_piece and build.traced):
            build.restride(trial.restrides)
        return lineup.builder.adopt(build, counts=new_shape and not lineup.journal.warming), verdict

    def _recover(self, run: Callable[..., Any], error: BaseException, args: Sequence[Any]) -> Any:
        if isinstance(error, NeedsBuild):
            return self._serve_slowly(args)
        self._restore_modes()
        lineup, facts = self._lineup, self._graph.facts
        # During a backward, this is checkpointing's recomputation, which only the forward's backend can do.
        if _passes_through(error) or _torch.in_backward() or self._overflows(args):
            raise error
        trial = None
        with self._lock:
            if self._run is run or self._verify == "always":  # or else another thread has moved on already
                if lineup.is_last or (lineup.on_cpu and lineup.decision.on_cpu):
                    raise error
                if facts.repeatable:
                    trial = Trial(self._graph, args)
                    if self._is_users_error(trial, args):
                        raise error if lineup.builder is None else trial.eager.error or error from None
                    if lineup.builder is None and not lineup.on_cpu and not self._device_lacks(trial, args):
                        raise error
                elif lineup.builder or not isinstance(error, NotImplementedError):
                    raise error  # whose fault it is cannot be told without running it again
                self._run = None
                lineup.pass_over("failed", summarize(error), error)
            if facts.mutates or not facts.repeatable:
                lineup.current(args)
                lineup.serve(Verdict("it takes over at the next call; this one was not safe to run again"))
                raise error
        return self._serve_slowly(args, trial)

    def _run_eager(self, args: Sequence[Any]) -> Any:
        """For eager's own exception, and the changes that it makes before that."""
        try:
            outputs = self._graph.module.forward(*args)
        except BaseException:
            self._restore_modes()
            raise
        self._verify = False  # it fails on our copies only, so the graph cannot have a trial
        return outputs

    def _is_users_error(self, trial: Trial, args: Sequence[Any]) -> bool:
        return trial.eager.error is not None and not self._device_lacks(trial, args)

    def _device_lacks(self, trial: Trial, args: Sequence[Any]) -> bool:
        """Whether eager raised only for want of an op or a dtype. Vendors word that freely, so ask the CPU."""
        error = trial.eager.error or trial.eager.backward_error
        if error is None or is_out_of_memory(error):
            return False
        if trial.eager.error and (isinstance(error, NotImplementedError) or "not implemented for" in str(error)):
            return True
        if not self._lineup.may_move:
            return False
        try:
            on_cpu = Trial(self._cpu_graph, move_to_cpu(self._graph, args)).eager
        except Exception:
            return False
        return on_cpu.error is None and (trial.eager.error is not None or on_cpu.backward_error is None)

    @functools.cached_property
    def _cpu_graph(self) -> Graph:
        return moved_to_cpu(self._graph)

    def _why_no_trial(self) -> str:
        if self._graph.facts.repeatable:
            return "it built; there was no trial"
        return "it built, with no trial: a graph with custom ops, collectives or state of its own is never run twice"

    def _overflows(self, args: Sequence[Any]) -> bool:
        builder = self._lineup.builder
        return bool(
            builder and builder.at_limit and not self._lineup.journal.warming and not builder.covers_shapes(args)
        )

    def _overflow_server(self) -> "Server":
        if self._overflow is None:
            reason = f"it is built once per shape, and that reached the recompile limit ({_torch.recompile_limit()})"
            self._overflow = Server(self._lineup.remainder(reason))
        return self._overflow

    def _snapshot(self, args: Sequence[Any]) -> list[Any]:
        """The arguments as they are now, since the real run changes some."""
        if not self._graph.mutated:
            return list(args)
        trial = Trial(self._graph, args)
        return trial.attach(trial.copies())[1]

    def _take_back(self, verdict: Verdict, args: Sequence[Any], args_before: Sequence[Any]) -> Any:
        with self._lock:
            self._lineup.pass_over("wrong", verdict.reason)
        changed = [(args[index], args_before[index]) for index in self._graph.mutated]
        if any(not tensor.is_leaf for tensor, _ in changed):
            raise CompilehubError(f"{verdict.reason}, and autograd has recorded the change; repeat the step")
        with torch.no_grad():
            for tensor, before in changed:
                tensor.copy_(before)
        return self._serve_slowly(args)


def _passes_through(error: BaseException) -> bool:
    return isinstance(error, _torch.CONTROL_FLOW) or is_out_of_memory(error)
