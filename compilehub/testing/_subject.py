"""The model under test: compiling it afresh, noticing fallbacks, and keeping ranks in step."""

import contextlib
import datetime
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import distributed, nn

from .. import _torch
from .._api import view
from .._api.compilation import uncompiled
from .._api.compile import compile
from .._api.reporting import compilation_of, fallbacks_of, report
from .._errors import FallbackWarning, summarize
from .._verify.isolation import modules_of

_PATIENCE = datetime.timedelta(minutes=5)  # another rank may be compiling


class Problem(NamedTuple):
    """Why a check fails: a code for our logic, such as "wrong", "raised" or a fallback's, and a text for the user."""

    code: str
    text: str


class Subject:
    """The plain model under test, and the keywords to compile it with."""

    def __init__(self, model: Any, backend: Any, device: Any, keywords: dict[str, Any]) -> None:
        given: dict[str, Any] = {}
        if compilation := compilation_of(model):  # it is tested with the settings that it has
            request = compilation.request
            given = {"backend": request.backend, "mode": request.mode, "options": dict(request.options) or None}
            given |= {"frozen": request.frozen, **request.torch_kwargs}
        given |= {**keywords, "backend": backend or given.get("backend")}
        self.keywords = {key: value for key, value in given.items() if value is not None}
        self.plain = view.original_of(model) if isinstance(model, nn.Module) else uncompiled(model)
        devices = (tensor.device for module in modules_of(self.plain) for tensor in module.parameters(False))
        self.device = device or next(devices, "cpu")
        self.several_ranks = distributed.is_available() and distributed.is_initialized()
        self.several_ranks = self.several_ranks and distributed.get_world_size() > 1
        self.compile()  # so that a bad keyword is not taken for the backend's failure

    def compile(self) -> Callable[..., Any]:
        """The model compiled afresh, with no graphs left from earlier."""
        torch.compiler.reset()
        # The trial would hide a wrong backend, and under strict one rank would leave the others in a collective.
        return compile(self.plain, **{**self.keywords, "strict": False, "verify": False})

    @contextlib.contextmanager
    def as_eager(self) -> Iterator[None]:
        """A context in which even those parts of the model that are compiled in place run in eager."""
        with torch.compiler.set_stance("force_eager"):
            yield

    def attempt(self, compiled: Any, run: Callable[[], Problem | None], eager: Callable[[], object]) -> Problem | None:
        """What went wrong in `run`: what it returns or raises, or a fallback."""
        collectives, known = _torch.collectives_so_far() if self.several_ranks else None, len(fallbacks_of(compiled))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FallbackWarning)
            try:
                problem = run()
            except Exception as error:
                problem = Problem("raised", f"it raised {summarize(error)}")
                if self.several_ranks and collectives == _torch.collectives_so_far():
                    with self.as_eager():
                        eager()  # the other ranks are waiting in the model's collectives
        if fallbacks := fallbacks_of(compiled)[known:]:
            return Problem(fallbacks[0].code, f"there was a fallback: {' '.join(map(str, fallbacks))}")
        if problem or (found := report(compiled)).graphs:
            return problem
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


@functools.lru_cache(maxsize=1)
def _side_channel(world: Any) -> Any:
    """A group of our own, so that a verdict can never be taken for one of the model's collectives."""
    return distributed.new_group(backend="gloo", timeout=_PATIENCE)
