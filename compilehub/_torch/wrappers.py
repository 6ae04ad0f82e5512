"""Dynamo's registry of backends, and the wrappers that `torch.compile` returns."""

import contextlib
import functools
import logging
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config
from torch._C._dynamo import eval_frame as c_frames
from torch._dynamo import config, convert_frame, eval_frame, trace_rules
from torch._dynamo.comptime import comptime as comptime
from torch._dynamo.guards import GuardBuilder
from torch._dynamo.source import AttrSource
from torch._dynamo.variables import UserFunctionVariable
from torch._dynamo.variables.builder import VariableBuilder
from torch._inductor.runtime.cache_dir_utils import cache_dir
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from .workarounds import TRUNCATED_QUOTIENT, dynamo_workarounds

cache_dir()  # where it cannot be made, torch 2.13 raises as it imports, and 2.9 only later

compile_lock = convert_frame.compile_lock
OptimizedModule = eval_frame.OptimizedModule


@contextlib.contextmanager
def compile_session() -> Iterator[None]:
    """The context for a trace outside Dynamo: its lock is held, and torch knows that a compile is under way."""
    # Other threads' compiled calls refuse to run during an FX trace unless this flag is up.
    flag = getattr(torch.compiler, "_compile_session_context", contextlib.nullcontext)
    with compile_lock, flag(), dynamo_workarounds([TRUNCATED_QUOTIENT]):
        yield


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
    """The names that `torch.compile` takes as a backend, those for debugging included."""
    return torch._dynamo.list_backends(exclude_tags=())


def look_up_backend(name: str) -> Callable[..., Any]:
    """The backend that torch knows by `name`."""
    return torch._dynamo.lookup_backend(name)


def recompile_limit() -> int:
    """How many graphs Dynamo compiles for one frame before it gives up."""
    return config.recompile_limit


def no_recompile_limit() -> contextlib.AbstractContextManager[Any]:
    """A context in which Dynamo recompiles as often as it is asked to."""
    return config.patch(recompile_limit=1 << 20, accumulated_recompile_limit=1 << 20)  # type: ignore[no-any-return]


def freezing_is_on() -> bool:
    """Whether the user has turned on inductor's freezing, which bakes weights into graphs."""
    return bool(torch._inductor.config.freezing)


def has_codegen(device_type: str) -> bool:
    """Whether a vendor has given inductor a code generator for the device."""
    from torch._inductor.codegen import common  # slow to import, and seldom needed

    plugged_in = hasattr(getattr(torch, device_type, None), "Scheduling")  # inductor registers this one by itself
    return plugged_in or common.get_scheduling_for_device(device_type) is not None


def call_on_reset(listener: Any) -> None:
    """Have the next `torch.compiler.reset()` call `listener.reset()`."""
    eval_frame.cached_backends.setdefault(id(listener), listener)


def is_never_traced(function: Any) -> bool:
    """Whether Dynamo would not start a frame at this function. It may still inline it."""
    return bool(trace_rules.check(function)) or trace_rules.lookup(function) is not UserFunctionVariable


def skip_frame(function: Callable[..., Any]) -> None:
    """Have Dynamo skip this function's own frame. What it calls is still compiled."""
    eval_frame.skip_code(function.__code__)


def drop_graphs(code: types.CodeType) -> None:
    """Have Dynamo forget the graphs of a code object, and any decision to skip it."""
    c_frames.reset_code(code)


def disabled_by() -> str | None:
    """The setting, or the dispatch mode, under which Dynamo compiles nothing right now. None where there is none."""
    if config.disable:
        return "TORCH_COMPILE_DISABLE=1, or torch._dynamo.config.disable"
    if eval_frame._stance.stance == "force_eager":
        return 'torch.compiler.set_stance("force_eager")'
    for mode in _get_current_dispatch_mode_stack():
        if not mode.is_infra_mode() and not mode.ignore_compile_internals():
            return f"the dispatch mode {type(mode).__name__}"
    return None


@functools.cache
def watch_forwarded_attributes(listener: Callable[[Any, str, Any], None]) -> None:
    """Tell `listener` of each module, name and value that torch's wrapper fetches from its module, from now on."""
    fetch = eval_frame.OptimizedModule.__getattr__

    def fetch_and_tell(wrapper: Any, name: str) -> Any:
        value = fetch(wrapper, name)
        if name != "_orig_mod" and not torch.compiler.is_dynamo_compiling():
            listener(wrapper._orig_mod, name, value)
        return value

    eval_frame.OptimizedModule.__getattr__ = fetch_and_tell  # type: ignore[method-assign]


def stance() -> Any:
    """The object that `torch.compiler.set_stance` has last put in force."""
    return eval_frame._stance


@contextlib.contextmanager
def in_stance(earlier: Any) -> Iterator[None]:
    current = eval_frame._set_stance(earlier)
    try:
        yield
    finally:
        eval_frame._set_stance(current)


@functools.cache
def trace_originals_of_views(original_to_trace: Callable[[Any], Any]) -> None:
    """Have Dynamo take a view for its original from now on, as it takes torch's own wrapper for its module."""
    wrap_module = VariableBuilder.wrap_module

    def wrap_original(builder: Any, value: Any) -> Any:
        original = original_to_trace(value)
        if original is None:
            return wrap_module(builder, value)
        builder.install_guards(GuardBuilder.TYPE_MATCH)
        source = AttrSource(AttrSource(builder.source, "_compilehub_link"), "original")
        return VariableBuilder(builder.tx, source)(original)

    VariableBuilder.wrap_module = wrap_original  # type: ignore[method-assign, assignment]


def traced_local(context: Any, name: str) -> Any:
    """The real object in a variable of the frame that Dynamo is tracing. `context` is what `comptime` passes."""
    return context.get_local(name)._i_will_not_complain_if_bc_breaks_VariableTracker().value


def is_called_by_torchs_tracing(depth: int) -> bool:
    """Whether the frame `depth` above the caller belongs to torch's tracing machinery."""
    module_name = str(sys._getframe(depth + 1).f_globals.get("__name__"))
    return module_name.startswith(("torch._", "torch.nn.attention", "torch.export", "torch.fx"))


def uncompiled(target: Any) -> Any:
    """What `torch.compile` wrapped, or else `target`."""
    if isinstance(target, OptimizedModule):
        return target._orig_mod
    return eval_frame.innermost_fn(target) if wrapper_parts(target).callback else target


def backend_of(compiled: Any) -> Any:
    """The `backend` that `torch.compile` was given, or None."""
    torchs_wrapper = innermost_backend(wrapper_parts(compiled).callback)
    return getattr(torchs_wrapper, "compiler_fn", None)


def innermost_backend(callback: Any) -> Any:
    """torch's own wrapper of the backend, inside a frame callback."""
    while hasattr(callback, "_torchdynamo_orig_backend"):
        callback = callback._torchdynamo_orig_backend
    return callback


class WrapperParts(NamedTuple):
    """The frame callback of what `torch.compile` returned, and the function that it calls. Nones for anything else."""

    callback: Any = None
    function: Any = None


def wrapper_parts(compiled: Any) -> WrapperParts:
    """Take apart what `torch.compile` returned. A compiled function keeps both parts in its closure."""
    if isinstance(compiled, OptimizedModule):
        return _parts_if_torchs(compiled.dynamo_ctx.callback, compiled._orig_mod.__call__)
    try:
        cells = dict(zip(compiled.__code__.co_freevars, compiled.__closure__, strict=True))
        return _parts_if_torchs(cells["callback"].cell_contents, cells["fn"].cell_contents)
    except (AttributeError, KeyError, TypeError, ValueError):  # no function, or one that is not torch's
        return WrapperParts()


def wrapper_being_called() -> WrapperParts:
    """The parts of the innermost compiled call on this thread's stack."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "compile_wrapper":
            return _parts_if_torchs(frame.f_locals.get("callback"), frame.f_locals.get("fn"))
    return WrapperParts()


def _parts_if_torchs(callback: Any, function: Any) -> WrapperParts:
    if isinstance(callback, convert_frame.CatchErrorsWrapper):
        return WrapperParts(callback, function)
    return WrapperParts()
