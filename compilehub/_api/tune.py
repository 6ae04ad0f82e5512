"""`tune`: one export for a model's whole call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import nn

from .. import _torch
from .._catalog.manifest import FASTEST
from .._errors import CompilehubError
from .._tune.budget import Budget
from .._tune.tuning import Tuning
from .._util.progress import progress
from . import view
from .saving import tunable, tuning_request
from .warmup import parse_calls

_Model = TypeVar("_Model", bound=nn.Module)


def tune(
    model: _Model,
    calls: Iterable[Sequence[Any] | Mapping[str, Any]] | Callable[[_Model], object],
    *,
    backend: str | Sequence[str] | None = FASTEST,
    tolerance: float | None = None,
    metric: Callable[[Any, Any], float] | None = None,
    strict: bool | None = None,
    verify: bool | str | None = None,
) -> _Model:
    """Export a model's whole call once, for inference, and serve it from the fastest runtime that gets it right.

    Args:
        model: A module in `eval()` mode.
        calls: Examples: tuples of arguments or dicts of keywords; or a function that takes the model and uses it.
        backend: "fastest" races eager and the backends that take exports. Names serve in order.
        tolerance, metric: With both, less precise variants compete too, if the mean of `metric(got, want)` on the
            model's outputs is at most `tolerance`. That takes 16 examples or more.
        strict: Raise `CompilehubError` in place of a fallback, and for a call that no export covers.
        verify: As for `compile`, against the plain model. By default "sampled"; True checks only while tuning.

    Returns:
        A view of the model, as `compile` gives. It never compiles: the plain model serves what is not covered.
    """
    plain = tunable(model)
    request = tuning_request(backend or FASTEST, strict, verify)
    budget = Budget.of(tolerance, metric)
    mode = _torch.why_only_eager()
    if mode:
        raise CompilehubError(f"tune cannot run here, as {mode}, which a tuned call does not heed; call it outside")
    listed = [] if callable(calls) else parse_calls(calls)

    def use(module: Any) -> object:
        return calls(module) if callable(calls) else [call(module) for call in listed]

    with torch.inference_mode(False), torch.no_grad(), progress("is tuning") as begin:
        tuned: Any = view.make_view(plain, Tuning(plain, request, budget, begin).run(use))
    return tuned  # type: ignore[no-any-return]
