"""The ranges that spare guards hold, and are tight enough to spare them."""

import pytest
import torch
from torch import nn

from compilehub._lower import nodes
from compilehub._lower.ranges import result_range, up_to
from compilehub._lower.weight_bounds import WeightBounds


def bound_of(model, x):
    """The bound on the model's result for inputs from -1 to 1."""
    piece = torch.export.export(model, (x,)).run_decompositions().module(check_guards=False)
    weights = WeightBounds(piece, {})
    ranges = {}
    for node in piece.graph.nodes:
        if node.op == "placeholder":
            ranges[node] = up_to(1)
        elif node.op == "get_attr":
            ranges[node] = weights.range_of(node)
        elif nodes.name_of(node):
            last = ranges[node] = result_range(node, ranges, weights.measure)
    return last.magnitude


@pytest.mark.parametrize(("groups", "bias", "affine"), [(1, False, True), (2, True, False), (4, True, True)])
@torch.no_grad()
def test_a_convolution_and_its_batch_norm_are_bounded_channel_by_channel(groups, bias, affine):
    convolution, norm = nn.Conv2d(4, 4, 3, groups=groups, bias=bias), nn.BatchNorm2d(4, affine=affine)
    sizes = torch.tensor([1e-2, 1, 1e2, 1e3])
    convolution.weight *= sizes.view(4, 1, 1, 1)
    norm.running_var.copy_(sizes**2)
    model = nn.Sequential(convolution, norm).eval()
    worst = convolution.weight.sign().repeat(1, groups, 1, 1)
    largest = model(torch.cat([worst, -worst])).abs().max()
    assert largest <= bound_of(model, worst) * 1.0001 < 20 * largest
