"""The methods of a tuned view, such as `generate`, whose calls of submodules go to the tuned parts."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from torch import nn

from .._tune.tuned import Tuned
from .dynamo_controls import is_dynamo_compiling
from .link import is_view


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
