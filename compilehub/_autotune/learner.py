"""`tune` without `calls`: learning from real calls, and following the model as it changes."""

import contextlib
import functools
import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch import nn

from .. import _torch
from .._catalog import registry
from .._catalog.request import Request
from .._errors import PLUGIN_FAULTS, summarize
from .._graphs.weights import prepare_to_watch
from .._lower.runner import is_lost_to_fork
from .._records.evaluation import TUNING, Evaluation
from .._records.log import DecisionLog
from .._serve.checks import Samplers
from .._tune import trees
from .._tune.arguments import require_no_gradients
from .._tune.examples import Example
from .._tune.purity import NotExportable, model_kept
from .._tune.recording import completed, signature_of
from .._tune.served import MOST_EXPORTS, ServedExport
from .._tune.signature import frame_of
from .._tune.task import Task
from .._tune.trees import NotCovered
from .._tune.tuned import Tuned
from .._util.memory import release_memory
from .._util.progress import log_step
from . import background, workers
from .adoption import OtherProgram
from .demand import Demand
from .patience import Patience
from .remote import Remote, Unsendable

_CALLS_OF_A_KIND = 3  # after which a later kind of call is tuned for
_REMEDY = "give tune some calls, and it builds in this process"
_POLL_SECONDS = 0.05
_MOST_TRIES = 4  # while the user waits, for a model that another thread keeps changing

_learners = weakref.WeakSet["ModuleLearner"]()


def start_learning(model: nn.Module, request: Request) -> Tuned:
    """A tuned model that has no build yet."""
    whole = Tuned(model, signature_of(model, is_part=False), [], DecisionLog(request.strict))
    _attach_learners(whole, request)
    return whole


def _attach_learners(whole: Tuned, request: Request) -> None:
    """Give a learner to the model and to each of its parts, now and as they are found."""
    samplers = Samplers()

    def make_part(module: nn.Module, name: str) -> Tuned:
        part = whole.part_for(module, name, signature_of(module, is_part=True))
        part.learner = ModuleLearner(part, request, samplers)
        return part

    for tuned in (whole, *whole.parts):
        tuned.learner = ModuleLearner(tuned, request, samplers)
    whole.parts.make = make_part


class ModuleLearner:
    """The learner of the whole model or of one part. The user's threads bring examples, and ours has them built."""

    def __init__(self, tuned: Tuned, request: Request, samplers: Samplers) -> None:
        assert tuned.model is not None
        self._tuned = tuned
        self._model = tuned.model
        self._request = request
        self._samplers = samplers
        self._demand = Demand()
        self._patience = Patience()
        self._idle = threading.Event()
        self._idle.set()
        self._is_awaited = False
        self._has_stopped = False  # nothing more can be built
        self._step = ""
        self._refused_example: Example | None = None  # until a call has shown which parts it reaches
        _learners.add(self)
        self._prepare_weights()

    def follow(self, copy: Tuned) -> None:
        _attach_learners(copy, self._request)

    def expect(self, code: str, args: Any, kwargs: Any) -> contextlib.AbstractContextManager[None] | None:
        tuned = self._tuned
        is_full = code != "changed_model" and len(tuned.exports) >= MOST_EXPORTS
        if self._has_stopped or is_full or self._model.training:
            return None
        try:
            named = tuned.signature.bind(args, kwargs)
            key, tensors, _ = trees.take_apart(named)
            require_no_gradients(itertools.chain(tensors, self._model.parameters()))
        except (NotCovered, RecursionError) as reason:
            is_unused = not (tuned.exports or self._demand.examples())
            if is_unused and getattr(reason, "code", "arguments") == "arguments":
                tuned.refuse(f"its call cannot be exported: {reason}")
            return None
        alike = [export for export in tuned.exports if export.key == key]
        has_fixed_sizes = code == "sizes" and not any(export.sizes.free for export in alike)
        kind = (key, tuple(tensor.shape for tensor in tensors)) if has_fixed_sizes else key
        is_first = code == "waiting" and self._idle.is_set()
        needed = 1 if is_first or code == "changed_model" or tuned.log.warmup.active else _CALLS_OF_A_KIND
        is_wanted = self._demand.count(kind, tensors, needed)
        return self._answering(kind, Example.of(named) if is_wanted else None)

    @contextlib.contextmanager
    def _answering(self, kind: Hashable, example: Example | None) -> Iterator[None]:
        """The context of the plain model's call. Afterwards the example is kept, and a build may be scheduled."""
        yield
        if example:  # the plain model has not raised for it
            self._demand.add(kind, example)
        if self._patience.is_due():
            self._schedule()

    def _schedule(self) -> None:
        if self._idle.is_set() and self._demand.examples():
            self._prepare_weights()
            self._idle.clear()
            background.submit(self._work)

    def _prepare_weights(self) -> None:
        prepare_to_watch(itertools.chain(self._model.parameters(), self._model.buffers()))

    def wait(self, begin: Callable[[str], None]) -> None:
        waited_for: list[Any] = []
        while True:  # waiting for one module may add parts
            rest = [each for each in (self._tuned, *self._tuned.parts) if each not in waited_for]
            if not rest:
                break
            learner = rest[0].learner
            assert isinstance(learner, ModuleLearner)
            learner._wait_for_own(begin)
            waited_for.append(rest[0])
        self._tuned.log.give_warnings()

    def _wait_for_own(self, begin: Callable[[str], None]) -> None:
        self._is_awaited = True
        try:
            for _ in range(_MOST_TRIES):
                self._schedule()
                shown = ""
                while not self._idle.wait(_POLL_SECONDS):
                    if self._step != shown:
                        shown = self._step
                        begin(shown)
        finally:
            self._is_awaited = False
        tuned = self._tuned
        if tuned.refusal and tuned.log.strict:
            tuned.log.raise_strict(frame_of(self._model, tuned.name), tuned.refusal)
        example, self._refused_example = self._refused_example, None
        if example:
            call = functools.partial(tuned.signature.call, self._model.forward, example.arguments())
            with model_kept(self._model), torch.no_grad():
                tuned.parts.run(call, tuned.name)

    def _work(self) -> None:
        """In our thread: have each kind that is due built, if the model is at rest."""
        try:
            while self._demand.examples() and self._is_at_rest() and self._build_next():
                release_memory()
        except OtherProgram as error:
            if self._patience.has_not_changed():
                self._give_up(f"a worker does not get the same model ({error}); {_REMEDY}")
            else:
                self._patience.look_at(error.watcher)
        except NotExportable as error:
            self._give_up(str(error), is_for_good=not self._tuned.exports)
        except Unsendable as error:
            self._give_up(f"a worker cannot tune it, as {error}; {_REMEDY}")
        except PLUGIN_FAULTS as error:
            self._give_up(summarize(error))
        finally:
            self._idle.set()

    def _is_at_rest(self) -> bool:
        """Whether the model seems to stay as it is. This is asked again at a later call if not."""
        if self._is_training():
            self._demand.drop(lambda example: True)
            return False
        with workers.in_process():
            stale = self._stale_exports()
            fresh = [export for export in self._tuned.exports if export not in stale]
            self._demand.drop(lambda example: any(export.covers(example.key, example.shapes) for export in fresh))
            is_at_rest = self._patience.is_at_rest(stale, self._is_awaited)
        if self._patience.should_warn():
            why = Evaluation(TUNING, "not_covered", "the model keeps changing, so it is left alone until that stops")
            self._tuned.log.warn(self._tuned.decision_of(None), [why], "the plain model")
        return is_at_rest and bool(self._demand.examples())

    def _stale_exports(self) -> list[ServedExport]:
        return [export for export in self._tuned.exports if export.why_stale()]

    def _is_training(self) -> bool:
        return any(module.training for module in _torch.modules_in(self._model).values())

    def _build_next(self) -> bool:
        """Have the first kind of call that is due built. Returns False where that must wait for more examples."""
        tuned = self._tuned
        start = time.monotonic()
        seen = self._demand.examples()
        try:
            examples = completed(tuned.signature, seen)
        except NotCovered:
            return False
        task = Task(self._model, tuned.name, tuned.signature, examples, self._request, is_given=False)
        outcome = Remote(task, self._begin).carry_out()
        with workers.in_process():
            stale = self._stale_exports()
            served = outcome.without_reserves().serve(tuned.log, self._samplers, time.monotonic() - start)
            tuned.use([*(export for export in tuned.exports if export not in stale), *served])
        self._patience.note_build(time.monotonic() - start)
        added = len(examples) - len(seen)  # those that `completed` has made come first
        done = [seen[max(index - added, 0)] for index in outcome.covered]
        self._demand.drop(lambda example: any(example is each for each in done) or len(tuned.exports) >= MOST_EXPORTS)
        if not any(served[-1].covers(each.key, each.shapes) for each in examples[added:]):
            self._has_stopped = True  # or the same calls would be built for again and again
        return True

    def _begin(self, step: str) -> None:
        self._step = f"{self._tuned.name}: {step}" if self._tuned.name else step
        if not self._is_awaited:
            log_step(f"is tuning {frame_of(self._model, self._tuned.name)}", step)

    def _give_up(self, reason: str, is_for_good: bool = True) -> None:
        """Drop the examples, and leave such calls to the plain module and its parts."""
        examples = self._demand.examples()
        self._demand.drop(lambda example: True)
        if self._is_training():  # the worker may have been sent it so
            return
        self._has_stopped = is_for_good or self._tuned.refusal is not None
        self._refused_example = examples[0] if examples else None
        self._tuned.parts.look_again()
        self._tuned.refuse(reason)

    def _note_fork(self) -> None:
        self._demand.lock = threading.Lock()
        self._idle = threading.Event()
        self._idle.set()
        backends = registry.backends()
        exports = self._tuned.exports
        self._tuned.use(
            [each for each in exports if not (each.serving and is_lost_to_fork(backends[each.decision.backend]))]
        )


def _note_fork() -> None:
    for learner in list(_learners):
        learner._note_fork()


with contextlib.suppress(AttributeError):  # Windows has no fork
    os.register_at_fork(after_in_child=_note_fork)
