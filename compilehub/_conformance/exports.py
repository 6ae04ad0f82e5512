"""Checks of a backend's `[export]`: what `tune`, `save` and `load` ask of it."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._api.saving import load, save
from .._api.tune import tune
from .harness import Bench, check
from .models import Decoder, convnet


def _tuned(bench: Bench, model: nn.Module, example: torch.Tensor) -> Any:
    return tune(bench.place(model.eval()), [(example.to(bench.device),)], backend=bench.name, strict=True)


@check("export")
def exported_models(bench: Bench) -> None:
    """One build serves other sizes and values, and leaves its earlier outputs alone."""
    tuned = _tuned(bench, decoder := Decoder(), torch.randint(30, (2, 7)))
    bench.compare(decoder, [[torch.randint(30, shape)] for shape in ((2, 7), (2, 7), (3, 33), (5, 2))], compiled=tuned)
    tuned = _tuned(bench, model := convnet(), bench.floats((2, 3, 12, 10))[0])
    bench.compare(model, [bench.floats((batch, 3, 12, 10)) for batch in (2, 5, 2)], compiled=tuned)


@check("export")
def exported_threads_and_saving(bench: Bench) -> None:
    tuned = _tuned(bench, model := nn.Sequential(nn.Linear(8, 8), nn.Tanh()), bench.floats((4, 8))[0])
    batches = [x.to(bench.device) for x in bench.floats(*[(2 + index % 3, 8) for index in range(200)])]
    with torch.no_grad(), ThreadPoolExecutor(4) as pool:
        bench.same(
            list(pool.map(torch.no_grad()(tuned), batches)), list(map(model, batches)), "with four threads, call"
        )
    if "load" in bench.manifest.export:
        with tempfile.TemporaryDirectory() as folder:
            save(tuned, Path(folder, "saved"))
            bench.compare(model, [[x] for x in batches[:3]], compiled=load(Path(folder, "saved"), model, strict=True))
