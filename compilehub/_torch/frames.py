"""Intercepting each frame that Dynamo is about to trace, and reading how the trace went."""

import os
import sys
import types
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config
from torch._C._dynamo import eval_frame as c_frames
from torch._dynamo import config, convert_frame, decorators, eval_frame, exc, utils
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.types import ConvertFrameReturn, FrameAction, FrameExecStrategy
from torch.utils.checkpoint import _StopRecomputationError

from .. import _pickles
from .hooks import guarding_hooks
from .modes import has_saved_tensor_hooks
from .workarounds import dynamo_workarounds
from .wrappers import innermost_backend, wrapper_parts

# Raised to steer torch, not to report a fault.
CONTROL_FLOW = (_StopRecomputationError, exc.RestartAnalysis)
# What escapes Dynamo only when the user asked for it: error_on_graph_break, error_on_recompile and their like.
REQUESTED_ERRORS = (exc.Unsupported, exc.UserError, exc.RecompileError, exc.FailOnRecompileLimitHit)
# The guard that fails on a graph which was compiled for another backend, and so is not one of ours.
_OTHER_BACKEND = "BACKEND_MATCH"
_LIBRARIES = tuple(os.path.dirname(package.__file__ or "") + os.sep for package in (torch, _pickles))


def unwrap_backend_error(error: BaseException) -> BaseException:
    """The exception that a backend raised, where Dynamo has wrapped it in `error`. Otherwise `error`."""
    return error.inner_exception if isinstance(error, exc.BackendCompilerFailed) else error


class Frame:
    """A frame that Dynamo has no graph for yet. `trace` sets the attributes that say how tracing went.

    Attributes:
        owner: Its first argument, which for a method is `self`.
        compiled: Whether Dynamo compiled it.
        failing_guard: At the recompile limit, the guard that kept failing.
        skip_reason: Where Dynamo itself chose to run it as plain Python, the reason.
        graph_breaks: The file, the line and the reason of each one that the trace met.
    """

    def __init__(self, code: types.CodeType, owner: object, convert: Callable[[], ConvertFrameReturn]) -> None:
        self.code = code
        self.owner = owner
        self._convert = convert
        self.compiled = False
        self.failing_guard: str | None = None
        self.skip_reason: str | None = None
        self.graph_breaks: list[tuple[str, int, str]] = []

    def graph_count(self) -> int:
        """How many graphs Dynamo holds for the frame's code, whichever backend they are for."""
        return len(c_frames._debug_get_cache_entry_list(self.code))

    def trace(self, extra_budget: int) -> ConvertFrameReturn:
        """Have Dynamo trace the frame, with its recompile limit raised by `extra_budget`, and return its answer."""
        earlier_metrics = _latest_metrics()
        earlier_failures = len(utils.guard_failures.get(self.code, ()))
        earlier_breaks = len(utils.graph_break_reasons)
        # Settings are patched here, so that an ordinary call pays nothing for them.
        with (
            config.patch(_tracing_settings(extra_budget)),
            torch._inductor.config.patch(freezing=False),
            guarding_hooks(),
            dynamo_workarounds(),
        ):
            answer = self._convert()

        self.compiled = answer.guarded_code is not None
        for each in utils.graph_break_reasons[earlier_breaks:]:
            self._note_break([(frame.filename, frame.lineno) for frame in each.user_stack], each.reason)
        if answer.frame_exec_strategy.cur_action == FrameAction.RUN_ONLY:
            self.failing_guard = _first_own_guard(utils.guard_failures.get(self.code, [])[earlier_failures:])
        elif not self.compiled:
            metrics = _latest_metrics()
            if metrics is not None and metrics is not earlier_metrics and metrics.fail_reason:
                self.skip_reason = metrics.fail_reason.partition("\n")[0]
                self._note_break(
                    [(metrics.fail_user_frame_filename, metrics.fail_user_frame_lineno)], metrics.fail_reason
                )
        return answer

    def _note_break(self, stack: list[tuple[Any, Any]], reason: str) -> None:
        """Note a break at the innermost line of `stack` that is neither torch's nor ours."""
        own = [(file, line) for file, line in stack if file and line and not file.startswith(_LIBRARIES)]
        title, *details = reason.strip().splitlines() or [""]
        explanations = [line.strip().removeprefix("Explanation:") for line in details if "Explanation:" in line]
        if own:
            self.graph_breaks.append((*own[-1], ":".join([title, *explanations[:1]]).removesuffix(" Message: None")))

    @staticmethod
    def run_as_python(*, from_now_on: bool) -> ConvertFrameReturn:
        """The answer that has Dynamo trace nothing. Graphs that exist still serve, and callees are still compiled."""
        action = FrameAction.RUN_ONLY if from_now_on else FrameAction.SKIP
        return ConvertFrameReturn(FrameExecStrategy(action, FrameAction.DEFAULT), apply_to_code=from_now_on)

    @staticmethod
    def run_in_eager() -> ConvertFrameReturn:
        """The answer that has this call of the frame, and all that it calls, run uncompiled."""
        return ConvertFrameReturn(FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP), apply_to_code=False)


def _tracing_settings(extra_budget: int) -> dict[str, Any]:
    """The changes to Dynamo's config under which a frame is traced."""
    settings: dict[str, Any] = {
        "suppress_errors": False,
        "prepare_freezing": False,
        "recompile_limit": config.recompile_limit + extra_budget,
        "accumulated_recompile_limit": config.accumulated_recompile_limit + extra_budget,
    }
    if has_saved_tensor_hooks():
        # Checkpointing recomputes a call later, and a newer dynamic graph must not take that over:
        # https://github.com/pytorch/pytorch/issues/166926
        if hasattr(config, "automatic_dynamic_exclusion_guard"):  # not in torch 2.9
            settings["automatic_dynamic_exclusion_guard"] = True
        else:
            settings["automatic_dynamic_shapes"] = False
    return settings


def _latest_metrics() -> utils.CompilationMetrics | None:
    """Dynamo's record of the last frame that it traced."""
    records = utils.get_compilation_metrics()
    return records[-1] if records else None


def _first_own_guard(failures: list[Any]) -> str:
    """The first of Dynamo's guard failures that names a guard of one of our graphs."""
    for failure in map(str, failures):
        names_a_guard = failure.split(":", 1)[-1].strip()
        if names_a_guard and _OTHER_BACKEND not in failure:
            return _guard_text(failure)
    return "unknown"


class _SupervisedCallback(convert_frame.CatchErrorsWrapper):
    """Dynamo's frame callback, with each frame handed to `supervisor` first. Stored pickles name this class."""

    __module__ = _pickles.__name__
    supervisor: Callable[[Frame], Any]

    def __call__(self, frame: Any, *args: Any, **kwargs: Any) -> Any:
        # Dynamo finds disable(recursive=False) by looking up the stack, where our frames would hide it.
        if sys._getframe(1).f_code is decorators._nonrecursive_disable_wrapper_code:
            return Frame.run_as_python(from_now_on=False)
        convert = super().__call__
        code = frame.f_code
        owner = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        return self.supervisor(Frame(code, owner, lambda: convert(frame, *args, **kwargs)))


def supervise_frames(compiled: Any, supervisor: Callable[[Frame], Any]) -> None:
    """Put `supervisor` between what `torch.compile` returned and each frame that it traces."""
    callback = wrapper_parts(compiled).callback
    if callback is None:  # compilation is switched off, so torch returned the plain callable
        return
    # A subclass, not a wrapper: torch reaches through a fixed number of layers in places.
    callback.__class__ = _SupervisedCallback
    callback.supervisor = supervisor
    eval_frame.cached_backends.pop(id(innermost_backend(callback)), None)  # it would live there for ever


def why_traced_again() -> str | None:
    """The guard that kept an earlier graph from serving the frame that is being traced, or None."""
    if code_being_traced() is None:
        return None
    reason = utils.get_metrics_context()._metrics.get("recompile_reason")
    if not reason or _OTHER_BACKEND in reason:
        return None
    return _guard_text(reason)


def _guard_text(failure: str) -> str:
    """The condition in one of Dynamo's guard failures, which reads "0/1: condition  # source" and may go on."""
    without_compile_id = failure.split(": ", 1)[-1]
    first_line = without_compile_id.partition("\n")[0]
    return first_line.partition("  #")[0]


def code_being_traced() -> types.CodeType | None:
    """The code of the outermost frame that Dynamo is tracing in this thread, or None."""
    try:
        return InstructionTranslator.current_tx().output.root_tx.f_code
    except AttributeError:
        return None
