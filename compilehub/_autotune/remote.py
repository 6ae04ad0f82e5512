"""Carrying out a task without compiling here: by an entry of the cache, or else by a worker."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import _torch
from .._builds.builder import Builder
from .._catalog.manifest import EAGER
from .._catalog.plan import Candidate
from .._errors import PLUGIN_FAULTS, BadInput, CompilehubError, summarize
from .._graphs.sizes import Sizes
from .._graphs.tensors import size_in_bytes
from .._graphs.weights import can_watch, contents_of
from .._lower.conversions import source_of
from .._lower.runner import is_lost_to_fork, why_forked
from .._records.evaluation import Evaluation
from .._search import build_cache
from .._search.key import conditions_of
from .._tune import folder_index
from .._tune.course import BACKEND
from .._tune.flat_call import graph_of
from .._tune.identity import checksum_of
from .._tune.purity import NotExportable
from .._tune.task import Outcome, Task
from .._util.child import ChildCrash, ChildFailure
from .._util.scratch import Scratch
from . import entry, job, workers
from .adoption import BadBuild, OtherProgram, adopt

_COPIES_IN_A_WORKER = 3  # the model's weights, those that a build is made from, and the build's own
_SILENT_SECONDS = 3600  # after which a step of the worker's counts as hung


class Unsendable(CompilehubError):
    """A worker cannot do the task. The text says why."""


class Remote:
    """One task, carried out by the cache or by a worker. `begin` is told of each step.

    Attributes:
        backends: The installed backends in the task's plan.
    """

    def __init__(self, task: Task, begin: Callable[[str], None]) -> None:
        self._builder = Builder(graph_of(None, 0, task.frame, (), task.device, opaque=False), task.request)
        names = [each.backend for each in self._builder.plan.viable if not each.is_last_resort]
        self.backends = [self._builder.backends[name] for name in names if not self._builder.backends[name]._why_absent]
        for backend in self.backends:
            if is_lost_to_fork(backend):
                task = task.without(backend.name, "unusable", why_forked(backend))
            elif not (backend._manifest.export and backend._manifest.export.load):
                reason = "its [export] has no load, so a worker cannot hand its build over; give tune some calls"
                task = task.without(backend.name, "incapable", reason)
        self._task = task
        self._begin = begin
        self._in_worker: str | None = None  # the backend that the worker is running; None until it has the model

    @property
    def has_local_backend(self) -> bool:
        """Whether a backend was given to `register` as functions of this process, or cannot load its builds."""
        exports = [backend._manifest.export for backend in self.backends]
        return any(not each or not each.load or callable(each.build or each.convert) for each in exports)

    def carry_out(self) -> Outcome:
        """Get the task's exports, from the cache if it has them.

        It may raise `NotExportable` or `Unsendable`, or `OtherProgram` if the worker's model is not this one.
        """
        # A budget's result depends on its examples and its metric.
        if self._task.budget or self.has_local_backend or not build_cache.is_usable():
            return self._in_a_worker(None)
        with workers.in_process():
            key = self._key()
        tried = build_cache.entries(key)
        outcome = self._from_cache(tried)
        if outcome:
            return outcome
        with build_cache.locked(key):  # another process may be building it
            new_entries = [each for each in build_cache.entries(key) if each not in tried]
            return self._from_cache(new_entries) or self._in_a_worker(key)

    def _key(self) -> str:
        """What an entry is looked up by. Whether it is of this model shows only when it is adopted."""
        task = self._task
        modules = [
            (name, type(module), getattr(module.forward, "__code__", None))
            for name, module in task.model.named_modules()
        ]
        weights = list(contents_of(filter(can_watch, (*task.model.parameters(), *task.model.buffers()))))
        exports = [backend._manifest.export for backend in self.backends if backend._manifest.export]
        packages = {
            "compilehub",
            *(str(each.convert or each.build).partition(":")[0].partition(".")[0] for each in exports),
        }
        plan = self._builder.plan
        seconds = self._builder.settings.search_seconds
        race = [conditions_of(self._builder), plan, seconds, sorted(task.ruled_out), _torch.tf32_settings()]
        adapters = [list(map(source_of, sorted(packages))), [backend._manifest for backend in self.backends]]
        return checksum_of([modules, weights, task.examples[0].key, bool(task.name), race, adapters])

    def _from_cache(self, paths: list[Path]) -> Outcome | None:
        for path in paths:
            try:
                with folder_index.reading(path):
                    index = folder_index.read(path)
                    covered = self._covered_by(index)
                    if 0 not in covered or not self._would_race_alike(index):
                        continue
                    self._begin("loading a cached build")
                    outcome = self._adopt(path, index, covered)
            except OtherProgram:
                continue
            except CompilehubError:  # it is damaged, or its build is bad here
                with contextlib.suppress(OSError):
                    build_cache.remove(path)
                continue
            build_cache.note_use(path)
            return outcome
        return None

    def _covered_by(self, index: Any) -> list[int]:
        sizes = Sizes.from_json(index["exports"][-1]["sizes"])
        examples = self._task.examples
        return [i for i, each in enumerate(examples) if each.key == examples[0].key and sizes.admit(each.shapes)]

    def _would_race_alike(self, index: Any) -> bool:
        """Whether the entry was raced at the user's sizes, and what was unusable then still is."""
        if self._builder.plan.measure and entry.sizes_of_race(self._task) not in (None, index["raced_at"]):
            return False
        reported = entry.ranking_of(index["exports"][-1]).reported
        unusable = [each.candidate for each in reported if each.code in ("unusable", "not_installed")]
        return all(each.backend in self._task.ruled_out or self._builder.why_skipped(each) for each in unusable)

    def _adopt(self, path: Path, index: Any, covered: list[int]) -> Outcome:
        with workers.in_process():
            return Outcome(adopt(self._task, path, index, _carry_out_quietly), covered)

    def _in_a_worker(self, key: str | None) -> Outcome:
        """Have a worker do the task, and cache the entry under `key`.

        Each turn of the loop rules out a backend that crashed, or whose build is bad here.
        """
        if not self._task.device.has_room(_COPIES_IN_A_WORKER * size_in_bytes(self._task.model.parameters())):
            raise NotExportable(f"{self._task.device} has no room for {_COPIES_IN_A_WORKER} more copies of the weights")
        self._begin("sending the model to a worker")
        with contextlib.closing(self._send_task()) as sent:
            while True:
                with workers.in_process():
                    made = Scratch()
                with contextlib.closing(made):
                    try:
                        covered = self._run_job(sent.path, made.path)
                        index = folder_index.read(made.path)
                        self._begin("loading the build")
                        outcome = self._adopt(made.path, index, covered)
                    except BadBuild as error:
                        bad = error.evaluation
                        self._task = self._task.without(bad.candidate.backend, bad.code, bad.reason)
                        key = None
                        continue
                    except OtherProgram:
                        workers.end_idle_workers()  # what it has imported may be out of date
                        raise
                    if key and index["is_lasting"]:
                        build_cache.store(key, made.path)
                    return outcome

    def _send_task(self) -> Scratch:
        try:
            with workers.in_process():
                sent = Scratch()
                job.send(self._task, sent.path)
        except PLUGIN_FAULTS as error:
            raise Unsendable(f"it cannot be pickled ({summarize(error, 200)})") from None
        return sent

    def _run_job(self, sent: Path, made: Path) -> list[int]:
        self._in_worker = None
        try:
            with workers.worker() as worker:
                arguments = sent, self._task.ruled_out, made
                status, detail = worker.call(job.run, *arguments, seconds=_SILENT_SECONDS, on_news=self._on_news)
        except ChildCrash as crash:
            if self._in_worker is None:
                raise Unsendable(f"the worker did not start: {crash}") from None
            if self._in_worker == EAGER or self._in_worker in self._task.ruled_out:
                raise NotExportable(f"the worker ended while it exported or called the model: {crash}") from None
            raise BadBuild(Evaluation(Candidate(self._in_worker), "build_failed", str(crash))) from None
        except ChildFailure as error:
            raise Unsendable(f"in the worker, {summarize(error, 300)}") from None
        if status != "covered":
            raise {"refused": NotExportable, "bad input": BadInput, "unsaveable": Unsendable}[status](detail)
        return list(detail)

    def _on_news(self, kind: str, detail: str) -> None:
        self._in_worker = detail if kind == BACKEND else EAGER
        if kind == job.STEP:
            self._begin(detail)


def _carry_out_quietly(task: Task) -> Outcome:
    return Remote(task, lambda step: None).carry_out()
