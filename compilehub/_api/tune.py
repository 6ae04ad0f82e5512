"""`tune`: exports of a model's calls, on the fastest runtime."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import nn

from .. import _torch
from .._autotune.given import GivenCalls
from .._autotune.learner import start_learning
from .._catalog.manifest import FASTEST
from .._errors import CompilehubError
from .._tune.budget import Budget
from .._util.progress import progress
from .saving import tunable, tuning_request
from .view import make_view
from .warmup import parse_calls

_Model = TypeVar("_Model", bound=nn.Module)


def tune(
    model: _Model,
    calls: Iterable[Sequence[Any] | Mapping[str, Any]] | Callable[[_Model], object] | None = None,
    *,
    backend: str | Sequence[str] | None = FASTEST,
    tolerance: float | None = None,
    metric: Callable[[Any, Any], float] | None = None,
    strict: bool | None = None,
    verify: bool | str | None = None,
) -> _Model:
    """Export a model's call, for inference, and serve it from the fastest runtime that gets it right.

    A worker process does the building. Where the whole call does not export, the largest parts that do are tuned.

    Args:
        model: A module in `eval()` mode.
        calls: Examples: tuples of arguments or dicts of keywords; or a function that takes the model and uses it.
            Without, it returns at once, and learns from the real calls, which the plain model answers meanwhile.
        backend: "fastest" races eager and the backends that take exports. Names serve in order.
        tolerance, metric: With both, less precise variants compete too, if the mean of `metric(got, want)` on the
            model's outputs is at most `tolerance`. That takes 16 examples or more.
        strict: Raise `CompilehubError` in place of a fallback, and for a call that no export covers.
        verify: As for `compile`, against the plain model. By default "sampled"; True checks only while tuning.

    Returns:
        A view of the model, as `compile` gives. The plain model serves what no build covers.
    """
    plain = tunable(model)
    request = tuning_request(backend or FASTEST, strict, verify)
    budget = Budget.of(tolerance, metric)
    if calls is None:
        if budget:
            raise CompilehubError("tolerance needs calls, to measure the error on; pass 16 real examples or more")
        return make_view(plain, start_learning(plain, request))  # type: ignore[return-value]
    mode = _torch.why_only_eager()
    if mode:
        raise CompilehubError(f"tune cannot run here, as {mode}, which a tuned call does not heed; call it outside")
    listed = [] if callable(calls) else parse_calls(calls)

    def use(module: Any) -> object:
        return calls(module) if callable(calls) else [call(module) for call in listed]

    with torch.inference_mode(False), torch.no_grad(), progress("is tuning") as begin:
        tuned: Any = make_view(plain, GivenCalls(plain, request, budget, begin).run(use))
    return tuned  # type: ignore[no-any-return]
