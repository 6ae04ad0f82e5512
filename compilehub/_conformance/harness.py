"""The list of checks, and what they compare a backend with eager by. This runs in the child process."""

import contextlib
import copy
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import nn

from .. import _torch
from .._api.compile import compile
from .._api.reporting import report
from .._catalog import hardware, registry
from .._catalog.manifest import Manifest
from .._catalog.registry import Backend
from .._errors import PLUGIN_FAULTS, CompilehubError, summarize
from .._fuzz.minimize import minimize
from .._fuzz.program import Program
from .._fuzz.subject import Problem, problem_of
from .._fuzz.values import laid_out
from .._records.report import process_decisions
from .._util.device import as_device
from .._verify import observation
from .finding import Finding, Mismatch, Unjudged

Status = Literal["passed", "failed", "skipped"]

TIMEOUT = 120.0
_FLOATS = ("float32", "float64", "float16", "bfloat16")
_MINIMIZING_SECONDS = 8
# These have only ordinary calls. In another check, a backend that declines every call may be right to.
_MUST_BE_ANSWERED = ("first_graph", "declared_operators", "random_programs")


@dataclass(frozen=True)
class Result:
    """How one check went."""

    check: str
    status: Status
    detail: str = ""
    kind: str | None = None  # of a failure: "wrong", "refused" or "crashed"
    evidence: str = ""  # minimal programs, and the backend's tracebacks and output


@dataclass(frozen=True)
class Check:
    """One check of the suite."""

    run: Callable[["Bench"], str | None]  # what it returns is a note on what passed
    claims: tuple[str, ...]  # the capabilities and dtypes that it takes
    platforms: tuple[str, ...] = ()  # where the check itself can run; empty for anywhere


CHECKS: dict[str, Check] = {"manifest": Check(lambda bench: None, ())}


def check(*claims: str, name: str = "", platforms: tuple[str, ...] = ()) -> Callable[[Any], Any]:
    """A decorator that lists a function as a check, for backends that make these claims."""

    def add(function: Any) -> Any:
        CHECKS[name or function.__name__] = Check(function, claims, platforms)
        return function

    return add


@check()
def first_graph(bench: "Bench") -> None:
    bench.compare(lambda x, y: (x + y).relu() * 2, [bench.floats((4, 8), (4, 8)) for _ in range(3)])


class Bench:
    """One backend on one device. Nothing of the hub's shields it here: there is no trial and no fallback."""

    def __init__(self, backend: Backend, device: str, seconds: float, excused: Sequence[str]) -> None:
        self.name, self.device = backend.name, as_device(device).for_torch
        self.seconds, self._start = seconds, time.monotonic()
        self.excused = excused  # patterns for the operators that generated programs leave out
        self.manifest = backend._manifest
        self.can = self.manifest.capabilities_on(as_device(device))
        claimed = [name for name in _FLOATS if self.can.dtypes is None or name in self.can.dtypes]
        self.dtype: torch.dtype = getattr(torch, (claimed or _FLOATS)[0])

    def claims(self, dtype: torch.dtype) -> bool:
        return self.can.dtypes is None or str(dtype).removeprefix("torch.") in self.can.dtypes

    def is_late(self) -> bool:
        """Whether the check should wind up, before it is taken to hang."""
        return time.monotonic() - self._start > 0.7 * self.seconds

    def problem_of(self, program: Program, gradients: bool) -> Problem | None:
        """How the backend fails on a program, or None."""
        return problem_of(program, gradients, backend=self.name, dynamic=False, frozen=self.manifest.weights == "baked")

    def finding(
        self,
        problem: Problem,
        model: Any,
        gradients: bool,
        is_minimal: bool = False,
        args: Any = None,
        kwargs: Any = None,
    ) -> Finding:
        """The finding for a call that failed, with as small a program as there is time to find."""
        problems = {model: problem}

        def fails(part: Program) -> bool:
            found = None if self.is_late() else self.problem_of(part, gradients)
            return found is not None and problems.setdefault(part, found).code == problem.code

        if not (is_minimal or self.is_late()):
            with contextlib.suppress(Exception):
                model = (
                    minimize(model, model.inputs if args is None else args, kwargs or {}, fails, _MINIMIZING_SECONDS)
                    or model
                )
        return Finding(problems[model], str(model), model.operators) if isinstance(model, Program) else Finding(problem)

    def floats(self, *shapes: Sequence[int], dtype: torch.dtype | None = None) -> list[torch.Tensor]:
        return [torch.randn(shape, dtype=torch.float64).to(dtype or self.dtype) for shape in shapes]

    def place(self, module: nn.Module) -> nn.Module:
        for tensor in module.state_dict().values():  # freshly made norms are the identity, which hides faults
            if tensor.is_floating_point() and tensor.dim() == 1:
                tensor.add_(torch.rand(tensor.shape) / 2)
        return module.to(self.device, self.dtype)

    def compile(self, model: Any, **keywords: Any) -> Any:
        keywords.setdefault("frozen", self.manifest.weights == "baked")
        return compile(model, backend=self.name, strict=True, verify=False, **keywords)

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
        """Each call in turn, on one compiled model. Weights and earlier outputs must stay as they are."""
        compiled = compiled or self.compile(model, **{"dynamic": False, **keywords})
        weights = dict(model.named_parameters()) if isinstance(model, nn.Module) else {}
        watched = {f"the weight {name}": weight for name, weight in weights.items()}
        kept = observation.snapshot(watched)

        def recorded(*args: Any) -> Any:
            outputs = compiled(*args)
            fresh = dict(observation.flatten(outputs, f"call {number}'s output"))
            watched.update(fresh)
            kept.update(observation.snapshot(fresh))
            return outputs

        for number, call in enumerate(calls, 1):

            def arguments(edit: Any, call: Sequence[Any] = call) -> tuple[list[Any], dict[str, Any]]:
                tensors = {i: v for i, v in enumerate(call) if isinstance(v, torch.Tensor)}
                made = {i: laid_out(edit(v.clone().to(self.device)), layout) for i, v in tensors.items()}
                return [made.get(index, value) for index, value in enumerate(call)], {}

            shapes = ", ".join(str(tuple(v.shape) if isinstance(v, torch.Tensor) else v) for v in call)
            where = f"call {number}, on {'' if layout == 'contiguous' else layout + ' '}{shapes}"
            try:
                want = observation.observe(model, model, arguments, gradients)
            except RuntimeError as error:
                if self.device == "cpu":  # where every check is known to run, so the backend has broken something
                    raise
                raise Unjudged(f"eager itself fails on this device: {summarize(error, 150)}") from error
            try:
                got = observation.observe(recorded, model, arguments, gradients)
            except PLUGIN_FAULTS as error:
                failure: Problem | None = Problem.of(error)
            else:
                text = observation.difference(got, want, model, arguments, gradients)
                failure = Problem("wrong", text) if text else None
            if failure:
                raise Mismatch(
                    where, [self.finding(failure, model, gradients, args=arguments(lambda values: values)[0])]
                )
            if problem := observation.difference_beyond(observation.snapshot(watched), kept, (0, 0)):
                raise Mismatch(f"{where} changed what it must leave alone, {problem}")
        self.require_served(compiled)

    def same(self, got: Any, want: Any, what: str) -> None:
        got, want = (observation.snapshot(dict(observation.flatten(value, what))) for value in (got, want))
        if problem := observation.difference_beyond(got, want, (None, None)):
            raise Mismatch(problem)

    def twins(self, module: nn.Module) -> tuple[nn.Module, nn.Module]:
        return self.place(module), copy.deepcopy(module)

    def require_served(self, compiled: Any) -> None:
        graphs = report(compiled).graphs
        servers = {graph.backend for graph in graphs if all(each.code != "no_operators" for each in graph.attempts)}
        if not graphs or servers - {self.name}:
            raise Mismatch(f"it did not serve the graph; {', '.join(servers) or 'nobody'} did")


def set_up(name: str, table: Mapping[str, Any] | None, device: str | None) -> tuple[str | None, str | None]:
    """The device to test on, or the reason that there is none."""
    if table is not None:
        registry.register(name, table)
    backend = _backend(name)
    if device:
        return device, backend.why_unusable(device) or hardware.why_absent(as_device(device))
    devices, reason = hardware.usable_devices(backend)
    return (devices[0], None) if devices else (None, reason)


def run(name: str, backend: str, device: str, seconds: float = TIMEOUT, excused: Sequence[str] = ()) -> Result:
    """Run one check in this process."""
    from . import opinfo

    torch.compiler.reset()
    torch.manual_seed(0)
    process_decisions.clear()
    before, function = _global_state(), CHECKS[name].run if name in CHECKS else functools.partial(opinfo.run, name)
    try:
        with _torch.no_recompile_limit(), _handed_every_piece(_backend(backend)):
            note = function(Bench(_backend(backend), device, seconds, excused))
    except Unjudged as reason:
        return Result(name, "skipped", str(reason))
    except PLUGIN_FAULTS as error:
        mismatch = error if isinstance(error, Mismatch) else Mismatch(findings=[Finding(Problem.of(error))])
        return Result(name, "failed", str(mismatch), mismatch.kind, mismatch.evidence)
    if changed := [key for key, value in _global_state().items() if value != before[key]]:
        return Result(name, "failed", f"it left torch's {' and '.join(changed)} changed", "wrong")
    if _backend(backend)._manifest.operators and not any(each.pieces for each in process_decisions):
        notes = ["the backend declares none of this check's operators", *unknown_operators(backend)]
        return Result(name, "skipped", "; ".join(notes))
    notes = [note] if isinstance(note, str) else []
    declined = sum(each.uncovered.get("declined", 0) for each in process_decisions)
    if declined and not any(each.calls for each in process_decisions if each.backend == backend):
        text = f"it declined all {declined} call(s) with FloatingPointError, so only eager ran"
        return Result(name, "failed", text, "refused") if name in _MUST_BE_ANSWERED else Result(name, "skipped", text)
    notes += [f"it declined {declined} call(s), which prove nothing"] if declined else []
    return Result(name, "passed", "; ".join(notes))


def unknown_operators(name: str) -> list[str]:
    """A note for each operator in the backend's manifest that torch does not know, even once the backend is loaded."""
    if (operators := (backend := _backend(name))._manifest.operators) is None:
        return []
    with contextlib.suppress(CompilehubError):  # it may bring operators of its own
        backend._load(_torch.look_up_backend)
    return operators.unknown(_torch.operator_names())


@contextlib.contextmanager
def _handed_every_piece(backend: Backend) -> Iterator[None]:
    """A context without `min_piece`, which would keep single operators from the backend."""
    manifest = backend._manifest
    if manifest.operators:
        backend._manifest = replace(manifest, operators=replace(manifest.operators, min_piece=1))
    try:
        yield
    finally:
        backend._manifest = manifest


def why_skipped(name: str, manifest: Manifest, platform: str) -> str | None:
    """The reason that a check does not apply to a backend, or None."""
    can, check = manifest.capabilities_on(platform), CHECKS.get(name, CHECKS["manifest"])
    if not manifest.takes(exported := "export" in check.claims):
        return f"it has no {'[export] table' if exported else 'compile function'}"
    for claim in check.claims:
        if claim in _FLOATS and can.dtypes is not None and claim not in can.dtypes:
            return f"its dtypes leave out {claim}"
        if claim == "weights" and manifest.weights != "either":
            return 'it does not declare weights = "either"'
        if claim == "operators" and not manifest.operators:
            return "it has no [operators] table"
        if getattr(can, claim, True) is False:
            return f"it declares {claim} = false"
    if check.platforms and platform not in check.platforms:
        return f"this check runs only on {', '.join(check.platforms)}"
    return None


def remedy(result: Result, backend: Backend, platform: str) -> str:
    """What to change in the manifest, where that would help."""
    manifest, claims = backend._manifest, CHECKS.get(result.check, CHECKS["manifest"]).claims
    is_of_an_operator = not claims or claims[0] in ("float32", "operators") or result.check.startswith("gradients_of_")
    if result.kind == "refused" and is_of_an_operator:
        if manifest.operators:
            return ". If it takes an operator only with some arguments, say so with check under [operators]"
        return ". If it lacks an operator, declare those that it has under [operators]"
    if not claims or claims[0] in ("operators", "export") or (claims[0] == "float32" and result.check != "float32"):
        return ""
    table = f"[capabilities.{platform}]" if platform in manifest.platform_capabilities else "[capabilities]"
    if claims[0] == "weights":
        line = 'weights = "inputs"'
    elif claims[0] in _FLOATS:
        rest = [f'"{dtype}"' for dtype in manifest.capabilities_on(platform).dtypes or _FLOATS if dtype != claims[0]]
        line = f"dtypes = [{', '.join(rest)}] under {table}"
    else:
        line = f"{claims[0]} = false under {table}"
    return f". If it cannot do this, withdraw the claim in its manifest: {line}"


def _backend(name: str) -> Backend:
    return registry.backends().get(name) or registry.undeclared(name)


def _global_state() -> dict[str, Any]:
    return {
        "grad mode": torch.is_grad_enabled(),
        "default dtype": torch.get_default_dtype(),
        "thread count": torch.get_num_threads(),
        "matmul precision": torch.get_float32_matmul_precision(),
        "deterministic mode": torch.are_deterministic_algorithms_enabled(),
    }
