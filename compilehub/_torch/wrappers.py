"""Dynamo's registry of backends, and the wrappers that `torch.compile` returns."""

import contextlib
import sys
import types
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config
from torch._C._dynamo import eval_frame as c_frames
from torch._dynamo import config, convert_frame, eval_frame, trace_rules
from torch._dynamo.variables import UserFunctionVariable
from torch._inductor.runtime.cache_dir_utils import cache_dir

cache_dir()  # where it cannot be made, torch 2.13 raises as it imports, and 2.9 only later

compile_lock = convert_frame.compile_lock
OptimizedModule = eval_frame.OptimizedModule


def backend_names() -> list[str]:
    return torch._dynamo.list_backends(exclude_tags=())


def look_up_backend(name: str) -> Callable[..., Any]:
    return torch._dynamo.lookup_backend(name)


def recompile_limit() -> int:
    return config.recompile_limit


def no_recompile_limit() -> contextlib.AbstractContextManager[Any]:
    return config.patch(recompile_limit=1 << 20, accumulated_recompile_limit=1 << 20)  # type: ignore[no-any-return]


def freezing_is_on() -> bool:
    return bool(torch._inductor.config.freezing)


def call_on_reset(listener: Any) -> None:
    """Have the next `torch.compiler.reset()` call `listener.reset()`."""
    eval_frame.cached_backends.setdefault(id(listener), listener)


def is_never_traced(function: Any) -> bool:
    """Whether Dynamo would not start a frame at this function. It may still inline it."""
    return bool(trace_rules.check(function)) or trace_rules.lookup(function) is not UserFunctionVariable


def never_start_at(function: Callable[..., Any]) -> None:
    eval_frame.skip_code(function.__code__)


def drop_graphs(code: types.CodeType) -> None:
    c_frames.reset_code(code)


def is_own_compile_call(depth: int) -> bool:
    """Whether the frame `depth` above the caller belongs to torch's tracing machinery."""
    home = str(sys._getframe(depth + 1).f_globals.get("__name__"))
    return home.startswith(("torch._", "torch.nn.attention", "torch.export", "torch.fx"))


def uncompiled(target: Any) -> Any:
    """What `torch.compile` wrapped, or else `target`."""
    if isinstance(target, OptimizedModule):
        return target._orig_mod
    return eval_frame.innermost_fn(target) if _callback_of(target) else target


def backend_of(compiled: Any) -> Any:
    """The `backend` that `torch.compile` was given, or None."""
    callback = _callback_of(compiled)
    return getattr(_innermost_backend(callback), "compiler_fn", None) if callback else None


def _innermost_backend(callback: Any) -> Any:
    while hasattr(callback, "_torchdynamo_orig_backend"):
        callback = callback._torchdynamo_orig_backend
    return callback


def _callback_of(compiled: Any) -> Any:
    callback = compiled.dynamo_ctx.callback if isinstance(compiled, OptimizedModule) else None
    if isinstance(compiled, types.FunctionType) and "callback" in (names := compiled.__code__.co_freevars):
        with contextlib.suppress(ValueError):  # an empty cell, in a function that is not torch's
            callback = (compiled.__closure__ or ())[names.index("callback")].cell_contents
    return callback if isinstance(callback, convert_frame.CatchErrorsWrapper) else None
