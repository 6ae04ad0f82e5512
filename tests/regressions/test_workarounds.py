"""The bugs of torch's that we work around: each is avoided under the hub, and still there without it."""

from collections import OrderedDict

import pytest
import torch
from helpers import served

import compilehub
from compilehub._torch.workarounds import WORKAROUNDS


def move_to_end(compile):
    def look_up(tables):
        tables.move_to_end("en")
        return tables["en"] * 2

    tables = OrderedDict(en=torch.ones(1), fr=torch.ones(1))
    compile(look_up, backend="aot_eager")(tables)
    return list(tables) == ["fr", "en"]


def nested_regions(compile):
    layers = [torch.nn.Dropout(0.0), torch.nn.Dropout(0.5)]
    inner = torch.compiler.nested_compile_region(lambda layer, x: -x if layer.p else x * 2)
    outer = torch.compiler.nested_compile_region(lambda layer, x: inner(layer, x) + 1)
    compiled = compile(lambda x: outer(layers[1], outer(layers[0], x)), backend="aot_eager")
    return compiled(torch.ones(1)).item() == -2


# By the workaround's name: a function that takes a `compile`, and returns whether the result was right.
REPRODUCTIONS = {"move_to_end": move_to_end, "nested_regions": nested_regions}


@pytest.fixture(params=WORKAROUNDS, ids=lambda workaround: workaround.name)
def workaround(request):
    if all(torch.__version__ < version for version in request.param.versions):
        pytest.skip("this torch is older than any that the workaround is for")
    return request.param


def test_the_hub_avoids_the_bug(workaround):
    assert REPRODUCTIONS[workaround.name](compilehub.compile), workaround.bug
    assert served() == ["aot_eager"]


def test_torch_still_needs_the_workaround(workaround):
    is_fixed = REPRODUCTIONS[workaround.name](torch.compile)
    assert not is_fixed, f"torch {torch.__version__} no longer needs {workaround.name!r} ({workaround.upstream})"


@pytest.mark.slow
@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="the bug is torch 2.13's")
def test_a_mutating_custom_op_reads_its_snapshot():
    """The workaround for this one is in inductor's adapter."""

    @torch.library.custom_op("workarounds::shift", mutates_args=("ring",))
    def shift(ring: torch.Tensor, old: torch.Tensor) -> None:
        for index in range(len(ring)):
            ring[index] = old[index - 1]

    ring = torch.arange(3.0)
    compilehub.compile(lambda ring: shift(ring, ring.clone()))(ring)
    assert ring.tolist() == [2, 0, 1]
    assert served() == ["inductor"]
