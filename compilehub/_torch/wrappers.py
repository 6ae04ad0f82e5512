"""Dynamo's registry of backends, and the wrappers that `torch.compile` returns."""

import contextlib
import logging
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config
from torch._C._dynamo import eval_frame as c_frames
from torch._dynamo import config, convert_frame, eval_frame, trace_rules
from torch._dynamo.comptime import comptime as comptime
from torch._dynamo.variables import UserFunctionVariable
from torch._inductor.runtime.cache_dir_utils import cache_dir
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

cache_dir()  # where it cannot be made, torch 2.13 raises as it imports, and 2.9 only later

compile_lock = convert_frame.compile_lock
OptimizedModule = eval_frame.OptimizedModule


@contextlib.contextmanager
def no_trace_records() -> Iterator[None]:
    """A context in which only TORCH_TRACE's own handler gets torch's trace records.

    pytest gives every logger a handler, and would print hundreds of these empty records with each failure.
    """
    logger = logging.getLogger("torch.__trace")
    foreign = [handler for handler in logger.handlers if not type(handler).__module__.startswith("torch.")]
    for handler in foreign:
        logger.removeHandler(handler)
    try:
        yield
    finally:
        for handler in foreign:
            logger.addHandler(handler)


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


def has_codegen(device_type: str) -> bool:
    """Whether a vendor has given inductor a code generator for the device."""
    from torch._inductor.codegen import common

    plugged_in = hasattr(getattr(torch, device_type, None), "Scheduling")  # inductor registers this one by itself
    return plugged_in or common.get_scheduling_for_device(device_type) is not None


def call_on_reset(listener: Any) -> None:
    """Have the next `torch.compiler.reset()` call `listener.reset()`."""
    eval_frame.cached_backends.setdefault(id(listener), listener)


def is_never_traced(function: Any) -> bool:
    """Whether Dynamo would not start a frame at this function. It may still inline it."""
    return bool(trace_rules.check(function)) or trace_rules.lookup(function) is not UserFunctionVariable


def never_start_at(function: Callable[..., Any]) -> None:
    """Have Dynamo skip this function's own frame. What it calls is still compiled."""
    eval_frame.skip_code(function.__code__)


def drop_graphs(code: types.CodeType) -> None:
    c_frames.reset_code(code)


def off_switch() -> str | None:
    """The setting, or the dispatch mode, under which Dynamo compiles nothing right now. None where there is none."""
    if config.disable:
        return "TORCH_COMPILE_DISABLE=1, or torch._dynamo.config.disable"
    if eval_frame._stance.stance == "force_eager":
        return 'torch.compiler.set_stance("force_eager")'
    modes = [mode for mode in _get_current_dispatch_mode_stack() if not mode.is_infra_mode()]
    return next((f"the dispatch mode {type(m).__name__}" for m in modes if not m.ignore_compile_internals()), None)


def traced_local(context: Any, name: str) -> Any:
    """The real object in a variable of the frame that Dynamo is tracing. `context` is what `comptime` passes."""
    return context.get_local(name)._i_will_not_complain_if_bc_breaks_VariableTracker().value


def is_own_compile_call(depth: int) -> bool:
    """Whether the frame `depth` above the caller belongs to torch's tracing machinery."""
    home = str(sys._getframe(depth + 1).f_globals.get("__name__"))
    return home.startswith(("torch._", "torch.nn.attention", "torch.export", "torch.fx"))


def uncompiled(target: Any) -> Any:
    """What `torch.compile` wrapped, or else `target`."""
    if isinstance(target, OptimizedModule):
        return target._orig_mod
    return eval_frame.innermost_fn(target) if wrapper_parts(target)[0] else target


def backend_of(compiled: Any) -> Any:
    """The `backend` that `torch.compile` was given, or None."""
    return getattr(innermost_backend(wrapper_parts(compiled)[0]), "compiler_fn", None)


def innermost_backend(callback: Any) -> Any:
    """torch's own wrapper of the backend, inside a frame callback."""
    while hasattr(callback, "_torchdynamo_orig_backend"):
        callback = callback._torchdynamo_orig_backend
    return callback


def wrapper_parts(compiled: Any) -> tuple[Any, Any]:
    """The frame callback of what `torch.compile` returned, and the function that it calls. For anything else, Nones."""
    if isinstance(compiled, OptimizedModule):
        return _checked(compiled.dynamo_ctx.callback, compiled._orig_mod.__call__)
    with contextlib.suppress(AttributeError, TypeError, ValueError):  # no function, or one that is not torch's
        cells = dict(zip(compiled.__code__.co_freevars, compiled.__closure__, strict=True))
        return _checked(*(cells[name].cell_contents if name in cells else None for name in ("callback", "fn")))
    return None, None


def wrapper_being_called() -> tuple[Any, Any]:
    """The `wrapper_parts` of the innermost compiled call on this thread's stack."""
    frames = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "compile_wrapper")
    return next((_checked(frame.f_locals.get("callback"), frame.f_locals.get("fn")) for frame in frames), (None, None))


def _checked(callback: Any, function: Any) -> tuple[Any, Any]:
    return (callback, function) if isinstance(callback, convert_frame.CatchErrorsWrapper) else (None, None)
