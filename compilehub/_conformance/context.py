"""What a check is given: the backend under test, and the means to compare it with eager."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import nn

from .._api.compile import compile
from .._api.reporting import report
from .._catalog.registry import Backend
from .._errors import summarize
from .._fuzz.minimize import minimize, minimize_graph
from .._fuzz.problem import EagerFails, Problem
from .._fuzz.program import Program
from .._fuzz.subject import Subject, problem_of
from .._fuzz.values import laid_out
from .._graphs.tensors import name_of_dtype
from .._lower.nodes import name_of
from .._util import child
from .._util.device import as_device
from .._verify import observation
from .finding import Finding, Mismatch, Unjudged
from .handed import handed_graphs

FLOAT_DTYPES = ("float32", "float64", "float16", "bfloat16")
_MINIMIZING_SECONDS = 8.0


class CheckContext:
    """One backend on one device, for one check. It is compiled with no trial and no fallback, which would hide faults.

    Attributes:
        seconds: The time that one step of the check may take.
        excused: Patterns for the operators that generated programs leave out.
        minimizing_seconds: The time to spend on making a failing program smaller.
        dtype: The floating-point type to test in: the first that the backend claims.
    """

    def __init__(self, backend: Backend, device: str, seconds: float, excused: Sequence[str]) -> None:
        self.backend = backend
        self.name = backend.name
        self.manifest = backend._manifest
        self.device = as_device(device).for_torch
        self.capabilities = self.manifest.capabilities_on(as_device(device))
        self.seconds = seconds
        self.excused = excused
        self.minimizing_seconds = _MINIMIZING_SECONDS
        floats: list[torch.dtype] = [getattr(torch, name) for name in FLOAT_DTYPES]
        self.dtype = next(filter(self.claims, floats), torch.float32)
        self.is_frozen = self.manifest.weights == "baked"

    def claims(self, dtype: torch.dtype) -> bool:
        """Whether the backend's manifest claims a floating-point type."""
        dtypes = self.capabilities.dtypes
        return dtypes is None or name_of_dtype(dtype) in dtypes

    def begin_step(self) -> None:
        """Tell the parent that the check goes on. The time limit is for each step, so a slow backend meets them all."""
        child.tell()

    def randn(self, shape: Sequence[int], dtype: torch.dtype | None = None) -> torch.Tensor:
        """A normal tensor on the CPU, by default of the type to test in."""
        return torch.randn(shape, dtype=torch.float64).to(dtype or self.dtype)

    def floats(self, *shapes: Sequence[int], dtype: torch.dtype | None = None) -> list[torch.Tensor]:
        """A tensor as from `randn` for each shape."""
        return [self.randn(shape, dtype) for shape in shapes]

    def place(self, module: nn.Module) -> nn.Module:
        """Move a module to the device and the type to test in."""
        for tensor in module.state_dict().values():  # freshly made norms are the identity, which hides faults
            if tensor.is_floating_point() and tensor.dim() == 1:
                tensor.add_(torch.rand(tensor.shape) / 2)
        return module.to(self.device, self.dtype)

    def place_with_copy(self, module: nn.Module) -> tuple[nn.Module, nn.Module]:
        """The placed module, and a copy of it to run in eager."""
        placed = self.place(module)
        return placed, copy.deepcopy(placed)

    def compile(self, model: Any, **keywords: Any) -> Any:
        """Compile `model` with the backend under test."""
        self.begin_step()
        keywords.setdefault("frozen", self.is_frozen)
        return compile(model, backend=self.name, strict=True, verify=False, **keywords)

    def subject(self, function: Callable[..., Any], dynamic: bool = False) -> Subject:
        """A subject that compiles `function` with the backend under test."""
        return Subject(function, self.name, keywords={"dynamic": dynamic, "frozen": self.is_frozen})

    def compare(
        self,
        model: Any,
        calls: Iterable[Sequence[Any]],
        *,
        layout: str = "contiguous",
        gradients: bool = False,
        compiled: Any = None,
        **keywords: Any,
    ) -> None:
        """Compare each call with eager's, on one compiled model. Weights and earlier outputs must stay as they are.

        Args:
            calls: The arguments of each. Their tensors are moved to the device, and put in `layout`.
            compiled: The compiled model. By default `model` is compiled, with `keywords`.
        """
        if compiled is None:
            compiled = self.compile(model, **{"dynamic": False, **keywords})
        outputs = _OutputWatcher(compiled)
        subject = Subject(model)
        for number, call in enumerate(calls, 1):
            arguments = functools.partial(_make_arguments, call, self.device, layout)
            where = _describe_call(number, call, layout)
            subject.adopt(functools.partial(outputs.call, f"call {number}'s output"), compiled)
            problem = self._compare_call(subject, arguments, gradients)
            if problem and not problem.eager_answered:  # the harness counts those calls
                args, _ = arguments(lambda values: values)
                raise Mismatch(where, [self.finding(problem, model, gradients, args)])
            change = outputs.change()
            if change:
                raise Mismatch(f"{where} changed what it must leave alone, {change}")
        self.require_served(compiled)

    def _compare_call(self, subject: Subject, arguments: observation.Arguments, gradients: bool) -> Problem | None:
        try:
            return subject.compare(arguments, gradients)
        except EagerFails as failure:
            error = failure.__cause__ or failure
        # Every check is known to run on the CPU, so there the backend has broken something.
        if self.device == "cpu" or not isinstance(error, RuntimeError):
            raise error
        raise Unjudged(f"eager itself fails on this device: {summarize(error, 150)}") from error

    def require_close(self, got: Any, want: Any, label: str) -> None:
        """Fail the check unless two nested values agree within plain tolerances."""
        got = observation.snapshot(dict(observation.flatten(got, label)))
        want = observation.snapshot(dict(observation.flatten(want, label)))
        difference = observation.difference_beyond(got, want, (None, None))
        if difference:
            raise Mismatch(difference)

    def require_served(self, compiled: Any) -> None:
        """Fail the check unless the backend served every graph of which it declares an operator."""
        graphs = report(compiled).graphs
        servers = set()
        for graph in graphs:
            if all(attempt.code != "no_operators" for attempt in graph.attempts):
                servers.add(graph.backend)
        if not graphs or servers - {self.name}:
            raise Mismatch(f"it did not serve the graph; {', '.join(servers) or 'nobody'} did")

    def problem_of(self, program: Program, gradients: bool) -> Problem | None:
        """How the backend fails on a program, or None."""
        self.begin_step()
        return problem_of(program, gradients, backend=self.name, dynamic=False, frozen=self.is_frozen)

    def finding(self, problem: Problem, model: Any, gradients: bool, args: Sequence[Any]) -> Finding:
        """The finding for a call that failed, with as small a program as there is time to find."""
        test = _SameFailure(self, problem, gradients)
        smallest = None
        with contextlib.suppress(Exception):
            smallest = minimize(model, args, {}, test.fails_alike, self.minimizing_seconds)
        if smallest:
            return self.finding_in(smallest.program, test.problems[smallest.program], gradients, smallest.is_minimal)
        return Finding(problem, model if isinstance(model, Program) else None)

    def finding_in(self, program: Program, problem: Problem, gradients: bool, is_minimal: bool = True) -> Finding:
        """The finding for a program that failed. It blames what the backend was handed, which lowering may change."""
        if not self.manifest.operators:
            is_backward = gradients and self.problem_of(program, gradients=False) is None
            place = "in the backward" if is_backward else ""
            return Finding(problem, program, program.operators, _note(place, is_minimal))
        handed = []
        with contextlib.suppress(Exception):
            handed = handed_graphs(self.backend, program, gradients)
        test = _SameFailure(self, problem, gradients=False)
        for graph in handed:
            smallest = minimize_graph(graph.module, graph.inputs, test.fails_alike, self.minimizing_seconds)
            if smallest:
                place = f"in the backward of {' + '.join(program.operators)}" if graph.is_backward else ""
                part = smallest.program
                return Finding(test.problems[part], part, part.operators, _note(place, smallest.is_minimal))
        names = {str(node.target): None for graph in handed for node in graph.module.graph.nodes if name_of(node)}
        place = "in the forward or the backward" if gradients else "as one program"
        return Finding(problem, program, tuple(names), f"{place}; no piece of it fails alone")


class _SameFailure:
    """The minimizer's test of whether a smaller program fails in the same way. It keeps each program's problem."""

    def __init__(self, context: CheckContext, problem: Problem, gradients: bool) -> None:
        self._context = context
        self._code = problem.code
        self._gradients = gradients
        self.problems: dict[Program, Problem] = {}

    def fails_alike(self, program: Program) -> bool:
        found = self._context.problem_of(program, self._gradients)
        if found is None:
            return False
        self.problems[program] = found
        return found.code == self._code


def _note(place: str, is_minimal: bool) -> str:
    return place if is_minimal else f"{place} or fewer, as there was no time to minimize further".strip()


class _OutputWatcher:
    """Keeps what a compiled model returns beside a copy of it, to notice a later call that overwrites it."""

    def __init__(self, compiled: Callable[..., Any]) -> None:
        self._compiled = compiled
        self._outputs: dict[str, Any] = {}
        self._copies: dict[str, Any] = {}

    def call(self, label: str, *args: Any) -> Any:
        returned = self._compiled(*args)
        outputs = dict(observation.flatten(returned, label))
        self._outputs.update(outputs)
        self._copies.update(observation.snapshot(outputs))
        return returned

    def change(self) -> str | None:
        """How an output has changed since it was returned, or None."""
        return observation.difference_beyond(observation.snapshot(self._outputs), self._copies, (0, 0))


def _make_arguments(
    call: Sequence[Any], device: str, layout: str, edit: observation.Edit, carried: object = None
) -> tuple[list[Any], dict[str, Any]]:
    """Copies of a call's arguments, as `observation.Arguments` makes them. Nothing is carried over from other calls."""
    args = []
    for value in call:
        if isinstance(value, torch.Tensor):
            value = laid_out(edit(value.clone().to(device)), layout)
        args.append(value)
    return args, {}


def _describe_call(number: int, call: Sequence[Any], layout: str) -> str:
    shapes = ", ".join(str(tuple(value.shape) if torch.is_tensor(value) else value) for value in call)
    if layout == "contiguous":
        return f"call {number}, on {shapes}"
    return f"call {number}, on {layout} {shapes}"
