"""Compiling the module inside `DistributedDataParallel`, in place of the wrapper.

Dynamo cannot trace DDP's own `forward`, and would then pass over a module that is made only of torch's layers.
"""

from collections.abc import Callable
from typing import Any

from torch import nn
from torch.nn.parallel import DistributedDataParallel

from .dynamo_controls import skip_frame
from .link import can_view, is_view, original_of


def viewable_in_ddp(module: nn.Module) -> nn.Module | None:
    """The module inside DDP's wrapper, if it can have a view. Otherwise None."""
    if not isinstance(module, DistributedDataParallel):
        return None
    inner = vars(module).get("_modules", {}).get("module")  # a wrapper that is being unpickled is still empty
    if inner is None:
        return None
    inner = original_of(inner)
    return inner if can_view(inner) and not is_view(inner) else None


def ddp_forward_through(inner_view: nn.Module, ddp: nn.Module) -> Callable[..., Any]:
    """A `forward` for a view of `ddp`: DDP's own, uncompiled, calling `inner_view` in place of its module."""
    ddp_class = type(ddp)
    stand_in_class = type(ddp_class.__name__, (ddp_class,), {"module": property(lambda _: inner_view)})
    stand_in: Any = object.__new__(stand_in_class)
    stand_in.__dict__ = ddp.__dict__

    def forward(_: nn.Module, *args: Any, **kwargs: Any) -> Any:
        return ddp_class.forward(stand_in, *args, **kwargs)

    skip_frame(forward)
    return forward
