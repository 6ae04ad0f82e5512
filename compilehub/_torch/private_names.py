"""The private names of torch that this package relies on, as tables for the self-test.

A name that a module here imports, or reads as it is imported, needs no row: the self-test imports every module.
tests/contract/test_private_names.py fails for a private name that is covered in neither way.
"""

import importlib
import inspect
import types
from typing import Any

# Each owner's dotted path, and the attributes that it must have. In a path, "()" is a call without arguments.
ATTRIBUTES = {
    "torch": "_check _is_functional_tensor _lazy_clone _to_cpu",
    "torch.Tensor": "_base _fix_weakref _post_accumulate_grad_hooks _use_count _version",
    "torch.UntypedStorage()": "_cdata",
    "torch._C": """
        DisableTorchFunction StorageBase _DisableAutocast _current_graph_task_id _dispatch_has_backend_fallback
        _dispatch_has_computed_kernel_for_dispatch_key _dispatch_has_kernel_for_dispatch_key _dispatch_key_for_device
        _is_any_autocast_enabled _is_tracing _len_torch_dispatch_stack _len_torch_function_stack
        _construct_storage_from_data_pointer _dispatch_get_all_op_names _storage_Use_Count DispatchKeySet
        _InferenceMode _exit_dual_level _is_fwd_grad_enabled _set_fwd_grad_enabled _will_engine_execute_node
        _get_tracing_state
    """,
    "torch._C.DispatchKey": "BackendSelect CPU",
    "torch._C._FunctionBase": "_raw_saved_tensors",
    "torch._C._autograd": """
        _pop_saved_tensors_default_hooks _push_saved_tensors_default_hooks _top_saved_tensors_default_hooks
        _saved_tensors_hooks_enable _saved_tensors_hooks_is_enabled
    """,
    "torch._C._dynamo.eval_frame": """
        _FrameAction _FrameExecStrategy _debug_get_cache_entry_list reset_code set_code_exec_strategy
    """,
    "torch._C._functorch": """
        TransformType _func_decrement_nesting _grad_decrement_nesting _jvp_decrement_nesting _vmap_decrement_nesting
        get_dynamic_layer_stack_depth is_batchedtensor is_legacy_batchedtensor peek_interpreter_stack
    """,
    "torch._decomp": "decomposition_table",
    "torch._dynamo": "list_backends lookup_backend",
    "torch._dynamo.compiled_autograd": "_disable compiled_autograd_enabled",
    "torch._dynamo.comptime.ComptimeContext": "get_local",
    "torch._dynamo.comptime.ComptimeVar": "_i_will_not_complain_if_bc_breaks_VariableTracker",
    "torch._dynamo.config": """
        accumulated_recompile_limit automatic_dynamic_shapes compiled_autograd disable patch prepare_freezing
        recompile_limit skip_nnmodule_hook_guards suppress_errors
    """,
    "torch._dynamo.decorators": "_nonrecursive_disable_wrapper_code",
    "torch._dynamo.eval_frame": "DynamoStance _set_stance cached_backends innermost_fn skip_code",
    "torch._dynamo.eval_frame.OptimizedModule": "__getattr__",
    "torch._dynamo.eval_frame._stance": "stance",
    "torch._dynamo.exc": "BackendCompilerFailed SkipFrame unimplemented",
    "torch._dynamo.guards": "_get_closure_vars",
    "torch._dynamo.guards.GuardBuilder": """
        CLOSURE_MATCH CONSTANT_MATCH EMPTY_NN_MODULE_HOOKS_DICT HASATTR NOT_PRESENT_IN_GENERIC_DICT SEQUENCE_LENGTH
        TYPE_MATCH add_python_lambda_leaf_guard_to_root arg_ref get requires_key_order_guarding
    """,
    "torch._dynamo.symbolic_convert.InstructionTranslator": "current_tx",
    "torch._dynamo.trace_rules": "check lookup",
    "torch._dynamo.types.ConvertFrameReturn()": "apply_to_code frame_exec_strategy guarded_code",
    "torch._dynamo.types.FrameAction": "DEFAULT RUN_ONLY SKIP",
    "torch._dynamo.variables.builder.VariableBuilder": "install_guards wrap_module",
    "torch._dynamo.utils": """
        counters get_compilation_metrics graph_break_reasons guard_failures maybe_disable_inference_mode
    """,
    "torch._dynamo.utils.CompilationMetrics": "fail_reason recompile_reason",
    "torch._dynamo.utils.get_metrics_context()": "_metrics",
    "torch._dynamo.variables.ConstantVariable": "create",
    "torch._dynamo.variables.VariableTracker": "build",
    "torch._functorch._aot_autograd.graph_compile": "collect_bw_donated_buffer_idxs",
    "torch._functorch.config": "donated_buffer enable_autograd_cache fake_tensor_allow_unsafe_data_ptr_access patch",
    "torch._functorch.pyfunctorch": "temporarily_clear_interpreter_stack",
    "torch._inductor.config": "freezing patch",
    "torch._ops": "HigherOrderOperator OpOverload OpOverloadPacket",
    "torch._subclasses": "FakeTensorMode",
    "torch.autograd.forward_ad": "_current_level",
    "torch.autograd.function.BackwardCFunction": "_input_metadata _register_hook_dict _sequence_nr",
    "torch.autograd.graph._engine_run_backward": "__code__",
    "torch.export.exported_program": "_override_composite_implicit_decomp _split_decomp_table_to_cia_and_python_decomp",
    "torch.fx.Node": "_erased",
    "torch.fx.experimental.sym_node.SymNode": "_graph_repr",
    "torch.nn.attention": "_cur_sdpa_kernel_backends _sdpa_kernel",
    "torch.nn.Module()": """
        _backward_hooks _backward_pre_hooks _buffers _call_impl _compiled_call_impl _forward_hooks _forward_pre_hooks
        _get_backward_hooks _is_full_backward_hook _load_from_state_dict _modules _parameters
        _replicate_for_data_parallel _wrapped_call_impl
    """,
    "torch.nn.modules.module": """
        _global_backward_hooks _global_backward_pre_hooks _global_forward_hooks _global_forward_pre_hooks _WrappedHook
    """,
    "torch.ops.aten": "_assert_scalar _assert_tensor_metadata",
    "torch.ops.aten._assert_async": "msg",
    "torch.ops.aten.add": "_qualified_op_name",
    "torch.ops.aten.add.Tensor": "_schema",
    "torch.overrides": "_get_current_function_mode_stack _pop_mode _push_mode",
    "torch.utils._device": "DeviceContext",
    "torch.utils._python_dispatch": "_disable_current_modes _pop_mode _push_mode",
    "torch.utils._pytree": "SUPPORTED_NODES tree_leaves tree_map_only",
    "torch.utils.hooks.RemovableHandle": "next_id",
}

# As `ATTRIBUTES`, for owners that are slow to import, or that some builds of torch leave out. `compile` does not check
# these, since its usual path does not use them; `self_test` does, wherever the owner exists.
RARE_ATTRIBUTES = {
    "torch._inductor.codegen.common": "get_scheduling_for_device",
    "torch.distributed.ProcessGroup": "_get_sequence_number_for_group",
}

# Names that exist only on the objects or in the frames that a function makes: each function's dotted path, and the
# variables, attributes or keys that its code must mention.
NAMES_IN_CODE = {
    "torch._TorchCompileWrapper.__init__": "compiler_fn",
    "torch._dynamo.convert_frame.CatchErrorsWrapper.__init__": "_torchdynamo_orig_backend",
    "torch._dynamo.eval_frame.OptimizedModule.__init__": "_orig_mod dynamo_ctx",
    "torch._dynamo.eval_frame._TorchDynamoContext.__call__": "_torchdynamo_orig_callable",
    "torch._dynamo.eval_frame._TorchDynamoContext.__call__.<locals>.compile_wrapper": "callback fn",
    "torch._dynamo.eval_frame._TorchDynamoContext.__init__": "callback",
    "torch._dynamo.exc.BackendCompilerFailed.__init__": "inner_exception",
    "torch._dynamo.output_graph.OutputGraph._call_user_compiler": "_dynamo_source _param_name_to_source",
    "torch._dynamo.utils._extract_tensor_dict": "_dynamo_static_input_type",
    "torch._dynamo.variables.builder.GraphArg.__init__": "pass_arg_as_tensor",
    "torch._functorch._aot_autograd.utils.make_boxed_func": "_boxed_call",
    "torch.autograd.function.FunctionMeta.__init__": "_forward_cls",
    "torch.nn.Module.load_state_dict": "metadata",
}


def resolve(path: str) -> Any:
    """The object at a dotted path that starts with "torch", or None where this torch has none."""
    found: Any = importlib.import_module("torch")
    for step in path.split(".")[1:]:
        try:
            found = _member(found, step.removesuffix("()"))
            if step.endswith("()"):
                found = found()
        except (AttributeError, ImportError, TypeError):
            return None
    return found


def _member(owner: Any, name: str) -> Any:
    if isinstance(owner, types.ModuleType) and not hasattr(owner, name):
        return importlib.import_module(f"{owner.__name__}.{name}")
    return getattr(owner, name)


def missing_attributes(owner_path: str, names: str) -> list[str]:
    """The dotted paths of the attributes in a row of `ATTRIBUTES` that this torch lacks."""
    owner = resolve(owner_path)
    return [f"{owner_path}.{name}" for name in names.split() if not hasattr(owner, name)]


def missing_from_code(function_path: str, names: str) -> list[str]:
    """The names in a row of `NAMES_IN_CODE` that this torch lacks, each with its function."""
    outer_path, _, inner_name = function_path.partition(".<locals>.")
    function = resolve(outer_path)
    if function is None:
        return [outer_path]
    function = inspect.unwrap(function)
    if not inspect.isfunction(function) or str(function.__module__).partition(".")[0] != "torch":
        return []  # another library has wrapped it, so torch's own code is out of reach
    code = _inner_code(function.__code__, inner_name) if inner_name else function.__code__
    if code is None:
        return [function_path]
    mentioned = _names_in(code)
    return [f"{name} in {function_path}" for name in names.split() if name not in mentioned]


def _inner_code(outer: types.CodeType, name: str) -> types.CodeType | None:
    for constant in outer.co_consts:
        if isinstance(constant, types.CodeType) and constant.co_name == name:
            return constant
    return None


def _names_in(code: types.CodeType) -> set[Any]:
    names = {*code.co_names, *code.co_varnames, *code.co_cellvars, *code.co_freevars}
    for constant in code.co_consts:
        names.update(constant if isinstance(constant, tuple) else [constant])
    return names
