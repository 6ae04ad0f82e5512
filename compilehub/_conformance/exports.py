"""Checks of a backend's `[export]`: what `tune`, `save` and `load` ask of it."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._api.reporting import report
from .._api.saving import load, save
from .._api.tune import tune
from .._errors import CompilehubError
from .checks import check
from .context import CheckContext
from .finding import Unjudged
from .models import Decoder, convnet


def _tuned(context: CheckContext, model: nn.Module, example: torch.Tensor) -> Any:
    """The model, tuned on one example. The check is skipped where the backend declares none of its operators."""
    model = context.place(model.eval())
    example = example.to(context.device)
    try:
        return tune(model, [(example,)], backend=context.name, strict=True)
    except CompilehubError:
        compiled = context.compile(model)
        with torch.no_grad():
            compiled(example)
        if any(attempt.code == "no_operators" for graph in report(compiled).graphs for attempt in graph.attempts):
            raise Unjudged("the backend declares none of the operators of one of this check's models") from None
        raise


def _sizes(context: CheckContext, *sizes: Any) -> list[Any]:
    """The sizes to call with. A backend without dynamic shapes gets the first, which is the example's, each time."""
    return list(sizes) if context.capabilities.dynamic_shapes else [sizes[0]] * len(sizes)


@check("export")
def exported_models(context: CheckContext) -> None:
    """One build serves other sizes and values, and leaves its earlier outputs alone."""
    decoder = Decoder()
    tuned = _tuned(context, decoder, torch.randint(30, (2, 7)))
    calls = [[torch.randint(30, shape)] for shape in _sizes(context, (2, 7), (2, 7), (3, 33), (5, 2))]
    context.compare(decoder, calls, compiled=tuned)

    model = convnet()
    tuned = _tuned(context, model, context.randn((2, 3, 12, 10)))
    context.compare(model, [context.floats((batch, 3, 12, 10)) for batch in _sizes(context, 2, 5, 2)], compiled=tuned)


@check("export")
def exported_threads_and_saving(context: CheckContext) -> None:
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh())
    tuned = _tuned(context, model, context.randn((4, 8)))
    batches = [context.randn((rows, 8)).to(context.device) for rows in _sizes(context, 4, 2, 3) * 66]
    with torch.no_grad(), ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(torch.no_grad()(tuned), batches))
        context.require_close(outputs, [model(x) for x in batches], "with four threads, call")

    if context.manifest.export and context.manifest.export.load:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "saved")
            save(tuned, path)
            context.compare(model, [[x] for x in batches[:3]], compiled=load(path, model, strict=True))
