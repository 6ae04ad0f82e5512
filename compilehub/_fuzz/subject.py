"""The model under test, and the one comparison of its compiled calls with eager's.

`compilehub.testing`, the conformance suite and the benchmark all judge a call with `Subject.compare`.
"""

import contextlib
import datetime
import functools
import inspect
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import distributed, nn

from .. import _torch
from .._api.compilation import Compilation, uncompiled
from .._api.compile import compile
from .._api.link import original_of
from .._api.reporting import compilation_of, fallbacks_of, logs_of, report
from .._errors import BadInput, FallbackWarning, summarize, unknown
from .._graphs.declines import declines
from .._tune.tuned import Tuned
from .._util.containers import walk
from .._verify import observation
from .._verify.compare import Results
from .._verify.observation import Arguments, Tolerance
from .._verify.reach import modules_of
from .lockstep import EagerCall, Lockstep, as_eager, output_labels
from .problem import EagerFails, OnlyNaN, Problem
from .program import Program

_RANK_TIMEOUT = datetime.timedelta(minutes=5)  # another rank may be compiling
_HIDDEN_MODULES = ("compilehub.", "torch.nn.modules.module")  # their frames are cut from eager's traceback
_TEST_KEYWORDS = ("gradients", "max_examples", "dims", "rtol", "atol")


class Subject:
    """The plain model under test, and the compiled model that is compared with it. `compile` or `adopt` gives that.

    Args:
        keywords: The keywords for `compile`.
        arguments: The arguments of its calls. Modules and parameters among them are not copied, so they count as state.

    Attributes:
        plain: The model without any compiler's wrapper.
        compiled: The compilehub object under test, whose report tells of fallbacks. None for another compiler's.
    """

    def __init__(
        self,
        model: Any,
        backend: Any = None,
        device: torch.device | str | None = None,
        keywords: Mapping[str, Any] | None = None,
        arguments: Any = (),
    ) -> None:
        compilation = compilation_of(model)
        self._tuned = None
        if isinstance(compilation, Tuned):
            if backend or keywords or compilation.model is None:
                remedy = "pass no backend and no options"
                raise BadInput(f"a tuned model is tested as it is, against its plain model: {remedy}")
            self._tuned = model
        self.keywords = _compile_keywords(compilation, backend, keywords or {})
        self.plain = original_of(model) if isinstance(model, nn.Module) else uncompiled(model)
        self.device = device or _device_of(self.plain)
        self.compiled: Any = None
        self._has_several_ranks = _has_several_ranks()
        self._state_holder = _with_shared_arguments(self.plain, arguments)
        self._was_always_nan: dict[str, bool] = {}  # by output
        self._has_answered = False
        self._lockstep: Lockstep | None = None

    def compile(self) -> None:
        """Compile the model afresh, with no graphs and no state left from earlier calls."""
        compiled = self._tuned
        if compiled is None:
            torch.compiler.reset()
            # The trial would hide a wrong backend, and under strict one rank would leave the others in a collective.
            keywords = {**self.keywords, "strict": not self._has_several_ranks, "verify": False}
            compiled = compile(self.plain, **keywords)
        self.adopt(compiled, compiled)

    def adopt(self, function: Callable[..., Any], compiled: Any, *, outputs_in_order: bool = False) -> None:
        """Test a model that was compiled elsewhere.

        Args:
            function: What to call in place of the plain model.
            compiled: The compilehub object that `function` is or calls, or None.
            outputs_in_order: Compare only the output tensors, by position, as for a hand export.
        """
        self._function = function
        self.compiled = compiled
        self._outputs_in_order = outputs_in_order
        self.forget_state()

    def forget_state(self) -> None:
        """Have the next call start from the user's state."""
        self._lockstep = None

    @property
    def has_state(self) -> bool:
        """Whether earlier calls have left something in the model or in its arguments."""
        return self._lockstep is not None and self._lockstep.has_state

    @property
    def draws_numbers(self) -> bool:
        """Whether eager has drawn random numbers since the state was last forgotten."""
        return self._lockstep is not None and self._lockstep.drew_numbers

    def compare(
        self,
        arguments: Arguments,
        gradients: bool,
        tolerance: Tolerance = (None, None),
        where: str = "these arguments",
    ) -> Problem | None:
        """How the next compiled call differs from eager's, or None. The user's model is left as it was.

        Raises:
            BadInput: Where eager is no reference, as when it raises or cannot repeat itself.
        """
        __tracebackhide__ = True
        if self._lockstep is None:
            self._lockstep = Lockstep(self.plain, self._function, self._state_holder, self._outputs_in_order)
        lockstep = self._lockstep
        call = self._call_eager(lockstep, arguments, gradients, where)
        self._note_nans(call.results)
        # A further run on one rank alone would join another rank's collectives.
        uses_plain_tolerance = self._has_several_ranks or tolerance != (None, None)

        def call_compiled() -> Problem | None:
            reason = lockstep.difference_beyond(call, tolerance) if uses_plain_tolerance else lockstep.difference(call)
            return Problem("wrong", reason) if reason else None

        problem = self.attempt(call_compiled, lambda: lockstep.call_eager(arguments, gradients))
        if problem and problem.code == "wrong" and uses_plain_tolerance and lockstep.drew_numbers:
            remedy = "call model.eval(), or test it on one rank with no rtol and atol"
            raise BadInput(f"the model draws random numbers, so plain tolerances cannot judge it; {remedy}")
        return self.on_any_rank(problem)

    def _call_eager(self, lockstep: Lockstep, arguments: Arguments, gradients: bool, where: str) -> EagerCall:
        """Make a call in eager. Where the state of earlier calls rules it out, as a full cache does, start afresh."""
        __tracebackhide__ = True
        cause = None
        try:
            call = lockstep.call_eager(arguments, gradients)
        except BadInput:
            raise
        except Exception as error:
            cause = _without_our_frames(error)
        failure = self.on_any_rank(Problem("raised", summarize(cause)) if cause else None)
        if failure is None:
            return call
        if lockstep.has_state:
            lockstep.restart()
            return self._call_eager(lockstep, arguments, gradients, where)
        remedy = _remedy_for_eager(cause, gradients)
        raise EagerFails(f"eager itself fails on {where} ({failure.text}); {remedy}") from cause

    def _note_nans(self, results: Results) -> None:
        for label in output_labels(results):
            output = results[label]
            if output.is_floating_point() and output.numel() and self._was_always_nan.get(label, True):
                self._was_always_nan[label] = bool(output.to_dense().isnan().all())

    def require_answers(self) -> None:
        """Raise if the backend has declined every call so far, so that eager was compared with eager."""
        __tracebackhide__ = True
        if not self._has_answered:
            raise AssertionError("no backend was tested, as it declined every call; narrow the inputs")

    def require_numbers(self) -> None:
        """Raise if eager's floating-point outputs were NaN in every call so far, which a wrong backend matches too."""
        if self._was_always_nan and all(self._was_always_nan.values()):
            raise OnlyNaN("eager's outputs are all NaN, so no number was compared; narrow the inputs, as with low=0")

    def attempt(self, run: Callable[[], Problem | None], run_eager: Callable[[], object]) -> Problem | None:
        """What went wrong in `run`, which calls the compiled model: what it returns or raises, or a fallback."""
        if self.compiled is None:
            problem = self._catch(run, run_eager)
        else:
            fallback_count = len(fallbacks_of(self.compiled))
            unanswered_count = _count_unanswered(self.compiled)
            problem = self._catch(run, run_eager)
            fallbacks = fallbacks_of(self.compiled)[fallback_count:]
            if fallbacks:
                return Problem(fallbacks[0].code, " ".join(map(str, fallbacks)), is_fallback=True)
            problem = problem or _refused_piece(self.compiled) or _why_untested(self.compiled, unanswered_count)
        if problem is None:
            self._has_answered = True
        return problem

    def _catch(self, run: Callable[[], Problem | None], run_eager: Callable[[], object]) -> Problem | None:
        """The problem that `run` returns or raises."""
        collectives = _torch.collectives_so_far() if self._has_several_ranks else None
        with warnings.catch_warnings(), _torch.no_trace_records():
            warnings.simplefilter("ignore", FallbackWarning)
            try:
                return run()
            except BadInput:
                raise
            except Exception as error:
                if self._has_several_ranks and collectives == _torch.collectives_so_far():
                    with as_eager():
                        run_eager()  # the other ranks are waiting in the model's collectives
                return Problem.of(error)

    def on_any_rank(self, problem: Problem | None) -> Problem | None:
        """Every rank's problem in one. Each rank gets the same answer, so all take the same next step."""
        return _gather_problems(problem) if self._has_several_ranks else problem


def problem_of(program: Program, gradients: bool, backend: Any = None, **keywords: Any) -> Problem | None:
    """How `backend` fails on a program's own inputs, or None."""
    subject = Subject(program, backend, keywords=keywords)
    subject.compile()
    problem = subject.compare(observation.fixed_arguments(program.inputs, {}), gradients)
    if problem or gradients:
        return problem
    return _overwritten_outputs(subject.compiled, program)


def _overwritten_outputs(compiled: Callable[..., Any], program: Program) -> Problem | None:
    """The problem that a second call, on other values, changes what the first returned."""
    with torch.no_grad(), contextlib.suppress(Exception):  # those values may not suit the program
        outputs = dict(observation.flatten(compiled(*program.inputs), "output"))
        before = observation.snapshot(outputs)
        compiled(*(value.mul_(0.5) if value.is_floating_point() else value for value in program.inputs))
        change = observation.difference_beyond(observation.snapshot(outputs), before, (0, 0))
        if change:
            return Problem("wrong", f"a second call changed what the first returned, {change}")
    return None


def _compile_keywords(compilation: object, backend: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for `compile`. A model that is compiled already keeps the settings that the caller does not name."""
    _require_known(keywords)
    merged: dict[str, Any] = {}
    if isinstance(compilation, Compilation):
        request = compilation.request
        merged.update(request.torch_keywords(), backend=request.backend, frozen=request.frozen)
    merged.update(keywords, backend=backend or merged.get("backend"))
    return {key: value for key, value in merged.items() if value is not None}


def _require_known(keywords: Iterable[str]) -> None:
    known = {*inspect.signature(compile).parameters, *inspect.signature(torch.compile).parameters}
    for key in sorted(keywords):
        if key not in known:
            message = unknown("option of compile:", key, {*known, *_TEST_KEYWORDS})
            raise BadInput(f"{message} (for the model, write kwargs={{{key!r}: ...}})")


def _device_of(model: Any) -> torch.device | str:
    """The device of the model's first parameter, or else the CPU."""
    for module in modules_of(model):
        for parameter in module.parameters(recurse=False):
            return parameter.device
    return "cpu"


def _with_shared_arguments(model: Any, arguments: Any) -> Any:
    """An object that reaches the model's state, and that of the modules and parameters among its arguments."""
    shared = [leaf for _, leaf in walk(arguments) if callable(leaf) or isinstance(leaf, nn.Parameter)]
    return functools.partial(model, *shared) if shared and callable(model) else model


def _without_our_frames(error: Exception) -> Exception:
    """`error`, without the hub's own frames at the start of its traceback."""
    frames = error.__traceback__
    while frames and frames.tb_next and str(frames.tb_frame.f_globals.get("__name__")).startswith(_HIDDEN_MODULES):
        frames = frames.tb_next
    return error.with_traceback(frames)


def _remedy_for_eager(error: Exception | None, gradients: bool) -> str:
    """What the user can do about eager's own error. That is None where only another rank raised."""
    general = "mend the model or the arguments, or narrow the inputs"
    if error is None or not _is_from_backward(error):
        return general
    if gradients:
        return f"if the function calls backward itself, detach the loss that it returns; otherwise {general}"
    return "it calls backward itself, and calls run under no_grad by default; pass gradients=True"


def _is_from_backward(error: Exception) -> bool:
    entry_points = {inspect.unwrap(function).__code__ for function in (torch.autograd.backward, torch.autograd.grad)}
    return any(frame.f_code in entry_points for frame, _ in traceback.walk_tb(error.__traceback__))


def _count_unanswered(compiled: Any) -> int:
    """A number that rises whenever a backend leaves a call to eager, in the forward or in the backward."""
    return declines.count + sum(graph.uncovered_calls for graph in report(compiled).graphs)


def _refused_piece(compiled: Any) -> Problem | None:
    """The problem that the backend failed to build a piece of its own declared operators, which eager then ran."""
    coverages = [decision._coverage for log in logs_of(compiled) for decision in log.decisions]
    refusals = [refusal for coverage in coverages if coverage for refusal in coverage.refusals]
    return Problem("build_failed", f"it refused a piece with {refusals[0]}", is_fallback=True) if refusals else None


def _why_untested(compiled: Any, unanswered_before: int) -> Problem | None:
    """The problem that the latest call compared eager with eager, or None."""
    found = report(compiled)
    if not found.graphs:
        return Problem("no_graph", " ".join(["Dynamo captured no graph, so no backend was tested.", *found.notes]))
    if _count_unanswered(compiled) != unanswered_before:
        return Problem("declined", "no backend was tested, as it declined the call and left it to eager")
    if any(graph.pieces for graph in found.graphs):
        return None
    for graph in found.graphs:
        for attempt in graph.attempts:
            if attempt.code == "no_operators":
                return Problem("no_operators", f"no backend was tested, as {attempt.reason}")
    return None


def _has_several_ranks() -> bool:
    return distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1


def _gather_problems(problem: Problem | None) -> Problem | None:
    """One problem that tells of each rank's, or None. This is a collective."""
    gathered: list[Problem | None] = [None] * distributed.get_world_size()
    try:
        distributed.all_gather_object(gathered, problem, group=_side_channel(distributed.group.WORLD))
    except RuntimeError as error:
        cause = problem.text if problem else "another rank is gone"
        raise AssertionError(f"rank {distributed.get_rank()}: {cause}") from error
    by_rank = {rank: each for rank, each in enumerate(gathered) if each}
    if not by_rank:
        return None
    # One rank's decline must not hide another's failure.
    code = next((each.code for each in by_rank.values() if each.code != "declined"), "declined")
    return Problem(code, "; ".join(f"rank {rank}: {each.text}" for rank, each in by_rank.items()))


@functools.lru_cache(maxsize=1)
def _side_channel(world: object) -> Any:
    """A group of our own for each `world`, so that a verdict can never be taken for one of the model's collectives."""
    return distributed.new_group(backend="gloo", timeout=_RANK_TIMEOUT)
