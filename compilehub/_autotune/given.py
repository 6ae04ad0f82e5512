"""`tune` with `calls`: an export for each kind of example, of the whole model or else of its parts."""

import time
from collections.abc import Callable, Sequence

from torch import nn

from .._catalog.request import Request
from .._errors import CompilehubError
from .._records.evaluation import TUNING, Evaluation
from .._records.log import DecisionLog
from .._serve.checks import Samplers
from .._tune.budget import Budget
from .._tune.purity import NotExportable, model_kept, random_state_kept_if_alone
from .._tune.recording import Recorder, Recording
from .._tune.served import MOST_EXPORTS
from .._tune.task import Outcome, Task
from .._tune.tuned import Tuned
from .._tune.tuning import Tuning
from .._util.memory import release_memory
from .._verify.state import Snapshot
from . import workers
from .adoption import OtherProgram
from .remote import Remote, Unsendable

_REMEDY = 'compilehub.compile(model, backend="fastest", frozen=True) takes any model'
_EXAMPLES_REPLAYED = 16  # through a module that does not export, for the examples of its parts


class GivenCalls:
    """One call of `tune` that has examples. `begin` is told of each step."""

    def __init__(self, model: nn.Module, request: Request, budget: Budget | None, begin: Callable[[str], None]) -> None:
        self._model = model
        self._request = request
        self._budget = budget
        self._begin = begin
        self._recorder = Recorder(model)
        self._whole = Tuned(model, self._recorder.whole.signature, [], DecisionLog(request.strict))
        self._samplers = Samplers()
        self._refusals: list[tuple[Tuned, NotExportable]] = []

    def run(self, use: Callable[[nn.Module], object]) -> Tuned:
        """Tune the model for the calls that `use` makes of it."""
        self._begin("running the examples")
        self._record(use)
        self._tune(self._whole, self._recorder.whole)
        parts = self._recorder.parts
        while parts:
            outermost = min(parts, key=lambda each: parts[each].name.count("."))
            recording = parts.pop(outermost)
            if all(recording.module is not part.model for part in self._whole.parts):
                self._tune(self._whole.part_for(recording.module, recording.name, recording.signature), recording)

        if not any(tuned.exports for tuned in (self._whole, *self._whole.parts)):
            if self._refusals:
                raise _with_remedy(self._refusals[0][1])
            if not self._whole.log.decisions:
                raise CompilehubError("there are no examples: calls is empty, or is a function that never ran forward")
        for tuned, error in self._refusals:
            unused = "; its parts are exact, since the tolerance is for the whole" if self._budget else ""
            tuned.refuse(f"{error}{unused}")
        return self._whole

    def _record(self, use: Callable[[nn.Module], object]) -> None:
        """Record the calls that `use` makes. What they merely set up, such as a cached table, stays for the export."""
        before = Snapshot(self._model)
        with random_state_kept_if_alone(before):
            try:
                self._recorder.record(use)
            finally:
                if not before.has_same_buffers(but=self._whole.signature.scratch_buffers(self._model)):
                    before.restore()

    def _tune(self, tuned: Tuned, recording: Recording) -> None:
        examples = recording.examples()
        reasons = list(recording.reasons.values())
        if not examples and "arguments" in recording.reasons:
            self._refuse(tuned, NotExportable(f"no example can be exported: {recording.reasons['arguments']}"))
            return
        budget = None if tuned.name else self._budget
        for _ in range(MOST_EXPORTS):
            if not examples:
                break
            task = Task(recording.module, tuned.name, tuned.signature, examples, self._request, budget)
            try:
                covered = self._add_export(tuned, task)
            except NotExportable as error:
                self._refuse(tuned, error)
                covered = [index for index, each in enumerate(examples) if each.key == examples[0].key]
                with model_kept(self._model):
                    self._recorder.record_inside(recording, [examples[i] for i in covered[:_EXAMPLES_REPLAYED]])
            examples = [example for index, example in enumerate(examples) if index not in covered]
        if examples:
            reasons.append(f"they differ in more than sizes, and there are {MOST_EXPORTS} exports already")
        if reasons:
            why = Evaluation(TUNING, "not_covered", f"it does not cover some of the examples: {'; '.join(reasons)}")
            tuned.note_plain(why)

    def _refuse(self, tuned: Tuned, error: NotExportable) -> None:
        if self._request.strict:
            raise _with_remedy(error)
        if all(tuned is not known for known, _ in self._refusals):
            self._refusals.append((tuned, error))

    def _add_export(self, tuned: Tuned, task: Task) -> Sequence[int]:
        """Carry out the task, and serve its exports. Returns the positions of the examples that they cover."""
        start = time.monotonic()
        outcome = self._carry_out(task)
        tuned.use([*tuned.exports, *outcome.serve(tuned.log, self._samplers, time.monotonic() - start)])
        release_memory()
        return outcome.covered

    def _carry_out(self, task: Task) -> Outcome:
        def begin(step: str) -> None:
            self._begin(f"{task.name}: {step}" if task.name else step)

        remote = Remote(task, begin)
        if not remote.has_local_backend:
            try:
                return remote.carry_out()
            except (Unsendable, OtherProgram) as error:
                begin(f"building in this process, since a worker cannot: {error}")
        with workers.in_process():
            return Tuning(task, begin).run()


def _with_remedy(error: NotExportable) -> CompilehubError:
    whole = CompilehubError(f"{error}. {_REMEDY}")
    whole.__cause__ = error.__cause__
    return whole
