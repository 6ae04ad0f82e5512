"""The model under test: compiling it afresh, noticing fallbacks, and keeping ranks in step."""

import contextlib
import datetime
import functools
import inspect
import traceback
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import distributed, nn

from .. import _torch
from .._api import view
from .._api.compilation import Compilation, uncompiled
from .._api.compile import compile
from .._api.reporting import compilation_of, fallbacks_of, report
from .._errors import BadInput, FallbackWarning, summarize, unknown
from .._graphs.declines import declines
from .._records.report import Decision
from .._tune.tuned import Tuned
from .._verify import observation
from .._verify.arguments import walk
from .._verify.reach import modules_of
from .lockstep import EagerCall, Lockstep, as_eager

_PATIENCE = datetime.timedelta(minutes=5)  # another rank may be compiling
_PLUMBING = ("compilehub.", "torch.nn.modules.module")


class Problem(NamedTuple):
    """Why a check fails: a code for our logic, such as "wrong", "raised" or a fallback's, and a text for the user."""

    code: str
    text: str
    traceback: str = ""  # of the backend's own exception

    @classmethod
    def of(cls, error: BaseException) -> "Problem":
        """The problem that a compiled call shows by raising `error`."""
        fallback = getattr(error, "_fallback", None)
        cause = error.__cause__ if fallback else error
        lines = "".join(traceback.format_exception(cause, limit=-12)) if cause else ""
        if fallback:
            return cls(fallback.code, f"there was a fallback: {fallback}", lines)
        return cls("raised", f"it raised {summarize(error)}", lines)

    @property
    def spares_the_backend(self) -> bool:
        """Whether the call says nothing of a backend, which was handed nothing or declined it."""
        return self.code in ("trace_failed", "no_graph", "no_operators", "declined")


class OnlyNaN(BadInput):
    """A test compared no number."""


class EagerFails(BadInput, AssertionError):
    """The plain model itself raises on a call."""


class Subject:
    """The plain model under test, and the keywords to compile it with.

    Args:
        arguments: Those of its calls. The modules and parameters among them are not copied, so they count as state.
    """

    def __init__(self, model: Any, backend: Any, device: Any, keywords: dict[str, Any], arguments: Any = ()) -> None:
        given: dict[str, Any] = {}
        self._tuned = model if isinstance(compilation := compilation_of(model), Tuned) else None
        if isinstance(compilation, Tuned) and (backend or keywords or compilation.model is None):
            raise BadInput("a tuned model is tested as it is, against its plain model: pass no backend and no options")
        if isinstance(compilation, Compilation):  # it is tested with the settings that it has
            request = compilation.request
            given = {"backend": request.backend, "mode": request.mode, "options": dict(request.options) or None}
            given |= {"frozen": request.frozen, **request.torch_kwargs}
        known = {*inspect.signature(compile).parameters, *inspect.signature(torch.compile).parameters}
        for key in sorted(keywords.keys() - known):
            problem = unknown("option of compile:", key, {*known, "gradients", "max_examples", "dims", "rtol", "atol"})
            raise BadInput(f"{problem} (for the model, write kwargs={{{key!r}: ...}})")
        given |= {**keywords, "backend": backend or given.get("backend")}
        self.keywords = {key: value for key, value in given.items() if value is not None}
        self.plain = view.original_of(model) if isinstance(model, nn.Module) else uncompiled(model)
        devices = (tensor.device for module in modules_of(self.plain) for tensor in module.parameters(False))
        self.device = device or next(devices, "cpu")
        self.several_ranks = distributed.is_available() and distributed.is_initialized()
        self.several_ranks = self.several_ranks and distributed.get_world_size() > 1
        self._all_nan: dict[str, bool] = {}  # by output
        self._has_answered = False
        self._lockstep: Lockstep | None = None
        shared = [leaf for _, leaf in walk(arguments) if callable(leaf) or isinstance(leaf, nn.Parameter)]
        self._with_state = functools.partial(self.plain, *shared) if shared and callable(self.plain) else self.plain

    def compile(self) -> Callable[..., Any]:
        """The model compiled afresh, with no graphs and no state left from earlier calls."""
        compiled = self._tuned
        if compiled is None:
            torch.compiler.reset()
            # The trial would hide a wrong backend, and under strict one rank would leave the others in a collective.
            compiled = compile(self.plain, **{**self.keywords, "strict": not self.several_ranks, "verify": False})
        self.forget_state()
        return compiled

    def forget_state(self) -> None:
        """Have the next call start from the user's state."""
        self._lockstep = None

    @property
    def has_state(self) -> bool:
        """Whether earlier calls have left something in the model or in its arguments."""
        return self._lockstep is not None and self._lockstep.has_state

    @property
    def draws_numbers(self) -> bool:
        return self._lockstep is not None and self._lockstep.drew_numbers

    def compare(
        self,
        compiled: Any,
        arguments: observation.Arguments,
        gradients: bool,
        tolerance: observation.Tolerance = (None, None),
        where: str = "these arguments",
    ) -> Problem | None:
        """How the next call of `compiled` differs from eager's, or None. Where eager is no reference, this raises."""
        __tracebackhide__ = True
        lockstep = self._lockstep = self._lockstep or Lockstep(self.plain, compiled, self._with_state)
        call = self._call_eager(lockstep, arguments, gradients, where)
        for label, value in call.results.items():
            if label.startswith("output") and torch.is_tensor(value) and value.is_floating_point() and value.numel():
                self._all_nan[label] = self._all_nan.get(label, True) and bool(value.to_dense().isnan().all())
        # A further run on one rank alone would join another rank's collectives.
        is_plain = self.several_ranks or tolerance != (None, None)

        def compare() -> Problem | None:
            text = lockstep.difference_beyond(call, tolerance) if is_plain else lockstep.difference(call)
            return Problem("wrong", text) if text else None

        problem = self.attempt(compiled, compare, lambda: lockstep.call_eager(arguments, gradients))
        if problem and problem.code == "wrong" and is_plain and lockstep.drew_numbers:
            remedy = "call model.eval(), or test it on one rank with no rtol and atol"
            raise BadInput(f"the model draws random numbers, so plain tolerances cannot judge it; {remedy}")
        return self.on_any_rank(problem)

    def _call_eager(
        self, lockstep: Lockstep, arguments: observation.Arguments, gradients: bool, where: str
    ) -> EagerCall:
        """Make a call in eager. Where the state of earlier calls rules it out, as a full cache does, start afresh."""
        __tracebackhide__ = True
        cause = None
        try:
            call = lockstep.call_eager(arguments, gradients)
        except BadInput:
            raise
        except Exception as error:
            cause = error
        failure = self.on_any_rank(Problem("raised", summarize(cause)) if cause else None)
        if failure is None:
            return call
        if lockstep.has_state:
            lockstep.restart()
            return self._call_eager(lockstep, arguments, gradients, where)
        remedy = "mend the model or the arguments, or narrow the inputs"
        raise EagerFails(f"eager itself fails on {where} ({failure.text}); {remedy}") from _from_the_model_on(cause)

    def require_answers(self) -> None:
        """Raise if the backend has declined every call so far, so that eager was compared with eager."""
        __tracebackhide__ = True
        if not self._has_answered:
            raise AssertionError("no backend was tested, as it declined every call; narrow the inputs")

    def require_numbers(self) -> None:
        """Raise if eager's floating-point outputs were NaN in every call so far, which a wrong backend matches too."""
        if self._all_nan and all(self._all_nan.values()):
            raise OnlyNaN("eager's outputs are all NaN, so no number was compared; narrow the inputs, as with low=0")

    def attempt(self, compiled: Any, run: Callable[[], Problem | None], eager: Callable[[], object]) -> Problem | None:
        """What went wrong in `run`: what it returns or raises, or a fallback."""
        collectives = _torch.collectives_so_far() if self.several_ranks else None
        known_fallbacks = len(fallbacks_of(compiled))
        unanswered = _count_unanswered(compiled)
        with warnings.catch_warnings(), _torch.no_trace_records():
            warnings.simplefilter("ignore", FallbackWarning)
            try:
                problem = run()
            except BadInput:
                raise
            except Exception as error:
                problem = Problem.of(error)
                if self.several_ranks and collectives == _torch.collectives_so_far():
                    with as_eager():
                        eager()  # the other ranks are waiting in the model's collectives
        fallbacks = fallbacks_of(compiled)[known_fallbacks:]
        if fallbacks:
            return Problem(fallbacks[0].code, f"there was a fallback: {' '.join(map(str, fallbacks))}")
        problem = problem or _why_untested(compiled, unanswered)
        self._has_answered |= problem is None
        return problem

    def on_any_rank(self, problem: Problem | None) -> Problem | None:
        """Every rank's problem in one. Each rank gets the same answer, so all take the same next step."""
        if not self.several_ranks:
            return problem
        problems: list[Any] = [None] * distributed.get_world_size()
        try:
            distributed.all_gather_object(problems, problem, group=_side_channel(distributed.group.WORLD))
        except RuntimeError as error:
            cause = problem.text if problem else "another rank is gone"
            raise AssertionError(f"rank {distributed.get_rank()}: {cause}") from error
        text = "; ".join(f"rank {rank}: {each.text}" for rank, each in enumerate(problems) if each)
        codes = sorted((each.code for each in problems if each), key=lambda code: code == "declined")
        return Problem(codes[0], text) if codes else None


def _from_the_model_on(error: Exception | None) -> Exception | None:
    """`error`, without the hub's own frames at the start of its traceback."""
    frames = error.__traceback__ if error else None
    while frames and frames.tb_next and str(frames.tb_frame.f_globals.get("__name__")).startswith(_PLUMBING):
        frames = frames.tb_next
    return error and error.with_traceback(frames)


def _count_unanswered(compiled: Any) -> int:
    """A number that rises whenever a backend leaves a call to eager, in the forward or in the backward."""
    return declines.count + sum(graph.uncovered_calls for graph in report(compiled).graphs)


def _why_untested(compiled: Any, unanswered_before: int) -> Problem | None:
    """The problem that the latest call compared eager with eager, or None."""
    found = report(compiled)
    if not found.graphs:
        return Problem("no_graph", " ".join(["Dynamo captured no graph, so no backend was tested.", *found.notes]))
    if _count_unanswered(compiled) != unanswered_before:
        return Problem("declined", "no backend was tested, as it declined the call and left it to eager")
    return _nothing_declared(found.graphs)


def _nothing_declared(graphs: list[Decision]) -> Problem | None:
    """The problem that eager served every graph, as the backend declares none of their operators."""
    reasons = [attempt.reason for graph in graphs for attempt in graph.attempts if attempt.code == "no_operators"]
    is_idle = reasons and not any(graph.pieces for graph in graphs)
    return Problem("no_operators", f"no backend was tested, as {reasons[0]}") if is_idle else None


@functools.lru_cache(maxsize=1)
def _side_channel(world: Any) -> Any:
    """A group of our own, so that a verdict can never be taken for one of the model's collectives."""
    return distributed.new_group(backend="gloo", timeout=_PATIENCE)


def problem_of(program: Any, gradients: bool, backend: Any = None, **keywords: Any) -> Problem | None:
    """How `backend` fails on a program's own inputs, or None."""
    subject = Subject(program, backend, None, keywords)
    problem = subject.compare(compiled := subject.compile(), observation.fixed_arguments(program.inputs, {}), gradients)
    return problem or (None if gradients else _overwritten(compiled, program))


def _overwritten(compiled: Any, program: Any) -> Problem | None:
    """The problem that a second call, on other values, changes what the first returned."""
    with torch.no_grad(), contextlib.suppress(Exception):  # those values may not suit the program
        before = observation.snapshot(outputs := dict(observation.flatten(compiled(*program.inputs), "output")))
        compiled(*(value.mul_(0.5) if value.is_floating_point() else value for value in program.inputs))
        if text := observation.difference_beyond(observation.snapshot(outputs), before, (0, 0)):
            return Problem("wrong", f"a second call changed what the first returned, {text}")
    return None
