"""A workaround for `multilabel_margin_loss`. Every trace of it takes a row's padding for labels of class 0.

torch 2.9 and 2.13 have the bug, and no upstream issue is known.
"""

import torch
from torch import Tensor
from torch.fx import GraphModule

from .. import _torch
from . import fx

MISTRACED = torch.nn.functional.multilabel_margin_loss


def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """What eager's function of that name gives."""
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    scores = torch.atleast_2d(input)
    labels = torch.atleast_2d(target)
    count = scores.shape[-1]
    _torch.assert_all((labels >= -1) & (labels < count), "target is out of range")
    is_label = (labels == -1).cumsum(-1) == 0
    classes = torch.arange(count, device=scores.device)
    is_target = ((labels[:, :, None] == classes) & is_label[:, :, None]).any(1)
    of_labels = scores.gather(-1, torch.where(is_label, labels, 0))
    margins = 1 - of_labels[:, :, None] + scores[:, None, :]
    is_counted = is_label[:, :, None] & ~is_target[:, None, :] & (margins > 0)
    losses: Tensor = torch.where(is_counted, margins, 0).sum((1, 2)) / count
    if reduction == "mean":
        return losses.mean()
    return losses.sum() if reduction == "sum" or input.dim() < 2 else losses


def replace_margin_losses(module: GraphModule) -> None:
    """Put the function above in place of torch's, in one of Dynamo's graphs."""
    for node in fx.all_nodes(module):
        if node.target is MISTRACED:
            node.target = multilabel_margin_loss
            owner = node.graph.owning_module
            assert owner
            owner.recompile()
