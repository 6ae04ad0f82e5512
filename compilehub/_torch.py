"""Every private torch name and version check of the core. Importing this imports Dynamo, which can raise."""

import contextlib
import operator
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config
from torch._C._dynamo import eval_frame as c_frames
from torch._dynamo import config, convert_frame, decorators, eval_frame, exc, trace_rules, utils
from torch._dynamo.source import LocalSource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.types import ConvertFrameReturn, FrameAction, FrameExecStrategy
from torch._dynamo.variables import UserFunctionVariable
from torch._functorch._aot_autograd import graph_compile
from torch._guards import TracingContext, tracing
from torch._inductor.runtime.cache_dir_utils import cache_dir
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental import symbolic_shapes as shapes
from torch.utils import _pytree
from torch.utils.checkpoint import _StopRecomputationError

cache_dir()  # where it cannot be made, torch 2.13 raises as it imports, and 2.9 only later

compile_lock = convert_frame.compile_lock
OptimizedModule = eval_frame.OptimizedModule
leaves = _pytree.tree_leaves

# Raised to steer torch, not to report a fault.
CONTROL_FLOW = (_StopRecomputationError, exc.RestartAnalysis)
# What escapes Dynamo only when the user asked for it: error_on_graph_break, error_on_recompile and their like.
REQUESTED_ERRORS = (exc.Unsupported, exc.UserError, exc.RecompileError, exc.FailOnRecompileLimitHit)


# Dynamo's backends and wrappers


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


# Frames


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
            "skip_nnmodule_hook_guards": False,  # or a hook that is added later never fires
            "prepare_freezing": False,
            "recompile_limit": config.recompile_limit + extra_budget,
            "accumulated_recompile_limit": config.accumulated_recompile_limit + extra_budget,
        }
        if torch._C._autograd._top_saved_tensors_default_hooks(True):
            # Checkpointing recomputes a call later, and a newer dynamic graph must not take that over.
            can_exclude = hasattr(config, "automatic_dynamic_exclusion_guard")  # not in torch 2.9
            patches["automatic_dynamic_exclusion_guard" if can_exclude else "automatic_dynamic_shapes"] = can_exclude
        last_record = utils.get_compilation_metrics()[-1:]
        known_failures = len(utils.guard_failures.get(self.code, ()))
        with config.patch(patches), torch._inductor.config.patch(freezing=False):
            answer = self._convert()

        self.compiled = answer.guarded_code is not None
        if answer.frame_exec_strategy.cur_action == FrameAction.RUN_ONLY:
            failures = [str(failure) for failure in utils.guard_failures.get(self.code, [])[known_failures:]]
            ours = [text for text in failures if text.split(":", 1)[-1].strip() and "BACKEND_MATCH" not in text]
            self.failing_guard = ours[0].split(": ", 1)[-1].split("\n")[0].split("  #")[0] if ours else "unknown"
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
    supervisor: Callable[[Frame], Any]

    def __call__(self, frame: Any, *args: Any, **kwargs: Any) -> Any:
        # Dynamo finds disable(recursive=False) by looking up the stack, where our frames would hide it.
        if sys._getframe(1).f_code is decorators._nonrecursive_disable_wrapper_code:
            return Frame.run_as_python(from_now_on=False)
        convert = super().__call__
        return self.supervisor(Frame(frame.f_code, lambda: convert(frame, *args, **kwargs)))


def supervise_frames(compiled: Any, supervisor: Callable[[Frame], Any]) -> None:
    """Put `supervisor` between what `torch.compile` returned and each frame that it traces."""
    if callback := _callback_of(compiled):
        # A subclass, not a wrapper: torch reaches through a fixed number of layers in places.
        callback.__class__ = _SupervisedCallback
        callback.supervisor = supervisor
        eval_frame.cached_backends.pop(id(_innermost_backend(callback)), None)  # it would live there for ever


def code_being_traced() -> types.CodeType | None:
    try:
        return InstructionTranslator.current_tx().output.root_tx.f_code
    except AttributeError:
        return None


# Graphs


def is_plain_example(value: Any) -> bool:
    return type(value) is FakeTensor and value.layout == torch.strided and not value.is_nested


def is_fake(value: Any) -> bool:
    return isinstance(value, FakeTensor)


def is_weight(placeholder: torch.fx.Node) -> bool:
    return bool(placeholder.meta.get("tensor_dict", {}).get("_dynamo_static_input_type"))


def wrapped_float(placeholder: torch.fx.Node) -> float | None:
    """The value of a Python float that Dynamo passes as a 0-dim tensor, else None."""
    argument: Any = placeholder.meta.get("grapharg")
    is_wrapped = getattr(argument, "pass_arg_as_tensor", False) and hasattr(argument.example, "item")
    return float(argument.example.item()) if is_wrapped else None


def hint(size: Any) -> Any:
    """The value that a symbolic size had in the traced call, without guarding on it."""
    return size.node.hint if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool) else size


def operator_name(target: Any) -> tuple[str, str] | None:
    """(namespace, name) where a node's target is a dispatcher or higher-order operator."""
    if isinstance(target, torch._ops.HigherOrderOperator):
        return "higher_order", target.name()
    if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        packet: Any = getattr(target, "overloadpacket", target)
        namespace, name = packet._qualified_op_name.split("::")
        return namespace, name
    return None


def lacks_kernel(target: Any, device_type: str) -> bool:
    overloads = [getattr(target, name) for name in target.overloads()] if hasattr(target, "overloads") else [target]
    key = torch._C._dispatch_key_for_device(device_type)
    return not any(torch._C._dispatch_has_computed_kernel_for_dispatch_key(op.name(), key) for op in overloads)


def copy_node_marks(source: torch.fx.Node, copy: torch.fx.Node) -> None:
    if hasattr(source, "_dynamo_source"):
        copy._dynamo_source = source._dynamo_source


def mark_as_constant(module: torch.fx.GraphModule, name: str) -> None:
    """AOTAutograd wants to know where each of a Dynamo graph's parameters came from."""
    module._param_name_to_source = {**getattr(module, "_param_name_to_source", {}), name: LocalSource(name)}  # type: ignore[assignment]


@contextlib.contextmanager
def watching_fake_ops(observe: Callable[[Any, dict[str, Any], list[Any]], None]) -> Iterator[None]:
    """Tensors made inside are fake, and each op on them calls `observe(op, named arguments, those written to)`."""

    class Watching(FakeTensorMode):
        def dispatch(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if isinstance(func, torch._ops.OpOverload) and func.namespace != "prim":
                formal = func._schema.arguments
                named = {argument.name: argument.default_value for argument in formal}
                named.update(zip(list(named), args, strict=False), **(kwargs or {}))
                observe(func, named, [named[a.name] for a in formal if a.alias_info and a.alias_info.is_write])
            return super().dispatch(func, types, args, kwargs or {})

    mode = Watching(allow_non_fake_inputs=True, shape_env=shapes.ShapeEnv(), static_shapes=True)
    with tracing(None), no_saved_tensor_hooks(), mode:
        yield


# Building


_EAGER_BACKWARD = hasattr(torch._functorch.config, "force_non_lazy_backward_lowering")  # not in torch 2.9


def own_backward_cache() -> contextlib.AbstractContextManager[Any]:
    """Torch's disk cache does not tell a backward that overwrites its saved tensors from one that keeps them.

    Mixing the two gives silently wrong gradients, so the keeping kind, which is ours, is stored under its own tag.
    """
    return torch.compiler.config.patch(cache_key_tag=f"{torch.compiler.config.cache_key_tag}+compilehub")  # type: ignore[attr-defined,no-any-return]


@contextlib.contextmanager
def building(*, needs_grad: bool, opaque: bool, on_trial: bool) -> Iterator[None]:
    """The settings that a backend is called under."""
    patch, counter = torch._functorch.config.patch, utils.counters["aot_autograd"]
    before = counter["total"]
    with contextlib.ExitStack() as stack:
        if opaque:  # that cache's key omits the body of an allow_in_graph function
            stack.enter_context(patch(enable_autograd_cache=False))
        if needs_grad and _EAGER_BACKWARD:
            stack.enter_context(patch(force_non_lazy_backward_lowering=True))
        if needs_grad and (on_trial or _EAGER_BACKWARD):
            # The backward is compiled before the user's first, which may retain the graph: it may overwrite nothing.
            stack.enter_context(mock.patch.object(graph_compile, "collect_bw_donated_buffer_idxs", lambda *_: []))
            stack.enter_context(own_backward_cache())
        try:
            yield
        except BaseException:
            counter["total"] = before  # DDP takes a rise to mean that AOTAutograd made what we return
            raise


class LateTrace:
    """Stands in for Dynamo around a build that happens after tracing, and collects the guards that it adds."""

    def __init__(self) -> None:
        self._shapes = shapes.ShapeEnv()
        with torch._functorch.config.patch(fake_tensor_allow_unsafe_data_ptr_access=False):
            self._mode = FakeTensorMode(shape_env=self._shapes)
        self._context = TracingContext(self._mode)
        self._guarded: dict[int, Any] = {}

    def symbol(self, index: int, value: int) -> Any:
        source = LocalSource(f"t{index}")
        symbol = self._shapes.create_symbol(value, source, dynamic_dim=shapes.DimDynamic.DUCK)
        self._guarded[index] = self._shapes.create_symintnode(symbol, hint=value, source=source)
        return self._guarded[index]

    def fake(self, index: int, tensor: torch.Tensor, dynamic_dims: Sequence[int] | None) -> torch.Tensor:
        if dynamic_dims is None:
            return self._mode.from_tensor(tensor, static_shapes=True)
        kinds = [
            shapes.DimDynamic.DUCK if dim in dynamic_dims else shapes.DimDynamic.STATIC for dim in range(tensor.dim())
        ]
        context: Any = shapes.StatelessSymbolicContext(dynamic_sizes=kinds)
        self._guarded[index] = self._mode.from_tensor(tensor, source=LocalSource(f"t{index}"), symbolic_context=context)
        return self._guarded[index]  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        # Other threads' compiled calls refuse to run during an FX trace unless this flag is up.
        session = getattr(torch.compiler, "_compile_session_context", contextlib.nullcontext)
        with (
            compile_lock,
            session(),
            tracing(self._context),
            utils.maybe_disable_inference_mode(),
            no_saved_tensor_hooks(),
        ):
            yield

    def guard(self) -> Callable[[Sequence[Any]], bool]:
        """Whether the build holds for other arguments."""
        sources = [LocalSource(f"t{index}") for index in self._guarded]
        conditions = self._shapes.produce_guards(list(self._guarded.values()), sources, ignore_static=False)
        arguments = ", ".join(f"'t{index}': args[{index}]" for index in self._guarded)
        check = eval(f"lambda L: {' and '.join(conditions) or True}", dict(shapes.SYMPY_INTERP))
        return eval(f"lambda args: check({{{arguments}}})", {"check": check})  # type: ignore[no-any-return]


# Running a graph an extra time


def version(tensor: torch.Tensor) -> int | None:
    """The count of in-place changes. Tensors made in inference mode keep none."""
    return None if tensor.is_inference() else tensor._version


def versions(tensors: Sequence[torch.Tensor]) -> list[int]:
    return list(map(_version_of, tensors))


_version_of = operator.attrgetter("_version")


def to_cpu(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """In one transfer, so that a lazy device compiles once."""
    return list(torch._to_cpu(tensors)) if tensors else []


def collectives_so_far() -> int:
    """In the default process group."""
    group: Any = torch.distributed.group.WORLD
    return int(group._get_sequence_number_for_group())


def in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


@contextlib.contextmanager
def no_saved_tensor_hooks() -> Iterator[None]:
    autograd, hidden = torch._C._autograd, []
    while hooks := autograd._top_saved_tensors_default_hooks(True):
        hidden.append(hooks)
        autograd._pop_saved_tensors_default_hooks()
    try:
        yield
    finally:
        for hooks in reversed(hidden):
            autograd._push_saved_tensors_default_hooks(*hooks)


@contextlib.contextmanager
def private_backward() -> Iterator[None]:
    with torch._dynamo.compiled_autograd._disable(), torch._C._DisableAutocast(), own_backward_cache():
        yield


def thread_modes(device_type: str) -> Callable[[], None]:
    """A function that puts back the modes that a graph may switch, and leave switched if it raises."""
    grad = torch.is_grad_enabled()
    devices = [name for name in {"cpu", device_type} if torch.amp.is_autocast_available(name)]
    autocast = {name: (torch.is_autocast_enabled(name), torch.get_autocast_dtype(name)) for name in devices}
    cache = torch.is_autocast_cache_enabled()
    nesting = torch.autocast_increment_nesting() - 1
    torch.autocast_decrement_nesting()
    transforms = torch._C._functorch.get_dynamic_layer_stack_depth()

    def restore() -> None:
        torch._C._functorch.pop_dynamic_layer_stack_and_undo_to_depth(transforms)
        torch.set_grad_enabled(grad)
        for name, (enabled, dtype) in autocast.items():
            torch.set_autocast_enabled(name, enabled)
            torch.set_autocast_dtype(name, dtype)
        torch.set_autocast_cache_enabled(cache)
        for _ in range(torch.autocast_increment_nesting() - nesting):
            torch.autocast_decrement_nesting()

    return restore
