"""A position or a size that comes from a tensor's values is checked on each call, as eager checks it."""

import pytest
import torch
from helpers import served

import compilehub


def function(x, position, mask, unused):
    x[unused.item()]
    return x[position.item()] + x[mask].max()


@pytest.mark.skipif(torch.__version__ < "2.13", reason="older releases need a setting to trace `item`")
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_a_position_out_of_range_and_the_maximum_of_nothing_raise(backend):
    compiled = compilehub.compile(function, backend=backend, fullgraph=True)
    x = torch.arange(4.0)
    good = torch.tensor(-1)
    bad = torch.tensor(9)
    assert compiled(x, good, x < 2, good) == 4
    for arguments in ((bad, x < 2, good), (-bad, x < 2, good), (good, x < 0, good), (good, x < 2, bad)):
        with pytest.raises((IndexError, RuntimeError)):
            compiled(x, *arguments)
    assert served() == [backend]
