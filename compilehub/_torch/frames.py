"""Standing between Dynamo and each frame that it traces."""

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
from .mends import mending_dynamo
from .wrappers import innermost_backend, wrapper_parts

# Raised to steer torch, not to report a fault.
CONTROL_FLOW = (_StopRecomputationError, exc.RestartAnalysis)
# What escapes Dynamo only when the user asked for it: error_on_graph_break, error_on_recompile and their like.
REQUESTED_ERRORS = (exc.Unsupported, exc.UserError, exc.RecompileError, exc.FailOnRecompileLimitHit)


def backends_own(error: BaseException) -> BaseException:
    """The exception that a backend raised, where Dynamo has wrapped it in `error`. Otherwise `error`."""
    return error.inner_exception if isinstance(error, exc.BackendCompilerFailed) else error


class Frame:
    """A frame that Dynamo has no graph for yet."""

    def __init__(self, code: types.CodeType, convert: Callable[[], Any]) -> None:
        self.code = code
        self._convert = convert
        self.compiled = False
        self.failing_guard: str | None = None  # set at the recompile limit
        self.skip_reason: str | None = None  # set where Dynamo itself chose to run it as Python

    def graph_count(self) -> int:
        return len(c_frames._debug_get_cache_entry_list(self.code))

    def trace(self, extra_budget: int) -> Any:
        """Dynamo's answer for the frame. Settings are patched here, so an ordinary call pays nothing for them."""
        patches: dict[str, Any] = {
            "suppress_errors": False,
            "prepare_freezing": False,
            "recompile_limit": config.recompile_limit + extra_budget,
            "accumulated_recompile_limit": config.accumulated_recompile_limit + extra_budget,
        }
        if torch._C._autograd._top_saved_tensors_default_hooks(True):
            # Checkpointing recomputes a call later, and a newer dynamic graph must not take that over:
            # https://github.com/pytorch/pytorch/issues/166926
            can_exclude = hasattr(config, "automatic_dynamic_exclusion_guard")  # not in torch 2.9
            patches["automatic_dynamic_exclusion_guard" if can_exclude else "automatic_dynamic_shapes"] = can_exclude
        last_record = utils.get_compilation_metrics()[-1:]
        known_failures = len(utils.guard_failures.get(self.code, ()))
        with config.patch(patches), torch._inductor.config.patch(freezing=False), guarding_hooks(), mending_dynamo():
            answer = self._convert()

        self.compiled = answer.guarded_code is not None
        if answer.frame_exec_strategy.cur_action == FrameAction.RUN_ONLY:
            failures = [str(failure) for failure in utils.guard_failures.get(self.code, [])[known_failures:]]
            ours = [text for text in failures if text.split(":", 1)[-1].strip() and "BACKEND_MATCH" not in text]
            self.failing_guard = _guard_text(ours[0]) if ours else "unknown"
        elif not self.compiled:
            for record in utils.get_compilation_metrics()[-1:]:
                if not (last_record and record is last_record[0]) and record.fail_reason:
                    self.skip_reason = record.fail_reason.split("\n")[0]
        return answer

    @staticmethod
    def run_as_python(*, from_now_on: bool) -> Any:
        """The answer that traces nothing. Graphs that exist still serve, and callees are still compiled."""
        action = FrameAction.RUN_ONLY if from_now_on else FrameAction.SKIP
        return ConvertFrameReturn(FrameExecStrategy(action, FrameAction.DEFAULT), apply_to_code=from_now_on)


class _SupervisedCallback(convert_frame.CatchErrorsWrapper):
    """Dynamo's frame callback, with each frame handed to `supervisor` first."""

    __module__ = _pickles.__name__
    supervisor: Callable[[Frame], Any]

    def __call__(self, frame: Any, *args: Any, **kwargs: Any) -> Any:
        # Dynamo finds disable(recursive=False) by looking up the stack, where our frames would hide it.
        if sys._getframe(1).f_code is decorators._nonrecursive_disable_wrapper_code:
            return Frame.run_as_python(from_now_on=False)
        convert = super().__call__
        return self.supervisor(Frame(frame.f_code, lambda: convert(frame, *args, **kwargs)))


def supervise_frames(compiled: Any, supervisor: Callable[[Frame], Any]) -> None:
    """Put `supervisor` between what `torch.compile` returned and each frame that it traces."""
    if callback := wrapper_parts(compiled)[0]:
        # A subclass, not a wrapper: torch reaches through a fixed number of layers in places.
        callback.__class__ = _SupervisedCallback
        callback.supervisor = supervisor
        eval_frame.cached_backends.pop(id(innermost_backend(callback)), None)  # it would live there for ever


def why_traced_again() -> str | None:
    """The guard that kept an earlier graph from serving the frame that is being traced, or None."""
    reason = utils.get_metrics_context()._metrics.get("recompile_reason") if code_being_traced() else None
    return _guard_text(reason) if reason and "BACKEND_MATCH" not in reason else None


def _guard_text(failure: str) -> str:
    return failure.split(": ", 1)[-1].split("\n")[0].split("  #")[0]


def code_being_traced() -> types.CodeType | None:
    try:
        return InstructionTranslator.current_tx().output.root_tx.f_code
    except AttributeError:
        return None
