"""Faults of torch 2.13 that the hub mends."""

from collections import OrderedDict

import pytest
import torch
from helpers import served

import compilehub

pytestmark = pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="the faults are torch 2.13's")


def test_a_lookup_that_reorders_a_dict():
    def lookup(tables):
        tables.move_to_end("en")
        return tables["en"] * 2

    compilehub.compile(lookup, backend="aot_eager")(tables := OrderedDict(en=torch.ones(1), fr=torch.ones(1)))
    assert list(tables) == ["fr", "en"] and served() == ["aot_eager"]


def test_nested_regions_take_each_layers_own_branch():
    layers = [torch.nn.Dropout(0.0), torch.nn.Dropout(0.5)]
    inner = torch.compiler.nested_compile_region(lambda layer, x: -x if layer.p else x * 2)
    outer = torch.compiler.nested_compile_region(lambda layer, x: inner(layer, x) + 1)
    compiled = compilehub.compile(lambda x: outer(layers[1], outer(layers[0], x)), backend="aot_eager")
    assert compiled(torch.ones(1)).item() == -2 and served() == ["aot_eager"]


@pytest.mark.slow
def test_a_mutating_custom_op_reads_its_snapshot():
    @torch.library.custom_op("mends::shift", mutates_args=("ring",))
    def shift(ring: torch.Tensor, old: torch.Tensor) -> None:
        for index in range(len(ring)):
            ring[index] = old[index - 1]

    compilehub.compile(lambda ring: shift(ring, ring.clone()))(ring := torch.arange(3.0))
    assert ring.tolist() == [2, 0, 1] and served() == ["inductor"]
