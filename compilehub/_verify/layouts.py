"""The memory layouts that tests give their inputs."""

import torch

LAYOUTS = ("contiguous", "transposed", "sliced", "expanded", "channels_last")


def laid_out(tensor: torch.Tensor, layout: str) -> torch.Tensor:
    """`tensor` in that layout, where its shape allows it. "expanded" repeats the first row."""
    if layout == "transposed" and tensor.dim() > 1:
        return tensor.mT.contiguous().mT
    if layout == "channels_last" and tensor.dim() > 2:
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1)
    if layout == "expanded" and tensor.dim():
        return tensor[:1].expand(tensor.shape)
    if layout == "sliced":  # with an offset, and gaps between the elements
        return torch.stack([tensor.detach().logical_not().to(tensor.dtype), tensor], dim=-1)[..., 1]
    return tensor
