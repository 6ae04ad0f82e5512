"""The methods that a view takes over from its model's class: an own `__call__`, and those such as `generate`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from torch import nn

from .. import _torch
from .._tune import routes
from .._tune.bytecode import mentions_in
from .._tune.tuned import Tuned
from .dynamo_controls import is_dynamo_compiling
from .link import is_view


def call_own(view: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The `__call__` of a view whose module has one of its own, which `torch.compile` would compile too."""
    call = view._compilehub_base.__call__
    if is_dynamo_compiling() or not is_view(view):
        return call(view, *args, **kwargs)
    link = view._compilehub_link
    if type(view) is not link.view_class:
        return call(view, *args, **kwargs)
    if link.call is not None:
        return link.call(link.original, *args, **kwargs)
    if not isinstance(link.compilation, Tuned):  # as around DDP
        return call(view, *args, **kwargs)
    return link.compilation.parts.run(lambda: _call_tuned(view, call, args, kwargs), "__call__()")


def _call_tuned(view: Any, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Run an own `__call__` on the original where its way to `forward` can be routed, and otherwise on the view."""
    if _needs_view(call):
        return call(view, *args, **kwargs)
    original = view._compilehub_link.original
    with routes.routed([original], functools.partial(_call_through, view, routes.handler())):
        return call(original, *args, **kwargs)


def _needs_view(call: Callable[..., Any]) -> bool:
    """Whether an own `__call__` bypasses torch's, so that no route is taken, and does not ask for a type."""
    code = getattr(inspect.unwrap(call), "__code__", None)
    if code is None:
        return False
    mentions = mentions_in(code)
    return "__call__" not in mentions.names and "type" not in mentions.globals


def _call_through(view: Any, outer: routes.Handler | None, module: nn.Module, args: Any, kwargs: Any) -> Any:
    """A handler that sends the original's call to its view, and any other to the `outer` handler."""
    if module is not view._compilehub_link.original:
        return (outer or _torch.call_without_override)(module, args, kwargs)
    with routes.suspended():
        return _torch.call_without_override(view, args, kwargs)


def methods_with_parts(base: type[nn.Module]) -> dict[str, Callable[..., Any]]:
    """A wrapper for each public method that `base` adds to `nn.Module`. It routes submodules to their tuned parts."""
    public = {name for kind in base.__mro__ for name in vars(kind) if not name.startswith("_")}
    names = public.difference(dir(nn.Module))
    return {name: _with_parts(base, name) for name in names if inspect.isfunction(inspect.getattr_static(base, name))}


def _with_parts(base: type[nn.Module], name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(base, name))
    def method(view: Any, /, *args: Any, **kwargs: Any) -> Any:
        plain = getattr(base, name)  # the class may have been patched since
        if is_dynamo_compiling() or not is_view(view) or not isinstance(view._compilehub_link.compilation, Tuned):
            return plain(view, *args, **kwargs)
        return view._compilehub_link.compilation.parts.run(lambda: plain(view, *args, **kwargs), f"{name}()")

    return method
