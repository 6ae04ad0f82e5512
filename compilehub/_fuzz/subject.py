"""The model under test: compiling it afresh, noticing fallbacks, and keeping ranks in step."""

import contextlib
import datetime
import functools
import inspect
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import distributed, nn

from .. import _torch
from .._api import view
from .._api.compilation import Compilation, uncompiled
from .._api.compile import compile
from .._api.reporting import compilation_of, fallbacks_of, report
from .._errors import BadInput, FallbackWarning, summarize, unknown
from .._records.report import Decision
from .._tune.tuned import Tuned
from .._verify import observation
from .._verify.isolation import modules_of

_PATIENCE = datetime.timedelta(minutes=5)  # another rank may be compiling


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
        """Whether no backend was handed anything."""
        return self.code in ("trace_failed", "no_graph", "no_operators")


class OnlyNaN(BadInput):
    """A test compared no number."""


class Subject:
    """The plain model under test, and the keywords to compile it with."""

    def __init__(self, model: Any, backend: Any, device: Any, keywords: dict[str, Any]) -> None:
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

    def compile(self) -> Callable[..., Any]:
        """The model compiled afresh, with no graphs left from earlier."""
        if self._tuned is not None:
            return self._tuned  # type: ignore[no-any-return]
        torch.compiler.reset()
        # The trial would hide a wrong backend, and under strict one rank would leave the others in a collective.
        return compile(self.plain, **{**self.keywords, "strict": not self.several_ranks, "verify": False})

    @contextlib.contextmanager
    def as_eager(self) -> Iterator[None]:
        """A context in which even those parts of the model that are compiled in place run in eager."""
        with torch.compiler.set_stance("force_eager"):
            yield

    def compare(
        self,
        compiled: Any,
        arguments: observation.Arguments,
        gradients: bool,
        tolerance: observation.Tolerance = (None, None),
        where: str = "these arguments",
    ) -> Problem | None:
        """How one call of `compiled` differs from eager's, or None. Where eager is no reference, this raises."""
        drew_numbers = False

        def watched(*args: Any, **kwargs: Any) -> Any:
            nonlocal drew_numbers
            before, result = torch.get_rng_state(), self.plain(*args, **kwargs)
            drew_numbers = not torch.equal(before, torch.get_rng_state())
            return result

        def observe(function: Any) -> Any:
            return observation.observe(function, self.plain, arguments, gradients)

        def compare() -> Problem | None:
            got = observe(compiled)
            # A further run on one rank alone would join another rank's collectives.
            if self.several_ranks or tolerance != (None, None):
                text = observation.difference_beyond(got, want, tolerance)
            else:
                with self.as_eager():
                    text = observation.difference(got, want, self.plain, arguments, gradients)
            return Problem("wrong", text) if text else None

        cause = None
        try:
            with self.as_eager():
                want = observe(watched)
        except BadInput:
            raise
        except Exception as error:
            cause = error
        if failure := self.on_any_rank(Problem("raised", summarize(cause)) if cause else None):
            raise BadInput(
                f"eager itself fails on {where} ({failure.text}); mend the arguments, or narrow the inputs"
            ) from cause
        for label, value in want.items():
            if label.startswith("output") and torch.is_tensor(value) and value.is_floating_point() and value.numel():
                self._all_nan[label] = self._all_nan.get(label, True) and bool(value.to_dense().isnan().all())
        problem = self.attempt(compiled, compare, lambda: observe(self.plain))
        if problem and drew_numbers and problem.code == "wrong":
            raise BadInput("the model draws random numbers, so it cannot be compared with eager; call model.eval()")
        return self.on_any_rank(problem)

    def require_numbers(self) -> None:
        """Raise if eager's floating-point outputs were NaN in every call so far, which a wrong backend matches too."""
        if self._all_nan and all(self._all_nan.values()):
            raise OnlyNaN("eager's outputs are all NaN, so no number was compared; narrow the inputs, as with low=0")

    def attempt(self, compiled: Any, run: Callable[[], Problem | None], eager: Callable[[], object]) -> Problem | None:
        """What went wrong in `run`: what it returns or raises, or a fallback."""
        collectives, known = _torch.collectives_so_far() if self.several_ranks else None, len(fallbacks_of(compiled))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FallbackWarning)
            try:
                problem = run()
            except Exception as error:
                problem = Problem.of(error)
                if self.several_ranks and collectives == _torch.collectives_so_far():
                    with self.as_eager():
                        eager()  # the other ranks are waiting in the model's collectives
        if fallbacks := fallbacks_of(compiled)[known:]:
            return Problem(fallbacks[0].code, f"there was a fallback: {' '.join(map(str, fallbacks))}")
        if problem or (found := report(compiled)).graphs:
            return problem or _nothing_declared(found.graphs)
        return Problem("no_graph", " ".join(["Dynamo captured no graph, so no backend was tested.", *found.notes]))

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
        return next((Problem(each.code, text) for each in problems if each), None)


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
